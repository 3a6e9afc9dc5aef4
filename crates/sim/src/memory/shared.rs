//! A block's shared memory. It grows as it is touched, and knows which bits were never written.

use super::gather::WINDOW;
use crate::Options;
use crate::compile::Executable;
use crate::lanes::{Lanes, each};
use crate::monitors::shadow::{Cell, Overflow, Stamp};
use crate::sync::MbarrierState;
use crate::undefined::{Kind, Origin};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use syncwise_ir::memory::RESERVED_SHARED;
use syncwise_ir::{ObjectId, Value};

const DEFINED: u8 = 0;
const UNWRITTEN: u8 = 0xff;
const CELLS_PER_PAGE: usize = 256;
const MAX_DEFERRED: usize = 2048;

/// Reads of an array that nobody has written since the last barrier. They matter only if somebody does.
pub(crate) struct Deferred {
    pub offsets: Lanes,
    pub stamp: Stamp,
    pub object: ObjectId,
    pub bytes: u8,
}

#[derive(Default)]
pub(crate) struct Shadow {
    pages: Vec<Option<Box<[Cell; CELLS_PER_PAGE]>>>,
    pub overflow: Overflow,
    pub grain: u32,
    /// Stamps from before this time no longer count.
    pub since: u32,
}

impl Shadow {
    #[inline(always)]
    pub fn cell(&mut self, index: usize) -> (&mut Cell, &mut Overflow) {
        #[cold]
        fn new_page() -> Box<[Cell; CELLS_PER_PAGE]> {
            Box::new([Cell::default(); CELLS_PER_PAGE])
        }
        (
            &mut self.pages[index / CELLS_PER_PAGE].get_or_insert_with(new_page)
                [index % CELLS_PER_PAGE],
            &mut self.overflow,
        )
    }

    #[inline(always)]
    pub fn cells(&self, offset: u32, bytes: u32) -> std::ops::Range<usize> {
        (offset >> self.grain) as usize..((offset + bytes - 1) >> self.grain) as usize + 1
    }
}

#[derive(Default)]
pub(crate) struct Shared {
    /// Longer than `extent`, so that a whole window can always be read.
    pub data: Vec<u8>,
    pub extent: u32,
    /// The undefined bits of each byte.
    pub states: Vec<u8>,
    /// For the bytes that an undefined value was stored to.
    origins: FxHashMap<u32, Origin>,
    /// A tensor copy, whose extent is unknown, may have written what looks unwritten.
    pub tensor_copy: Option<Value>,
    pub shadow: Shadow,
    pub deferred: Vec<Deferred>,
    /// The arrays written since the last barrier. `None` stands for all.
    written: Option<SmallVec<[ObjectId; 4]>>,
    is_simple: bool,
    pub is_watched: bool,
    pub mbarriers: FxHashMap<u32, MbarrierState>,
}

impl Shared {
    pub fn reset(&mut self, exe: &Executable, options: Options, time: u32) {
        self.data.clear();
        self.states.clear();
        self.origins.clear();
        self.mbarriers.clear();
        (
            self.extent,
            self.tensor_copy,
            self.shadow.grain,
            self.is_simple,
        ) = (0, None, exe.facts.shared_grain, true);
        self.pass_barrier(time);
        self.is_watched = !options.race_free.shared;
        self.is_simple = exe.facts.is_shared_simple;
        self.written = self.is_simple.then(SmallVec::new);
    }

    /// After a block-wide barrier, what the block's own threads did cannot race any more.
    pub fn pass_barrier(&mut self, time: u32) {
        if self.is_simple {
            self.deferred.clear();
            self.shadow.overflow.clear();
            (self.written, self.shadow.since) = (Some(SmallVec::new()), time);
        }
    }

    #[inline(always)]
    pub fn grow(&mut self, end: u32) {
        if end > self.extent {
            self.extend_to(end);
        }
    }

