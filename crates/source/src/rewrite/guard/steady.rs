//! What spare threads can work out too, and get the same value as they would without any flag.

use super::plan::Plan;
use crate::file::{children, descendants};
use crate::rewrite::Code;
use crate::rewrite::names::Binding;
use crate::rewrite::syntax::*;
use crate::rewrite::types::Type;
use tree_sitter::Node;

/// How many definitions deep a variable is followed.
const MAX_DEPTH: u32 = 12;

/// The operands of a comma expression.
fn steps(update: Node<'_>) -> Vec<Node<'_>> {
    match update.kind() {
        "comma_expression" => children(update).into_iter().flat_map(steps).collect(),
        _ => vec![update],
    }
}

impl<'t> Code<'t> {
    /// A guard may be there to keep a divisor from being zero.
    pub(super) fn may_divide_by_zero(&self, node: Node<'t>) -> bool {
        let divisions =
            descendants(node).filter(|part| matches!(operator(*part), "/" | "%" | "/=" | "%="));
        let is_nonzero = |divisor: Node<'t>| {
            let text = self.text(divisor);
            text.starts_with("blockDim.") && self.is_register(divisor)
                || self.binding(divisor) == Binding::Constant
                || self.constant_value(divisor).is_some_and(|value| value != 0)
                || divisor.kind() == "number_literal" && text.contains('.')
        };
        divisions
            .filter_map(|part| field(part, "right"))
            .any(|divisor| !is_nonzero(divisor))
    }

    /// A closure that takes nothing but references is made without reading anything.
    fn is_idle_closure(&self, value: Node<'t>) -> bool {
        let captures = field(value, "captures").filter(|_| value.kind() == "lambda_expression");
        captures.is_some_and(|list| matches!(self.text(list).as_str(), "[]" | "[&]"))
    }
}

impl<'t> Plan<'t> {
    pub fn is_steady(&self, node: Node<'t>) -> bool {
        self.is_steady_at(node, 0)
    }

    /// Whether a statement only declares what all threads may declare.
    pub fn is_free(&self, statement: Node<'t>) -> bool {
        match statement.kind() {
            "declaration" => declarators(statement)
                .into_iter()
                .all(|part| self.is_free_declarator(part)),
            kind => kind == "static_assert_declaration" || is_type_definition(statement),
        }
    }

    pub fn is_free_declarator(&self, declarator: Node<'t>) -> bool {
        self.is_free_declarator_at(declarator, 0)
    }

    pub fn has_steady_header(&self, branch: Node<'t>) -> bool {
        branch.kind() != "for_range_loop"
            && condition(branch).is_none_or(|test| self.is_steady(test))
            && field(branch, "initializer").is_none_or(|start| self.is_free(start))
            && self.has_free_update(branch, 0)
    }

    fn is_steady_at(&self, node: Node<'t>, depth: u32) -> bool {
        if self.syncs.contains(&node) {
            true
        } else if self.holds_sync(node) {
            children(node)
                .into_iter()
                .all(|child| self.is_steady_at(child, depth))
        } else {
            self.code.is_harmless(node) && self.has_steady_names(node, depth)
        }
    }

    fn has_steady_names(&self, node: Node<'t>, depth: u32) -> bool {
        identifiers(node).all(|name| self.is_steady_name(name, depth))
            && !self.code.may_divide_by_zero(node)
    }

    fn is_steady_name(&self, name: Node<'t>, depth: u32) -> bool {
        match self.code.binding(name) {
            Binding::Local(declarator) => {
                depth < MAX_DEPTH && self.is_steady_variable(declarator, depth + 1)
            }
            Binding::Unknown => false,
            Binding::Constant | Binding::Macro | Binding::Global => true,
        }
    }

    fn is_steady_variable(&self, declarator: Node<'t>, depth: u32) -> bool {
        let Some(declaration) = declarator.parent() else {
            return false;
        };
        let counted_loop = declaration.parent().filter(|&outer| is_loop(outer));
        let own_step = counted_loop.and_then(|this| Some((this, field(this, "update")?)));
        let is_made_by_all = |write: &Node| match own_step {
            Some((this, update)) if contains(update, *write) => {
                !self.flattened.contains(&this) && self.has_free_update(this, depth)
            }
            _ => {
                let is_flattened = self.flattened.iter().any(|&outer| contains(outer, *write));
                *write != self.function && !is_flattened && !self.is_guarded(*write)
            }
        };
        let is_set_for_all = declaration.kind() != "declaration"
            || !self.is_guarded(declaration)
            || self.is_free_declarator_at(declarator, depth);
        is_set_for_all
            && self
                .code
                .writes(declarator, self.function)
                .iter()
                .all(is_made_by_all)
    }

    /// Whether a `for` loop's step only moves its own counters, so that all threads may take it.
    fn has_free_update(&self, this: Node<'t>, depth: u32) -> bool {
        let is_counter = |name: Node<'t>| match self.code.binding(name) {
            Binding::Local(declarator) => contains(this, declarator) && self.code.is_harmless(name),
            _ => false,
        };
        let is_free_step = |step: Node<'t>| match (step.kind(), &children(step)[..]) {
            ("update_expression", &[counter]) => is_counter(counter),
            ("assignment_expression", &[counter, by]) => {
                is_counter(counter)
                    && self.code.is_harmless(by)
                    && !self.code.may_divide_by_zero(step)
                    && identifiers(by)
                        .all(|name| is_counter(name) || self.is_steady_name(name, depth))
            }
            _ => false,
        };
        field(this, "update").is_none_or(|update| steps(update).into_iter().all(is_free_step))
    }

    fn is_free_declarator_at(&self, declarator: Node<'t>, depth: u32) -> bool {
        if self
            .code
            .file
            .is_declared(declarator, &["__shared__", "static", "constexpr"])
        {
            return true;
        }
        let value = field(declarator, "value");
        if value.is_some_and(|value| self.code.is_idle_closure(value)) {
            return true;
        }
        match (self.code.type_of(declarator), value) {
            _ if self.code.may_destruct(declarator) => false,
            (Type::Reference, Some(place)) => {
                self.code.is_harmless_place(place) && self.has_steady_names(place, depth)
            }
            _ if self.code.may_construct(declarator) => false,
            (_, Some(value)) => !self.holds_sync(value) && self.is_steady_at(value, depth),
            // `T x(a);` is parsed as a function's declaration.
            (_, None) => declarator.kind() != "function_declarator",
        }
    }
}
