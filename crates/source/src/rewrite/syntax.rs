//! Questions about statements, expressions and variables.

use crate::SourceFile;
use crate::file::{ancestors, children, declared_name, descendants, line_of};
use std::collections::BTreeSet;
use tree_sitter::Node;

/// Calls that have no effect and read no memory.
const PURE_CALLS: [&str; 12] = [
    "min",
    "max",
    "abs",
    "MIN",
    "MAX",
    "fminf",
    "fmaxf",
    "__popc",
    "static_cast",
    "reinterpret_cast",
    "const_cast",
    "size_t",
];

pub(super) fn contains(outer: Node, inner: Node) -> bool {
    outer.start_byte() <= inner.start_byte() && inner.end_byte() <= outer.end_byte()
}

pub(super) fn field<'t>(node: Node<'t>, name: &str) -> Option<Node<'t>> {
    node.child_by_field_name(name)
}

pub(super) fn is_loop(node: Node) -> bool {
    matches!(
        node.kind(),
        "for_statement" | "while_statement" | "do_statement" | "for_range_loop"
    )
}

pub(super) fn is_function(node: Node) -> bool {
    matches!(node.kind(), "function_definition" | "lambda_expression")
}

pub(super) fn is_statement(node: Node) -> bool {
    let is_header = node
        .parent()
        .is_some_and(|parent| field(parent, "initializer") == Some(node));
    (node.kind().ends_with("_statement") || is_loop(node) || node.kind() == "declaration")
        && !is_header
}

