//! A page's shadow as a short list of whole warps' accesses, for as long as no two threads can have met in it.
//!
//! Most kernels give each thread its own evenly spaced words. One span then stands for 32 cells or more.

use super::shadow::{Cell, Overflow, Stamp};
use crate::lanes::{Lanes, each, first};
use crate::simd::Simd;

/// A page with more is better kept as cells.
const MAX_SPANS: usize = 48;

/// An access in which lane `i` touches the bytes at `base + i * stride` of a page.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span {
    stamp: Stamp,
    base: i16,
    stride: i16,
    /// The first byte that it touches, and the one past its last.
    start: i16,
    end: i16,
    bytes: u8,
    is_write: bool,
}

impl Span {
    /// `None` if the offsets do not rise evenly, or lanes write the same bytes.
    #[inline(always)]
    pub fn new(
        simd: Simd,
        stamp: Stamp,
        offsets: &Lanes,
        bytes: u8,
        is_write: bool,
    ) -> Option<Span> {
        let lanes = stamp.event.lanes;
        let (low, high) = (first(lanes) as u32, lanes.ilog2());
        let (start, last) = (offsets.0[low as usize], offsets.0[high as usize % 32]);
        let stride = match (last.checked_sub(start)?, high - low) {
            (_, 0) => bytes.into(),
            // A whole warp needs no true division.
            (length, 31) => length / 31,
            (length, gaps) => length / gaps,
        };
        let base = start.wrapping_sub(low * stride);
        let is_even = simd.rises_evenly(offsets, lanes, base, stride);
        (is_even && (stride >= bytes.into() || !is_write)).then_some(Span {
            stamp,
            base: base as i16,
            stride: stride as i16,
            start: start as i16,
            end: last as i16 + i16::from(bytes),
            bytes,
            is_write,
        })
    }

    /// Whether no two threads of the two spans touch one byte, unless both only read it.
    #[inline(always)]
    fn cannot_race_with(&self, other: &Span) -> bool {
        let stays_short_of_next_lane = |a: &Span, b: &Span| {
            i32::from(a.base) + i32::from(a.bytes) <= i32::from(b.base) + i32::from(b.stride)
        };
        !(self.is_write || other.is_write)
            || (self.has_lanes_of(other)
                && stays_short_of_next_lane(self, other)
                && stays_short_of_next_lane(other, self))
    }

    #[inline(always)]
    fn has_lanes_of(&self, other: &Span) -> bool {
        self.stamp.event.agent == other.stamp.event.agent && self.stride == other.stride
    }

    #[inline(always)]
    fn replaces(&self, old: &Span) -> bool {
        (self.base, self.bytes) == (old.base, old.bytes)
            && self.has_lanes_of(old)
            && old.stamp.event.lanes & !self.stamp.event.lanes == 0
            && (self.is_write || !old.is_write)
    }

    /// Adds the span to a page's, oldest first, unless it takes cells to tell whether it races.
    #[inline(always)]
    pub fn join(self, spans: &mut Vec<Span>) -> bool {
        if spans.len() == MAX_SPANS {
            return false;
        }
        let mut replaces_any = false;
        for old in spans
            .iter()
            .filter(|old| self.start < old.end && old.start < self.end)
        {
            if !self.cannot_race_with(old) {
                return false;
            }
            replaces_any |= self.replaces(old);
        }
        if replaces_any {
            spans.retain(|old| !self.replaces(old));
        }
        spans.push(self);
        true
    }

    pub fn enter_in(&self, cells: &mut [Cell], grain: u32, overflow: &mut Overflow) {
        for lane in each(self.stamp.event.lanes) {
            let start = (i32::from(self.base) + lane as i32 * i32::from(self.stride)) as usize;
            let own = self.stamp.by(lane);
            for cell in &mut cells[start >> grain..=(start + usize::from(self.bytes) - 1) >> grain]
            {
                if self.is_write {
                    cell.note_write(own);
                } else {
                    cell.note_read(own, 1, overflow, |old| old.has_actor_of(own.event));
                }
            }
        }
    }
}
