//! Decides which tests and exits of a function become flags, so that every thread comes to every barrier.

use crate::file::{ancestors, descendants, line_of};
use crate::rewrite::syntax::*;
use crate::rewrite::{Code, IN_MACRO, Mark};
use std::ops::RangeInclusive;
use tree_sitter::Node;

/// Which threads come into the function.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Entry {
    AllThreads,
    /// Spare threads do too, under a flag of the caller.
    UnderFlag,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// A test that is uniform is left to all threads, and the shortest forms are used.
    Neat,
    /// Each test under a flag becomes a flag too, and each loop a vote.
    Cautious,
}

pub(super) struct Plan<'t> {
    pub code: &'t Code<'t>,
    pub function: Node<'t>,
    pub entry: Entry,
    pub style: Style,
    /// The calls that are barriers, or hold one.
    pub syncs: Vec<Node<'t>>,
    /// The `if`s and loops that all threads will go through.
    pub flattened: Vec<Node<'t>>,
    /// The `return`s, `break`s and `continue`s that will clear a flag instead.
    pub exits: Vec<Node<'t>>,
}

fn is_exit(node: Node) -> bool {
    matches!(
        node.kind(),
        "return_statement" | "break_statement" | "continue_statement"
    )
}

fn is_branch(node: Node) -> bool {
    is_loop(node) || matches!(node.kind(), "if_statement" | "switch_statement")
}

impl<'t> Plan<'t> {
    pub fn new(
        code: &'t Code<'t>,
        function: Node<'t>,
        entry: Entry,
        style: Style,
    ) -> Result<Self, String> {
        let own: Vec<Node> = descendants(function)
            .filter(|node| node.is_named() && function_of(*node) == Some(function))
            .collect();
        let syncs = sync_calls(code, &own)?;
        let mut plan = Plan {
            code,
            function,
            entry,
            style,
            syncs,
            flattened: Vec::new(),
            exits: Vec::new(),
        };
        let mut undecided: Vec<Node> = own
            .into_iter()
            .filter(|&node| is_exit(node) || is_branch(node))
            .collect();
        // Each new flag puts more code under a guard, which may call for further flags.
        while let Some(place) = undecided.iter().position(|&node| plan.needs_flag(node)) {
            match undecided.remove(place) {
                exit if is_exit(exit) => plan.exits.push(exit),
                branch => plan.flattened.push(branch),
            }
        }
        Ok(plan)
    }

    pub fn holds_sync(&self, node: Node) -> bool {
        self.syncs.iter().any(|&sync| contains(node, sync))
    }