pub(super) fn function_of(node: Node<'_>) -> Option<Node<'_>> {
    ancestors(node).find(|&outer| is_function(outer))
}

/// The nodes around one, up to its function.
pub(super) fn enclosing(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    ancestors(node).take_while(|&outer| !is_function(outer))
}

pub(super) fn statement_of(node: Node<'_>) -> Node<'_> {
    [node]
        .into_iter()
        .chain(ancestors(node))
        .find(|&outer| is_statement(outer))
        .unwrap_or(node)
}

/// The arms of an `if`, or the body of a loop or `switch`.
pub(super) fn bodies(node: Node<'_>) -> Vec<Node<'_>> {
    let otherwise = field(node, "alternative").and_then(|clause| children(clause).pop());
    [field(node, "consequence"), otherwise, field(node, "body")]
        .into_iter()
        .flatten()
        .collect()
}

/// The statements of a block, or a lone statement. Pragmas belong to the space between them.
pub(super) fn statements(body: Node<'_>) -> Vec<Node<'_>> {
    match body.kind() {
        "compound_statement" => children(body)
            .into_iter()
            .filter(|child| child.kind() != "preproc_call")
            .collect(),
        _ => vec![body],
    }
}

pub(super) fn unbracketed(mut node: Node<'_>) -> Node<'_> {
    while let ("parenthesized_expression" | "condition_clause", &[inner]) =
        (node.kind(), &children(node)[..])
    {
        node = inner;
    }
    node
}

pub(super) fn condition(node: Node<'_>) -> Option<Node<'_>> {
    field(node, "condition").map(unbracketed)
}

pub(super) fn identifiers(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    descendants(node).filter(|part| {
        matches!(
            part.kind(),
            "identifier" | "type_identifier" | "namespace_identifier"
        )
    })
}

pub(super) fn declarators(declaration: Node<'_>) -> Vec<Node<'_>> {
    let is_declaration =
        declaration.kind().ends_with("declaration") || declaration.kind() == "type_definition";
    declaration
        .children_by_field_name("declarator", &mut declaration.walk())
        .filter(|_| is_declaration)
        .collect()
}

pub(super) fn operator<'t>(node: Node<'t>) -> &'t str {
    field(node, "operator").map_or("", |operator| operator.kind())
}

pub(super) fn arguments(call: Node<'_>) -> Vec<Node<'_>> {
    field(call, "arguments").map(children).unwrap_or_default()
}

/// Whether one of the lines holds the test of an `if`, a loop or a `switch`.
pub(super) fn tests_on(node: Node, lines: &BTreeSet<u32>) -> bool {
    let Some(test) = field(node, "condition").filter(|_| is_statement(node)) else {
        return false;
    };
    lines.contains(&line_of(node))
        || lines
            .range(line_of(test)..=test.end_position().row as u32 + 1)
            .next()
            .is_some()
}

impl SourceFile {
    /// The outermost statement that starts on a line, or else the innermost one that spans it.
    pub(super) fn statement_at(&self, line: u32) -> Option<Node<'_>> {
        let spans =
            |node: &Node| line_of(*node) <= line && line <= node.end_position().row as u32 + 1;
        let is_inside = |node: &Node| {
            is_statement(*node)
                && node.kind() != "compound_statement"
                && function_of(*node).is_some()
        };
        let found: Vec<Node> = descendants(self.tree.root_node())
            .filter(spans)
            .filter(is_inside)
            .collect();
        found
            .iter()
            .find(|node| line_of(**node) == line)
            .or(found.last())
            .copied()
    }

    /// The last name of what is called: `sync` for `block.sync()`.
    pub(super) fn callee(&self, call: Node) -> String {
        let inner = |node| {
            ["field", "name", "function"]
                .into_iter()
                .find_map(|name| field(node, name))
        };
        self.text(
            std::iter::successors(Some(call), |&node| inner(node))
                .last()
                .unwrap_or(call),
        )
    }

    pub(super) fn mentions(&self, node: Node, name: &str) -> bool {
        descendants(node).any(|part| {
            part.child_count() == 0
                && part.kind() != "comment"
                && self.bytes[part.byte_range()] == *name.as_bytes()
        })
    }

    pub(super) fn declared_names(&self, statement: Node) -> Vec<String> {
        let alias = field(statement, "name").filter(|_| is_type_definition(statement));
        declarators(statement)
            .into_iter()
            .map(declared_name)
            .chain(alias)
            .map(|name| self.text(name))
            .collect()
    }

    /// The declarator of the local variable or parameter that an identifier names.
    pub(super) fn declarator_of<'t>(&self, identifier: Node<'t>) -> Option<Node<'t>> {
        let name = self.text(identifier);
        let in_scope = |scope: Node<'t>| {
            let header = field(scope, "declarator").filter(|_| is_function(scope));
            let parameters = header
                .into_iter()
                .flat_map(descendants)
                .filter(|part| part.kind().ends_with("parameter_declaration"));
            let declared = children(scope)
                .into_iter()
                .rev()
                .chain(parameters)
                .flat_map(declarators);
            declared
                .filter(|part| part.start_byte() <= identifier.start_byte())
                .find(|part| self.text(declared_name(*part)) == name)
        };
        ancestors(identifier)
            .filter(|&scope| is_function(scope) || function_of(scope).is_some())
            .find_map(in_scope)
    }

    /// What comes before the declarators, such as `static const int`.
    pub(super) fn specifiers(&self, declaration: Node) -> String {
        let end = declarators(declaration)
            .first()
            .map_or(declaration.end_byte(), Node::start_byte);
        self.raw(declaration.start_byte()..end)
            .trim_ascii_end()
            .into()
    }

    pub(super) fn has_specifier(&self, declaration: Node, wanted: &[&str]) -> bool {
        self.specifiers(declaration)
            .split_ascii_whitespace()
            .any(|word| wanted.contains(&word))
    }

    /// The places in a scope that may change a variable.
    pub(super) fn writes<'t>(&self, declarator: Node<'t>, scope: Node<'t>) -> Vec<Node<'t>> {
        let name = self.text(declared_name(declarator));
        let is_plain = declared_name(declarator)
            == field(declarator, "declarator")
                .filter(|_| declarator.kind() == "init_declarator")
                .unwrap_or(declarator);
        if is_plain
            && declarator
                .parent()
                .is_some_and(|whole| self.has_specifier(whole, &["const", "constexpr"]))
        {
            return Vec::new();
        }
        let changes = |part: &Node<'t>| {
            let is_part_of = |outer: &Node| {
                outer.kind() == "parenthesized_expression"
                    || (outer.kind() == "field_expression" && operator(*outer) == ".")
            };
            let whole = ancestors(*part)
                .take_while(is_part_of)
                .last()
                .unwrap_or(*part);
            whole.parent().is_some_and(|user| match user.kind() {
                "assignment_expression" => field(user, "left") == Some(whole),
                "update_expression" | "gnu_asm_output_operand" => true,
                "pointer_expression" => operator(user) == "&",
                // It may be passed by reference.
                "argument_list" => user.parent().is_some_and(|call| {
                    !self.is_pure_call(call) && !self.callee(call).starts_with("__")
                }),
                _ => false,
            })
        };
        identifiers(scope)
            .filter(|part| self.text(*part) == name)
            .filter(changes)
            .filter(|part| self.declarator_of(*part) == Some(declarator))
            .collect()
    }

    fn is_pure_call(&self, call: Node) -> bool {
        field(call, "function").is_some_and(|callee| callee.kind() == "primitive_type")
            || PURE_CALLS.contains(&&*self.callee(call))
    }

    /// Whether any thread may work an expression out, because it has no effect and reads no memory.
    pub(super) fn is_harmless(&self, node: Node) -> bool {
        let inner = || {
            children(node)
                .into_iter()
                .all(|child| self.is_harmless(child))
        };
        match node.kind() {
            "sizeof_expression" | "type_descriptor" | "template_argument_list" => true,
            "pointer_expression" if operator(node) == "&" => {
                field(node, "argument").is_some_and(|place| self.is_harmless_place(place))
            }
            "field_expression" => operator(node) == "." && inner(),
            "call_expression" => self.is_pure_call(node) && inner(),
            "identifier" => self.declarator_of(node).is_none_or(|declarator| {
                let is_array =
                    descendants(declarator).any(|part| part.kind() == "array_declarator");
                is_array
                    || !declarator
                        .parent()
                        .is_some_and(|whole| self.has_specifier(whole, &["__shared__"]))
            }),
            "pointer_expression"
            | "subscript_expression"
            | "assignment_expression"
            | "update_expression"
            | "new_expression"
            | "ERROR" => false,
            _ => inner(),
        }
    }

    /// The same for the address of an expression.
    pub(super) fn is_harmless_place(&self, node: Node) -> bool {
        match (node.kind(), &children(node)[..]) {
            ("identifier", _) => true,
            ("subscript_expression", &[base, index]) => {
                self.is_harmless_place(base) && self.is_harmless(index)
            }
            ("pointer_expression", &[pointer]) => self.is_harmless(pointer),
            _ => self.is_harmless(node),
        }
    }

    /// Whether an expression surely is no floating-point number, for which comparisons have no opposite.
    pub(super) fn is_integral(&self, node: Node) -> bool {
        descendants(node).all(|part| match part.kind() {
            "number_literal" => !self.text(part).contains('.'),
            "call_expression"
            | "subscript_expression"
            | "pointer_expression"
            | "cast_expression" => false,
            "identifier" => self
                .declarator_of(part)
                .and_then(|declarator| declarator.parent())
                .is_none_or(|whole| {
                    ["int", "unsigned", "long", "short", "size_t", "char"]
                        .iter()
                        .any(|word| self.specifiers(whole).contains(word))
                }),
            _ => true,
        })
    }
}

pub(super) fn is_type_definition(node: Node) -> bool {
    matches!(
        node.kind(),
        "alias_declaration"
            | "type_definition"
            | "struct_specifier"
            | "using_declaration"
            | "namespace_alias_definition"
    )
}
