//! A block's shared memory. It grows as it is touched, and knows which bits were never written.

use super::gather::LINE;
use super::{Content, read_le, write_le};
use crate::Options;
use crate::compile::Executable;
use crate::monitors::journal::{Entry, Journal, Offsets};
use crate::monitors::shadow::{Cell, Overflow};
use crate::simd::Simd;
use crate::sync::MbarrierState;
use crate::undefined::{Kind, Origin};
use rustc_hash::FxHashMap;
use syncwise_ir::memory::RESERVED_SHARED;
use syncwise_ir::{ObjectId, Value};

const DEFINED: u8 = 0;
const UNWRITTEN: u8 = 0xff;
const CELLS_PER_PAGE: usize = 256;

#[derive(Default)]
pub(crate) struct Shadow {
    pages: Vec<Option<Box<[Cell; CELLS_PER_PAGE]>>>,
    pub overflow: Overflow,
    pub grain: u32,
    /// How many cells lie within what has been touched.
    pub touched_cells: u32,
    /// Stamps from before this time no longer count.
    pub since: u32,
}

impl Shadow {
    fn forget_before(&mut self, time: u32) {
        self.overflow.clear();
        self.since = time;
    }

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
    /// Longer than `extent`, so that a whole line can always be read.
    pub data: Vec<u8>,
    pub extent: u32,
    /// The undefined bits of each byte.
    pub states: Vec<u8>,
    /// For the bytes that an undefined value was stored to. It ends after the last of them.
    origins: Vec<Option<Origin>>,
    /// A tensor copy, whose extent is unknown, may have written what looks unwritten.
    pub tensor_copy: Option<Value>,
    pub shadow: Shadow,
    journal: Journal,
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
        (self.extent, self.tensor_copy) = (0, None);
        (self.is_simple, self.is_watched) = (exe.facts.is_shared_simple, !options.race_free.shared);
        self.shadow.grain = exe.facts.shared_grain;
        self.shadow.forget_before(time);
        self.pass_barrier(time);
    }

    /// After a block-wide barrier, what the block's own threads did cannot race any more.
    pub fn pass_barrier(&mut self, time: u32) {
        if self.is_simple {
            self.shadow.forget_before(time);
            self.journal.pass_barrier(time);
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
        self.data.resize(end as usize + LINE, 0);
        // The toolkit's own part starts zeroed.
        self.states
            .resize(self.states.len().max(RESERVED_SHARED as usize), DEFINED);
        self.states
            .resize(self.states.len().max(end as usize + LINE), UNWRITTEN);
        self.shadow.touched_cells = (end.max(RESERVED_SHARED) >> self.shadow.grain) + 1;
        let pages = (self.shadow.touched_cells as usize).div_ceil(CELLS_PER_PAGE);
        self.shadow
            .pages
            .resize(self.shadow.pages.len().max(pages), None);
    }

    #[inline(always)]
    pub fn peek(&self, offset: u32, bytes: u32, reader: Value) -> Content {
        let range = offset as usize..(offset + bytes) as usize;
        Content {
            value: read_le(&self.data[range.clone()]),
            undefined: match read_le(&self.states[range]) {
                0 => None,
                _ => self.undefined(offset, bytes, reader),
            },
        }
    }

    /// Says whether the value changed.
    #[inline(always)]
    pub fn poke(&mut self, offset: u32, bytes: u32, content: Content) -> bool {
        let data = &mut self.data[offset as usize..][..bytes as usize];
        let has_changed = read_le(data) != content.value;
        write_le(data, content.value);
        self.set_undefined(offset, bytes, content.undefined);
        has_changed
    }

    fn origin(&self, offset: u32) -> Option<Origin> {
        self.origins.get(offset as usize).copied().flatten()
    }

    /// The origin of all undefined bits that `reader` loads, unless undefined values have been stored.
    #[inline(always)]
    pub fn common_origin(&self, reader: Value) -> Option<Origin> {
        self.origins
            .is_empty()
            .then(|| self.origin_of_unwritten(reader))
    }

    #[inline(always)]
    fn origin_of_unwritten(&self, reader: Value) -> Origin {
        let (kind, inst) = match self.tensor_copy {
            Some(copy) => (Kind::Opaque, copy),
            None => (Kind::Unwritten, reader),
        };
        Origin { kind, inst }
    }

    /// The undefined bits of a value that `reader` loads, and their origin.
    pub fn undefined(&self, offset: u32, bytes: u32, reader: Value) -> Option<(u64, Origin)> {
        let states = &self.states[offset as usize..][..bytes as usize];
        let first = states.iter().position(|&state| state != DEFINED)?;
        let origin = self
            .origin(offset + first as u32)
            .unwrap_or(self.origin_of_unwritten(reader));
        Some((read_le(states), origin))
    }

    /// Whether anything has been stored to a byte, be it defined or not.
    pub fn is_written(&self, offset: u32) -> bool {
        self.states[offset as usize] != UNWRITTEN || self.origin(offset).is_some()
    }

    #[inline(always)]
    pub fn set_undefined(&mut self, offset: u32, bytes: u32, undefined: Option<(u64, Origin)>) {
        let states = &mut self.states[offset as usize..][..bytes as usize];
        write_le(states, undefined.map_or(0, |(bits, _)| bits));
        if let Some((_, origin)) = undefined {
            let end = (offset + bytes) as usize;
            self.origins.resize(self.origins.len().max(end), None);
            for (known, state) in self.origins[offset as usize..].iter_mut().zip(states) {
                if *state != DEFINED {
                    *known = Some(origin);
                }
            }
        }
    }

    /// Takes note of a strand's plain access, unless it must be entered in the cells.
    #[inline(always)]
    pub fn admit(
        &mut self,
        simd: Simd,
        entry: Entry,
        offsets: Offsets,
        synced: Option<u32>,
        is_only_warp: bool,
    ) -> bool {
        !self.is_watched
            || self
                .journal
                .admit(simd, &mut self.shadow, entry, offsets, synced, is_only_warp)
    }

    /// Makes the cells ready for an access to an array, or to any.
    #[inline(always)]
    pub fn prepare_cells(&mut self, object: Option<ObjectId>, is_write: bool) {
        self.journal.use_cells(&mut self.shadow);
        if is_write {
            self.journal.before_write(&mut self.shadow, object);
        }
    }
}