    pub fn syncs_in(&self, node: Node) -> Vec<Node<'t>> {
        self.syncs
            .iter()
            .copied()
            .filter(|&sync| contains(node, sync))
            .collect()
    }

    /// The exits in a statement that will clear a flag, and that leave it.
    pub fn exits_from(&self, node: Node<'t>) -> Vec<Node<'t>> {
        let leaves = |exit: &Node| {
            contains(node, *exit) && target(*exit).is_some_and(|target| !contains(node, target))
        };
        self.exits.iter().copied().filter(leaves).collect()
    }

    /// Whether a flag may end a loop before its test does.
    pub fn is_left_early(&self, this: Node<'t>) -> bool {
        let breaks = |exit: &Node| exit.kind() == "break_statement" && target(*exit) == Some(this);
        self.exits.iter().any(breaks) || !self.exits_from(this).is_empty()
    }

    /// The tests in an expression that decide whether a call in it is made, and the truth that each must have.
    pub fn inner_tests(&self, call: Node<'t>) -> Vec<(Node<'t>, bool)> {
        let test = |outer: Node<'t>| match (outer.kind(), operator(outer)) {
            ("conditional_expression", _) => Some((
                field(outer, "condition")?,
                contains(field(outer, "consequence")?, call),
            )),
            (_, symbol @ ("&&" | "||")) => Some((field(outer, "left")?, symbol == "&&")),
            _ => None,
        };
        if !self.code.is_marked(call, Mark::SplitsBlock) && !self.is_guarded(call) {
            return Vec::new();
        }
        let around = ancestors(call).take_while(|&outer| !is_statement(outer));
        around
            .filter_map(test)
            .filter(|(test, _)| !self.holds_sync(*test))
            .collect()
    }

    /// Whether the rewrite alters anything in a node that is under no guard.
    pub fn changes(&self, node: Node) -> bool {
        let mut altered = self.flattened.iter().chain(&self.exits);
        altered.any(|&inner| contains(node, inner))
            || self
                .syncs_in(node)
                .into_iter()
                .any(|sync| !self.inner_tests(sync).is_empty())
    }

    /// Whether some threads will come to a place without running it.
    pub fn is_guarded(&self, node: Node) -> bool {
        let is_skipped_by = |exit: &Node| {
            exit.end_byte() <= node.start_byte()
                && target(*exit).is_some_and(|target| contains(target, node))
        };
        let is_in_body = |outer: &Node| {
            contains(*outer, node) && bodies(*outer).into_iter().any(|body| contains(body, node))
        };
        self.entry == Entry::UnderFlag
            || self.exits.iter().any(is_skipped_by)
            || self.flattened.iter().any(is_in_body)
    }

    fn splits(&self, node: Node) -> bool {
        self.code.facts.tests(Mark::SplitsBlock, node)
    }

    fn needs_flag(&self, node: Node<'t>) -> bool {
        if is_exit(node) {
            self.exit_needs_flag(node)
        } else {
            self.must_flatten(node)
        }
    }

    fn exit_needs_flag(&self, exit: Node<'t>) -> bool {
        let Some(target) = target(exit) else {
            return false;
        };
        // The vote that keeps a loop going must be reached from every trip.
        if self.flattened.contains(&target) {
            return true;
        }
        let between: Vec<Node> = ancestors(exit)
            .take_while(|&outer| outer != target)
            .collect();
        let is_skipped =
            |sync: &Node| sync.start_byte() > exit.start_byte() || exit.kind() == "break_statement";
        let is_repeating = |outer: Node| is_loop(outer) && self.holds_sync(outer);
        let skips_barrier = self.syncs_in(target).iter().any(is_skipped)
            || between
                .iter()
                .any(|&outer| self.flattened.contains(&outer) || is_repeating(outer));
        skips_barrier && (self.is_guarded(exit) || between.iter().any(|&outer| self.splits(outer)))
    }

    fn must_flatten(&self, branch: Node<'t>) -> bool {
        let is_constexpr = branch
            .children(&mut branch.walk())
            .any(|child| child.kind() == "constexpr");
        if is_constexpr || !bodies(branch).into_iter().any(|body| self.holds_sync(body)) {
            return false;
        }
        let is_voted = condition(branch).is_some_and(|test| self.holds_sync(test));
        let is_open_to_all =
            || (self.style == Style::Neat || is_voted) && self.has_steady_header(branch);
        self.splits(branch)
            || (is_loop(branch) && self.is_left_early(branch))
            || (self.is_guarded(branch) && !is_open_to_all())
    }

    /// What the rewrite does, as a phrase.
    pub fn describe(&self) -> String {
        let mut actions = Vec::new();
        for keyword in ["return", "break", "continue"] {
            if self
                .exits
                .iter()
                .any(|exit| exit.kind().starts_with(keyword))
            {
                actions.push(format!("turn the `{keyword}` into a flag"));
            }
        }
        let splitting = self
            .flattened
            .iter()
            .copied()
            .filter(|&node| self.splits(node));
        let (loops, branches): (Vec<Node>, Vec<Node>) = splitting.partition(|&node| is_loop(node));
        actions.extend(
            branches
                .first()
                .map(|&branch| self.describe_split(branch).into()),
        );
        if !loops.is_empty() {
            actions.push("make all threads go round the loop together".into());
        }
        if actions.is_empty() {
            actions.push("make all threads take part in the call".into());
        }
        actions.join(", and ")
    }

    fn describe_split(&self, branch: Node<'t>) -> &'static str {
        let arms = bodies(branch);
        if arms.len() == 2 && arms.iter().all(|&arm| self.holds_sync(arm)) {
            "merge the barriers of the two arms"
        } else if descendants(branch).any(|inner| is_loop(inner) && self.holds_sync(inner)) {
            "move the condition inside the loop"
        } else {
            "move the barrier out of the `if`"
        }
    }
}

/// The lines that the compiler may give as a call's position.
fn lines_of_call(call: Node) -> RangeInclusive<u32> {
    let statement = statement_of(call);
    let first = if bodies(statement).is_empty() {
        statement
    } else {
        call
    };
    line_of(first)..=*lines_of(call).end()
}

/// Positions name only a line, so a call is picked out by what it calls.
fn sync_calls<'t>(code: &Code<'t>, own: &[Node<'t>]) -> Result<Vec<Node<'t>>, String> {
    let is_call = |node: &Node| matches!(node.kind(), "call_expression" | "gnu_asm_expression");
    let calls: Vec<Node> = own.iter().copied().filter(is_call).collect();
    let is_sync = |call: &Node| {
        let name = code.file.callee(*call);
        let mut barriers = code.facts.barriers.range(lines_of_call(*call));
        name.starts_with("__syncthreads") || barriers.any(|(_, callees)| callees.contains(&name))
    };
    let mut syncs: Vec<Node> = calls.iter().copied().filter(is_sync).collect();

    let barrier_lines = own
        .iter()
        .filter(|node| is_statement(**node))
        .map(|node| line_of(*node));
    for line in barrier_lines.filter(|line| code.facts.barriers.contains_key(line)) {
        let is_in_lambda = own
            .iter()
            .any(|node| is_function(*node) && line_of(*node) == line);
        if is_in_lambda
            || syncs
                .iter()
                .any(|&sync| lines_of_call(sync).contains(&line))
        {
            continue;
        }
        // Assembly, a lambda, or a macro that stands for a barrier.
        let is_bare = |call: &&Node| {
            lines_of_call(**call).contains(&line)
                && arguments(**call).is_empty()
                && call.parent().is_some_and(is_statement)
        };
        let call = *calls.iter().find(is_bare).ok_or(IN_MACRO)?;
        if !code
            .macros
            .definitions(&code.file.callee(call))
            .iter()
            .all(|definition| is_one_call(&definition.body))
        {
            return Err(IN_MACRO.into());
        }
        syncs.push(call);
    }
    Ok(syncs)
}

/// Whether a macro's body is a single statement with no control flow, so that it can be nothing but the barrier.
fn is_one_call(body: &str) -> bool {
    let body = body.trim_end_matches(';');
    let is_assembly = body.starts_with("asm") && body.matches(';').count() <= 1;
    is_assembly
        || (body.ends_with("()")
            && !body.contains([';', '{', ',', '='])
            && body.matches('(').count() == 1)
}
