//! Keeps accesses to shared memory out of the shadow cells, for as long as no race can come of them.
//!
//! Reads of an array that nobody has written since the last barrier are only put aside. Other accesses must pass the
//! quick test of [`Owners`], and are then listed. Once one fails it, the list is entered in the cells, which end up as
//! if they had seen each access in its turn. A barrier usually comes first, and empties the list.

use super::order::Event;
use super::owners::Owners;
use super::shadow::Stamp;
use crate::lanes::{Lanes, each};
use crate::memory::shared::Shadow;
use crate::simd::{Simd, widest};
use syncwise_ir::ObjectId;

const MAX_DEFERRED: usize = 2048;
const MAX_LISTED: usize = 8192;

/// One plain access by a strand.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub offsets: Lanes,
    pub stamp: Stamp,
    /// What the warp did before this time is ordered before it.
    synced: u32,
    object: Option<ObjectId>,
    pub bytes: u8,
    pub is_write: bool,
}

impl Entry {
    #[inline(always)]
    pub fn new(
        offsets: &Lanes,
        stamp: Stamp,
        object: Option<ObjectId>,
        bytes: u8,
        is_write: bool,
    ) -> Entry {
        Entry {
            offsets: *offsets,
            stamp,
            synced: 0,
            object,
            bytes,
            is_write,
        }
    }

    /// It must race with nothing.
    fn enter_in(&self, shadow: &mut Shadow) {
        let since = shadow.since;
        for lane in each(self.stamp.event.lanes) {
            let own = self.stamp.by(lane);
            let is_superseded = |old: Event| {
                old.has_actor_of(own.event)
                    || old.agent == own.event.agent && old.time < self.synced
            };
            for index in shadow.cells(self.offsets.0[lane], self.bytes.into()) {
                let (cell, overflow) = shadow.cell(index);
                if self.is_write {
                    cell.note_write(own);
                } else {
                    cell.note_read(own, since, overflow, is_superseded);
                }
            }
        }
    }
}

/// Until its first barrier it sends everything to the cells.
#[derive(Default)]
pub(crate) struct Journal {
    /// The time of the last barrier.
    since: u32,
    defers_reads: bool,
    deferred: Vec<Entry>,
    /// For each array, the time of the barrier that it was last written after.
    written: Vec<u32>,
    /// The cells lack what is listed.
    is_listing: bool,
    listed: Vec<Entry>,
    owners: Owners,
}

impl Journal {
    pub fn pass_barrier(&mut self, time: u32) {
        (self.since, self.defers_reads, self.is_listing) = (time, true, true);
        self.deferred.clear();
        self.listed.clear();
        self.owners.pass_barrier(time);
    }

    /// Takes an access, unless it must be entered in the cells, which are then up to date.
    ///
    /// `synced` gives what [`crate::block::Warp::last_sync`] does.
    #[inline(always)]
    pub fn admit(
        &mut self,
        simd: Simd,
        shadow: &mut Shadow,
        entry: &Entry,
        synced: impl FnOnce() -> Option<u32>,
        is_only_warp: bool,
    ) -> bool {
        if entry.is_write {
            self.before_write(shadow, entry.object);
        } else if let Some(object) = entry.object {
            if self.deferred.len() >= MAX_DEFERRED {
                self.before_write(shadow, None);
            }
            if self.defers_reads && !self.is_written(object) {
                self.deferred.push(*entry);
                return true;
            }
        }
        if !self.is_listing {
            return false;
        }
        if let Some(synced) = synced() {
            // With one warp, `__syncwarp` orders as much as a barrier.
            if is_only_warp
                && self
                    .listed
                    .last()
                    .is_some_and(|last| last.stamp.event.time < synced)
            {
                self.forget_before(synced);
            }
            if self.list(simd, shadow, entry, synced) {
                return true;
            }
        }
        self.use_cells(shadow);
        false
    }

    fn forget_before(&mut self, time: u32) {
        self.listed.retain(|entry| entry.stamp.event.time >= time);
    }

    #[inline(always)]
    fn list(&mut self, simd: Simd, shadow: &Shadow, entry: &Entry, synced: u32) -> bool {
        let is_safe = self.listed.len() < MAX_LISTED
            && self
                .owners
                .enter(simd, entry, synced, shadow.touched_cells, shadow.grain);
        if is_safe {
            self.listed.push(Entry { synced, ..*entry });
        }
        is_safe
    }

    /// Brings the cells up to date, but for the reads that are put aside, and keeps them so until the next barrier.
    #[inline(always)]
    pub fn use_cells(&mut self, shadow: &mut Shadow) {
        if self.is_listing {
            self.enter_listed(shadow);
        }
    }

    #[inline(never)]
    fn enter_listed(&mut self, shadow: &mut Shadow) {
        self.is_listing = false;
        for entry in &self.listed {
            entry.enter_in(shadow);
        }
    }

    #[inline(always)]
    fn is_written(&self, object: ObjectId) -> bool {
        self.written.get(object.index()) == Some(&self.since)
    }

    /// Takes up the reads that were put aside for an array, or for all.
    #[inline(always)]
    pub fn before_write(&mut self, shadow: &mut Shadow, object: Option<ObjectId>) {
        if self.defers_reads && !object.is_some_and(|object| self.is_written(object)) {
            self.take_up_deferred(shadow, object);
        }
    }

    #[inline(never)]
    fn take_up_deferred(&mut self, shadow: &mut Shadow, object: Option<ObjectId>) {
        match object.map(ObjectId::index) {
            Some(index) => {
                self.written.resize(self.written.len().max(index + 1), 0);
                self.written[index] = self.since;
            }
            None => self.defers_reads = false,
        }
        let is_due = |read: &Entry| object.is_none() || object == read.object;
        let mut deferred = std::mem::take(&mut self.deferred);
        widest(
            #[inline(always)]
            |simd| {
                for read in deferred.iter().filter(|read| is_due(read)) {
                    if !(self.is_listing && self.list(simd, shadow, read, 0)) {
                        self.use_cells(shadow);
                        read.enter_in(shadow);
                    }
                }
            },
        );
        deferred.retain(|read| !is_due(read));
        self.deferred = deferred;
    }
}
