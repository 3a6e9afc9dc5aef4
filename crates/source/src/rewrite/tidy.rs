//! Clears up after a rewrite: barriers that it left side by side, and variables that it left unused.

use super::Code;
use super::syntax::*;
use super::writer::Edit;
use crate::SourceFile;
use crate::file::{declared_name, descendants};
use tree_sitter::Node;

/// Something needless, with a key by which it is known again in another version of the function.
struct Leftover {
    key: String,
    removal: Edit,
}

impl<'t> Code<'t> {
    /// What was needless before the rewrite is the author's, and stays.
    pub(super) fn tidied(&self, mut edited: SourceFile) -> SourceFile {
        while let Some(removal) = self.next_removal(&edited) {
            edited = edited.edited(vec![removal]);
        }
        edited
    }

    fn next_removal(&self, edited: &SourceFile) -> Option<Edit> {
        let new_code = Code::of(edited, self.facts, self.macros);
        for (old, new) in self.file.differing_functions(edited) {
            let mut known = self.leftovers(old);
            for leftover in new_code.leftovers(new) {
                match known.iter().position(|other| other.key == leftover.key) {
                    Some(place) => drop(known.swap_remove(place)),
                    None => return Some(leftover.removal),
                }
            }
        }
        None
    }

    fn leftovers(&self, function: Node<'t>) -> Vec<Leftover> {
        let mut found = Vec::new();
        for block in descendants(function).filter(|node| is_block(*node)) {
            let statements = statements(block);
            found.extend(
                statements
                    .windows(2)
                    .filter_map(|pair| self.doubled_barrier(pair[0], pair[1])),
            );
            for (place, &statement) in statements.iter().enumerate() {
                let unused =
                    |declarator| self.unused_variable(declarator, &statements[place + 1..]);
                found.extend(declarators(statement).into_iter().filter_map(unused));
            }
        }
        found
    }

    fn doubled_barrier(&self, first: Node, second: Node) -> Option<Leftover> {
        if [first, second]
            .iter()
            .any(|statement| statement.kind() != "expression_statement")
        {
            return None;
        }
        let needless = match (self.text(first).as_str(), self.text(second).as_str()) {
            ("__syncthreads();" | "__syncwarp();", "__syncwarp();") => second,
            ("__syncthreads();", "__syncthreads();") => second,
            ("__syncwarp();", "__syncthreads();") => first,
            _ => return None,
        };
        Some(Leftover {
            key: self.text(needless),
            removal: self.removal(needless),
        })
    }

    fn unused_variable(&self, declarator: Node<'t>, later: &[Node<'t>]) -> Option<Leftover> {
        let (declaration, name) = (declarator.parent()?, self.text(declared_name(declarator)));
        let value = field(declarator, "value").filter(|_| self.type_of(declarator).is_scalar())?;
        let has_comment = descendants(declaration).any(|part| part.kind() == "comment");
        let all = declarators(declaration);
        let place = all.iter().position(|&other| other == declarator)?;
        if has_comment
            || all[place + 1..]
                .iter()
                .chain(later)
                .any(|user| self.mentions(*user, &name))
        {
            return None;
        }
        let removal = match (all.len(), self.is_plain(value)) {
            (1, true) => self.removal(declaration),
            (1, false) if !value.kind().ends_with("_list") => (
                declaration.byte_range(),
                format!("(void)({});", self.file.raw(value.byte_range())),
            ),
            (_, true) if place > 0 => (
                all[place - 1].end_byte()..declarator.end_byte(),
                String::new(),
            ),
            (_, true) => (declarator.start_byte()..all[1].start_byte(), String::new()),
            (_, false) => return None,
        };
        Some(Leftover { key: name, removal })
    }

    /// The edit that removes a statement, and its line if nothing else is on it.
    fn removal(&self, statement: Node) -> Edit {
        let rest = &self.file.bytes[statement.end_byte()..];
        let blanks = rest
            .iter()
            .take_while(|byte| b" \t\r".contains(byte))
            .count();
        let end = statement.end_byte() + blanks;
        let range = match rest.get(blanks) {
            Some(b'\n') if self.file.starts_line(statement) => {
                statement.start_byte() - statement.start_position().column..end + 1
            }
            Some(b'\n') => {
                statement
                    .prev_sibling()
                    .map_or(statement.start_byte(), |before| before.end_byte())
                    ..statement.end_byte()
            }
            _ => statement.start_byte()..end,
        };
        (range, String::new())
    }
}
