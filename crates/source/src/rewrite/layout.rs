//! Applies edits to a file's bytes, so that each line which only passed through the writer stays as it was.

use super::syntax::{bodies, is_block};
use super::writer::Edit;
use super::{Code, LineFacts, Proposal};
use crate::file::descendants;
use crate::{Macros, SourceFile};
use similar::{Algorithm, DiffTag, capture_diff_slices};
use std::ops::Range;
use tree_sitter::Node;

fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').collect()
}

impl SourceFile {
    /// Text with one `char` for each byte, so that any encoding passes through unchanged, and with LF line ends.
    pub(super) fn raw(&self, range: Range<usize>) -> String {
        let text: String = self.bytes[range]
            .iter()
            .map(|&byte| char::from(byte))
            .collect();
        text.replace("\r\n", "\n").trim_end_matches('\r').into()
    }

    /// The indentation of the line on which a node starts.
    pub(super) fn indent(&self, node: Node) -> String {
        let line_start = node.start_byte() - node.start_position().column;
        let before = self.raw(line_start..node.start_byte());
        before
            .chars()
            .take_while(|letter| " \t".contains(*letter))
            .collect()
    }

    pub(super) fn starts_line(&self, node: Node) -> bool {
        self.indent(node).len() == node.start_position().column
    }

    /// The edits must not overlap.
    pub(super) fn edited(&self, mut edits: Vec<Edit>) -> SourceFile {
        edits.sort_by_key(|(range, _)| std::cmp::Reverse((range.start, range.end)));
        let mut bytes = self.bytes.clone();
        for (range, text) in edits {
            let text = text.replace('\n', self.line_end_near(range.start));
            bytes.splice(range, text.chars().map(|letter| letter as u8));
        }
        self.rewritten(bytes)
    }

    fn line_end_near(&self, at: usize) -> &'static str {
        let is_end = |&byte: &u8| byte == b'\n';
        let next = self.bytes[at..]
            .iter()
            .position(is_end)
            .map(|distance| at + distance);
        match next.or_else(|| self.bytes.iter().rposition(is_end)) {
            Some(end) if self.bytes[..end].ends_with(b"\r") => "\r\n",
            _ => "\n",
        }
    }

    /// The whole file after a proposal that was made for it.
    pub fn apply(&self, proposal: &Proposal, macros: &Macros) -> Vec<u8> {
        // The compiler has not seen the new version, and tidying never asks it.
        let no_facts = LineFacts::default();
        let tidied = Code::of(self, &no_facts, macros).tidied(self.edited(proposal.edits.clone()));
        self.with_untouched_lines(&tidied)
    }

    /// A line that has the same text, and is nested as deeply as before, keeps its own indentation and ending.
    fn with_untouched_lines(&self, edited: &SourceFile) -> Vec<u8> {
        let (old, mut new) = (lines(&self.bytes), lines(&edited.bytes));
        let (old_functions, new_functions): (Vec<_>, Vec<_>) =
            self.differing_functions(edited).into_iter().unzip();
        let before: Vec<_> = old
            .iter()
            .map(|line| line.trim_ascii())
            .zip(self.depths(&old_functions))
            .collect();
        let after: Vec<_> = new
            .iter()
            .map(|line| line.trim_ascii())
            .zip(edited.depths(&new_functions))
            .collect();
        for step in capture_diff_slices(Algorithm::Myers, &before, &after) {
            if step.tag() == DiffTag::Equal {
                new[step.new_range()].copy_from_slice(&old[step.old_range()]);
            }
        }
        new.concat()
    }

    /// Each function that differs, in this file and in its edited form.
    pub(super) fn differing_functions<'a, 'b>(
        &'a self,
        edited: &'b SourceFile,
    ) -> Vec<(Node<'a>, Node<'b>)> {
        let pairs = self.functions().into_iter().zip(edited.functions());
        pairs
            .filter(|(old, new)| self.bytes[old.byte_range()] != edited.bytes[new.byte_range()])
            .collect()
    }

    /// For each line, how many bodies of these functions it is in.
    fn depths(&self, functions: &[Node]) -> Vec<u32> {
        let mut depths = vec![0; lines(&self.bytes).len() + 1];
        let mut deepen = |rows: Range<usize>| rows.for_each(|row| depths[row] += 1);
        for node in functions.iter().copied().flat_map(descendants) {
            if is_block(node) {
                deepen(node.start_position().row + 1..node.end_position().row);
            } else if node.kind().ends_with("_statement") {
                let is_lone = |body: &Node| !is_block(*body) && self.starts_line(*body);
                for body in bodies(node).into_iter().filter(is_lone) {
                    deepen(body.start_position().row..body.end_position().row + 1);
                }
            }
        }
        depths
    }
}
