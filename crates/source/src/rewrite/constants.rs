//! The values of expressions that the source itself fixes.

use super::Code;
use super::names::Binding;
use super::syntax::*;
use crate::Expression;
use crate::macros::is_word_letter;
use tree_sitter::Node;

const MAX_DEPTH: u32 = 16;

impl<'t> Code<'t> {
    /// An expression with its macros and constants put in. The variable `free` stays a name.
    pub(super) fn resolved(&self, node: Node<'t>, free: &str) -> Option<Expression> {
        Expression::parse(&self.expanded(node, free, 0)?)
    }

    pub(super) fn constant_value(&self, node: Node<'t>) -> Option<i64> {
        self.resolved(node, "")?.evaluate(&|_| None)
    }

    fn expanded(&self, node: Node<'t>, free: &str, depth: u32) -> Option<String> {
        let (mut text, mut at) = (String::new(), node.start_byte());
        for name in identifiers(node).filter(|name| self.text(*name) != free) {
            let value = match self.binding(name) {
                Binding::Local(declarator) if depth < MAX_DEPTH => {
                    let is_fixed = self
                        .writes(declarator, outermost_function(name)?)
                        .is_empty();
                    let start = field(declarator, "value").filter(|_| is_fixed)?;
                    format!("({})", self.expanded(start, "", depth + 1)?)
                }
                Binding::Macro | Binding::Constant | Binding::Global => {
                    self.expanded_word(&self.text(name), depth)?
                }
                Binding::Local(_) | Binding::Unknown => return None,
            };
            text += &(self.file.raw(at..name.start_byte()) + &value);
            at = name.end_byte();
        }
        Some(text + &self.file.raw(at..node.end_byte()))
    }

    /// A macro is put in as text, as the preprocessor does it.
    fn expanded_word(&self, word: &str, depth: u32) -> Option<String> {
        match (
            self.macros.definitions(word),
            self.macros.constant_values(word),
        ) {
            _ if depth >= MAX_DEPTH => None,
            ([only], _) if only.parameters.is_none() => self.expanded_text(&only.body, depth + 1),
            ([], [only]) => Some(format!("({})", self.expanded_text(only, depth + 1)?)),
            _ => Some(word.into()),
        }
    }

    fn expanded_text(&self, text: &str, depth: u32) -> Option<String> {
        let mut expanded = String::new();
        for run in text.split_inclusive(|letter| !is_word_letter(letter)) {
            let word = run.trim_end_matches(|letter| !is_word_letter(letter));
            expanded += &(self.expanded_word(word, depth)? + &run[word.len()..]);
        }
        Some(expanded)
    }
}
