//! Turns `return`, `break` and `continue` into flags.

use super::plan::target;
use super::{Guard, Result, Rewriter};
use crate::file::{ancestors, children};
use crate::rewrite::syntax::*;
use crate::rewrite::writer::Change;
use tree_sitter::Node;

const OPPOSITES: [[&str; 2]; 3] = [["==", "!="], ["<", ">="], [">", "<="]];

/// The kind of an exit, apart from the tree that it is in.
fn kind(exit: Node) -> &'static str {
    ["return_statement", "break_statement"]
        .into_iter()
        .find(|kind| *kind == exit.kind())
        .unwrap_or("continue_statement")
}

impl<'t> Rewriter<'t, '_> {
    fn known_flag(&self, exit: Node) -> Option<&String> {
        self.flags
            .iter()
            .find(|(owner, known, _)| Some(*owner) == target(exit) && *known == kind(exit))
            .map(|(.., flag)| flag)
    }

    pub(super) fn flag(&self, exit: Node) -> String {
        self.known_flag(exit).cloned().unwrap_or_default()
    }

    /// Whether the body is the one in which an exit's flag lives, and that is not declared yet.
    fn is_due(&self, body: Node, exit: Node) -> bool {
        self.known_flag(exit).is_none()
            && target(exit).and_then(|owner| field(owner, "body")) == Some(body)
    }

    pub(super) fn lacks_flag(&self, body: Node, exits: &[Node]) -> bool {
        exits
            .iter()
            .any(|&exit| self.is_due(body, exit) || self.lacks_result(exit))
    }

    fn lacks_result(&self, exit: Node) -> bool {
        self.result.is_none() && !children(exit).is_empty()
    }

    fn new_flag(&mut self, exit: Node<'t>) -> String {
        let flag = self.writer.fresh(if exit.kind() == "return_statement" {
            "active"
        } else {
            "has_work"
        });
        self.flags
            .extend(target(exit).map(|owner| (owner, kind(exit), flag.clone())));
        flag
    }

    pub(super) fn declare_flags(&mut self, body: Node<'t>, exits: &[Node<'t>]) -> Option<String> {
        let mut lines = String::new();
        for &exit in exits {
            if self.lacks_result(exit) {
                let (result, function) = (self.writer.fresh("result"), self.plan.function);
                let stars = field(function, "declarator")
                    .is_some_and(|part| part.kind() == "pointer_declarator");
                lines += &format!(
                    "{}{} {result}{{}};\n",
                    self.writer.text(field(function, "type")?),
                    if stars { "*" } else { "" }
                );
                self.result = Some(result);
            }
            if self.is_due(body, exit) {
                lines += &format!("bool {} = true;\n", self.new_flag(exit));
            }
        }
        Some(lines)
    }

    pub(super) fn returns_value(&self) -> bool {
        field(self.plan.function, "type").is_some_and(|ty| self.writer.text(ty) != "void")
    }

    /// Past the last barrier, the threads that were kept for it may go.
    pub(super) fn leave(&self, guard: &Guard) -> String {
        let value = if self.returns_value() {
            format!(" {}", self.result.as_deref().unwrap_or("{}"))
        } else {
            String::new()
        };
        format!("if (!{}) return{value};\n", guard.text())
    }

    /// The test of a statement that is just `if (test) exit;`.
    pub(super) fn exit_test(&self, node: Node<'t>, guard: &Guard) -> Option<Node<'t>> {
        let &[arm] = &bodies(node)[..] else {
            return None;
        };
        let &[exit] = &statements(arm)[..] else {
            return None;
        };
        let is_simple = node.kind() == "if_statement"
            && self.plan.exits.contains(&exit)
            && children(exit).is_empty()
            && !self.plan.holds_sync(node);
        let is_direct = self
            .known_flag(exit)
            .is_none_or(|flag| guard.0 == [flag.clone()]);
        condition(node).filter(|test| is_simple && is_direct && test.kind() != "condition_clause")
    }

    pub(super) fn flag_from_test(
        &mut self,
        body: Node<'t>,
        exit: Node<'t>,
        test: Node<'t>,
        guard: &Guard,
    ) -> Option<String> {
        let stays = guard.and(self.opposite(test)).text();
        if !self.is_due(body, exit) {
            return self
                .known_flag(exit)
                .map(|flag| format!("{flag} = {stays};"));
        }
        let is_only = self
            .plan
            .exits
            .iter()
            .filter(|other| target(**other) == target(exit) && other.kind() == exit.kind())
            .count()
            == 1;
        Some(format!(
            "{}bool {} = {stays};",
            if is_only { "const " } else { "" },
            self.new_flag(exit)
        ))
    }

    /// The negation of a test, fit to stand beside `&&`.
    pub(super) fn opposite(&self, test: Node) -> String {
        let (test, text) = (unbracketed(test), |node| self.writer.text(node));
        let flipped = OPPOSITES.iter().find_map(|pair| {
            Some(pair[1 - pair.iter().position(|known| *known == operator(test))?])
        });
        match (&children(test)[..], operator(test), flipped) {
            (&[inner], "!", _) => self.term(unbracketed(inner)),
            (&[left, right], "||", _) => {
                format!("{} && {}", self.opposite(left), self.opposite(right))
            }
            (&[left, right], symbol, Some(flipped))
                if symbol.len() == flipped.len() || self.plan.file.is_integral(test) =>
            {
                format!("{} {flipped} {}", text(left), text(right))
            }
            _ if matches!(
                test.kind(),
                "identifier" | "call_expression" | "subscript_expression" | "field_expression"
            ) =>
            {
                format!("!{}", text(test))
            }
            _ => format!("!({})", text(test)),
        }
    }

    /// A statement with no barrier, in which exits clear their flags and skip the rest of the statement.
    pub(super) fn without_exits(&self, node: Node<'t>) -> Result<String> {
        let mut changes: Vec<(Node, Change)> = Vec::new();
        for exit in self.plan.exits_from(node) {
            let (flag, around) = (self.flag(exit), || {
                ancestors(exit).take_while(|outer| contains(node, *outer))
            });
            if around().any(|outer| {
                outer.kind() == "switch_statement" || outer.kind().starts_with("preproc")
            }) {
                return Err("threads leave from inside a `switch` or an `#if`: set a flag there by hand, and leave after the barrier".into());
            }
            let is_in_loop =
                |inner: Node| ancestors(inner).any(|outer| is_loop(outer) && contains(node, outer));
            let kept = children(exit)
                .pop()
                .zip(self.result.as_ref())
                .map(|(value, result)| format!("{result} = {};\n", self.writer.text(value)));
            let leaving = if is_in_loop(exit) { "\nbreak;" } else { "" };
            changes.push((
                exit,
                Change::Replace(format!(
                    "{}{flag} = false;{leaving}",
                    kept.unwrap_or_default()
                )),
            ));
            for outer in around().filter(|outer| is_statement(*outer) && *outer != node) {
                let change = match (is_in_loop(outer), is_loop(outer)) {
                    (true, true) => Change::After(format!("if (!{flag}) break;")),
                    (true, false) => continue,
                    (false, _) => {
                        let flags = self
                            .plan
                            .exits_from(outer)
                            .into_iter()
                            .fold(Guard::default(), |all, exit| all.and(self.flag(exit)));
                        Change::GuardRest(flags.text())
                    }
                };
                changes.push((outer, change));
            }
        }
        Ok(if changes.is_empty() {
            self.writer.text(node)
        } else {
            self.writer.changed(node, &changes)
        })
    }
}
