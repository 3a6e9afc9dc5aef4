//! Questions that the syntax tree answers by itself.

use crate::SourceFile;
use crate::file::{ancestors, children, declared_name, descendants, line_of};
use std::ops::RangeInclusive;
use tree_sitter::Node;

pub(super) fn contains(outer: Node, inner: Node) -> bool {
    outer.start_byte() <= inner.start_byte() && inner.end_byte() <= outer.end_byte()
}

pub(super) fn field<'t>(node: Node<'t>, name: &str) -> Option<Node<'t>> {
    node.child_by_field_name(name)
}

pub(super) fn lines_of(node: Node) -> RangeInclusive<u32> {
    line_of(node)..=node.end_position().row as u32 + 1
}

pub(super) fn is_block(node: Node) -> bool {
    node.kind() == "compound_statement"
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

/// The declaration in the header of a `for` loop is none.
pub(super) fn is_statement(node: Node) -> bool {
    match node.kind() {
        "declaration" => node.parent().is_none_or(|parent| {
            field(parent, "initializer") != Some(node) && parent.kind() != "condition_clause"
        }),
        "init_statement" => false,
        kind => kind.ends_with("_statement") || is_loop(node),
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

/// A node, then the nodes around it.
pub(super) fn outwards(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    std::iter::once(node).chain(ancestors(node))
}

/// The nodes around one, up to its function.
pub(super) fn enclosing(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    ancestors(node).take_while(|&outer| !is_function(outer))
}

pub(super) fn function_of(node: Node<'_>) -> Option<Node<'_>> {
    ancestors(node).find(|&outer| is_function(outer))
}

/// The function around a node, and around any lambdas that it is in.
pub(super) fn outermost_function(node: Node<'_>) -> Option<Node<'_>> {
    outwards(node).filter(|&outer| is_function(outer)).last()
}

pub(super) fn statement_of(node: Node<'_>) -> Node<'_> {
    outwards(node)
        .find(|&outer| is_statement(outer))
        .unwrap_or(node)
}

/// The function, loop or `switch` that a `return`, `break` or `continue` leaves.
pub(super) fn target(exit: Node<'_>) -> Option<Node<'_>> {
    ancestors(exit).find(|&outer| match exit.kind() {
        _ if is_function(outer) => true,
        "break_statement" => is_loop(outer) || outer.kind() == "switch_statement",
        "continue_statement" => is_loop(outer),
        _ => false,
    })
}

/// The arms of an `if`, the body of a loop or `switch`, or a block itself.
pub(super) fn bodies(node: Node<'_>) -> Vec<Node<'_>> {
    let otherwise = field(node, "alternative").and_then(|clause| children(clause).pop());
    [field(node, "consequence"), otherwise, field(node, "body")]
        .into_iter()
        .flatten()
        .collect()
}

/// As [`bodies`], where a block is its own body.
pub(super) fn scopes(node: Node<'_>) -> Vec<Node<'_>> {
    if is_block(node) {
        vec![node]
    } else {
        bodies(node)
    }
}

/// The statements of a block, or a lone statement. Pragmas belong to the space between them.
pub(super) fn statements(body: Node<'_>) -> Vec<Node<'_>> {
    if !is_block(body) {
        return vec![body];
    }
    let mut all = children(body);
    all.retain(|child| child.kind() != "preproc_call");
    all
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

/// Whether a [`condition`] is no expression, because it declares a variable or has an initialiser.
pub(super) fn declares(test: Node) -> bool {
    matches!(test.kind(), "condition_clause" | "declaration")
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
    if !declaration.kind().ends_with("declaration") && declaration.kind() != "type_definition" {
        return Vec::new();
    }
    declaration
        .children_by_field_name("declarator", &mut declaration.walk())
        .collect()
}

pub(super) fn parameter_list(function: Node<'_>) -> Option<Node<'_>> {
    descendants(field(function, "declarator")?).find(|part| part.kind() == "parameter_list")
}

pub(super) fn operator<'t>(node: Node<'t>) -> &'t str {
    field(node, "operator").map_or("", |operator| operator.kind())
}

pub(super) fn arguments(call: Node<'_>) -> Vec<Node<'_>> {
    field(call, "arguments").map(children).unwrap_or_default()
}

/// What is left of an expression without its subscripts, and how many there are.
pub(super) fn subscripted(node: Node<'_>) -> (Node<'_>, usize) {
    let (mut base, mut subscripts) = (node, 0);
    while let Some(inner) =
        field(base, "argument").filter(|_| base.kind() == "subscript_expression")
    {
        (base, subscripts) = (inner, subscripts + 1);
    }
    (base, subscripts)
}

/// Whether an expression is a truth value, so that converting it to an integer loses nothing.
pub(super) fn is_boolean(node: Node) -> bool {
    matches!(
        operator(unbracketed(node)),
        "<" | "<=" | ">" | ">=" | "==" | "!=" | "&&" | "||" | "!"
    )
}

impl SourceFile {
    /// The outermost statement that starts on a line, or else the innermost one that spans it.
    pub(super) fn statement_at(&self, line: u32) -> Option<Node<'_>> {
        let mut spanning = Vec::new();
        let mut pending = vec![self.tree.root_node()];
        while let Some(node) = pending.pop() {
            if is_statement(node) && !is_block(node) && function_of(node).is_some() {
                spanning.push(node);
            }
            let inner = children(node).into_iter().rev();
            pending.extend(inner.filter(|child| lines_of(*child).contains(&line)));
        }
        let starting = spanning.iter().find(|node| line_of(**node) == line);
        starting.or(spanning.last()).copied()
    }

    /// The last name of what is called: `sync` for `block.sync()`.
    pub(super) fn callee(&self, call: Node) -> String {
        let mut node = call;
        while let Some(inner) = field(node, "field")
            .or(field(node, "name"))
            .or(field(node, "function"))
        {
            node = inner;
        }
        self.text(node)
    }

    /// Whether a token is written in a node. Macros may hide more: see `Code::mentions`.
    pub(super) fn spells(&self, node: Node, token: &str) -> bool {
        descendants(node).any(|part| {
            part.child_count() == 0 && self.bytes[part.byte_range()] == *token.as_bytes()
        })
    }

    pub(super) fn declared_names(&self, statement: Node) -> Vec<String> {
        let mut names = Vec::new();
        for name in declarators(statement).into_iter().map(declared_name) {
            // A structured binding has several.
            names.extend(identifiers(name).map(|part| self.text(part)));
        }
        let alias = field(statement, "name").filter(|_| is_type_definition(statement));
        names.extend(alias.map(|name| self.text(name)));
        names
    }

    /// What comes before the declarators, such as `static`, `const` and `int`.
    pub(super) fn specifiers(&self, declaration: Node) -> Vec<String> {
        let first = declarators(declaration).first().copied();
        declaration
            .children(&mut declaration.walk())
            .take_while(|&part| Some(part) != first)
            .filter(|part| part.kind() != "comment")
            .map(|part| self.raw(part.byte_range()))
            .collect()
    }

    pub(super) fn has_specifier(&self, declaration: Node, wanted: &[&str]) -> bool {
        let specifiers = self.specifiers(declaration);
        specifiers
            .iter()
            .any(|word| wanted.contains(&word.as_str()))
    }

    /// Whether the declaration of a variable has one of the specifiers.
    pub(super) fn is_declared(&self, declarator: Node, wanted: &[&str]) -> bool {
        let declaration = declarator.parent();
        declaration.is_some_and(|whole| self.has_specifier(whole, wanted))
    }

    /// The names of the compile-time constants that a node declares.
    pub(super) fn constants_declared_by(&self, node: Node) -> Vec<String> {
        match node.kind() {
            "enumerator" => Vec::from_iter(field(node, "name").map(|name| self.text(name))),
            "template_parameter_list" => children(node)
                .into_iter()
                .flat_map(|parameter| self.declared_names(parameter))
                .collect(),
            "declaration" | "field_declaration" if self.has_specifier(node, &["constexpr"]) => {
                let names = declarators(node).into_iter().map(declared_name);
                names.map(|name| self.text(name)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The one function of this file that a call can mean.
    pub(super) fn definition_of(&self, name: &str, arguments: usize) -> Option<Node<'_>> {
        let fits = |function: &Node| {
            self.text(declared_name(*function)) == name
                && parameter_list(*function).is_some_and(|list| children(list).len() == arguments)
        };
        let mut found = self.functions().into_iter().filter(fits);
        found.next().filter(|_| found.next().is_none())
    }
}
