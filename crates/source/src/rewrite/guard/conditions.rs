//! Builds the conditions that code runs under.

use super::Rewriter;
use crate::file::{children, descendants};
use crate::macros::is_word_letter;
use crate::rewrite::syntax::*;
use tree_sitter::Node;

/// Terms that must all hold for code to run. Each can stand beside `&&`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Guard(Vec<String>);

impl Guard {
    pub fn of(term: impl Into<String>) -> Guard {
        Guard(vec![term.into()])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_just(&self, term: &str) -> bool {
        self.0 == [term]
    }

    pub fn text(&self) -> String {
        self.0.join(" && ")
    }

    pub fn negation(&self) -> String {
        match self.text() {
            flag if flag.chars().all(is_word_letter) => format!("!{flag}"),
            terms => format!("!({terms})"),
        }
    }

    pub fn and(&self, term: impl Into<String>) -> Guard {
        let (mut terms, term) = (self.0.clone(), term.into());
        terms.retain(|known| *known != term);
        terms.push(term);
        Guard(terms)
    }
}

fn opposite_operator(symbol: &str) -> Option<&'static str> {
    Some(match symbol {
        "==" => "!=",
        "!=" => "==",
        "<" => ">=",
        ">=" => "<",
        ">" => "<=",
        "<=" => ">",
        _ => return None,
    })
}

impl<'t> Rewriter<'t, '_> {
    /// An expression that can stand beside `&&`.
    pub(super) fn term(&self, test: Node) -> String {
        let is_loose = matches!(
            test.kind(),
            "conditional_expression" | "assignment_expression" | "comma_expression"
        ) || matches!(operator(test), "||" | "or")
            || self.code.has_loose_macro(test);
        let text = self.writer.text(test);
        if is_loose { format!("({text})") } else { text }
    }

    /// A test that only the threads under a guard make.
    pub(super) fn joined(&self, guard: &Guard, test: Node) -> String {
        if guard.is_empty() && test.kind() != "comma_expression" {
            self.writer.text(test)
        } else {
            guard.and(self.term(test)).text()
        }
    }

    /// The negation of a test, fit to stand beside `&&`.
    pub(super) fn opposite(&self, test: Node<'t>) -> String {
        let test = unbracketed(test);
        let has_comment = descendants(test).any(|part| part.kind() == "comment");
        let neater =
            (!has_comment && !self.code.has_loose_macro(test)).then(|| self.neat_opposite(test));
        neater
            .flatten()
            .unwrap_or_else(|| format!("!({})", self.writer.text(test)))
    }

    fn neat_opposite(&self, test: Node<'t>) -> Option<String> {
        let text = |node| self.writer.text(node);
        match (&children(test)[..], operator(test)) {
            _ if matches!(
                test.kind(),
                "identifier" | "call_expression" | "subscript_expression" | "field_expression"
            ) =>
            {
                Some(format!("!{}", text(test)))
            }
            (&[inner], "!") => Some(self.term(unbracketed(inner))),
            (&[left, right], "||") => Some(format!(
                "{} && {}",
                self.opposite(left),
                self.opposite(right)
            )),
            (&[left, right], symbol) => {
                let flipped =
                    opposite_operator(symbol).filter(|_| self.code.compares_integers(test))?;
                Some(format!("{} {flipped} {}", text(left), text(right)))
            }
            _ => None,
        }
    }
}
