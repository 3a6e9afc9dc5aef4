//! The bytes that pending work has used. Work is pending until the host has waited for it.

use super::{Clock, Stamp};
use crate::memory::pieces;
use crate::work::Operation;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Arc;
use syncwise_ir::Value;

const PAGE: u64 = 1024;
/// Beyond this, the lane that has been idle longest is forgotten.
const MAX_LANES: usize = 1024;
/// Most work is waited for before anything could race with it, so this much is kept as it came.
const MAX_UNINDEXED: usize = 4096;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Access {
    /// A kernel's instruction.
    pub site: Option<Value>,
    pub is_write: bool,
    /// Atomic, or polled.
    pub is_strong: bool,
    /// Its thread has not waited for the kernel that it depends on.
    pub is_before_wait: bool,
    /// Its thread has let dependent launches start.
    pub is_after_trigger: bool,
}

impl Access {
    pub fn conflicts_with(self, other: Access) -> bool {
        (self.is_write || other.is_write) && !(self.is_strong && other.is_strong)
    }

    /// Whether all that conflicts with the other conflicts with this one.
    fn stands_for(self, other: Access) -> bool {
        (self.is_write || !other.is_write) && (!self.is_strong || other.is_strong)
    }
}

#[derive(Debug, Clone)]
pub struct Use {
    pub bytes: Range<u64>,
    pub access: Access,
}

impl Use {
    pub fn plain(bytes: Range<u64>, is_write: bool) -> Use {
        let access = Access {
            is_write,
            ..Access::default()
        };
        Use { bytes, access }
    }

    fn pages(&self) -> impl Iterator<Item = (u64, Range<usize>)> + use<> {
        pieces(self.bytes.start, self.bytes.end - self.bytes.start, PAGE)
    }
}

/// The words of a page's bitmap that some offsets lie in, with their bits.
fn masks(offsets: &Range<usize>) -> impl Iterator<Item = (usize, u64)> + use<> {
    let words = pieces(offsets.start as u64, offsets.len() as u64, 64);
    words.map(|(word, bits)| (word as usize, u64::MAX >> (64 - bits.len()) << bits.start))
}

struct Entry {
    operation: Arc<Operation>,
    access: Access,
    bits: [u64; PAGE as usize / 64],
}

#[derive(Default)]
struct Lane {
    last: u64,
    /// The host has waited for the work up to this tick.
    finished: u64,
    unindexed: Vec<(Arc<Operation>, Use)>,
    pages: FxHashMap<u64, SmallVec<[Entry; 1]>>,
}

impl Lane {
    fn index(&mut self) {
        for (operation, used) in self.unindexed.drain(..) {
            if operation.stamp.tick <= self.finished {
                continue;
            }
            for (page, offsets) in used.pages() {
                let entries = self.pages.entry(page).or_default();
                entries.retain(|entry| entry.operation.stamp.tick > self.finished);
                enter(entries, &operation, used.access, &offsets);
            }
        }
    }
}

/// What is unordered with an older use is unordered with a later one of its lane too, so the later replaces it.
fn enter(
    entries: &mut SmallVec<[Entry; 1]>,
    operation: &Arc<Operation>,
    access: Access,
    offsets: &Range<usize>,
) {
    let is_own = |entry: &Entry| Arc::ptr_eq(&entry.operation, operation);
    entries.retain(|entry| {
        if is_own(entry) || !access.stands_for(entry.access) {
            return true;
        }
        masks(offsets).for_each(|(word, mask)| entry.bits[word] &= !mask);
        entry.bits != [0; _]
    });
    let known = entries
        .iter()
        .rposition(|entry| is_own(entry) && entry.access == access);
    let place = known.unwrap_or_else(|| {
        entries.push(Entry {
            operation: operation.clone(),
            access,
            bits: [0; _],
        });
        entries.len() - 1
    });
    masks(offsets).for_each(|(word, mask)| entries[place].bits[word] |= mask);
}

/// An earlier use of some of the same bytes.
pub struct Overlap {
    pub operation: Arc<Operation>,
    pub earlier: Access,
    pub later: Access,
    pub address: u64,
}

#[derive(Default)]
pub struct History {
    lanes: FxHashMap<u64, Lane>,
    ticks: u64,
}

