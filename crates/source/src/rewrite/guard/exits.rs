//! Turns `return`, `break` and `continue` into flags.

use super::{Guard, Result, Rewriter, Sequence};
use crate::file::{ancestors, children};
use crate::rewrite::syntax::*;
use crate::rewrite::writer::{Change, Changes};
use tree_sitter::Node;

/// A variable that is set until a thread takes an exit of one kind from a function or a loop.
pub(super) struct Flag<'t> {
    owner: Node<'t>,
    exit_kind: String,
    name: String,
}

impl<'t> Flag<'t> {
    pub fn new(owner: Node<'t>, exit_kind: &str, name: &str) -> Flag<'t> {
        Flag {
            owner,
            exit_kind: exit_kind.into(),
            name: name.into(),
        }
    }
}

fn returned_value(exit: Node<'_>) -> Option<Node<'_>> {
    children(exit).pop()
}

impl<'t> Rewriter<'t, '_> {
    fn flag(&self, exit: Node) -> Option<&str> {
        let fits = |flag: &&Flag| Some(flag.owner) == target(exit) && flag.exit_kind == exit.kind();
        self.flags.iter().find(fits).map(|flag| flag.name.as_str())
    }

    /// The guard for the threads that have taken none of the exits either.
    pub(super) fn with_flags(&self, guard: &Guard, exits: &[Node]) -> Guard {
        let flags = exits.iter().filter_map(|&exit| self.flag(exit));
        flags.fold(guard.clone(), |guard, flag| guard.and(flag))
    }

    /// Whether the body is the one in which an exit's flag lives, and that is not declared yet.
    fn is_due(&self, body: Node, exit: Node) -> bool {
        self.flag(exit).is_none()
            && target(exit).and_then(|owner| field(owner, "body")) == Some(body)
    }

    fn is_result_due(&self, body: Node, exit: Node) -> bool {
        self.result.is_none()
            && returned_value(exit).is_some()
            && field(self.plan.function, "body") == Some(body)
    }

    pub(super) fn lacks_flag(&self, body: Node, exits: &[Node]) -> bool {
        exits
            .iter()
            .any(|&exit| self.is_due(body, exit) || self.is_result_due(body, exit))
    }

    fn new_flag(&mut self, exit: Node<'t>) -> String {
        let name = self.writer.fresh(if exit.kind() == "return_statement" {
            "active"
        } else {
            "has_work"
        });
        self.flags
            .extend(target(exit).map(|owner| Flag::new(owner, exit.kind(), &name)));
        name
    }

    pub(super) fn declare_flags(&mut self, body: Node<'t>, exits: &[Node<'t>]) -> Result<String> {
        let mut lines = String::new();
        for &exit in exits {
            if self.is_result_due(body, exit) {
                let result = self.writer.fresh("result");
                lines += &format!("{} {result}{{}};\n", self.result_type()?);
                self.result = Some(result);
            }
            if self.is_due(body, exit) {
                lines += &format!("bool {} = true;\n", self.new_flag(exit));
            }
        }
        Ok(lines)
    }

    fn result_type(&self) -> Result<String> {
        let function = self.plan.function;
        let written = field(function, "type")
            .map(|ty| self.writer.text(ty))
            .filter(|ty| ty != "auto");
        let qualifier = if self.code.file.has_specifier(function, &["const"]) {
            "const "
        } else {
            ""
        };
        match (written, field(function, "declarator").map(|shape| shape.kind())) {
            (Some(ty), Some("function_declarator")) => Ok(ty),
            (Some(ty), Some("pointer_declarator")) => Ok(format!("{qualifier}{ty}*")),
            _ => Err("threads return early with a reference, or a value whose type is deduced: keep it in a variable by hand".into()),
        }
    }

    pub(super) fn returns_value(&self) -> bool {
        let function = self.plan.function;
        let is_pointer =
            field(function, "declarator").is_some_and(|shape| shape.kind() == "pointer_declarator");
        field(function, "type").is_some_and(|ty| is_pointer || self.writer.text(ty) != "void")
    }

