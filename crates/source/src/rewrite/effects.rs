//! Which expressions a thread may work out although the source did not ask it to.
//!
//! A macro, call, method, lambda, constructor or destructor has effects until something shows otherwise.

use super::names::{Binding, REGISTERS};
use super::syntax::*;
use super::types::Type;
use super::{Code, Mark};
use crate::Expression;
use crate::file::{ancestors, children, line_of};
use crate::macros::Macro;
use tree_sitter::Node;

/// The toolkit's functions that change none of their arguments. The compiler's output says whether a name means the user's own.
const TOOLKIT_FUNCTIONS: [&str; 7] = [
    "min",
    "max",
    "abs",
    "fminf",
    "fmaxf",
    "__popc",
    "this_thread_block",
];
const MAX_MACRO_DEPTH: u32 = 16;

impl<'t> Code<'t> {
    /// Whether the compiler's output has a mark on the lines of an expression. It may have put it on the statement's first line.
    pub(super) fn is_marked(&self, node: Node, mark: Mark) -> bool {
        let start = line_of(statement_of(node));
        self.facts.has(mark, start..=start) || self.facts.has(mark, lines_of(node))
    }

    fn is_quiet(&self, node: Node) -> bool {
        !self.is_marked(node, Mark::Effect) && !self.is_marked(node, Mark::Call)
    }

    /// Whether any thread may work an expression out, because it has no effect and reads no memory.
    pub(super) fn is_harmless(&self, node: Node<'t>) -> bool {
        self.is_built_of(node, &|name| self.is_plain_name(name))
            || (self.is_quiet(node) && self.is_built_of(node, &|name| !self.is_opaque_macro(name)))
    }

    /// As [`Code::is_harmless`], by the rules of the language alone.
    pub(super) fn is_plain(&self, node: Node<'t>) -> bool {
        self.is_built_of(node, &|name| self.is_plain_name(name))
    }

