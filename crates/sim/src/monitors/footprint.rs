//! The bytes of global and constant memory that a launch touched, for a caller that looks for races between launches.

use crate::device::PAGE;
use crate::lanes::{Lanes, each, first};
use crate::simd::Simd;
use std::ops::Range;
use syncwise_ir::Value;

/// Bytes that one instruction touched.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Touch {
    pub bytes: Range<u64>,
    pub site: Value,
    /// How far the warp had come in a dependent launch.
    pub phase: u8,
    pub is_write: bool,
    /// The access is atomic, or may otherwise meet another strong one without racing.
    pub is_strong: bool,
}

/// All of a [`Touch`] but its bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Toucher {
    pub site: Value,
    pub phase: u8,
    pub is_write: bool,
    pub is_strong: bool,
}

impl Toucher {
    #[inline(always)]
    pub fn weak(site: Value, phase: u8, is_write: bool) -> Toucher {
        Toucher {
            site,
            phase,
            is_write,
            is_strong: false,
        }
    }
}

/// A bit for each byte of a page.
#[derive(Default)]
pub(crate) struct ByteSet([u64; PAGE as usize / 64]);

impl ByteSet {
    #[inline(always)]
    pub fn add(&mut self, offsets: Range<u32>) {
        let mut start = offsets.start;
        while start < offsets.end {
            let count = (offsets.end - start).min(64 - start % 64);
            self.0[start as usize / 64] |= u64::MAX >> (64 - count) << (start % 64);
            start += count;
        }
    }

    #[inline(always)]
    pub fn add_lanes(&mut self, simd: Simd, offsets: &Lanes, lanes: u32, bytes: u32) {
        let start = offsets.0[first(lanes)];
        if lanes == u32::MAX && simd.start_of_steps(offsets, lanes, bytes).is_some() {
            self.add(start..start + 32 * bytes);
        } else if simd.shared_by(offsets, lanes).is_some() {
            self.add(start..start + bytes);
        } else {
            for lane in each(lanes) {
                self.add(offsets.0[lane]..offsets.0[lane] + bytes);
            }
        }
    }

    /// Adds each run of bytes, for a page at an address, and joins those that are adjacent.
    fn add_runs_to(&self, ranges: &mut Vec<Range<u64>>, address: u64) {
        for (start, mut word) in (address..).step_by(64).zip(self.0) {
            while word != 0 {
                let first = word.trailing_zeros();
                let end = first + (word >> first).trailing_ones();
                let run = start + u64::from(first)..start + u64::from(end);
                match ranges.last_mut() {
                    Some(last) if last.end == run.start => last.end = run.end,
                    _ => ranges.push(run),
                }
                word &= u64::MAX.unbounded_shl(end);
            }
        }
    }
}

/// Who touched which bytes of one page.
#[derive(Default)]
pub(crate) struct Footprint(Vec<(Toucher, ByteSet)>);

impl Footprint {
    pub fn of(&mut self, toucher: Toucher) -> &mut ByteSet {
        let known = self.0.iter().rposition(|(other, _)| *other == toucher);
        let place = known.unwrap_or_else(|| {
            self.0.push((toucher, ByteSet::default()));
            self.0.len() - 1
        });
        &mut self.0[place].1
    }

    pub fn absorb(&mut self, other: &Footprint) {
        for (toucher, more) in &other.0 {
            for (word, more) in self.of(*toucher).0.iter_mut().zip(more.0) {
                *word |= more;
            }
        }
    }
}

/// Takes the address and the footprint of each page.
pub(super) fn touches<'a>(pages: impl Iterator<Item = (u64, &'a Footprint)>) -> Vec<Touch> {
    let mut sets = Vec::new();
    for (address, footprint) in pages {
        sets.extend(
            footprint
                .0
                .iter()
                .map(|(toucher, set)| (*toucher, address, set)),
        );
    }
    sets.sort_unstable_by_key(|&(toucher, address, _)| (toucher, address));
    let (mut touches, mut ranges) = (Vec::new(), Vec::new());
    for own in sets.chunk_by(|a, b| a.0 == b.0) {
        for (_, address, set) in own {
            set.add_runs_to(&mut ranges, *address);
        }
        let toucher = own[0].0;
        touches.extend(ranges.drain(..).map(|bytes| Touch {
            bytes,
            site: toucher.site,
            phase: toucher.phase,
            is_write: toucher.is_write,
            is_strong: toucher.is_strong,
        }));
    }
    touches
}
