//! Makes barriers unconditional. Tests and exits become flags, and the code between barriers runs under them.

mod calls;
mod declarations;
mod exits;
mod loops;
mod plan;

use super::syntax::*;
use super::writer::{Edit, Piece, Writer};
use super::{Callee, IN_MACRO, LineFacts, Proposal, Proposals};
use crate::SourceFile;
use crate::file::descendants;
use plan::Plan;
use tree_sitter::Node;

type Result<T> = std::result::Result<T, String>;

/// Flags that must all be set for code to run.
#[derive(Debug, Clone, Default, PartialEq)]
struct Guard(Vec<String>);

impl Guard {
    fn text(&self) -> String {
        self.0.join(" && ")
    }

    fn and(&self, term: impl Into<String>) -> Guard {
        let term = term.into();
        Guard(
            self.0
                .iter()
                .filter(|known| **known != term)
                .cloned()
                .chain([term.clone()])
                .collect(),
        )
    }
}

/// One stretch of the rewritten code.
enum Item {
    /// Lines for all threads.
    Open(String),
    /// The blank lines before it, the guard, and the lines under it.
    Guarded(String, Guard, String),
    /// A plain barrier, which one in another arm may be merged with, and its comments.
    Barrier { call: String, lines: String },
    /// Anything else that synchronises.
    Sync(String),
}

impl Item {
    fn is_empty(&self) -> bool {
        matches!(self, Item::Open(lines) if lines.is_empty())
    }
}

/// What rewriting one function does to the file.
#[derive(Default)]
struct Outcome<'t> {
    edits: Vec<Edit>,
    /// The functions that were given a flag by their callers.
    callees: Vec<Node<'t>>,
    flagged: Vec<Callee>,
    chooses_value: bool,
}

struct Rewriter<'t, 'o> {
    plan: Plan<'t>,
    writer: Writer<'t>,
    outcome: &'o mut Outcome<'t>,
    /// For each function or loop, and kind of exit, its flag.
    flags: Vec<(Node<'t>, &'static str, String)>,
    /// Where a value waits to be returned.
    result: Option<String>,
}

impl SourceFile {
    /// Rewrites the function around a line so that all its threads reach all its barriers. The neatest proposal is first.
    pub fn guard_repairs(&self, line: u32, facts: &LineFacts) -> Proposals {
        let function = self
            .statement_at(line)
            .and_then(function_of)
            .ok_or(IN_MACRO)?;
        let mut proposals: Vec<Proposal> = Vec::new();
        for trusts_uniformity in [true, false] {
            let (plan, mut outcome) = (
                Plan::new(self, facts, function, false, trusts_uniformity)?,
                Outcome::default(),
            );
            if !plan.changes(function) {
                break;
            }
            let action = describe(&plan);
            Rewriter::run(plan, &mut outcome)?;
            let proposal = self.conclude(outcome, action);
            proposals.extend(
                proposals
                    .iter()
                    .all(|known| known.bytes != proposal.bytes)
                    .then_some(proposal),
            );
        }
        Ok(proposals)
    }

    /// Lets spare threads go through a function, under a new last parameter.
    pub fn with_flag_parameter(
        &self,
        (name, count): &Callee,
        facts: &LineFacts,
    ) -> Result<Proposal> {
        let function = self.definition_of(name, *count).ok_or_else(|| {
            format!("`{name}` has several definitions, or default arguments: make all threads call it by hand")
        })?;
        let mut outcome = Outcome {
            callees: vec![function],
            ..Outcome::default()
        };
        Rewriter::run(Plan::new(self, facts, function, true, true)?, &mut outcome)?;
        Ok(self.conclude(outcome, String::new()))
    }

    fn conclude(&self, outcome: Outcome, action: String) -> Proposal {
        Proposal {
            chooses_value: outcome.chooses_value,
            flagged: outcome.flagged,
            ..self.propose(outcome.edits, action)
        }
    }
}

