//! Shadow cells: the last write, and the reads since, of each piece of memory (after FastTrack, Flanagan and Freund 2009).
//!
//! Where it must forget, it forgets accesses, so it can miss a race but never invents one.

use crate::monitors::order::{Event, Viewpoint};
use syncwise_ir::Value;

/// Earlier reads that one cell keeps.
const MAX_READS: u32 = 40;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Stamp {
    pub event: Event,
    pub site: u32,
}

impl Stamp {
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
    pub write: Stamp,
    pub read: Stamp,
    /// One more than the index of the read before it, or 0.
    earlier: u32,
}

/// The reads that do not fit their cells, as linked lists: the stamp, the next link, and the list's length.
#[derive(Default)]
pub(crate) struct Overflow(pub Vec<(Stamp, u32, u32)>);

/// An earlier access that nothing orders before the present one.
#[derive(Clone, Copy)]
pub(crate) struct Conflict {
    pub event: Event,
    pub site: Value,
    pub is_write: bool,
}

/// One lane's access. Stamps from before `since` belong to a finished block, or to the past of a barrier.
#[derive(Clone, Copy)]
pub(crate) struct Visitor<'a> {
    pub viewpoint: Viewpoint<'a>,
    pub stamp: Stamp,
    pub since: u32,
}

impl Visitor<'_> {
    #[inline(always)]
    fn conflict(&self, lane: usize, earlier: Stamp, is_write: bool) -> Option<Conflict> {
        let lanes = if earlier.event.time < self.since {
            0
        } else {
            self.viewpoint.unordered(lane, earlier.event)
        };
        (lanes != 0).then_some(Conflict {
            event: Event {
                lanes,
                ..earlier.event
            },
            site: Value(earlier.site),
            is_write,
        })
    }

    #[inline(always)]
    pub fn read(&self, lane: usize, cell: &mut Cell, overflow: &mut Overflow) -> Option<Conflict> {
        cell.note_read(self.stamp.by(lane), self.since, overflow, |earlier| {
            self.viewpoint.unordered(lane, earlier) == 0
        });
        self.conflict(lane, cell.write, true)
    }

    #[inline(always)]
    pub fn write(
        &self,
        lane: usize,
        cell: &mut Cell,
        overflow: &Overflow,
        mut found: impl FnMut(Conflict),
    ) {
        self.conflict(lane, cell.write, true).map(&mut found);
        if cell.read.event.time >= self.since {
            self.conflict(lane, cell.read, false).map(&mut found);
            let mut link = cell.earlier;
            while let Some(&(stamp, next, _)) = overflow.0.get(link.wrapping_sub(1) as usize) {
                self.conflict(lane, stamp, false).map(&mut found);
                link = next;
            }
        }
        *cell = Cell {
            write: self.stamp.by(lane),
            ..Cell::default()
        };
    }
}

impl Cell {
    /// Enters one lane's access if no other thread has touched the cell lately. It avoids branches, as data decides them.
    #[inline(always)]
    pub fn enter_private(&mut self, new: Stamp, since: u32, is_write: bool) -> bool {
        let (write, read) = (self.write.event, self.read.event);
        let is_private = ((write.time < since) | write.has_actor_of(new.event))
            & ((read.time < since) | (read.has_actor_of(new.event) & (self.earlier == 0)));
        if is_private && is_write {
            *self = Cell {
                write: new,
                ..Cell::default()
            };
        } else if is_private {
            (self.read, self.earlier) = (new, 0);
        }
        is_private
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
            (self.read, self.earlier) = (new, 0);
        } else if (old.event.agent, old.event.time, old.site)
            == (new.event.agent, new.event.time, new.site)
        {
            self.read.event.lanes |= new.event.lanes;
        } else {
            let length = overflow
                .0
                .get(self.earlier.wrapping_sub(1) as usize)
                .map_or(0, |link| link.2);
            if length < MAX_READS && !is_superseded(old.event) {
                overflow.0.push((old, self.earlier, length + 1));
                self.earlier = overflow.0.len() as u32;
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
