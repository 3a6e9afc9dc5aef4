//! What a name stands for, and where a variable may change.

use super::syntax::*;
use super::types::Type;
use super::{Code, Mark};
use crate::file::{ancestors, children, declared_name, descendants};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;
use tree_sitter::Node;

pub(super) const REGISTERS: [&str; 5] =
    ["threadIdx", "blockIdx", "blockDim", "gridDim", "warpSize"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Binding<'t> {
    /// A local variable or parameter, with its declarator.
    Local(Node<'t>),
    /// A compile-time constant, or one of the launch's registers.
    Constant,
    Macro,
    /// Declared outside all functions and classes.
    Global,
    /// Perhaps a member of `this`, or a variable that is declared in a way which is not followed.
    Unknown,
}

/// Answers that the planner asks for again and again, by the node that each is about.
#[derive(Default)]
pub(super) struct Known<'t> {
    declarators: Memo<Option<Node<'t>>>,
    bindings: Memo<Binding<'t>>,
    is_aliased: Memo<bool>,
    /// The identifiers in a node.
    identifiers: Memo<Rc<[Node<'t>]>>,
    /// The names that a function declares other than by a plain declaration.
    odd_names: Memo<Rc<[String]>>,
}

struct Memo<T>(RefCell<FxHashMap<usize, T>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Memo(RefCell::default())
    }
}

impl<T: Clone> Memo<T> {
    fn get(&self, node: Node, work_out: impl FnOnce() -> T) -> T {
        let known = self.0.borrow().get(&node.id()).cloned();
        known.unwrap_or_else(|| {
            let answer = work_out();
            self.0.borrow_mut().insert(node.id(), answer.clone());
            answer
        })
    }
}

/// Whether an identifier is declared right here, other than by a plain declaration.
fn is_odd_binder(name: Node) -> bool {
    let mut whole = name;
    while let Some(outer) = whole
        .parent()
        .filter(|outer| outer.kind().ends_with("declarator"))
    {
        if outer.kind() == "structured_binding_declarator" {
            return true;
        }
        if declared_name(outer) != name {
            return false;
        }
        whole = outer;
    }
    let Some(owner) = whole.parent() else {
        return false;
    };
    match owner.kind() {
        "for_range_loop" => field(owner, "declarator") == Some(whole),
        "lambda_capture_initializer" => field(owner, "left") == Some(whole),
        "declaration" => {
            let is_plain = |scope: Node| {
                is_block(scope) || scope.kind() == "for_statement" || is_sole_arm(scope)
            };
            declarators(owner).contains(&whole) && !owner.parent().is_some_and(is_plain)
        }
        _ => false,
    }
}

/// An `#if` in a block, with no `#else` that could declare its names in another way.
fn is_sole_arm(node: Node) -> bool {
    matches!(node.kind(), "preproc_if" | "preproc_ifdef")
        && field(node, "alternative").is_none()
        && node.parent().is_some_and(is_block)
}

