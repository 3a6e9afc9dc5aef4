//! The macros of the user's files, and the file-level constants that serve the same end.
//!
//! Syntax trees hold macros unexpanded, so a rewrite asks here what a name may stand for.

use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Macro {
    /// `None` for a macro that is used without arguments.
    pub parameters: Option<Vec<String>>,
    pub body: String,
}

/// A name has several definitions where the arms of an `#if` differ.
#[derive(Debug, Clone, Default)]
pub struct Macros {
    macros: FxHashMap<String, Vec<Macro>>,
    constants: FxHashMap<String, Vec<String>>,
}

pub(crate) fn is_word_letter(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter| !is_word_letter(letter))
        .filter(|word| !word.is_empty())
}

fn without_comments(line: &str) -> String {
    let mut kept = String::new();
    let mut rest = line;
    while let Some((before, after)) = rest.split_once("/*") {
        kept += before;
        kept += " ";
        rest = after.split_once("*/").map_or("", |(_, after)| after);
    }
    kept += rest;
    kept.split("//").next().unwrap_or_default().trim().into()
}

impl Macro {
    /// Whether it stands for one operand, whatever operators are around it.
    pub fn is_operand(&self) -> bool {
        let is_token = |letter| is_word_letter(letter) || letter == '.';
        let mut depth = 0;
        let closing = self.body.find(|letter| {
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            depth == 0
        });
        self.body.chars().all(is_token) || closing == Some(self.body.len() - 1)
    }
}

impl Macros {
    /// Adds a definition from the command line.
    pub fn define(&mut self, name: &str, body: &str) {
        self.add_macro(&format!("{name} {body}"));
    }

    /// Adds the definitions in a file.
    pub fn read(&mut self, file: &[u8]) {
        let text = String::from_utf8_lossy(file)
            .replace("\\\r\n", " ")
            .replace("\\\n", " ");
        for line in text.trim_start_matches('\u{feff}').lines() {
            if let Some(directive) = line.trim_start().strip_prefix('#') {
                if let Some(definition) = directive.trim_start().strip_prefix("define") {
                    self.add_macro(&without_comments(definition));
                }
            } else if line.starts_with(is_word_letter) {
                self.add_constant(&without_comments(line));
            }
        }
    }

    fn add_macro(&mut self, definition: &str) {
        let name_end = definition.find(|letter| !is_word_letter(letter));
        let (name, rest) = definition.split_at(name_end.unwrap_or(definition.len()));
        let (parameters, body) = match rest.strip_prefix('(').and_then(|rest| rest.split_once(')'))
        {
            Some((list, body)) => (Some(words(list).map(String::from).collect()), body),
            None => (None, rest),
        };
        let body = body.trim().into();
        let definitions = self.macros.entry(name.into()).or_default();
        definitions.push(Macro { parameters, body });
        definitions.dedup();
    }

    fn add_constant(&mut self, line: &str) {
        let Some((head, value)) = line.strip_suffix(';').and_then(|line| line.split_once('='))
        else {
            return;
        };
        let is_plain = head
            .chars()
            .all(|letter| is_word_letter(letter) || letter == ' ');
        let is_constant = words(head).any(|word| matches!(word, "const" | "constexpr"));
        if let Some(name) = words(head).last().filter(|_| is_plain && is_constant) {
            let values = self.constants.entry(name.into()).or_default();
            values.push(value.trim().into());
            values.dedup();
        }
    }

    /// Empty if the name is no macro.
    pub(crate) fn definitions(&self, name: &str) -> &[Macro] {
        self.macros.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn is_macro(&self, name: &str) -> bool {
        self.macros.contains_key(name)
    }

    /// The initial values of the file-level constants of this name.
    pub(crate) fn constant_values(&self, name: &str) -> &[String] {
        self.constants.get(name).map_or(&[], Vec::as_slice)
    }

    /// Whether a word is in a macro's expansion, at any depth.
    pub(crate) fn expands_to(&self, name: &str, wanted: &str) -> bool {
        self.is_macro(name) && self.expansion(name).contains(wanted)
    }

    /// Whether a name is a macro that may stand for more than one statement, or for an `if`.
    pub(crate) fn may_be_statements(&self, name: &str) -> bool {
        let mut definitions = self
            .expansion(name)
            .into_iter()
            .chain([name])
            .flat_map(|name| self.definitions(name));
        definitions.any(|definition| definition.body.contains([';', '{']))
            || self.expands_to(name, "if")
    }

    /// The words of a macro's body, and of the macros in that.
    fn expansion<'a>(&'a self, name: &'a str) -> FxHashSet<&'a str> {
        let mut pending = vec![name];
        let mut seen = FxHashSet::default();
        while let Some(name) = pending.pop() {
            for definition in self.definitions(name) {
                let parameters = definition.parameters.as_deref().unwrap_or_default();
                for word in words(&definition.body) {
                    let is_parameter = parameters.iter().any(|parameter| parameter == word);
                    if !is_parameter && seen.insert(word) {
                        pending.push(word);
                    }
                }
            }
        }
        seen
    }
}
