//! Decides which tests and exits of a function become flags, so that every thread comes to every barrier.

use crate::SourceFile;
use crate::file::{ancestors, children, declared_name, descendants, line_of};
use crate::rewrite::syntax::*;
use crate::rewrite::{IN_MACRO, LineFacts};
use tree_sitter::Node;

const MAX_DEPTH: u32 = 12;

pub(super) struct Plan<'t> {
    pub file: &'t SourceFile,
    pub facts: &'t LineFacts,
    pub function: Node<'t>,
    /// The calls that are barriers, or hold one.
    pub syncs: Vec<Node<'t>>,
    /// The `if`s and loops that all threads will go through.
    pub flattened: Vec<Node<'t>>,
    /// The `return`s, `break`s and `continue`s that will clear a flag instead.
    pub exits: Vec<Node<'t>>,
    /// Spare threads come into the function, under a flag of its caller.
    pub is_called_under_flag: bool,
    /// A test that is uniform may be left to all threads. Otherwise each one under a flag is flattened.
    pub trusts_uniformity: bool,
}

/// The function or loop that an exit leaves.
pub(super) fn target(exit: Node<'_>) -> Option<Node<'_>> {
    ancestors(exit).find(|&outer| match exit.kind() {
        _ if is_function(outer) => true,
        "break_statement" => is_loop(outer) || outer.kind() == "switch_statement",
        "continue_statement" => is_loop(outer),
        _ => false,
    })
}

impl<'t> Plan<'t> {
    pub fn new(
        file: &'t SourceFile,
        facts: &'t LineFacts,
        function: Node<'t>,
        is_called_under_flag: bool,
        trusts_uniformity: bool,
    ) -> Result<Self, String> {
        let own: Vec<Node> = descendants(function)
            .filter(|node| function_of(*node) == Some(function))
            .collect();
        let syncs = sync_calls(file, facts, &own)?;
        let mut plan = Plan {
            file,
            facts,
            function,
            syncs,
            flattened: Vec::new(),
            exits: Vec::new(),
            is_called_under_flag,
            trusts_uniformity,
        };
        let is_steering = |node: &Node| {
            is_loop(*node)
                || matches!(
                    node.kind(),
                    "if_statement"
                        | "switch_statement"
                        | "return_statement"
                        | "break_statement"
                        | "continue_statement"
                )
        };
        let mut open: Vec<Node> = own.into_iter().filter(is_steering).collect();
        // Each new flag puts more code under a guard, which may call for further flags.
        while let Some(place) = open.iter().position(|&node| plan.needs_flag(node)) {
            let node = open.remove(place);
            if bodies(node).is_empty() {
                &mut plan.exits
            } else {
                &mut plan.flattened
            }
            .push(node);
        }
        Ok(plan)
    }

    pub fn holds_sync(&self, node: Node) -> bool {
        self.syncs.iter().any(|&sync| contains(node, sync))
    }

    /// The exits in a statement that will clear a flag, and that leave it.
    pub fn exits_from(&self, node: Node<'t>) -> Vec<Node<'t>> {
        self.exits
            .iter()
            .copied()
            .filter(|&exit| {
                contains(node, exit) && target(exit).is_some_and(|target| !contains(node, target))
            })
            .collect()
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
        let splits = self
            .facts
            .block_splits
            .contains(&line_of(statement_of(call)));
        let tests = ancestors(call)
            .take_while(|&outer| splits && !is_statement(outer))
            .filter_map(test);
        tests.filter(|(test, _)| !self.holds_sync(*test)).collect()
    }

    pub fn changes(&self, node: Node) -> bool {
        let tested = self
            .syncs
            .iter()
            .filter(|&&sync| !self.inner_tests(sync).is_empty());
        self.flattened
            .iter()
            .chain(&self.exits)
            .chain(tested)
            .any(|&inner| contains(node, inner))
    }

    fn needs_flag(&self, node: Node<'t>) -> bool {
        let splits = |node: Node| tests_on(node, &self.facts.block_splits);
        if bodies(node).is_empty() {
            let Some(target) = target(node) else {
                return false;
            };
            let between = || ancestors(node).take_while(|&outer| outer != target);
            let is_later = |sync: &Node| {
                contains(target, *sync)
                    && (sync.start_byte() > node.start_byte() || node.kind() == "break_statement")
            };
            let skips = self.syncs.iter().any(is_later)
                || between().any(|outer| {
                    self.flattened.contains(&outer) || (is_loop(outer) && self.holds_sync(outer))
                });
            return skips && (self.is_guarded(node) || between().any(splits));
        }
        let is_left = |exit: &Node| {
            contains(node, *exit)
                && target(*exit).is_some_and(|target| {
                    contains(target, node) && (target != node || exit.kind() == "break_statement")
                })
        };
        let is_fixed = node
            .children(&mut node.walk())
            .any(|child| child.kind() == "constexpr");
        let is_voted = condition(node).is_some_and(|test| self.holds_sync(test));
        let is_open_to_all =
            || (self.trusts_uniformity || is_voted) && self.has_steady_header(node);
        bodies(node).into_iter().any(|body| self.holds_sync(body))
            && !is_fixed
            && (splits(node)
                || (is_loop(node) && self.exits.iter().any(is_left))
                || (self.is_guarded(node) && !is_open_to_all()))
    }

    fn has_steady_header(&self, node: Node<'t>) -> bool {
        condition(node).is_none_or(|test| self.is_steady(test, 0))
            && field(node, "initializer").is_none_or(|start| self.is_free(start))
            && field(node, "update").is_none_or(|_| self.has_free_update(node, 0))
    }

    /// Whether some threads will come to a place without running it.
    pub fn is_guarded(&self, node: Node) -> bool {
        let follows = |exit: &Node| {
            exit.end_byte() <= node.start_byte()
                && target(*exit).is_some_and(|target| contains(target, node))
        };
        self.is_called_under_flag
            || self.exits.iter().any(follows)
            || self
                .flattened
                .iter()
                .any(|&outer| bodies(outer).into_iter().any(|body| contains(body, node)))
    }

    /// Whether spare threads can work an expression out too, and get what they would without any flag.
    pub fn is_steady(&self, node: Node<'t>, depth: u32) -> bool {
        if self.syncs.contains(&node) || self.holds_sync(node) {
            return self.syncs.contains(&node)
                || children(node)
                    .into_iter()
                    .all(|child| self.is_steady(child, depth));
        }
        self.file.is_harmless(node) && self.has_steady_names(node, depth)
    }

    fn has_steady_names(&self, node: Node<'t>, depth: u32) -> bool {
        let is_steady = |name: Node<'t>| {
            self.file.declarator_of(name).is_none_or(|declarator| {
                depth < MAX_DEPTH && self.is_steady_variable(declarator, depth + 1)
            })
        };
        identifiers(node).all(is_steady) && !self.divides_by_tested(node)
    }

    /// A guard may be there to keep a divisor from being zero.
    fn divides_by_tested(&self, node: Node) -> bool {
        let owners = self
            .flattened
            .iter()
            .copied()
            .chain(self.exits.iter().flat_map(|&exit| enclosing(exit)));
        let tests: Vec<Node> = owners.filter_map(condition).collect();
        let divisors = descendants(node)
            .filter(|part| matches!(operator(*part), "/" | "%"))
            .filter_map(|part| field(part, "right"));
        let mut variables = divisors
            .flat_map(identifiers)
            .filter(|name| self.file.declarator_of(*name).is_some());
        variables.any(|name| {
            tests
                .iter()
                .any(|test| self.file.mentions(*test, &self.file.text(name)))
        })
    }

    fn is_steady_variable(&self, declarator: Node<'t>, depth: u32) -> bool {
        let Some(declaration) = declarator.parent() else {
            return false;
        };
        let counted_by = declaration.parent().filter(|&outer| is_loop(outer));
        let is_open = |write: &Node| match counted_by.and_then(|outer| field(outer, "update")) {
            Some(update) if contains(update, *write) => {
                counted_by.is_some_and(|outer| self.has_free_update(outer, depth))
            }
            _ => {
                !self.is_guarded(*write)
                    && !self.flattened.iter().any(|&outer| contains(outer, *write))
            }
        };
        let is_set_for_all = declaration.kind() != "declaration"
            || !self.is_guarded(declaration)
            || self.is_free_declarator(declarator, depth);
        is_set_for_all
            && self
                .file
                .writes(declarator, self.function)
                .iter()
                .all(is_open)
    }

    /// Whether a `for` loop's step only moves its own counters, so that all threads may take it.
    pub fn has_free_update(&self, this: Node<'t>, depth: u32) -> bool {
        let Some(update) = field(this, "update") else {
            return true;
        };
        let is_own = |name: Node| {
            self.file
                .declarator_of(name)
                .is_some_and(|declarator| contains(this, declarator))
        };
        let steps = descendants(update).filter(|part| {
            part.is_named()
                && part.kind() != "comma_expression"
                && (*part == update
                    || part
                        .parent()
                        .is_some_and(|outer| outer.kind() == "comma_expression"))
        });
        steps
            .collect::<Vec<_>>()
            .into_iter()
            .all(|step| match (step.kind(), &children(step)[..]) {
                ("update_expression", &[counter]) => is_own(counter),
                ("assignment_expression", &[counter, by]) => {
                    is_own(counter)
                        && self.file.is_harmless(by)
                        && identifiers(by)
                            .all(|name| is_own(name) || self.has_steady_names(name, depth))
                }
                _ => false,
            })
    }

    fn is_free_declarator(&self, declarator: Node<'t>, depth: u32) -> bool {
        let is_lasting = declarator.parent().is_some_and(|whole| {
            self.file
                .has_specifier(whole, &["__shared__", "static", "constexpr"])
        });
        let is_reference = descendants(declarator)
            .take_while(|&part| part != declared_name(declarator))
            .any(|part| part.kind() == "reference_declarator");
        is_lasting
            || field(declarator, "value").is_none_or(|value| match is_reference {
                true => self.file.is_harmless_place(value) && self.has_steady_names(value, depth),
                false => self.is_steady(value, depth) && !self.holds_sync(value),
            })
    }

    /// Whether a statement only declares what all threads may declare.
    pub fn is_free(&self, statement: Node<'t>) -> bool {
        is_type_definition(statement)
            || statement.kind() == "static_assert_declaration"
            || (statement.kind() == "declaration"
                && declarators(statement)
                    .into_iter()
                    .all(|part| self.is_free_declarator(part, 0)))
    }
}

/// Positions name only a line, so a call is picked out by what it calls.
fn sync_calls<'t>(
    file: &SourceFile,
    facts: &LineFacts,
    own: &[Node<'t>],
) -> Result<Vec<Node<'t>>, String> {
    let lines = |call: Node| {
        let statement = statement_of(call);
        let first = if bodies(statement).is_empty() {
            statement
        } else {
            call
        };
        line_of(first)..=call.end_position().row as u32 + 1
    };
    let calls = || {
        own.iter()
            .copied()
            .filter(|node| matches!(node.kind(), "call_expression" | "gnu_asm_expression"))
    };
    let is_sync = |call: &Node| {
        let name = file.callee(*call);
        name.starts_with("__syncthreads")
            || facts
                .barriers
                .range(lines(*call))
                .any(|(_, callees)| callees.contains(&name))
    };
    let mut syncs: Vec<Node> = calls().filter(is_sync).collect();
    for line in own
        .iter()
        .filter(|node| is_statement(**node))
        .map(|node| line_of(*node))
        .filter(|line| facts.barriers.contains_key(line))
    {
        if syncs.iter().all(|&sync| !lines(sync).contains(&line)) {
            // Assembly, a lambda, or a macro that stands for a barrier.
            let is_bare = |call: &Node| {
                lines(*call).contains(&line)
                    && arguments(*call).is_empty()
                    && call.parent().is_some_and(is_statement)
            };
            let is_in_lambda = own
                .iter()
                .any(|node| is_function(*node) && line_of(*node) == line);
            syncs.extend(
                calls()
                    .find(is_bare)
                    .map(Some)
                    .or(is_in_lambda.then_some(None))
                    .ok_or(IN_MACRO)?,
            );
        }
    }
    Ok(syncs)
}
