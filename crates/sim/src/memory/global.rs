//! Global, constant and parameter memory, in pages that are made on first touch.

use super::shadow::{Cell, Overflow};
use crate::compile::Executable;
use crate::faults::{Holder, Location};
use crate::{Fill, Launch, buffer_address};
use rustc_hash::FxHashMap;
use syncwise_ir::memory::{BUFFER_BITS, FIRST_VARIABLE_BUFFER};
use syncwise_ir::{Kernel, ObjectId, Space, Target, Value};

pub(crate) const PAGE: u64 = 1024;
/// Where the driver keeps the counter of a grid sync.
pub(crate) const WORKSPACE: u64 = (FIRST_VARIABLE_BUFFER - 1) << BUFFER_BITS;

struct Allocation {
    holder: Holder,
    address: u64,
    bytes: u64,
    fill: Fill,
    is_watched: bool,
}

pub(crate) struct Page {
    /// Eight spare bytes let a whole word always be read.
    pub data: [u8; PAGE as usize + 8],
    /// How many bytes belong to the allocation.
    pub length: u32,
    /// Empty where the allocation is not watched for races.
    pub cells: Box<[Cell]>,
    /// For each byte, the unmodelled instruction that it came from. Empty while there is none.
    pub opaque: Vec<Option<Value>>,
}

pub(crate) struct Global {
    /// Sorted by address.
    allocations: Vec<Allocation>,
    #[expect(clippy::vec_box, reason = "growing the list must not copy the pages")]
    pub pages: Vec<Box<Page>>,
    numbers: FxHashMap<u64, u32>,
    pub overflow: Overflow,
    pub grain: u32,
    pub bytes_used: u64,
    /// A write hit an allocation that was taken to be read only, so the run must be repeated.
    pub missed_write: bool,
    /// A tensor store, which wrote to a place that only its tensor map knows.
    pub opaque_store: Option<Value>,
}

fn constant_image(kernel: &Kernel, launch: &Launch) -> Vec<u8> {
    let mut image = Vec::new();
    for object in kernel
        .objects
        .iter()
        .filter(|object| object.space == Space::Const)
    {
        let start = object.address as u32 as usize;
        let end = start + object.bytes as usize;
        image.resize(image.len().max(end), 0);
        launch.contents_of(object).write(0, &mut image[start..end]);
    }
    image
}

fn parameter_image(kernel: &Kernel, launch: &Launch) -> Vec<u8> {
    let mut image = Vec::new();
    for (param, bytes) in kernel.params.iter().zip(&launch.params) {
        image.resize(param.offset as usize, 0);
        image.extend(bytes);
        image.resize((param.offset + param.bytes) as usize, 0);
    }
    image
}

impl Global {
    pub fn new(exe: &Executable, launch: &Launch, tracks_all: bool) -> Global {
        let (kernel, written) = (exe.kernel, &exe.facts.written);
        let tracks_all = tracks_all || written.contains(&Target::Unknown);
        let points_to = |target: &Target| match *target {
            Target::Argument { index, offset } => launch
                .params
                .get(usize::from(index))?
                .get(offset as usize..offset as usize + 8)
                .map(super::read_le),
            Target::Object(object) => Some(kernel.objects[object.index()].address),
            _ => None,
        };
        let targets: Vec<u64> = written
            .iter()
            .filter_map(points_to)
            .map(|address| address >> BUFFER_BITS)
            .collect();
        let allocation = |holder, address: u64, bytes, fill| {
            let is_watched = Space::of(address) == Space::Global
                && (tracks_all
                    || address == WORKSPACE
                    || targets.contains(&(address >> BUFFER_BITS)));
            Allocation {
                holder,
                address,
                bytes,
                fill,
                is_watched,
            }
        };
        let whole_space = |space: Space, image: Vec<u8>| {
            allocation(
                Holder::Other,
                space.window(),
                image.len() as u64,
                Fill::Bytes(image.into()),
            )
        };
        let mut allocations = vec![
            whole_space(Space::Const, constant_image(kernel, launch)),
            whole_space(Space::Param, parameter_image(kernel, launch)),
        ];
        for (index, buffer) in launch.buffers.iter().enumerate() {
            let address = buffer_address(index);
            allocations.push(allocation(
                Holder::Buffer(index),
                address,
                buffer.bytes,
                buffer.fill.clone(),
            ));
        }
        allocations.push(allocation(Holder::Other, WORKSPACE, 64, Fill::Zeros));
        for (id, object) in (0..).zip(&kernel.objects) {
            if object.space == Space::Global {
                let (holder, fill) = (Holder::Object(ObjectId(id)), launch.contents_of(object));
                allocations.push(allocation(holder, object.address, object.bytes, fill));
            }
        }
        allocations.sort_by_key(|allocation| allocation.address);
        Global {
            allocations,
            pages: Vec::new(),
            numbers: FxHashMap::default(),
            overflow: Overflow::default(),
            grain: exe.facts.global_grain,
            bytes_used: 0,
            missed_write: false,
            opaque_store: None,
        }
    }

    fn allocation_below(&self, address: u64) -> Option<&Allocation> {
        self.allocations[..self
            .allocations
            .partition_point(|allocation| allocation.address <= address)]
            .last()
    }

