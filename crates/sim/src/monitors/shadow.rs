//! Shadow cells: the last weak write, and the weak reads since, of each piece of memory (after FastTrack, Flanagan and
//! Freund 2009). Strong accesses do not race with each other, so they cannot stand in for earlier ones, and are kept aside.
//!
//! Where it must forget, it forgets accesses, so it can miss a race but never invents one.

use super::order::{Event, Viewpoint};
use super::strong::{StrongAccess, StrongHistory};
use crate::compile::Strength;
use rustc_hash::FxHashMap;
use syncwise_ir::{Scope, Value};

/// Earlier reads that one cell keeps.
const MAX_READS: u32 = 40;
/// Marks a cell that has a [`StrongHistory`].
const HAS_STRONG: u32 = 1 << 31;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Stamp {
    pub event: Event,
    pub site: u32,
}

impl Stamp {
    #[inline(always)]
    pub fn new(event: Event, site: Value) -> Stamp {
        Stamp {
            event,
            site: site.0,
        }
    }

    #[inline(always)]
    pub fn by(self, lane: usize) -> Stamp {
        Stamp {
            event: Event {
                lanes: 1 << lane,
                ..self.event
            },
            ..self
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Cell {
    write: Stamp,
    read: Stamp,
    /// One more than the index of the read before it, or 0; and [`HAS_STRONG`].
    more: u32,
}

struct EarlierRead {
    stamp: Stamp,
    next: u32,
    /// How many reads the list holds from here on.
    length: u32,
}

/// What does not fit the cells.
#[derive(Default)]
pub(crate) struct Overflow {
    /// Linked lists.
    reads: Vec<EarlierRead>,
    /// By the cell's number.
    strong: FxHashMap<u64, StrongHistory>,
}

impl Overflow {
    pub fn clear(&mut self) {
        self.reads.clear();
        self.strong.clear();
    }

    pub fn bytes_used(&self) -> u64 {
        (size_of_val(&self.reads[..]) + self.strong.len() * size_of::<(u64, StrongHistory)>())
            as u64
    }

    #[inline(always)]
    fn read_at(&self, link: u32) -> Option<&EarlierRead> {
        self.reads
            .get((link & !HAS_STRONG).wrapping_sub(1) as usize)
    }
}

/// An earlier access that nothing orders before the present one.
#[derive(Clone, Copy)]
pub(crate) struct Conflict {
    pub event: Event,
    pub site: Value,
    pub is_write: bool,
}

/// One instruction's accesses. Stamps from before `since` belong to a finished block, or to the past of a barrier.
#[derive(Clone, Copy)]
pub(crate) struct Visitor<'a> {
    pub viewpoint: Viewpoint<'a>,
    pub stamp: Stamp,
    pub since: u32,
    pub is_write: bool,
}

impl Visitor<'_> {
    /// The lanes of an earlier event that can still race with this lane.
    #[inline(always)]
    pub fn unordered(&self, lane: usize, earlier: Event) -> u32 {
        if earlier.time < self.since {
            0
        } else {
            self.viewpoint.unordered(lane, earlier)
        }
    }

    #[inline(always)]
    pub fn check(
        &self,
        lane: usize,
        earlier: Stamp,
        is_write: bool,
        found: &mut impl FnMut(Conflict),
    ) {
        let lanes = self.unordered(lane, earlier.event);
        if lanes != 0 {
            found(Conflict {
                event: Event {
                    lanes,
                    ..earlier.event
                },
                site: Value(earlier.site),
                is_write,
            });
        }
    }

    #[inline(always)]
    fn check_reads(
        &self,
        lane: usize,
        cell: &Cell,
        overflow: &Overflow,
        found: &mut impl FnMut(Conflict),
    ) {
        if cell.read.event.time >= self.since {
            self.check(lane, cell.read, false, found);
            let mut link = cell.more;
            while let Some(earlier) = overflow.read_at(link) {
                self.check(lane, earlier.stamp, false, found);
                link = earlier.next;
            }
        }
    }

    /// Enters one lane's weak access to the cell with a number.
    #[inline(always)]
    pub fn visit(
        &self,
        lane: usize,
        number: u64,
        cell: &mut Cell,
        overflow: &mut Overflow,
        mut found: impl FnMut(Conflict),
    ) {
        self.check(lane, cell.write, true, &mut found);
        if cell.more & HAS_STRONG != 0 {
            self.meet_strong(lane, number, cell, overflow, &mut found);
        }
        if self.is_write {
            self.check_reads(lane, cell, overflow, &mut found);
            cell.note_write(self.stamp.by(lane));
        } else {
            let is_superseded = |earlier| self.viewpoint.unordered(lane, earlier) == 0;
            cell.note_read(self.stamp.by(lane), self.since, overflow, is_superseded);
        }
    }

    #[inline(never)]
    fn meet_strong(
        &self,
        lane: usize,
        number: u64,
        cell: &mut Cell,
        overflow: &mut Overflow,
        found: &mut impl FnMut(Conflict),
    ) {
        match overflow.strong.get(&number) {
            Some(history) => history.check_weak(self, lane, found),
            None => cell.more &= !HAS_STRONG,
        }
        if self.is_write {
            overflow.strong.remove(&number);
        }
    }

    /// Enters one lane's strong access. `distance` gives the scope that it shares with a block.
    pub fn visit_strong(
        &self,
        (lane, strength): (usize, Strength),
        (number, cell): (u64, &mut Cell),
        overflow: &mut Overflow,
        distance: impl Fn(u32) -> Scope,
        mut found: impl FnMut(Conflict),
    ) {
        self.check(lane, cell.write, true, &mut found);
        if self.is_write {
            let mut has_raced = false;
            self.check_reads(lane, cell, overflow, &mut |conflict| {
                has_raced = true;
                found(conflict);
            });
            // Otherwise every later atomic would find the same reads again.
            if has_raced {
                (cell.read, cell.more) = (Stamp::default(), cell.more & HAS_STRONG);
            }
        }
        let history = overflow.strong.entry(number).or_default();
        let access = StrongAccess {
            stamp: self.stamp.by(lane),
            is_write: self.is_write,
            strength,
        };
        history.check_strong(self, lane, strength.scope, distance, &mut found);
        history.enter(access, |earlier| self.unordered(lane, earlier) == 0);
        cell.more |= HAS_STRONG;
    }
}

impl Cell {
    /// Enters one lane's weak access if no other thread has touched the cell lately. It avoids branches, as data decides them.
    #[inline(always)]
    pub fn enter_private(&mut self, new: Stamp, since: u32, is_write: bool) -> bool {
        let (write, read) = (self.write.event, self.read.event);
        let is_private = ((write.time < since) | write.has_actor_of(new.event))
            & ((read.time < since) | (read.has_actor_of(new.event) & (self.more == 0)))
            & (self.more & HAS_STRONG == 0);
        if is_private && is_write {
            self.note_write(new);
        } else if is_private {
            (self.read, self.more) = (new, 0);
        }
        is_private
    }

    #[inline(always)]
    pub fn note_write(&mut self, write: Stamp) {
        *self = Cell {
            write,
            ..Cell::default()
        };
    }

    #[inline(always)]
    pub fn note_read(
        &mut self,
        new: Stamp,
        since: u32,
        overflow: &mut Overflow,
        is_superseded: impl FnOnce(Event) -> bool,
    ) {
        let old = self.read;
        if old.event.time < since {
            (self.read, self.more) = (new, self.more & HAS_STRONG);
        } else if (old.event.agent, old.event.time, old.site)
            == (new.event.agent, new.event.time, new.site)
        {
            self.read.event.lanes |= new.event.lanes;
        } else {
            let length = overflow
                .read_at(self.more)
                .map_or(0, |earlier| earlier.length);
            if length < MAX_READS && !is_superseded(old.event) {
                overflow.reads.push(EarlierRead {
                    stamp: old,
                    next: self.more,
                    length: length + 1,
                });
                self.more = self.more & HAS_STRONG | overflow.reads.len() as u32;
            }
            self.read = new;
        }
    }

    pub fn is_written(&self) -> bool {
        self.write.event.lanes != 0
    }

    pub fn is_touched(&self) -> bool {
        self.is_written() || self.read.event.lanes != 0
    }
}
