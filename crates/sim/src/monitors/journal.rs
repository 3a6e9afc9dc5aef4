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
const MAX_LISTED: usize = 4096;

/// The offset that each lane uses.
#[derive(Clone, Copy)]
pub(crate) enum Offsets<'a> {
    /// Lane 0's, from which they rise by the size of the access.
    Consecutive(u32),
    Any(&'a Lanes),
}

/// One plain access by a strand, but for its offsets.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub stamp: Stamp,
    /// A read without one is never put aside.
    pub object: Option<ObjectId>,
    pub bytes: u8,
    pub is_write: bool,
}

#[derive(Clone, Copy)]
enum StoredOffsets {
    Consecutive(u32),
    /// A place in the journal's pool.
    Pooled(u32),
}

#[derive(Clone, Copy)]
struct Record {
    entry: Entry,
    offsets: StoredOffsets,
    /// What the warp did before this time is ordered before it.
    synced: u32,
}

impl Record {
    #[inline(always)]
    fn new(entry: Entry, offsets: Offsets, synced: u32, pool: &mut Vec<Lanes>) -> Record {
        let offsets = match offsets {
            Offsets::Consecutive(start) => StoredOffsets::Consecutive(start),
            Offsets::Any(offsets) => {
                pool.push(*offsets);
                StoredOffsets::Pooled(pool.len() as u32 - 1)
            }
        };
        Record {
            entry,
            offsets,
            synced,
        }
    }

    #[inline(always)]
    fn offsets<'a>(&self, pool: &'a [Lanes]) -> Offsets<'a> {
        match self.offsets {
            StoredOffsets::Consecutive(start) => Offsets::Consecutive(start),
            StoredOffsets::Pooled(place) => Offsets::Any(&pool[place as usize]),
        }
    }

    /// It must race with nothing.
    fn enter_in(&self, shadow: &mut Shadow, pool: &[Lanes]) {
        let (
            Entry {
                stamp, is_write, ..
            },
            bytes,
        ) = (self.entry, u32::from(self.entry.bytes));
        let (since, offsets) = (shadow.since, self.offsets(pool));
        for lane in each(stamp.event.lanes) {
            let own = stamp.by(lane);
            let is_superseded = |old: Event| {
                old.has_actor_of(own.event)
                    || old.agent == own.event.agent && old.time < self.synced
            };
            let offset = match offsets {
                Offsets::Consecutive(start) => start + lane as u32 * bytes,
                Offsets::Any(offsets) => offsets.0[lane],
            };
            for index in shadow.cells(offset, bytes) {
                let (cell, overflow) = shadow.cell(index);
                if is_write {
                    cell.note_write(own);
                } else {
                    cell.note_read(own, since, overflow, is_superseded);
                }
            }
        }
    }
}

/// The bit of an array, which some others may share, or those of all arrays.
#[inline(always)]
fn array_bits(object: Option<ObjectId>) -> u64 {
    object.map_or(u64::MAX, |object| 1 << (object.index() % 64))
}

/// Until its first barrier it sends everything to the cells.
#[derive(Default)]
pub(crate) struct Journal {
    /// The arrays whose reads are put aside, as nothing has written them since the last barrier. See [`array_bits`].
    unwritten: u64,
    deferred: Vec<Record>,
    /// The cells lack what is listed.
    is_listing: bool,
    listed: Vec<Record>,
    pool: Vec<Lanes>,
    owners: Owners,
}

impl Journal {
    pub fn pass_barrier(&mut self, time: u32) {
        (self.unwritten, self.is_listing) = (u64::MAX, true);
        self.deferred.clear();
        self.listed.clear();
        self.pool.clear();
        self.owners.pass_barrier(time);
    }

    /// Takes an access, unless it must be entered in the cells, which are then up to date.
    ///
    /// `synced` is what [`crate::block::Warp::last_sync`] gives.
    #[inline(always)]
    pub fn admit(
        &mut self,
        simd: Simd,
        shadow: &mut Shadow,
        entry: Entry,
        offsets: Offsets,
        synced: Option<u32>,
        is_only_warp: bool,
    ) -> bool {
        if entry.is_write {
            self.before_write(shadow, entry.object);
        } else if entry.object.is_some() && self.unwritten & array_bits(entry.object) != 0 {
            if self.deferred.len() < MAX_DEFERRED {
                self.deferred
                    .push(Record::new(entry, offsets, 0, &mut self.pool));
                return true;
            }
            self.before_write(shadow, None);
        }
        if !self.is_listing {
            return false;
        }
        if let Some(synced) = synced
            && (self.listed.len() < MAX_LISTED || is_only_warp && self.make_room(synced))
            && self.owners.enter(simd, shadow, entry, offsets, synced)
        {
            self.listed
                .push(Record::new(entry, offsets, synced, &mut self.pool));
            return true;
        }
        self.use_cells(shadow);
        false
    }

    /// In a block of one warp, `__syncwarp` orders as much as a barrier. Says whether forgetting all before it helps.
    #[cold]
    fn make_room(&mut self, synced: u32) -> bool {
        self.listed
            .retain(|record| record.entry.stamp.event.time >= synced);
        let old = std::mem::take(&mut self.pool);
        for record in self.listed.iter_mut().chain(&mut self.deferred) {
            *record = Record::new(
                record.entry,
                record.offsets(&old),
                record.synced,
                &mut self.pool,
            );
        }
        self.listed.len() < MAX_LISTED / 2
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
        for record in &self.listed {
            record.enter_in(shadow, &self.pool);
        }
    }

    /// Takes up the reads that were put aside for an array, or for all.
    #[inline(always)]
    pub fn before_write(&mut self, shadow: &mut Shadow, object: Option<ObjectId>) {
        if self.unwritten & array_bits(object) != 0 {
            self.take_up_deferred(shadow, array_bits(object));
        }
    }

    #[inline(never)]
    fn take_up_deferred(&mut self, shadow: &mut Shadow, arrays: u64) {
        self.unwritten &= !arrays;
        let is_due = |read: &Record| array_bits(read.entry.object) & arrays != 0;
        let mut deferred = std::mem::take(&mut self.deferred);
        widest(
            #[inline(always)]
            |simd| {
                for read in deferred.iter().filter(|read| is_due(read)) {
                    let offsets = read.offsets(&self.pool);
                    if self.is_listing && self.owners.enter(simd, shadow, read.entry, offsets, 0) {
                        self.listed.push(*read);
                    } else {
                        self.use_cells(shadow);
                        read.enter_in(shadow, &self.pool);
                    }
                }
            },
        );
        deferred.retain(|read| !is_due(read));
        self.deferred = deferred;
    }
}