    #[cold]
    fn extend_to(&mut self, end: u32) {
        self.extent = end;
        self.data.resize(end as usize + WINDOW, 0);
        // The toolkit's own part starts zeroed.
        self.states
            .resize(self.states.len().max(RESERVED_SHARED as usize), DEFINED);
        self.states
            .resize(self.states.len().max(end as usize + WINDOW), UNWRITTEN);
        let pages = (end as usize >> self.shadow.grain) / CELLS_PER_PAGE + 1;
        self.shadow
            .pages
            .resize(self.shadow.pages.len().max(pages), None);
    }

    /// The undefined bits of a value that `reader` loads, and their origin.
    pub fn undefined(&self, offset: u32, bytes: u32, reader: Value) -> Option<(u64, Origin)> {
        let states = &self.states[offset as usize..][..bytes as usize];
        let first = states.iter().position(|&state| state != DEFINED)?;
        let origin = match (self.origins.get(&(offset + first as u32)), self.tensor_copy) {
            (Some(&copied), _) => copied,
            (None, Some(inst)) => Origin {
                kind: Kind::Opaque,
                inst,
            },
            (None, None) => Origin {
                kind: Kind::Unwritten,
                inst: reader,
            },
        };
        Some((super::read_le(states), origin))
    }

    pub fn set_undefined(&mut self, offset: u32, bytes: u32, undefined: Option<(u64, Origin)>) {
        let states = &mut self.states[offset as usize..][..bytes as usize];
        super::write_le(states, undefined.map_or(0, |(bits, _)| bits));
        if let Some((_, origin)) = undefined {
            for (byte, _) in (offset..)
                .zip(states)
                .filter(|(_, state)| **state != DEFINED)
            {
                self.origins.insert(byte, origin);
            }
        }
    }

    /// Whether a read of the array cannot conflict with anything so far, and may be put aside.
    #[inline(always)]
    pub fn can_defer(&mut self, object: ObjectId) -> bool {
        if self.deferred.len() >= MAX_DEFERRED {
            self.before_write(None);
        }
        self.written
            .as_ref()
            .is_some_and(|written| !written.contains(&object))
    }

    /// Reads or writes whole cells until a lane meets another thread's stamp, and gives the lanes that are left.
    #[inline(always)]
    pub fn enter_private(&mut self, offsets: &Lanes, stamp: Stamp, written: Option<&Lanes>) -> u32 {
        let since = self.shadow.since;
        for lane in each(stamp.event.lanes) {
            let (offset, mine) = (offsets.0[lane] as usize, stamp.by(lane));
            let (cell, _) = self.shadow.cell(offset / 4);
            if !cell.enter_private(mine, since, written.is_some()) {
                return stamp.event.lanes >> lane << lane;
            }
            if let Some(words) = written {
                self.data[offset..offset + 4].copy_from_slice(&words.0[lane].to_le_bytes());
                self.states[offset..offset + 4].fill(DEFINED);
            }
        }
        0
    }

    /// Enters the reads that were put aside for an array, or for all.
    #[inline(always)]
    pub fn before_write(&mut self, object: Option<ObjectId>) {
        match (&mut self.written, object) {
            (None, _) => return,
            (Some(written), Some(object)) if written.contains(&object) => return,
            (Some(written), Some(object)) => written.push(object),
            (written, None) => *written = None,
        }
        if !self.deferred.is_empty() {
            self.enter_deferred(object);
        }
    }

    #[inline(never)]
    fn enter_deferred(&mut self, object: Option<ObjectId>) {
        let since = self.shadow.since;
        for read in self
            .deferred
            .iter()
            .filter(|read| object.is_none_or(|object| object == read.object))
        {
            for lane in each(read.stamp.event.lanes) {
                let mine = read.stamp.by(lane);
                for index in self.shadow.cells(read.offsets.0[lane], read.bytes.into()) {
                    let (cell, overflow) = self.shadow.cell(index);
                    cell.note_read(mine, since, overflow, |old| old.has_actor_of(mine.event));
                }
            }
        }
        self.deferred
            .retain(|read| object.is_some_and(|object| object != read.object));
    }
}
