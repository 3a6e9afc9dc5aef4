//! Splits an `if` around the barriers in its arms.

use super::{Guard, Item, Piece, Result, Rewriter};
use crate::file::declared_name;
use crate::rewrite::syntax::*;
use std::iter::Peekable;
use tree_sitter::Node;

/// The one guard that is just this flag, if nothing else names it. The test can then stay where it is used.
fn only_use<'a>(items: &'a mut [Item], flag: &str) -> Option<&'a mut Guard> {
    let mut guards = Vec::new();
    for item in items {
        match item {
            Item::Open(lines)
            | Item::Sync(lines)
            | Item::Barrier { lines, .. }
            | Item::Guarded { lines, .. }
                if lines.contains(flag) =>
            {
                return None;
            }
            Item::Guarded { guard, .. } if guard.text().contains(flag) => guards.push(guard),
            _ => {}
        }
    }
    guards
        .pop()
        .filter(|guard| guards.is_empty() && guard.is_just(flag))
}

fn up_to_barrier(arm: &mut Peekable<impl Iterator<Item = Item>>) -> Vec<Item> {
    let is_plain = |item: &Item| matches!(item, Item::Open(_) | Item::Guarded { .. });
    let mut items: Vec<Item> = std::iter::from_fn(|| arm.next_if(is_plain)).collect();
    items.retain(|item| !matches!(item, Item::Open(lines) if lines.is_empty()));
    items
}

/// The lines around a barrier, without it.
fn comments_of(call: &str, lines: &str) -> String {
    let rest = lines.replacen(call, "", 1);
    let comments = rest
        .lines()
        .map(str::trim_ascii)
        .filter(|line| !line.is_empty());
    comments.map(|line| format!("{line}\n")).collect()
}