fn with_sole_arms_opened(scope: Node<'_>) -> Vec<Node<'_>> {
    let opened = |child| {
        if is_sole_arm(child) {
            children(child)
        } else {
            vec![child]
        }
    };
    children(scope).into_iter().flat_map(opened).collect()
}

fn is_member(function: Node) -> bool {
    let is_qualified = field(function, "declarator").is_some_and(|header| {
        descendants(header)
            .take_while(|part| part.kind() != "parameter_list")
            .any(|part| part.kind() == "qualified_identifier")
    });
    is_qualified || ancestors(function).any(|outer| outer.kind() == "field_declaration_list")
}

/// A variable's use, with the fields and elements that are then selected from it.
fn selection(name: Node<'_>, ty: Type) -> Node<'_> {
    let mut whole = name;
    while let Some(outer) = whole.parent() {
        let selects = match outer.kind() {
            "parenthesized_expression" => true,
            "conditional_expression" => field(outer, "condition") != Some(whole),
            "field_expression" => operator(outer) == ".",
            "subscript_expression" => {
                ty != Type::Pointer && field(outer, "argument") == Some(whole)
            }
            _ => false,
        };
        if !selects {
            break;
        }
        whole = outer;
    }
    whole
}

impl<'t> Code<'t> {
    pub(super) fn binding(&self, identifier: Node<'t>) -> Binding<'t> {
        self.known
            .bindings
            .get(identifier, || self.find_binding(identifier))
    }

    fn find_binding(&self, identifier: Node<'t>) -> Binding<'t> {
        let name = self.text(identifier);
        if self.macros.is_macro(&name) {
            return Binding::Macro;
        }
        let Some(function) = outermost_function(identifier) else {
            return Binding::Global;
        };
        let odd_binders = || {
            self.identifiers(function)
                .filter(|&part| is_odd_binder(part))
        };
        let odd_names = self.known.odd_names.get(function, || {
            odd_binders().map(|part| self.text(part)).collect()
        });
        if odd_names.contains(&name) {
            Binding::Unknown
        } else if let Some(declarator) = self.declarator_of(identifier) {
            Binding::Local(declarator)
        } else if REGISTERS.contains(&name.as_str())
            || self.file.survey().constants.contains(&name)
            || !self.macros.constant_values(&name).is_empty()
        {
            Binding::Constant
        } else if is_member(function) {
            Binding::Unknown
        } else {
            Binding::Global
        }
    }

    /// The declarator of the local variable or parameter that an identifier names.
    pub(super) fn declarator_of(&self, identifier: Node<'t>) -> Option<Node<'t>> {
        self.known
            .declarators
            .get(identifier, || self.find_declarator(identifier))
    }

    fn find_declarator(&self, identifier: Node<'t>) -> Option<Node<'t>> {
        let name = &self.file.bytes[identifier.byte_range()];
        let is_it = |declarator: &Node| {
            declarator.start_byte() <= identifier.start_byte()
                && self.file.bytes[declared_name(*declarator).byte_range()] == *name
        };
        let around: Vec<Node> = ancestors(identifier).collect();
        let outermost = around.iter().rposition(|&scope| is_function(scope))?;
        around[..=outermost].iter().find_map(|&scope| {
            let declarations = match scope.kind() {
                _ if is_function(scope) => children(parameter_list(scope)?),
                "compound_statement" | "for_statement" => with_sole_arms_opened(scope),
                _ => return None,
            };
            declarations
                .into_iter()
                .rev()
                .flat_map(declarators)
                .find(is_it)
        })
    }

    fn identifiers(&self, scope: Node<'t>) -> impl Iterator<Item = Node<'t>> + use<'t> {
        let all = self
            .known
            .identifiers
            .get(scope, || identifiers(scope).collect());
        (0..all.len()).map(move |place| all[place])
    }

    /// The identifiers in a node that are spelled like this.
    pub(super) fn uses_of(&self, name: &str, scope: Node<'t>) -> impl Iterator<Item = Node<'t>> {
        self.identifiers(scope)
            .filter(move |part| self.file.bytes[part.byte_range()] == *name.as_bytes())
    }

    /// The macros in a node whose expansion holds a word.
    pub(super) fn macros_hiding(
        &self,
        word: &str,
        scope: Node<'t>,
    ) -> impl Iterator<Item = Node<'t>> {
        let name =
            |part: &Node| str::from_utf8(&self.file.bytes[part.byte_range()]).unwrap_or_default();
        self.identifiers(scope)
            .filter(move |part| self.macros.expands_to(name(part), word))
    }

    pub(super) fn hides(&self, node: Node<'t>, word: &str) -> bool {
        self.macros_hiding(word, node).next().is_some()
    }

    /// Whether a word is in a node once its macros are expanded.
    pub(super) fn mentions(&self, node: Node<'t>, word: &str) -> bool {
        self.file.spells(node, word) || self.hides(node, word)
    }

    fn uses_of_variable(&self, declarator: Node<'t>, scope: Node<'t>) -> Vec<Node<'t>> {
        let declared = declared_name(declarator);
        self.uses_of(&self.text(declared), scope)
            .filter(|&part| part != declared && self.declarator_of(part) == Some(declarator))
            .collect()
    }

    /// Whether a pointer, a reference or a closure may come to stand for the variable.
    pub(super) fn is_aliased(&self, declarator: Node<'t>) -> bool {
        self.known
            .is_aliased
            .get(declarator, || self.has_alias(declarator))
    }

    fn has_alias(&self, declarator: Node<'t>) -> bool {
        let Some(function) = function_of(declarator) else {
            return true;
        };
        let ty = self.type_of(declarator);
        let aliases = |name: Node<'t>| {
            let whole = selection(name, ty);
            let Some(user) = whole.parent() else {
                return true;
            };
            let decays = ty == Type::Array && whole == name && user.kind() != "sizeof_expression";
            decays || function_of(name) != Some(function) || self.keeps_address(user, whole)
        };
        self.uses_of_variable(declarator, function)
            .into_iter()
            .any(aliases)
    }

    fn keeps_address(&self, user: Node<'t>, operand: Node<'t>) -> bool {
        match user.kind() {
            "pointer_expression" => operator(user) == "&",
            "cast_expression" => field(user, "type").is_some_and(|ty| self.file.spells(ty, "&")),
            "for_range_loop" => true,
            "init_declarator" => match self.type_of(user) {
                Type::Reference => true,
                Type::Other => !self.is_auto(user),
                _ => false,
            },
            // An object may keep a reference to what it is made from, and a function may return one.
            "initializer_list" | "argument_list" if self.may_take_reference(user, operand) => {
                let statement = statement_of(user);
                let keeps = |declarator: Node<'t>| {
                    contains(declarator, user) && !self.type_of(declarator).is_number()
                };
                declarators(statement).into_iter().any(keeps)
            }
            _ => false,
        }
    }

    fn may_take_reference(&self, list: Node<'t>, argument: Node<'t>) -> bool {
        let Some(call) = list
            .parent()
            .filter(|call| call.kind() == "call_expression")
        else {
            return true;
        };
        let name = self.file.callee(call);
        let is_toolkits = !self.macros.is_macro(&name) && !self.is_marked(call, Mark::Call);
        let is_intrinsic = is_toolkits
            && (name.starts_with("__") || name.starts_with("atomic") || name == "printf");
        let by_value = self
            .parameter_for(call, argument)
            .is_some_and(|parameter| self.type_of(parameter).is_scalar());
        !(is_intrinsic || by_value || self.is_pure_call(call))
    }

    /// The declarator of the parameter that takes an argument, if the callee is known.
    pub(super) fn parameter_for(&self, call: Node<'t>, argument: Node<'t>) -> Option<Node<'t>> {
        let (name, given) = (self.file.callee(call), arguments(call));
        let callee = field(call, "function")?;
        if self.macros.is_macro(&name) || self.declarator_of(callee).is_some() {
            return None;
        }
        let definition = self.file.definition_of(&name, given.len())?;
        let place = given.iter().position(|&other| other == argument)?;
        field(children(parameter_list(definition)?)[place], "declarator")
    }

    /// The places in a scope that may change a variable. An alias may do so anywhere, which gives the scope itself.
    pub(super) fn writes(&self, declarator: Node<'t>, scope: Node<'t>) -> Vec<Node<'t>> {
        let ty = self.type_of(declarator);
        let is_value = !matches!(ty, Type::Pointer | Type::Reference);
        let is_constant = is_value && self.file.is_declared(declarator, &["const", "constexpr"]);
        // The name of an array stands for its address.
        if is_constant || ty == Type::Array {
            return Vec::new();
        }
        if ty == Type::Reference || self.is_aliased(declarator) {
            return vec![scope];
        }
        let changes = |name: &Node<'t>| {
            let whole = selection(*name, ty);
            whole.parent().is_none_or(|user| match user.kind() {
                "assignment_expression" => field(user, "left") == Some(whole),
                "update_expression" | "gnu_asm_output_operand" | "ERROR" => true,
                // A method, or a call operator.
                "call_expression" => true,
                "argument_list" | "initializer_list" => self.may_take_reference(user, whole),
                _ => false,
            })
        };
        let mut places = self.uses_of_variable(declarator, scope);
        places.retain(changes);
        places.extend(self.macros_hiding(&self.text(declared_name(declarator)), scope));
        places
    }

    /// Whether a harmless expression has the same value all through a scope, leaving aside the writes in `except`.
    pub(super) fn is_settled(&self, node: Node<'t>, scope: Node<'t>, except: Option<Node>) -> bool {
        let is_excused = |write: &Node| except.is_some_and(|part| contains(part, *write));
        identifiers(node).all(|name| match self.binding(name) {
            Binding::Local(variable) => self.writes(variable, scope).iter().all(is_excused),
            Binding::Unknown => false,
            Binding::Constant | Binding::Macro | Binding::Global => true,
        })
    }
}