    /// Whether an expression only combines literals and accepted names, with operators that write and load nothing.
    fn is_built_of(&self, node: Node<'t>, accepts: &dyn Fn(Node<'t>) -> bool) -> bool {
        let all = |parts: Vec<Node<'t>>| {
            parts
                .into_iter()
                .all(|part| self.is_built_of(part, accepts))
        };
        let part = |name| field(node, name).is_some_and(|part| self.is_built_of(part, accepts));
        match node.kind() {
            "number_literal" | "char_literal" | "string_literal" | "true" | "false" | "null"
            | "sizeof_expression" => true,
            "identifier" | "qualified_identifier" | "template_function" => accepts(node),
            "parenthesized_expression"
            | "conditional_expression"
            | "binary_expression"
            | "unary_expression"
            | "initializer_list"
            | "argument_list"
            | "subscript_argument_list" => all(children(node)),
            "cast_expression" => self.casts_to_scalar(node) && part("value"),
            "field_expression" => operator(node) == "." && part("argument"),
            "pointer_expression" if operator(node) == "&" => {
                field(node, "argument").is_some_and(|place| self.is_place_built_of(place, accepts))
            }
            "call_expression" => self.is_pure_call(node) && part("arguments"),
            _ => false,
        }
    }

    /// Whether any thread may work out the address of an expression.
    pub(super) fn is_harmless_place(&self, node: Node<'t>) -> bool {
        self.is_place_built_of(node, &|name| self.is_plain_name(name))
    }

    fn is_place_built_of(&self, node: Node<'t>, accepts: &dyn Fn(Node<'t>) -> bool) -> bool {
        match (node.kind(), &children(node)[..]) {
            ("identifier", _) => !self.is_opaque_macro(node),
            ("subscript_expression", &[base, index]) => {
                let is_address = match base.kind() {
                    "subscript_expression" => {
                        self.is_array_row(base) && self.is_place_built_of(base, accepts)
                    }
                    _ => self.is_built_of(base, accepts),
                };
                is_address && self.is_built_of(index, accepts)
            }
            ("pointer_expression", &[pointer]) if operator(node) == "*" => {
                self.is_built_of(pointer, accepts)
            }
            _ => self.is_built_of(node, accepts),
        }
    }

    /// Whether a subscript selects a row of an array, which is an address and no load.
    pub(super) fn is_array_row(&self, node: Node<'t>) -> bool {
        let (base, subscripts) = subscripted(node);
        let Binding::Local(declarator) = self.binding(base) else {
            return false;
        };
        let extents = ancestors(crate::file::declared_name(declarator))
            .take_while(|outer| outer.kind() == "array_declarator")
            .count();
        extents > subscripts
    }

    /// A name whose use can neither run code nor read memory.
    fn is_plain_name(&self, name: Node<'t>) -> bool {
        match self.binding(name) {
            Binding::Local(declarator) => match self.type_of(declarator) {
                Type::Array => true,
                ty => {
                    ty.is_scalar()
                        && !self
                            .file
                            .is_declared(declarator, &["__shared__", "static", "volatile"])
                }
            },
            Binding::Constant => true,
            Binding::Macro => !self.is_opaque_macro(name),
            Binding::Global | Binding::Unknown => false,
        }
    }

    fn casts_to_scalar(&self, cast: Node) -> bool {
        field(cast, "type").is_some_and(|descriptor| self.is_scalar_descriptor(descriptor))
    }

    fn is_scalar_descriptor(&self, descriptor: Node) -> bool {
        match field(descriptor, "declarator") {
            Some(shape) => shape.kind() == "abstract_pointer_declarator",
            None => field(descriptor, "type").is_some_and(|ty| self.named_type(ty).is_number()),
        }
    }

    /// A cast, a macro that is only arithmetic, or one of the toolkit's simplest functions.
    pub(super) fn is_pure_call(&self, call: Node<'t>) -> bool {
        let Some(callee) = field(call, "function") else {
            return false;
        };
        let name = self.file.callee(call);
        if self.macros.is_macro(&name) {
            return self.is_arithmetic_macro(&name, 0);
        }
        match (callee.kind(), name.as_str()) {
            ("primitive_type", _) => true,
            ("template_function", "static_cast" | "reinterpret_cast" | "const_cast") => {
                arguments(callee)
                    .first()
                    .is_some_and(|&descriptor| self.is_scalar_descriptor(descriptor))
            }
            ("identifier" | "qualified_identifier", name) => {
                TOOLKIT_FUNCTIONS.contains(&name) && !self.is_marked(call, Mark::Call)
            }
            _ => false,
        }
    }

    pub(super) fn is_opaque_macro(&self, name: Node) -> bool {
        let name = self.text(name);
        self.macros.is_macro(&name) && !self.is_arithmetic_macro(&name, 0)
    }

    /// Whether a macro only combines its arguments and constants.
    fn is_arithmetic_macro(&self, name: &str, depth: u32) -> bool {
        let is_arithmetic = |definition: &Macro| {
            let body = &definition.body;
            let is_number =
                body.starts_with(|first: char| first.is_ascii_digit()) && definition.is_operand();
            let parsed = Expression::parse(body).filter(|_| !body.contains("--"));
            is_number || parsed.is_some_and(|parsed| self.is_arithmetic(&parsed, definition, depth))
        };
        depth < MAX_MACRO_DEPTH && self.macros.definitions(name).iter().all(is_arithmetic)
    }

    fn is_arithmetic(&self, expression: &Expression, within: &Macro, depth: u32) -> bool {
        let all = |parts: &[Expression]| {
            parts
                .iter()
                .all(|part| self.is_arithmetic(part, within, depth))
        };
        let is_arithmetic_macro =
            |name| self.macros.is_macro(name) && self.is_arithmetic_macro(name, depth + 1);
        match expression {
            Expression::Number(_) => true,
            Expression::Name(name) => {
                within
                    .parameters
                    .iter()
                    .flatten()
                    .any(|parameter| parameter == name)
                    || REGISTERS.contains(&name.split('.').next().unwrap_or_default())
                    || !self.macros.constant_values(name).is_empty()
                    || is_arithmetic_macro(name)
            }
            Expression::Binary(_, parts) => all(&parts[..]),
            Expression::Choice(parts) => all(&parts[..]),
            Expression::Call(name, parts) => is_arithmetic_macro(name) && all(parts),
        }
    }

    /// Whether a macro in an expression may expand to operators, which could bind to those put around the expression.
    pub(super) fn has_loose_macro(&self, node: Node) -> bool {
        identifiers(node).any(|name| self.is_loose_macro(&self.text(name), 0))
    }

    fn is_loose_macro(&self, name: &str, depth: u32) -> bool {
        let is_loose = |definition: &Macro| {
            !definition.is_operand()
                || depth >= MAX_MACRO_DEPTH
                || self.is_loose_macro(&definition.body, depth + 1)
        };
        self.macros.definitions(name).iter().any(is_loose)
    }

    /// Whether a macro in a node may jump out of it.
    pub(super) fn hides_jump(&self, node: Node<'t>) -> bool {
        ["break", "continue", "goto"]
            .iter()
            .any(|word| self.hides(node, word))
    }

    /// Whether making a variable may run code, apart from working out its initial value.
    pub(super) fn may_construct(&self, declarator: Node<'t>) -> bool {
        self.may_be_object(declarator) && !self.is_quiet(declarator)
    }

    /// Whether the end of a variable's scope may run its destructor.
    pub(super) fn may_destruct(&self, declarator: Node<'t>) -> bool {
        let scope = ancestors(declarator).find(|&outer| is_block(outer) || is_loop(outer));
        let end = *lines_of(scope.unwrap_or(declarator)).end();
        self.may_be_object(declarator)
            && self.facts.has(Mark::Destructor, line_of(declarator)..=end)
    }

    fn may_be_object(&self, declarator: Node<'t>) -> bool {
        let specifier = declarator.parent().and_then(|whole| field(whole, "type"));
        let is_builtin =
            specifier.is_some_and(|specifier| self.named_type(specifier) != Type::Other);
        !is_builtin && self.type_of(declarator) != Type::Pointer
    }
}
