//! Every allocation that a kernel may use. Device memory is kept here, and the rest in the program.

use crate::error::{INVALID_VALUE, OUT_OF_MEMORY, Result, require};
use crate::guest::Guest;
use crate::work::{Operation, Origin};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};
use syncwise_ir::memory::BUFFER_BITS;

/// Device addresses lie where Linux maps nothing, so the host faults on them as it would with a GPU.
/// The simulator tells allocations apart by their high bits, so they take turns at these.
const SLOTS: Range<u64> = 0x20..0x50;
/// An overrun of less than this meets no other allocation.
const GAP: u64 = 2 << 20;
const CHUNK: u64 = 1 << 16;
const REMEMBERED_FREES: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Device,
    Pooled,
    /// It belongs to a graph, which allocates and frees it at each launch.
    OfGraph,
    Variable,
    /// Physical memory that was mapped into a reserved range.
    Mapped,
    Managed,
    Pinned,
    Registered,
}

impl Kind {
    pub fn is_in_host(self) -> bool {
        matches!(self, Kind::Managed | Kind::Pinned | Kind::Registered)
    }

    fn name(self) -> &'static str {
        match self {
            Kind::Device | Kind::Pooled | Kind::OfGraph | Kind::Mapped => "a device buffer",
            Kind::Variable => "a variable",
            Kind::Managed => "a managed buffer",
            Kind::Pinned | Kind::Registered => "a pinned buffer",
        }
    }
}

/// Bytes that take room only once they are written. Those past a chunk's end are zero.
#[derive(Clone, Default)]
pub(crate) struct Storage(Arc<RwLock<FxHashMap<u64, Vec<u8>>>>);

/// Cuts `bytes` bytes from `start` at each multiple of `size`, into a piece's number and the offsets in it.
pub(crate) fn pieces(
    start: u64,
    bytes: u64,
    size: u64,
) -> impl Iterator<Item = (u64, Range<usize>)> {
    let end = start + bytes;
    let numbers = start / size..if bytes == 0 { 0 } else { end.div_ceil(size) };
    numbers.map(move |number| {
        let base = number * size;
        (
            number,
            (start.max(base) - base) as usize..(end - base).min(size) as usize,
        )
    })
}

impl Storage {
    fn read(&self, offset: u64, mut into: &mut [u8]) {
        let chunks = self.0.read().unwrap_or_else(PoisonError::into_inner);
        for (number, range) in pieces(offset, into.len() as u64, CHUNK) {
            let piece;
            (piece, into) = into.split_at_mut(range.len());
            let chunk = chunks
                .get(&number)
                .and_then(|chunk| chunk.get(range.start..));
            let stored = chunk.unwrap_or_default();
            let count = stored.len().min(piece.len());
            piece[..count].copy_from_slice(&stored[..count]);
            piece[count..].fill(0);
        }
    }

    fn write(&self, offset: u64, mut bytes: &[u8]) {
        let mut chunks = self.0.write().unwrap_or_else(PoisonError::into_inner);
        for (number, range) in pieces(offset, bytes.len() as u64, CHUNK) {
            let piece;
            (piece, bytes) = bytes.split_at(range.len());
            if !chunks.contains_key(&number) && piece.iter().all(|&byte| byte == 0) {
                continue;
            }
            let chunk = chunks.entry(number).or_default();
            if chunk.len() < range.end {
                chunk.resize(range.end.next_power_of_two(), 0);
            }
            chunk[range].copy_from_slice(piece);
        }
    }
}

#[derive(Clone)]
pub(crate) struct Allocation {
    pub range: Range<u64>,
    pub kind: Kind,
    pub flags: u32,
    /// With the offset of the first byte. `None` for memory in the host.
    pub storage: Option<(Storage, u64)>,
    /// For memory that is allocated and freed in a stream's order.
    pub allocated_by: Option<Arc<Operation>>,
    pub freed_by: Option<Arc<Operation>>,
}