/// The one guard that is just this flag, if nothing else names it. The test can then stay where it is used.
fn only_use<'a>(items: &'a mut [Item], flag: &str) -> Option<&'a mut Guard> {
    let mut found = Vec::new();
    for item in items {
        match item {
            Item::Open(lines)
            | Item::Sync(lines)
            | Item::Barrier { lines, .. }
            | Item::Guarded(_, _, lines)
                if lines.contains(flag) =>
            {
                return None;
            }
            Item::Guarded(_, guard, _) if guard.text().contains(flag) => found.push(guard),
            _ => {}
        }
    }
    found
        .pop()
        .filter(|guard| found.is_empty() && guard.0 == [flag])
}

fn describe(plan: &Plan) -> String {
    let exits = ["return", "break", "continue"].map(|word| {
        plan.exits
            .iter()
            .any(|exit| exit.kind().starts_with(word))
            .then(|| format!("turn the `{word}` into a flag"))
    });
    let splitting = || {
        plan.flattened
            .iter()
            .copied()
            .filter(|node| tests_on(*node, &plan.facts.block_splits))
    };
    let split = splitting()
        .find(|node| !is_loop(*node))
        .map(|node| match () {
            _ if bodies(node)
                .into_iter()
                .filter(|arm| plan.holds_sync(*arm))
                .count()
                == 2 =>
            {
                "merge the barriers of the two arms".into()
            }
            _ if descendants(node).any(|inner| is_loop(inner) && plan.holds_sync(inner)) => {
                "move the condition inside the loop".into()
            }
            _ => "move the barrier out of the `if`".into(),
        });
    let repeat = splitting()
        .any(is_loop)
        .then(|| "make all threads go round the loop together".into());
    let actions: Vec<String> = exits.into_iter().chain([split, repeat]).flatten().collect();
    if actions.is_empty() {
        "make all threads take part in the call".into()
    } else {
        actions.join(", and ")
    }
}

impl<'t, 'o> Rewriter<'t, 'o> {
    fn run(plan: Plan<'t>, outcome: &'o mut Outcome<'t>) -> Result<()> {
        let (function, file) = (plan.function, plan.file);
        let body = field(function, "body").ok_or(IN_MACRO)?;
        if descendants(body).any(|node| node.kind() == "goto_statement") {
            return Err("the function uses `goto`: write its jumps as loops and branches, or make all threads reach the barrier by hand".into());
        }
        let mut this = Rewriter {
            writer: Writer::new(file, function)?,
            plan,
            outcome,
            flags: Vec::new(),
            result: None,
        };
        let guard = if this.plan.is_called_under_flag {
            this.add_flag_parameter()?
        } else {
            Guard::default()
        };
        let lines = this.lines(body, guard)?;
        this.outcome
            .edits
            .push(this.writer.finish(body, &this.writer.braced("", &lines)));
        Ok(())
    }

    fn lines(&mut self, body: Node<'t>, guard: Guard) -> Result<String> {
        let items = self.list(body, guard, false)?;
        Ok(self.render(items))
    }

    fn render(&self, items: Vec<Item>) -> String {
        let render = |item| match item {
            Item::Open(lines) | Item::Sync(lines) | Item::Barrier { lines, .. } => lines,
            Item::Guarded(space, guard, lines) => {
                space + &self.writer.conditional(&guard.text(), &lines)
            }
        };
        items.into_iter().map(render).collect()
    }