    /// The number of the page that holds an address, or `None` outside all allocations.
    #[inline(always)]
    pub fn page(&mut self, address: u64) -> Option<usize> {
        self.numbers
            .get(&(address / PAGE))
            .map(|&number| number as usize)
            .or_else(|| self.make_page(address / PAGE * PAGE))
    }

    #[inline(never)]
    fn make_page(&mut self, address: u64) -> Option<usize> {
        let allocation = self.allocation_below(address)?;
        let offset = address - allocation.address;
        let length = allocation
            .bytes
            .checked_sub(offset)
            .filter(|&rest| rest > 0)?
            .min(PAGE) as u32;
        let cells = vec![
            Cell::default();
            if allocation.is_watched {
                PAGE as usize >> self.grain
            } else {
                0
            }
        ]
        .into();
        let mut page = Box::new(Page {
            data: [0; PAGE as usize + 8],
            length,
            cells,
            opaque: Vec::new(),
        });
        allocation
            .fill
            .write(offset, &mut page.data[..length as usize]);
        Some(self.insert(address / PAGE, page))
    }

    fn insert(&mut self, key: u64, page: Box<Page>) -> usize {
        self.bytes_used += (size_of::<Page>() + size_of_val(&*page.cells)) as u64;
        self.numbers.insert(key, self.pages.len() as u32);
        self.pages.push(page);
        self.pages.len() - 1
    }

    /// Where an address lies in, or near, an allocation.
    pub fn location(&self, address: u64) -> Option<Location> {
        const HALF_WAY: u64 = 1 << (BUFFER_BITS - 1);
        let nearest = match Space::of(address) {
            Space::Const | Space::Param => self.allocation_below(address)?,
            _ if address < HALF_WAY => return None,
            _ => self.allocation_below(address.saturating_add(HALF_WAY))?,
        };
        Some(Location {
            space: Space::of(nearest.address),
            holder: nearest.holder,
            offset: address.wrapping_sub(nearest.address) as i64,
            holder_bytes: nearest.bytes,
        })
    }

    /// The pages of the allocation that starts at an address, with their offsets.
    fn pages_of(&self, start: u64) -> impl Iterator<Item = (u64, &Page)> {
        let bytes = self
            .allocation_below(start)
            .map_or(0, |allocation| allocation.bytes);
        self.numbers
            .iter()
            .filter(move |&(key, _)| (start..start + bytes).contains(&(key * PAGE)))
            .map(move |(key, &number)| (key * PAGE - start, &*self.pages[number as usize]))
    }

    pub fn extent(&self, start: u64) -> u64 {
        self.pages_of(start)
            .map(|(offset, page)| offset + u64::from(page.length))
            .max()
            .unwrap_or(0)
    }

    pub fn contents(&self, start: u64) -> Result<Vec<u8>, Value> {
        if let Some(inst) = self
            .pages_of(start)
            .flat_map(|(_, page)| page.opaque.iter().flatten())
            .chain(&self.opaque_store)
            .min()
        {
            return Err(*inst);
        }
        let Some(allocation) = self.allocation_below(start) else {
            return Ok(Vec::new());
        };
        let mut bytes = vec![0; allocation.bytes as usize];
        allocation.fill.write(0, &mut bytes);
        for (offset, page) in self.pages_of(start) {
            bytes[offset as usize..][..page.length as usize]
                .copy_from_slice(&page.data[..page.length as usize]);
        }
        Ok(bytes)
    }

    /// Whether each buffer page of this memory holds what `other` holds there.
    pub fn is_within(&self, other: &Global) -> bool {
        let is_buffer = |key: u64| (buffer_address(0)..WORKSPACE).contains(&(key * PAGE));
        self.numbers
            .iter()
            .filter(|&(&key, _)| is_buffer(key))
            .all(|(&key, &number)| {
                let page = &self.pages[number as usize];
                let mut untouched = [0; PAGE as usize + 8];
                if let Some(allocation) = other.allocation_below(key * PAGE) {
                    allocation.fill.write(
                        key * PAGE - allocation.address,
                        &mut untouched[..page.length as usize],
                    );
                }
                page.data
                    == other
                        .numbers
                        .get(&key)
                        .map_or(untouched, |&number| other.pages[number as usize].data)
            })
    }

    /// Takes in what other blocks did to their own copy. Fails if either side wrote what the other touched.
    pub fn absorb(&mut self, other: Global) -> Option<()> {
        self.opaque_store = self.opaque_store.or(other.opaque_store);
        let mut keys = vec![0; other.pages.len()];
        other
            .numbers
            .into_iter()
            .for_each(|(key, number)| keys[number as usize] = key);
        for (key, theirs) in keys.into_iter().zip(other.pages) {
            let Some(&number) = self.numbers.get(&key) else {
                self.insert(key, theirs);
                continue;
            };
            let mine = &mut *self.pages[number as usize];
            (mine.opaque.is_empty() && theirs.opaque.is_empty()).then_some(())?;
            for (index, (cell, their_cell)) in mine
                .cells
                .iter_mut()
                .zip(&theirs.cells)
                .enumerate()
                .filter(|(_, (_, cell))| cell.is_touched())
            {
                let is_shared = cell.is_written() || (their_cell.is_written() && cell.is_touched());
                (!is_shared).then_some(())?;
                let bytes = index << self.grain..(index + 1) << self.grain;
                mine.data[bytes.clone()].copy_from_slice(&theirs.data[bytes]);
                *cell = *their_cell;
            }
        }
        Some(())
    }
}
