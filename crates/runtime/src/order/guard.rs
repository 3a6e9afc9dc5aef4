//! Sees the host's own accesses to pinned and managed memory that pending work uses, by protecting its pages.
//!
//! Registered memory may share its first and last page with anything, the stack included. Those stay open, and a write
//! there is seen by comparing.

use super::{Access, Clock, History, Stamp, Use};
use crate::channel::{Channel, Order, Protection};
use crate::guest::HOST_PAGE;
use crate::memory::{Kind, Memory};
use crate::work::Operation;
use std::ops::Range;
use std::sync::Arc;

/// Beyond these, the oldest are forgotten.
const MAX_WATCHES: usize = 256;
const MAX_SNAPSHOTS: usize = 16;
/// The host may use the other bytes of a protected page, one instruction at a time. That is slow, so it is rationed.
const FIRST_STEPS: u64 = 20_000;
const STEPS_FOR_EACH_OPERATION: u64 = 4;

struct Watch {
    stamp: Stamp,
    pages: Range<u64>,
    protection: Protection,
}

pub struct Snapshot {
    pub operation: Arc<Operation>,
    pub access: Access,
    address: u64,
    bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Guard {
    watches: Vec<Watch>,
    applied: Vec<(Range<u64>, Protection)>,
    snapshots: Vec<Snapshot>,
    operations: u64,
    steps: u64,
}

pub fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    ranges
}

pub fn meet(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

fn forget_oldest<T>(list: &mut Vec<T>, most: usize) {
    list.drain(..list.len().saturating_sub(most));
}

impl Guard {
    pub fn watch(&mut self, memory: &Memory, operation: &Arc<Operation>, uses: &[Use]) {
        self.operations += 1;
        let (mut read, mut written) = (Vec::new(), Vec::new());
        for used in uses {
            let holder = memory.at(used.bytes.start);
            let Some(allocation) = holder.filter(|allocation| allocation.kind.is_in_host()) else {
                continue;
            };
            let mut pages = used.bytes.start / HOST_PAGE * HOST_PAGE
                ..used.bytes.end.next_multiple_of(HOST_PAGE);
            if allocation.kind == Kind::Registered {
                pages.start = pages
                    .start
                    .max(allocation.range.start.next_multiple_of(HOST_PAGE));
                pages.end = pages
                    .end
                    .min(allocation.range.end / HOST_PAGE * HOST_PAGE)
                    .max(pages.start);
                let before = used.bytes.start..used.bytes.end.min(pages.start);
                let after = used.bytes.start.max(pages.end)..used.bytes.end;
                for edge in [before, after] {
                    self.take_snapshot(memory, operation, used.access, edge);
                }
            }
            if !pages.is_empty() {
                if used.access.is_write {
                    &mut written
                } else {
                    &mut read
                }
                .push(pages);
            }
        }
        for (ranges, protection) in [(read, Protection::ReadOnly), (written, Protection::Closed)] {
            for pages in merged(ranges) {
                let stamp = operation.stamp;
                self.watches.retain(|old| {
                    (old.stamp.lane, &old.pages, old.protection) != (stamp.lane, &pages, protection)
                });
                self.watches.push(Watch {
                    stamp,
                    pages,
                    protection,
                });
                forget_oldest(&mut self.watches, MAX_WATCHES);
            }
        }
    }

    fn take_snapshot(
        &mut self,
        memory: &Memory,
        operation: &Arc<Operation>,
        access: Access,
        range: Range<u64>,
    ) {
        if range.is_empty() || access.is_strong {
            return;
        }
        let address = range.start;
        self.snapshots
            .extend(memory.contents(range).map(|bytes| Snapshot {
                operation: operation.clone(),
                access,
                address,
                bytes,
            }));
        forget_oldest(&mut self.snapshots, MAX_SNAPSHOTS);
    }

    /// Each piece of pending work whose bytes have changed since this was last asked, with the first such address.
    pub fn changes(&mut self, memory: &Memory) -> Vec<(Arc<Operation>, Access, u64)> {
        let mut changes = Vec::new();
        for snapshot in &mut self.snapshots {
            let range = snapshot.address..snapshot.address + snapshot.bytes.len() as u64;
            let now = memory.contents(range).unwrap_or_default();
            if let Some(offset) = now
                .iter()
                .zip(&snapshot.bytes)
                .position(|(new, old)| new != old)
            {
                changes.push((
                    snapshot.operation.clone(),
                    snapshot.access,
                    snapshot.address + offset as u64,
                ));
                snapshot.bytes = now;
            }
        }
        changes
    }

    /// Protects what the host, having come after `clock`, may not use, and opens the rest.
    pub fn apply(&mut self, history: &History, clock: &Clock, channel: &mut Channel) {
        self.watches.retain(|watch| history.is_pending(watch.stamp));
        self.snapshots
            .retain(|snapshot| history.is_pending(snapshot.operation.stamp));
        let mut wanted = Vec::new();
        for protection in [Protection::ReadOnly, Protection::Closed] {
            let applies = |watch: &&Watch| {
                watch.protection == protection && !history.is_before(watch.stamp, clock)
            };
            let pages = self
                .watches
                .iter()
                .filter(applies)
                .map(|watch| watch.pages.clone());
            wanted.extend(
                merged(pages.collect())
                    .into_iter()
                    .map(|pages| (pages, protection)),
            );
        }
        if wanted == self.applied {
            return;
        }
        for (pages, _) in self.applied.iter().filter(|old| !wanted.contains(old)) {
            channel.order(Order::Protect(pages.clone(), Protection::Open));
        }
        for (pages, protection) in &wanted {
            channel.order(Order::Protect(pages.clone(), *protection));
        }
        self.applied = wanted;
    }

    /// The strictest that applies to any of the bytes.
    pub fn protection_in(&self, bytes: &Range<u64>) -> Option<Protection> {
        let strictest = self.applied.iter().rfind(|(pages, _)| meet(pages, bytes));
        strictest.map(|(_, protection)| *protection)
    }

    pub fn give_up_on(&mut self, bytes: &Range<u64>) {
        self.watches.retain(|watch| !meet(&watch.pages, bytes));
    }

    pub fn may_step(&mut self) -> bool {
        let may = self.steps < FIRST_STEPS + STEPS_FOR_EACH_OPERATION * self.operations;
        self.steps += u64::from(may);
        may
    }
}