impl<'t> Rewriter<'t, '_> {
    /// An `if` whose arms take turns between the barriers.
    pub(super) fn split_branch(&mut self, piece: &Piece<'t>, guard: &Guard) -> Result<Vec<Item>> {
        let (node, arms) = (piece.node, bodies(piece.node));
        let test = condition(node).filter(|test| !declares(*test));
        let test = test.ok_or("the condition declares a variable: declare it before the `if`")?;
        if self.plan.holds_sync(test) {
            return Err(
                "the condition is a barrier itself: keep its result in a variable first".into(),
            );
        }
        let needs_scope = self.rename_clashes(node)?;
        let is_repeatable =
            !needs_scope && self.code.is_harmless(test) && self.code.is_settled(test, node, None);
        let is_flag =
            is_repeatable && test.kind() == "identifier" && !self.code.has_loose_macro(test);
        let (flag, taken) = if is_flag {
            (self.writer.text(test), guard.and(self.writer.text(test)))
        } else {
            let flag = self.writer.fresh(if operator(test).starts_with('<') {
                "in_range"
            } else {
                "takes_branch"
            });
            (flag.clone(), Guard::of(flag))
        };

        let yes = self.rewrite_body(arms[0], taken, true)?;
        let no = match arms.get(1) {
            Some(&arm) => self.rewrite_body(arm, guard.and(format!("!{flag}")), true)?,
            None => Vec::new(),
        };
        let mut items = self.interleave(yes, no, &flag);

        let mut head = piece.lead.clone() + &self.comments_in(node, &arms);
        match only_use(&mut items, &flag) {
            _ if is_flag => {}
            Some(only) if is_repeatable => *only = Guard::of(self.joined(guard, test)),
            _ => head += &format!("const bool {flag} = {};\n", self.joined(guard, test)),
        }
        // A comment after one line is about that line, and one after a closing brace is not.
        match piece.trail.trim_ascii() {
            "" => {}
            comment if lines_of(node).count() == 1 => head += &format!("{comment}\n"),
            comment => items.push(Item::Open(format!("{comment}\n"))),
        }
        items.insert(0, Item::Open(head));
        if needs_scope {
            items = vec![Item::Sync(self.writer.braced("", &self.render(items)))];
        }
        items.insert(0, Item::Open(piece.space.clone()));
        Ok(items)
    }

    /// Each arm runs up to its next barrier before either goes past one, and plain barriers pair up.
    fn interleave(&self, yes: Vec<Item>, no: Vec<Item>, flag: &str) -> Vec<Item> {
        let (mut yes, mut no) = (yes.into_iter().peekable(), no.into_iter().peekable());
        let mut items = Vec::new();
        loop {
            let (mut first, mut second) = (up_to_barrier(&mut yes), up_to_barrier(&mut no));
            if let Some(both) = self.as_if_else(&first, &second, flag) {
                first.pop();
                second.pop();
                second.push(both);
            }
            items.extend(first.into_iter().chain(second));
            if let (Some(Item::Barrier { call, .. }), Some(Item::Barrier { call: other, lines })) =
                (yes.peek(), no.peek())
                && call == other
                && !call.contains('/')
            {
                items.push(Item::Open(comments_of(call, lines)));
                no.next();
            }
            match yes.next().or_else(|| no.next()) {
                Some(item) => items.push(item),
                None => return items,
            }
        }
    }

    /// The last stretches of two arms as one statement. The second arm's earlier stretches then come before both.
    fn as_if_else(&self, first: &[Item], second: &[Item], flag: &str) -> Option<Item> {
        let (
            Item::Guarded {
                space,
                guard,
                lines,
            },
            Item::Guarded {
                space: other_space,
                guard: other_guard,
                lines: other_lines,
            },
        ) = (first.last()?, second.last()?)
        else {
            return None;
        };
        let otherwise = other_space.trim_start_matches('\n').to_string() + other_lines;
        (guard.is_just(flag) && other_guard.is_just(&format!("!{flag}")))
            .then(|| Item::Open(space.clone() + &self.writer.either(flag, lines, &otherwise)))
    }

    /// The variables of an `if`'s arms may move to the scope around it, where their names may be in use.
    /// A macro's text cannot be renamed: says whether the statement needs a scope of its own instead.
    fn rename_clashes(&mut self, statement: Node<'t>) -> Result<bool> {
        let (arms, mut needs_scope) = (bodies(statement), false);
        let declarations = arms.iter().flat_map(|&arm| statements(arm));
        for declarator in declarations.flat_map(declarators) {
            let name = self.code.text(declared_name(declarator));
            let (own, others): (Vec<Node>, Vec<Node>) = self
                .code
                .uses_of(&name, self.plan.function)
                .partition(|part| self.code.declarator_of(*part) == Some(declarator));
            let hidden: Vec<Node> = self.code.macros_hiding(&name, self.plan.function).collect();
            let arm = arms
                .iter()
                .find(|arm| contains(**arm, declarator))
                .unwrap_or(&statement);
            let (hidden_inside, hidden_outside): (Vec<Node>, Vec<Node>) =
                hidden.into_iter().partition(|user| {
                    contains(*arm, *user) && user.start_byte() > declarator.start_byte()
                });
            let clashes: Vec<Node> = others
                .into_iter()
                .chain(hidden_outside)
                .filter(|&other| self.clashes(other, statement))
                .collect();
            if clashes.is_empty() || !self.may_leave_arm(declarator) {
                continue;
            }
            if hidden_inside.is_empty() {
                let new = self.writer.fresh(&name);
                own.iter()
                    .for_each(|&part| self.writer.substitute(part, new.clone()));
            } else if arms.len() == 1 && clashes.iter().all(|&other| !contains(statement, other)) {
                needs_scope = true;
            } else {
                return Err(format!(
                    "a macro uses `{name}`, which must move to a scope where that name is taken: rename it first"
                ));
            }
        }
        Ok(needs_scope)
    }

    /// Whether a variable may end up declared outside the guarded stretches of its arm.
    fn may_leave_arm(&self, declarator: Node<'t>) -> bool {
        let Some((declaration, arm)) = declarator
            .parent()
            .and_then(|whole| Some((whole, whole.parent()?)))
        else {
            return true;
        };
        let cuts_scope = |at: &Node| contains(arm, *at) && declaration.start_byte() < at.end_byte();
        let cuts = self.plan.syncs.iter().chain(&self.plan.exits).copied();
        let Some(first_cut) = cuts.filter(cuts_scope).map(|at| at.start_byte()).min() else {
            return false;
        };
        // A later declaration that names it may itself be needed, and take it along.
        let name = self.code.text(declared_name(declarator));
        let may_need = |later: &Node<'t>| {
            later.end_byte() > first_cut
                || (later.kind() == "declaration" && later.start_byte() > declaration.start_byte())
        };
        declarators(declaration).len() > 1
            || self.code.is_aliased(declarator)
            || statements(arm)
                .into_iter()
                .filter(may_need)
                .any(|later| self.code.mentions(later, &name))
    }

    /// A use in an earlier scope of its own, such as a loop's counter, does not clash.
    fn clashes(&self, other: Node<'t>, statement: Node<'t>) -> bool {
        let is_renamed = self
            .writer
            .substitutions
            .iter()
            .any(|(range, _)| *range == other.byte_range());
        let scope = self
            .code
            .declarator_of(other)
            .and_then(|declarator| declarator.parent()?.parent());
        let is_in_sight =
            |scope: Node| contains(scope, statement) || scope.kind() == "parameter_list";
        !is_renamed
            && (other.start_byte() > statement.start_byte() || scope.is_none_or(is_in_sight))
    }
}
