//! The bytes of global memory that a launch touched, for a caller that looks for races between launches.

use crate::device::PAGE;
use std::ops::Range;

/// Bytes that one kind of access touched.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Touch {
    pub bytes: Range<u64>,
    pub is_write: bool,
    /// The access is atomic, or may otherwise meet another strong one without racing.
    pub is_strong: bool,
}

/// Whether each kind of access writes, and whether it is strong.
const KINDS: [(bool, bool); 4] = [(false, false), (true, false), (false, true), (true, true)];

/// For each kind of access, a bit for each byte of a page.
#[derive(Default)]
pub(crate) struct Footprint([[u64; PAGE as usize / 64]; KINDS.len()]);

impl Footprint {
    #[inline(always)]
    pub fn add(&mut self, offsets: Range<u32>, is_write: bool, is_strong: bool) {
        let words = &mut self.0[usize::from(is_write) + 2 * usize::from(is_strong)];
        let mut start = offsets.start;
        while start < offsets.end {
            let count = (offsets.end - start).min(64 - start % 64);
            words[start as usize / 64] |= u64::MAX >> (64 - count) << (start % 64);
            start += count;
        }
    }
}

/// Takes the footprints of pages by rising address, and joins what is adjacent.
pub(super) fn touches(pages: &[(u64, &Footprint)]) -> Vec<Touch> {
    let mut touches = Vec::new();
    for (kind, (is_write, is_strong)) in KINDS.into_iter().enumerate() {
        let mut ranges = Vec::new();
        for &(address, footprint) in pages {
            for (start, word) in (address..).step_by(64).zip(footprint.0[kind]) {
                add_runs(&mut ranges, start, word);
            }
        }
        touches.extend(ranges.into_iter().map(|bytes| Touch {
            bytes,
            is_write,
            is_strong,
        }));
    }
    touches
}

/// Adds each run of ones in a word whose lowest bit stands for the byte at `address`.
fn add_runs(ranges: &mut Vec<Range<u64>>, address: u64, mut word: u64) {
    while word != 0 {
        let first = word.trailing_zeros();
        let end = first + (word >> first).trailing_ones();
        let run = address + u64::from(first)..address + u64::from(end);
        match ranges.last_mut() {
            Some(last) if last.end == run.start => last.end = run.end,
            _ => ranges.push(run),
        }
        word &= u64::MAX.unbounded_shl(end);
    }
}
