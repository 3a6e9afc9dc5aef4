//! One source file and its syntax tree. The tree may hold errors, since macros are not expanded.

use crate::conditionals::with_one_arm;
use crate::rewrite::Survey;
use std::path::PathBuf;
use std::sync::OnceLock;
use tree_sitter::{InputEdit, Node, Parser, Point, Tree};

pub struct SourceFile {
    pub path: PathBuf,
    pub(crate) bytes: Vec<u8>,
    pub(crate) tree: Tree,
    pub(crate) survey: OnceLock<Survey>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parameter {
    pub name: String,
    /// The whole declaration, such as `const float* x`.
    pub text: String,
}

/// A `__global__` function.
#[derive(Debug, Clone)]
pub struct Definition {
    pub name: String,
    /// From its template header to its closing brace.
    pub lines: std::ops::RangeInclusive<u32>,
    pub name_line: u32,
    /// Or an explicit specialisation of one.
    pub is_template: bool,
    pub parameters: Vec<Parameter>,
}

/// A node and everything below it, in source order.
pub(crate) fn descendants(root: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut cursor = Some(root.walk());
    std::iter::from_fn(move || {
        let walker = cursor.as_mut()?;
        let node = walker.node();
        let mut has_next = walker.goto_first_child();
        while !has_next {
            has_next = walker.goto_next_sibling();
            if !has_next && !walker.goto_parent() {
                cursor = None;
                break;
            }
        }
        Some(node)
    })
}

pub(crate) fn ancestors(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    std::iter::successors(node.parent(), Node::parent)
}

/// Its named children, without comments.
pub(crate) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk())
        .filter(|child| child.kind() != "comment")
        .collect()
}

/// The name that a declarator declares.
pub(crate) fn declared_name(declarator: Node<'_>) -> Node<'_> {
    let wraps = |node: Node| {
        matches!(
            node.kind(),
            "reference_declarator" | "parenthesized_declarator"
        )
    };
    let mut node = declarator;
    while let Some(next) = node
        .child_by_field_name("declarator")
        .or(node.child_by_field_name("name"))
        .or(children(node).pop().filter(|_| wraps(node)))
    {
        node = next;
    }
    node
}

pub(crate) fn line_of(node: Node) -> u32 {
    node.start_position().row as u32 + 1
}

fn parse(text: &[u8], earlier: Option<&Tree>) -> Tree {
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_cuda::LANGUAGE.into())
        .expect("the grammar matches the library");
    parser
        .parse(text, earlier)
        .expect("parsing has no time limit")
}

fn end_of(text: &[u8]) -> Point {
    let is_line_end = |byte: &&u8| **byte == b'\n';
    let column = text
        .iter()
        .rev()
        .take_while(|byte| !is_line_end(byte))
        .count();
    Point::new(text.iter().filter(is_line_end).count(), column)
}

impl SourceFile {
    pub fn parse(path: PathBuf, bytes: Vec<u8>) -> SourceFile {
        let tree = parse(&with_one_arm(&bytes), None);
        SourceFile {
            path,
            bytes,
            tree,
            survey: OnceLock::new(),
        }
    }

    /// Another version of the file. Only the stretch in which it differs is parsed again.
    pub fn rewritten(&self, bytes: Vec<u8>) -> SourceFile {
        let (old, new) = (with_one_arm(&self.bytes), with_one_arm(&bytes));
        let is_same = |(old, new): &(&u8, &u8)| old == new;
        let start = old.iter().zip(&new).take_while(is_same).count();
        let tails = old[start..].iter().rev().zip(new[start..].iter().rev());
        let tail = tails.take_while(is_same).count();
        let mut tree = self.tree.clone();
        tree.edit(&InputEdit {
            start_byte: start,
            old_end_byte: old.len() - tail,
            new_end_byte: new.len() - tail,
            start_position: end_of(&old[..start]),
            old_end_position: end_of(&old[..old.len() - tail]),
            new_end_position: end_of(&new[..new.len() - tail]),
        });
        SourceFile {
            path: self.path.clone(),
            bytes,
            tree: parse(&new, Some(&tree)),
            survey: OnceLock::new(),
        }
    }

    pub(crate) fn text(&self, node: Node) -> String {
        String::from_utf8_lossy(&self.bytes[node.byte_range()]).into_owned()
    }

    /// The definitions of functions and methods, without those that are inside another.
    pub(crate) fn functions(&self) -> Vec<Node<'_>> {
        let (mut found, mut pending) = (Vec::new(), vec![self.tree.root_node()]);
        while let Some(node) = pending.pop() {
            if node.kind() == "function_definition" {
                found.push(node);
            } else {
                pending.extend(children(node).into_iter().rev());
            }
        }
        found
    }

    /// The file, cut before and after each function. A rewrite changes only the inside of such parts.
    pub fn parts(&self) -> Vec<&[u8]> {
        let (mut parts, mut at) = (Vec::new(), 0);
        for function in self.functions() {
            parts.push(&self.bytes[at..function.start_byte()]);
            parts.push(&self.bytes[function.byte_range()]);
            at = function.end_byte();
        }
        parts.push(&self.bytes[at..]);
        parts
    }

    pub fn kernels(&self) -> Vec<Definition> {
        let definitions =
            descendants(self.tree.root_node()).filter(|node| node.kind() == "function_definition");
        definitions.filter_map(|node| self.kernel(node)).collect()
    }

    fn kernel(&self, node: Node) -> Option<Definition> {
        let body = node.child_by_field_name("body")?;
        let header = || descendants(node).take_while(|part| part.start_byte() < body.start_byte());
        header().find(|part| part.kind() == "__global__")?;
        let declarator = header()
            .filter(|part| part.kind() == "function_declarator")
            .find(|part| !self.text(declared_name(*part)).starts_with("__launch"))?;
        let parameter = |declaration: Node| Parameter {
            name: declaration
                .child_by_field_name("declarator")
                .map(declared_name)
                .filter(|name| name.kind() == "identifier")
                .map(|name| self.text(name))
                .unwrap_or_default(),
            text: self
                .text(declaration)
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
        };
        let template = node
            .parent()
            .filter(|parent| parent.kind() == "template_declaration");
        let parameters: Vec<Parameter> = children(declarator.child_by_field_name("parameters")?)
            .into_iter()
            .map(parameter)
            .collect();
        let is_deduced = |parameter: &Parameter| {
            let mut words = parameter.text.split([' ', '*', '&']);
            words.any(|word| word == "auto")
        };
        Some(Definition {
            name: self.text(declared_name(declarator)),
            lines: line_of(template.unwrap_or(node))..=node.end_position().row as u32 + 1,
            name_line: line_of(declarator),
            is_template: template.is_some() || parameters.iter().any(is_deduced),
            parameters,
        })
    }
}