impl Allocation {
    pub fn new(range: Range<u64>, kind: Kind) -> Allocation {
        Allocation {
            range,
            kind,
            flags: 0,
            storage: (!kind.is_in_host()).then(|| (Storage::default(), 0)),
            allocated_by: None,
            freed_by: None,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }
}

#[derive(Clone)]
pub struct Memory {
    pub(crate) guest: Arc<Guest>,
    allocations: BTreeMap<u64, Allocation>,
    /// The ends of the ranges that are kept for mappings, by their starts.
    pub(crate) reserved: BTreeMap<u64, u64>,
    /// How far each slot has been used. An address is not handed out again for a long time, so a stale one is seen.
    cursors: [u64; (SLOTS.end - SLOTS.start) as usize],
    turn: usize,
    freed: VecDeque<(Range<u64>, Arc<Origin>)>,
    pub(crate) used: u64,
    in_host: usize,
}

impl Memory {
    pub(crate) fn new(guest: Arc<Guest>) -> Memory {
        Memory {
            guest,
            allocations: BTreeMap::new(),
            reserved: BTreeMap::new(),
            cursors: [GAP; _],
            turn: 0,
            freed: VecDeque::new(),
            used: 0,
            in_host: 0,
        }
    }

    /// Device addresses that nothing uses.
    pub(crate) fn find_room(&mut self, bytes: u64) -> Result<Range<u64>> {
        const SLOT_BYTES: u64 = 1 << BUFFER_BITS;
        require(bytes < SLOT_BYTES / 2, OUT_OF_MEMORY)?;
        for _ in 0..self.allocations.len() + 2 * self.cursors.len() {
            self.turn = (self.turn + 1) % self.cursors.len();
            let cursor = &mut self.cursors[self.turn];
            if *cursor + bytes + GAP > SLOT_BYTES {
                *cursor = GAP;
            }
            let start = (SLOTS.start + self.turn as u64) * SLOT_BYTES + *cursor;
            *cursor += bytes.next_multiple_of(GAP) + GAP;
            let range = start..start + bytes;
            let reserved = self.reserved.range(..range.end).next_back();
            if !self.overlaps(&range) && reserved.is_none_or(|(_, &end)| end <= start) {
                return Ok(range);
            }
        }
        Err(OUT_OF_MEMORY.into())
    }

    pub(crate) fn overlaps(&self, range: &Range<u64>) -> bool {
        self.at_or_below(range.end - 1)
            .is_some_and(|allocation| allocation.range.end > range.start)
    }

    pub(crate) fn insert(&mut self, allocation: Allocation) {
        match allocation.kind.is_in_host() {
            true => self.in_host += 1,
            false => self.used += allocation.bytes(),
        }
        self.allocations.insert(allocation.range.start, allocation);
    }

    pub(crate) fn remove(&mut self, start: u64, origin: Arc<Origin>) -> Option<Allocation> {
        let allocation = self.allocations.remove(&start)?;
        match allocation.kind.is_in_host() {
            true => self.in_host -= 1,
            false => self.used -= allocation.bytes(),
        }
        if self.freed.len() == REMEMBERED_FREES {
            self.freed.pop_front();
        }
        // What was registered is the program's own again. No other address is used twice.
        if allocation.kind != Kind::Registered {
            self.freed.push_back((allocation.range.clone(), origin));
        }
        Some(allocation)
    }

