//! What the compiler's output and the analysis say about the lines of one file, over all instances of its kernels.

use super::syntax::{field, is_statement, lines_of};
use crate::file::line_of;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use tree_sitter::Node;

/// Something that the code of a line does, itself or in the functions that it calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    /// It uses memory beyond the thread's own variables, or has another effect.
    Effect,
    /// It runs one of the user's functions, which may be an operator or a conversion.
    Call,
    /// It runs a constructor that has an effect.
    Constructor,
    Destructor,
    /// It compares floating-point numbers.
    FloatTest,
    /// It makes an atomic update that other blocks may see.
    Atomic,
    /// It has a fence for the whole grid.
    Fence,
    /// It arrives at a barrier of any kind.
    Signal,
    /// It puts bulk stores or matrix instructions in a group.
    Commit,
    /// Its own branch may split a block.
    SplitsBlock,
    /// Its own branch may split a warp.
    SplitsWarp,
}

#[derive(Debug, Clone, Default)]
pub struct LineFacts {
    /// Lines that lead to a block barrier, with the functions that they call to get there.
    pub barriers: BTreeMap<u32, BTreeSet<String>>,
    pub marks: BTreeSet<(Mark, u32)>,
    /// The functions that lead to a block barrier.
    pub functions: BTreeSet<String>,
    /// The same for the other files of the project.
    pub defined_elsewhere: BTreeSet<String>,
}

impl LineFacts {
    /// Adds what another kernel shows.
    pub fn absorb(&mut self, other: &LineFacts) {
        for (line, callees) in &other.barriers {
            let known = self.barriers.entry(*line).or_default();
            known.extend(callees.iter().cloned());
        }
        self.marks.extend(&other.marks);
        self.functions.extend(other.functions.iter().cloned());
    }

    pub(super) fn lines_with(
        &self,
        mark: Mark,
        lines: RangeInclusive<u32>,
    ) -> impl DoubleEndedIterator<Item = u32> {
        let (first, last) = lines.into_inner();
        self.marks
            .range((mark, first)..=(mark, last.max(first)))
            .map(|(_, line)| *line)
    }

    pub(super) fn has(&self, mark: Mark, lines: RangeInclusive<u32>) -> bool {
        self.lines_with(mark, lines).next().is_some()
    }

    /// Whether the test of an `if`, a loop or a `switch` has the mark.
    pub(super) fn tests(&self, mark: Mark, statement: Node) -> bool {
        let Some(test) = field(statement, "condition").filter(|_| is_statement(statement)) else {
            return false;
        };
        let start = line_of(statement);
        self.has(mark, start..=start) || self.has(mark, lines_of(test))
    }
}
