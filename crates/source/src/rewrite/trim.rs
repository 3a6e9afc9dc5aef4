//! Takes `__syncthreads();` statements out, or makes them `__syncwarp();`.

use super::syntax::*;
use super::{Code, Proposal};
use tree_sitter::Node;

impl<'t> Code<'t> {
    /// The statement on a line, if it is a barrier that a block holds and nothing else on the line is one.
    fn lone_barrier(&self, line: u32) -> Option<Node<'t>> {
        let statement = self.file.statement_at(line)?;
        let text: String = self.text(statement).split_whitespace().collect();
        let siblings = statements(statement.parent().filter(|&parent| is_block(parent))?);
        let is_alone = siblings
            .iter()
            .filter(|&&other| lines_of(other).contains(&line))
            .count()
            == 1;
        (text == "__syncthreads();" && is_alone).then_some(statement)
    }

    pub fn can_trim(&self, line: u32) -> bool {
        self.lone_barrier(line).is_some()
    }

    /// Each line comes with whether its barrier is only weakened.
    pub fn trimmed(&self, lines: &[(u32, bool)]) -> Proposal {
        let edit = |&(line, is_weakened): &(u32, bool)| {
            let range = self.lone_barrier(line)?.byte_range();
            Some(if is_weakened {
                (range, "__syncwarp();".into())
            } else {
                (self.with_its_line(range), String::new())
            })
        };
        Proposal::new(lines.iter().filter_map(edit).collect(), "trim barriers")
    }

    /// Takes in the indentation, and the line's end if nothing else is there. A comment stays where it is.
    fn with_its_line(&self, range: std::ops::Range<usize>) -> std::ops::Range<usize> {
        let bytes = &self.file.bytes;
        let is_blank = |byte: &&u8| matches!(byte, b' ' | b'\t' | b'\r');
        let start = range.start
            - bytes[..range.start]
                .iter()
                .rev()
                .take_while(is_blank)
                .count();
        let end = range.end + bytes[range.end..].iter().take_while(is_blank).count();
        let is_whole_line = bytes[..start].ends_with(b"\n") && bytes[end..].starts_with(b"\n");
        if is_whole_line {
            start..end + 1
        } else {
            range.start..end
        }
    }
}