    pub(crate) fn freed_by(&self, address: u64) -> Option<&Arc<Origin>> {
        let last = self
            .freed
            .iter()
            .rfind(|(range, _)| range.contains(&address));
        last.map(|(_, origin)| origin)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Allocation> {
        self.allocations.values()
    }

    pub(crate) fn has_any_in_host(&self) -> bool {
        self.in_host > 0
    }

    fn at_or_below(&self, address: u64) -> Option<&Allocation> {
        Some(self.allocations.range(..=address).next_back()?.1)
    }

    pub(crate) fn at(&self, address: u64) -> Option<&Allocation> {
        self.at_or_below(address)
            .filter(|allocation| allocation.range.contains(&address))
    }

    pub(crate) fn kind_at(&self, address: u64) -> Option<Kind> {
        self.at(address).map(|allocation| allocation.kind)
    }

    pub(crate) fn starting_at(&mut self, start: u64) -> Option<&mut Allocation> {
        self.allocations.get_mut(&start)
    }

    /// The allocation that holds an address.
    pub fn range_at(&self, address: u64) -> Option<Range<u64>> {
        self.at(address).map(|allocation| allocation.range.clone())
    }

    pub fn contents(&self, range: Range<u64>) -> Option<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read(range.start, &mut bytes).ok().map(|()| bytes)
    }

    pub(crate) fn describe(&self, address: u64) -> String {
        let Some(allocation) = self.at(address) else {
            return format!("address {address:#x}");
        };
        let (offset, kind) = (address - allocation.range.start, allocation.kind.name());
        format!("byte {offset} of {kind} of {} bytes", allocation.bytes())
    }

    /// Whether the bytes lie in one allocation, or in mappings that follow each other.
    pub(crate) fn holds(&self, mut address: u64, bytes: u64) -> bool {
        let end = address.saturating_add(bytes);
        while let Some(allocation) = self.at(address) {
            if end <= allocation.range.end || allocation.kind != Kind::Mapped {
                return end <= allocation.range.end;
            }
            address = allocation.range.end;
        }
        false
    }

    /// Where some bytes start in a storage, and how many of them lie there. `None` in the host.
    fn stored(&self, address: u64, bytes: usize) -> Option<(&Storage, u64, usize)> {
        let allocation = self.at(address)?;
        let (storage, first) = allocation.storage.as_ref()?;
        let count = (allocation.range.end - address).min(bytes as u64);
        Some((
            storage,
            first + address - allocation.range.start,
            count as usize,
        ))
    }

    /// From the device or the host, whichever the address belongs to.
    pub(crate) fn read(&self, mut address: u64, mut into: &mut [u8]) -> Result {
        while !into.is_empty() {
            let Some((storage, offset, count)) = self.stored(address, into.len()) else {
                return self.guest.read(address, into);
            };
            storage.read(offset, &mut into[..count]);
            (address, into) = (address + count as u64, &mut into[count..]);
        }
        Ok(())
    }

    pub(crate) fn write(&self, mut address: u64, mut bytes: &[u8]) -> Result {
        while !bytes.is_empty() {
            let Some((storage, offset, count)) = self.stored(address, bytes.len()) else {
                return self.guest.write(address, bytes);
            };
            storage.write(offset, &bytes[..count]);
            (address, bytes) = (address + count as u64, &bytes[count..]);
        }
        Ok(())
    }

    pub(crate) fn require_holds(&self, address: u64, bytes: u64) -> Result {
        require(self.holds(address, bytes), INVALID_VALUE)
    }
}

impl syncwise_sim::Backing for Memory {
    fn load(&self, address: u64, page: &mut [u8]) -> usize {
        let last = self.at_or_below(address.saturating_add(page.len() as u64 - 1));
        let rest = last.map_or(0, |allocation| allocation.range.end.saturating_sub(address));
        let length = rest.min(page.len() as u64) as usize;
        self.read(address, &mut page[..length])
            .map_or(0, |()| length)
    }

    fn allocation_near(&self, address: u64) -> Option<Range<u64>> {
        let distance = |range: &Range<u64>| {
            range
                .start
                .abs_diff(address)
                .min(range.end.abs_diff(address))
        };
        let above = self
            .allocations
            .range(address..)
            .next()
            .map(|(_, found)| found);
        let neighbours = self.at_or_below(address).into_iter().chain(above);
        let nearest = neighbours
            .map(|found| found.range.clone())
            .min_by_key(distance)?;
        let is_near = distance(&nearest) < (nearest.end - nearest.start).max(GAP / 2);
        (is_near && self.freed_by(address).is_none()).then_some(nearest)
    }
}