    /// The statements of a body. With `is_spilled` they end up in the scope around it.
    fn list(&mut self, body: Node<'t>, mut guard: Guard, is_spilled: bool) -> Result<Vec<Item>> {
        let (pieces, closing) = self.writer.pieces(body);
        let (mut items, mut run) = (Vec::new(), Vec::<Piece>::new());
        let is_whole_function = field(self.plan.function, "body") == Some(body);
        for (place, piece) in pieces.iter().enumerate() {
            let (node, exits) = (piece.node, self.plan.exits_from(piece.node));
            let is_past_barriers = !pieces[place..]
                .iter()
                .any(|later| self.plan.holds_sync(later.node));
            if is_whole_function && is_past_barriers && !guard.0.is_empty() {
                items.extend(self.flush(&mut run, &guard, &pieces[place..], is_spilled)?);
                items.push(Item::Open(self.leave(&std::mem::take(&mut guard))));
            }
            let tested = self.exit_test(node, &guard);
            if self.plan.holds_sync(node)
                || tested.is_some()
                || !exits.is_empty() && self.lacks_flag(body, &exits)
            {
                items.extend(self.flush(&mut run, &guard, &pieces[place..], is_spilled)?);
            }
            if let Some(line) =
                tested.and_then(|test| self.flag_from_test(body, exits[0], test, &guard))
            {
                items.push(Item::Open(
                    piece.space.clone() + &self.comments_in(node, &[]) + &piece.around(&line),
                ));
            } else {
                items.extend(self.declare_flags(body, &exits).map(Item::Open));
                if self.plan.holds_sync(node) {
                    let (made, rest) = self.synchronising(piece, &guard)?;
                    items.extend(made);
                    run.extend(rest);
                } else {
                    run.push(piece.clone());
                }
                if !exits.is_empty() {
                    items.extend(self.flush(&mut run, &guard, &pieces[place + 1..], is_spilled)?);
                }
            }
            guard = exits
                .iter()
                .fold(guard, |guard, &exit| guard.and(self.flag(exit)));
        }
        items.extend(self.flush(&mut run, &guard, &[], is_spilled)?);
        if is_whole_function && !guard.0.is_empty() && self.returns_value() {
            items.push(Item::Open(format!(
                "return {};\n",
                self.result.as_deref().unwrap_or("{}")
            )));
        }
        items.extend((!closing.is_empty()).then_some(Item::Open(closing)));
        Ok(items)
    }

    /// What a statement with a barrier becomes, and the part of it that is left to run under the guard.
    fn synchronising(
        &mut self,
        piece: &Piece<'t>,
        guard: &Guard,
    ) -> Result<(Vec<Item>, Option<Piece<'t>>)> {
        let node = piece.node;
        let whole = |text: &str| piece.space.clone() + &piece.around(text);
        let items = match node.kind() {
            _ if guard.0.is_empty() && !self.plan.changes(node) => vec![Item::Sync(whole(&self.writer.text(node)))],
            "expression_statement" | "declaration" | "return_statement" => return self.call_statement(piece, guard),
            "if_statement" if self.plan.flattened.contains(&node) => self.split(piece, guard)?,
            _ if is_loop(node) && self.plan.flattened.contains(&node) => vec![Item::Sync(self.uniform_loop(piece, guard)?)],
            kind if kind == "if_statement" || kind == "compound_statement" || is_loop(node) => {
                self.rewrite_header_calls(node, guard)?;
                let parts = if kind == "compound_statement" { vec![node] } else { bodies(node) };
                let mut contents = Vec::new();
                for body in parts {
                    contents.push(if guard.0.is_empty() && !self.plan.changes(body) { None } else { Some(self.lines(body, guard.clone())?) });
                }
                vec![Item::Sync(whole(&self.writer.with_bodies(node, &contents)))]
            }
            _ => return Err("the barrier is in a `switch`, a label or an `#if`: write that as a plain `if`, or move the barrier out by hand".into()),
        };
        Ok((items, None))
    }

    /// An expression that can stand beside `&&`.
    fn term(&self, test: Node) -> String {
        let is_loose = matches!(
            test.kind(),
            "conditional_expression" | "assignment_expression" | "comma_expression"
        ) || operator(test) == "||";
        if is_loose {
            format!("({})", self.writer.text(test))
        } else {
            self.writer.text(test)
        }
    }

    fn joined(&self, guard: &Guard, test: Node) -> String {
        if guard.0.is_empty() {
            self.writer.text(test)
        } else {
            guard.and(self.term(test)).text()
        }
    }

    /// The comments of a statement that lie outside the given parts of it.
    fn comments_in(&self, node: Node, kept: &[Node]) -> String {
        let is_lost = |part: &Node| {
            part.kind() == "comment"
                && !kept
                    .iter()
                    .copied()
                    .chain(condition(node))
                    .any(|kept| contains(kept, *part))
        };
        descendants(node)
            .filter(is_lost)
            .map(|comment| self.writer.text(comment) + "\n")
            .collect()
    }

