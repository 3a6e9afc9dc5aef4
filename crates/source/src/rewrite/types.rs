//! The types that the language's own keywords give. Every other type is left to the compiler, whatever its name.

use super::names::{Binding, REGISTERS};
use super::syntax::*;
use super::{Code, Mark};
use crate::file::{ancestors, children, declared_name};
use crate::macros::words;
use tree_sitter::Node;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Type {
    Bool,
    Integer {
        bits: u32,
        signed: bool,
    },
    Float,
    Pointer,
    Array,
    Reference,
    /// A class, an alias, a template parameter or `auto`.
    Other,
}

impl Type {
    pub const INT: Type = Type::Integer {
        bits: 32,
        signed: true,
    };

    pub fn is_number(self) -> bool {
        matches!(self, Type::Bool | Type::Integer { .. } | Type::Float)
    }

    pub fn is_scalar(self) -> bool {
        self.is_number() || self == Type::Pointer
    }

    /// What a spare thread holds in a variable that it never uses.
    pub fn zero(self) -> Option<&'static str> {
        match self {
            Type::Bool => Some("false"),
            Type::Integer { .. } | Type::Float => Some("0"),
            Type::Pointer => Some("nullptr"),
            Type::Array | Type::Reference | Type::Other => None,
        }
    }

    fn of_keywords(text: &str) -> Type {
        let (mut bits, mut signed) = (32, true);
        for word in words(text) {
            signed &= !word.starts_with('u') && word != "size_t";
            match word
                .strip_prefix("uint")
                .map_or(word.into(), |rest| format!("int{rest}"))
                .as_str()
            {
                "bool" => return Type::Bool,
                "float" | "double" => return Type::Float,
                "int" | "int32_t" | "signed" | "unsigned" => {}
                "char" | "int8_t" => bits = 8,
                "short" | "int16_t" => bits = 16,
                "long" | "int64_t" | "size_t" | "ssize_t" | "ptrdiff_t" | "intptr_t" => bits = 64,
                _ => return Type::Other,
            }
        }
        Type::Integer { bits, signed }
    }
}

impl<'t> Code<'t> {
    /// The type that a type specifier names.
    pub(super) fn named_type(&self, specifier: Node) -> Type {
        let text = self.text(specifier);
        let is_builtin = matches!(specifier.kind(), "primitive_type" | "sized_type_specifier");
        if is_builtin && !words(&text).any(|word| self.macros.is_macro(word)) {
            Type::of_keywords(&text)
        } else {
            Type::Other
        }
    }

    pub(super) fn type_of(&self, declarator: Node) -> Type {
        let name = declared_name(declarator);
        let nearest = name.parent().filter(|_| name != declarator);
        match nearest.map(|wrapper| wrapper.kind()) {
            Some("pointer_declarator") => Type::Pointer,
            Some("array_declarator") => Type::Array,
            Some("reference_declarator") => Type::Reference,
            Some("init_declarator") | None => {
                let specifier = declarator.parent().and_then(|whole| field(whole, "type"));
                specifier.map_or(Type::Other, |specifier| self.named_type(specifier))
            }
            Some(_) => Type::Other,
        }
    }

    pub(super) fn is_auto(&self, declarator: Node) -> bool {
        self.file.is_declared(declarator, &["auto"])
    }

    /// Whether every operand in an expression is an integer whose type passes a test.
    pub(super) fn has_integer_operands(&self, node: Node<'t>, fits: &dyn Fn(Type) -> bool) -> bool {
        let unsigned = Type::Integer {
            bits: 32,
            signed: false,
        };
        match node.kind() {
            "number_literal" => self.literal_type(&self.text(node)).is_some_and(fits),
            "field_expression" => self.is_register(node) && fits(unsigned),
            "identifier" => match self.binding(node) {
                Binding::Local(declarator) => {
                    let ty = self.type_of(declarator);
                    matches!(ty, Type::Integer { .. }) && fits(ty)
                }
                Binding::Macro => self
                    .macros
                    .definitions(&self.text(node))
                    .iter()
                    .all(|definition| self.literal_type(&definition.body).is_some_and(fits)),
                _ => false,
            },
            "parenthesized_expression" | "binary_expression" | "unary_expression" => children(node)
                .into_iter()
                .all(|child| self.has_integer_operands(child, fits)),
            _ => false,
        }
    }

    fn literal_type(&self, text: &str) -> Option<Type> {
        let Some(crate::Expression::Number(value)) = crate::Expression::parse(text) else {
            return None;
        };
        let bits = if text.contains(['l', 'L']) { 64 } else { 32 };
        let signed = !text.contains(['u', 'U']) && value <= i32::MAX.into();
        Some(Type::Integer { bits, signed })
    }

    /// Such as `threadIdx.x`.
    pub(super) fn is_register(&self, node: Node) -> bool {
        let owner = field(node, "argument").filter(|_| node.kind() == "field_expression");
        owner.is_some_and(|owner| REGISTERS.contains(&self.text(owner).as_str()))
    }

    /// Whether a comparison is of integers, so that another operator gives its opposite. With a NaN none does.
    pub(super) fn compares_integers(&self, test: Node<'t>) -> bool {
        if self.has_integer_operands(test, &|_| true) {
            return true;
        }
        // A template may have other instances than those that were compiled.
        let is_generic = ancestors(test)
            .any(|outer| matches!(outer.kind(), "template_declaration" | "lambda_expression"));
        !is_generic && !self.is_marked(test, Mark::FloatTest) && !self.is_marked(test, Mark::Call)
    }

    /// The type of a number that the keywords of its operands' declarations fix. For arithmetic it says only that it is promoted.
    fn number_type(&self, node: Node<'t>) -> Option<Type> {
        let node = unbracketed(node);
        match node.kind() {
            "number_literal" => Some(Type::INT),
            "field_expression" => self.is_register(node).then_some(Type::INT),
            "binary_expression" if !is_boolean(node) => {
                let is_number = |operand| self.number_type(operand).is_some();
                children(node)
                    .into_iter()
                    .all(is_number)
                    .then_some(Type::INT)
            }
            "identifier" | "subscript_expression" => self.element_type(node),
            _ => None,
        }
    }

    /// For a variable with as many subscripts as its declaration has stars and extents.
    fn element_type(&self, node: Node<'t>) -> Option<Type> {
        let (base, subscripts) = subscripted(node);
        let Binding::Local(declarator) = self.binding(base) else {
            return None;
        };
        let wrappers = ancestors(declared_name(declarator))
            .take_while(|outer| outer.kind().ends_with("declarator"));
        let kinds: Vec<&str> = wrappers
            .map(|wrapper| wrapper.kind())
            .filter(|kind| *kind != "init_declarator")
            .collect();
        let is_element = kinds.len() == subscripts
            && kinds
                .iter()
                .all(|kind| matches!(*kind, "pointer_declarator" | "array_declarator"));
        let ty = self.named_type(field(declarator.parent()?, "type")?);
        (is_element && ty.is_number()).then_some(ty)
    }

    /// A zero of an expression's own type, to stand in the other arm of a `?:`.
    pub(super) fn zero_like(&self, value: Node<'t>, text: &str) -> String {
        if matches!(
            self.number_type(value),
            Some(Type::Float | Type::Integer { bits: 32.., .. })
        ) {
            "0".into()
        } else {
            format!("std::decay_t<decltype({text})>{{}}")
        }
    }
}