impl History {
    pub fn stamp(&mut self, lane: u64) -> Stamp {
        if self.lanes.len() > MAX_LANES {
            let idlest = self.lanes.values().map(|lane| lane.last).min();
            self.lanes.retain(|_, lane| Some(lane.last) != idlest);
        }
        self.ticks += 1;
        let tick = self.ticks;
        let fresh = || Lane {
            finished: tick - 1,
            ..Lane::default()
        };
        self.lanes.entry(lane).or_insert_with(fresh).last = tick;
        Stamp { lane, tick }
    }

    pub fn is_pending(&self, stamp: Stamp) -> bool {
        let lane = self.lanes.get(&stamp.lane);
        lane.is_some_and(|lane| stamp.tick > lane.finished)
    }

    pub fn is_before(&self, stamp: Stamp, clock: &Clock) -> bool {
        stamp.tick <= clock.tick(stamp.lane) || !self.is_pending(stamp)
    }

    pub fn record(&mut self, operation: &Arc<Operation>, uses: Vec<Use>) {
        let Some(lane) = self.lanes.get_mut(&operation.stamp.lane) else {
            return;
        };
        // The newest work is never indexed unasked, since a wait most often comes next.
        if lane.unindexed.len() > MAX_UNINDEXED {
            lane.index();
        }
        lane.unindexed
            .extend(uses.into_iter().map(|used| (operation.clone(), used)));
    }

    /// The host has waited for all that the clock comes after.
    pub fn finish(&mut self, clock: &Clock) {
        for Stamp { lane: id, tick } in clock.stamps() {
            match self.lanes.get_mut(&id) {
                Some(lane) if tick < lane.last => lane.finished = lane.finished.max(tick),
                _ => drop(self.lanes.remove(&id)),
            }
        }
    }

    pub fn finish_all(&mut self) {
        self.lanes.clear();
    }

    /// Where the uses meet pending work that the clock does not come after, once for each pair of accesses.
    pub fn overlaps(&mut self, clock: &Clock, uses: &[Use]) -> Vec<Overlap> {
        let mut found = Vec::new();
        for (&id, lane) in &mut self.lanes {
            let ordered = clock.tick(id).max(lane.finished);
            if ordered < lane.last {
                overlaps_in(lane, ordered + 1..u64::MAX, uses.iter(), &mut found);
            }
        }
        found
    }

    /// The same for one piece of work, whatever the order.
    pub fn overlaps_with<'a>(
        &mut self,
        stamp: Stamp,
        uses: impl Iterator<Item = &'a Use>,
    ) -> Vec<Overlap> {
        let mut found = Vec::new();
        let lane = self.lanes.get_mut(&stamp.lane);
        if let Some(lane) = lane.filter(|lane| stamp.tick > lane.finished) {
            overlaps_in(lane, stamp.tick..stamp.tick + 1, uses, &mut found);
        }
        found
    }
}

fn overlaps_in<'a>(
    lane: &mut Lane,
    ticks: Range<u64>,
    uses: impl Iterator<Item = &'a Use>,
    found: &mut Vec<Overlap>,
) {
    /// Unrolled kernels can meet in thousands of pairs, which all tell the same story.
    const MOST: usize = 256;
    lane.index();
    for used in uses {
        for (page, offsets) in used.pages() {
            for entry in lane.pages.get(&page).into_iter().flatten() {
                let matters = entry.access.is_write || used.access.is_write;
                if !matters || !ticks.contains(&entry.operation.stamp.tick) {
                    continue;
                }
                let mut common =
                    masks(&offsets).map(|(word, mask)| (word, mask & entry.bits[word]));
                let Some((word, bits)) = common.find(|&(_, bits)| bits != 0) else {
                    continue;
                };
                let is_known = |known: &Overlap| {
                    Arc::ptr_eq(&known.operation, &entry.operation)
                        && (known.earlier, known.later) == (entry.access, used.access)
                };
                if found.len() == MOST {
                    return;
                } else if !found.iter().any(is_known) {
                    found.push(Overlap {
                        operation: entry.operation.clone(),
                        earlier: entry.access,
                        later: used.access,
                        address: page * PAGE + word as u64 * 64 + u64::from(bits.trailing_zeros()),
                    });
                }
            }
        }
    }
}