    pub(super) fn final_return(&self) -> String {
        match (self.returns_value(), &self.result) {
            (false, _) => "return;".into(),
            (true, Some(result)) => format!("return {result};"),
            (true, None) => "return {};".into(),
        }
    }

    /// Past the last barrier, the threads that were kept for it may go.
    pub(super) fn dismiss_spare_threads(&self, guard: &Guard) -> String {
        format!("if ({}) {}\n", guard.negation(), self.final_return())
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
            && returned_value(exit).is_none()
            && !self.plan.holds_sync(node);
        let is_direct = self.flag(exit).is_none_or(|flag| guard.is_just(flag));
        condition(node).filter(|test| is_simple && is_direct && !declares(*test))
    }

    /// The line that sets an exit's flag straight from its test.
    pub(super) fn flag_from_test(
        &mut self,
        sequence: &Sequence<'t>,
        exit: Node<'t>,
        test: Node<'t>,
    ) -> Option<String> {
        let stays = sequence.guard.and(self.opposite(test)).text();
        if !self.is_due(sequence.body, exit) {
            return self.flag(exit).map(|flag| format!("{flag} = {stays};"));
        }
        let shares_flag = |other: &Node| {
            *other != exit && target(*other) == target(exit) && other.kind() == exit.kind()
        };
        let qualifier = if self.plan.exits.iter().any(shares_flag) {
            ""
        } else {
            "const "
        };
        Some(format!(
            "{qualifier}bool {} = {stays};",
            self.new_flag(exit)
        ))
    }

    /// A statement with no barrier, in which exits clear their flags and skip the rest of the statement.
    pub(super) fn without_exits(&self, node: Node<'t>) -> Result<String> {
        let mut changes = Changes::new();
        for exit in self.plan.exits_from(node) {
            self.replace_exit(exit, node, &mut changes)?;
        }
        Ok(self.writer.changed(node, &changes))
    }

    fn replace_exit(
        &self,
        exit: Node<'t>,
        whole: Node<'t>,
        changes: &mut Changes<'t>,
    ) -> Result<()> {
        let around: Vec<Node> = ancestors(exit)
            .take_while(|outer| contains(whole, *outer))
            .collect();
        if around
            .iter()
            .any(|outer| outer.kind() == "switch_statement" || outer.kind().starts_with("preproc"))
        {
            return Err("threads leave from inside a `switch` or an `#if`: set a flag there by hand, and leave after the barrier".into());
        }
        let is_in_loop =
            |inner: Node| ancestors(inner).any(|outer| is_loop(outer) && contains(whole, outer));
        let flag = self.flag(exit).unwrap_or_default();

        let mut lines = self.comments_in(exit, &children(exit));
        if let Some((value, result)) = returned_value(exit).zip(self.result.as_ref()) {
            lines += &format!("{result} = {};\n", self.term_or_list(value));
        }
        lines += &format!("{flag} = false;");
        if is_in_loop(exit) {
            lines += "\nbreak;";
        }
        changes.push((exit, Change::Replace(lines)));

        for &outer in around
            .iter()
            .filter(|outer| is_statement(**outer) && **outer != whole)
        {
            let change = match (is_in_loop(outer), is_loop(outer)) {
                (true, true) => Change::After(format!("if (!{flag}) break;")),
                (true, false) => continue,
                (false, _) => Change::GuardRest(
                    self.with_flags(&Guard::default(), &self.plan.exits_from(outer))
                        .text(),
                ),
            };
            changes.push((outer, change));
        }
        // What follows an exit in its own block never ran.
        if !is_in_loop(exit) && exit != whole {
            changes.push((exit, Change::GuardRest(flag.into())));
        }
        Ok(())
    }

    fn term_or_list(&self, value: Node) -> String {
        if value.kind() == "comma_expression" {
            self.term(value)
        } else {
            self.writer.text(value)
        }
    }
}