    /// An `if` whose arms take turns between the barriers.
    fn split(&mut self, piece: &Piece<'t>, guard: &Guard) -> Result<Vec<Item>> {
        let (file, node, arms) = (self.plan.file, piece.node, bodies(piece.node));
        let test = condition(node)
            .filter(|test| !matches!(test.kind(), "condition_clause" | "declaration"));
        let test = test.ok_or("the condition declares a variable: declare it before the `if`")?;
        let is_flag = test.kind() == "identifier"
            && file.declarator_of(test).is_some_and(|declarator| {
                file.is_harmless(test) && file.writes(declarator, node).is_empty()
            });
        let mut head = piece.space.clone() + &piece.lead + &self.comments_in(node, &arms);
        let comments = head.len();
        let (flag, taken) = if is_flag {
            (self.writer.text(test), guard.and(self.writer.text(test)))
        } else {
            let flag = self.writer.fresh(if operator(test).starts_with('<') {
                "in_range"
            } else {
                "takes_branch"
            });
            head += &format!("const bool {flag} = {};\n", self.joined(guard, test));
            (flag.clone(), Guard(vec![flag]))
        };
        self.rename_clashes(node);
        let yes = self.list(arms[0], taken, true)?;
        let no = arms.get(1).map_or(Ok(Vec::new()), |&arm| {
            self.list(arm, guard.and(format!("!{flag}")), true)
        })?;
        let trail = Some(piece.trail.trim_ascii())
            .filter(|trail| !trail.is_empty())
            .map(|trail| Item::Open(format!("{trail}\n")));
        let mut items = self.interleave(yes, no, &flag);
        let is_settled = |name| {
            file.declarator_of(name)
                .is_none_or(|variable| file.writes(variable, node).is_empty())
        };
        if !is_flag
            && file.is_harmless(test)
            && identifiers(test).all(is_settled)
            && let Some(only) = only_use(&mut items, &flag)
        {
            *only = Guard(vec![self.joined(guard, test)]);
            head.truncate(comments);
        }
        Ok([Item::Open(head)]
            .into_iter()
            .chain(trail)
            .chain(items)
            .collect())
    }

    /// Each arm runs up to its next barrier before either goes past one, and plain barriers pair up.
    fn interleave(&self, yes: Vec<Item>, no: Vec<Item>, flag: &str) -> Vec<Item> {
        let (mut arms, mut items) = (
            [yes, no].map(|arm| arm.into_iter().filter(|item| !item.is_empty()).peekable()),
            Vec::new(),
        );
        loop {
            let [mut first, mut second] = arms.each_mut().map(|arm| {
                std::iter::from_fn(|| {
                    arm.next_if(|item| matches!(item, Item::Open(_) | Item::Guarded(..)))
                })
                .collect::<Vec<_>>()
            });
            if let (
                Some(Item::Guarded(space, Guard(mine), yes)),
                [.., Item::Guarded(_, Guard(theirs), no)],
            ) = (first.last(), &second[..])
                && *mine == [flag]
                && *theirs == [format!("!{flag}")]
            {
                let both = Item::Open(space.clone() + &self.writer.either(flag, yes, no));
                first.pop();
                second.pop();
                second.push(both);
            }
            items.extend(first.into_iter().chain(second));
            let [yes, no] = &mut arms;
            if let (Some(Item::Barrier { call, .. }), Some(Item::Barrier { call: other, lines })) =
                (yes.peek(), no.peek())
                && call == other
            {
                let comments = lines
                    .replacen(other, "", 1)
                    .lines()
                    .map(str::trim_ascii)
                    .filter(|line| !line.is_empty())
                    .map(|line| format!("{line}\n"))
                    .collect();
                items.push(Item::Open(comments));
                no.next();
            }
            match yes.next().or_else(|| no.next()) {
                Some(item) => items.push(item),
                None => return items,
            }
        }
    }
}
