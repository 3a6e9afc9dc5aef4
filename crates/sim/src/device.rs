//! The memory that outlasts a launch: buffers and a module's variables, in pages that are made on first touch.

use crate::faults::{Holder, Location};
use crate::memory::huge_pages;
use crate::{Buffer, Fill, Launch, Outside, buffer_address};
use rustc_hash::FxHashMap;
use syncwise_ir::memory::{BUFFER_BITS, FIRST_VARIABLE_BUFFER};
use syncwise_ir::{Kernel, Object, ObjectId, Space, Value};

pub(crate) const PAGE: u64 = 1024;
/// Where the driver keeps the counter of a grid sync.
pub(crate) const WORKSPACE: u64 = (FIRST_VARIABLE_BUFFER - 1) << BUFFER_BITS;
const WORKSPACE_BYTES: u64 = 64;

struct Allocation {
    holder: Holder,
    address: u64,
    bytes: u64,
    fill: Fill,
}

pub(crate) struct Page {
    /// Eight spare bytes let a whole word always be read.
    pub data: [u8; PAGE as usize + 8],
    pub address: u64,
    /// How many bytes belong to the allocation.
    pub length: u32,
    /// Where the last launch that touched it kept its shadow.
    pub shadow: u32,
    /// For each byte, the unmodelled instruction that it came from. Empty while there is none.
    pub opaque: Vec<Option<Value>>,
}

/// Global, constant and parameter memory. The kernels that share one must come from one module.
///
/// A launch adds its buffers after those of earlier launches, so the Nth of them all lies at `buffer_address(N)`.
#[derive(Default)]
pub struct Device {
    /// Sorted by address.
    allocations: Vec<Allocation>,
    buffers: usize,
    /// Each kernel lays out the constants that it uses, so they are kept by symbol.
    constants: FxHashMap<String, Fill>,
    #[expect(clippy::vec_box, reason = "growing the list must not copy the pages")]
    pub(crate) pages: Vec<Box<Page>>,
    /// By address divided by the page's size.
    numbers: FxHashMap<u64, u32>,
    /// A tensor store, which wrote to a place that only its tensor map knows.
    pub(crate) opaque_store: Option<Value>,
    /// Whether any page has ever held an opaque byte.
    pub(crate) has_opaque_pages: bool,
    outside: Option<Outside>,
}

impl Device {
    /// Does what the host and the driver do ahead of a launch.
    pub(crate) fn prepare(&mut self, kernel: &Kernel, launch: &Launch) {
        self.outside.clone_from(&launch.outside);
        for Buffer { bytes, fill } in &launch.buffers {
            self.allocate(
                Holder::Buffer(self.buffers),
                buffer_address(self.buffers),
                *bytes,
                fill.clone(),
            );
            self.buffers += 1;
        }
        self.allocate(Holder::Other, WORKSPACE, WORKSPACE_BYTES, Fill::Zeros);
        // Objects are numbered afresh in each kernel.
        let variables = self.allocations.iter_mut().rev();
        for allocation in variables.take_while(|allocation| allocation.address > WORKSPACE) {
            allocation.holder = Holder::Other;
        }
        let mut constants = Vec::new();
        for (id, object) in (0..).zip(&kernel.objects) {
            let mut settings = launch.variables.iter();
            let setting = settings
                .rfind(|(name, _)| *name == object.name)
                .map(|(_, fill)| fill);
            match object.space {
                Space::Global if self.is_outside(object.address) => {}
                Space::Global => self.prepare_variable(ObjectId(id), object, setting),
                Space::Const => self.prepare_constant(object, setting, &mut constants),
                Space::Shared | Space::Local | Space::Param => {}
            }
        }
        for (space, image) in [
            (Space::Const, constants),
            (Space::Param, parameter_image(kernel, launch)),
        ] {
            self.allocate(
                Holder::Other,
                space.window(),
                image.len() as u64,
                Fill::Bytes(image.into()),
            );
        }
    }

    fn prepare_variable(&mut self, id: ObjectId, object: &Object, setting: Option<&Fill>) {
        match (self.find(object.address), setting) {
            (Ok(place), None) => self.allocations[place].holder = Holder::Object(id),
            _ => {
                let fill = setting.cloned().unwrap_or_else(|| initialiser(object));
                self.allocate(Holder::Object(id), object.address, object.bytes, fill);
            }
        }
    }

    fn prepare_constant(&mut self, object: &Object, setting: Option<&Fill>, image: &mut Vec<u8>) {
        if let Some(fill) = setting {
            self.constants.insert(object.name.clone(), fill.clone());
        }
        let start = object.address as u32 as usize;
        let end = start + object.bytes as usize;
        image.resize(image.len().max(end), 0);
        match self.constants.get(&object.name) {
            Some(fill) => fill.write(0, &mut image[start..end]),
            None => image[start..][..object.init.len()].copy_from_slice(&object.init),
        }
    }

    fn find(&self, address: u64) -> Result<usize, usize> {
        self.allocations
            .binary_search_by_key(&address, |allocation| allocation.address)
    }

    /// Replaces whatever started at the address.
    fn allocate(&mut self, holder: Holder, address: u64, bytes: u64, fill: Fill) {
        let allocation = Allocation {
            holder,
            address,
            bytes,
            fill,
        };
        match self.find(address) {
            Err(place) => self.allocations.insert(place, allocation),
            Ok(place) => {
                let old = std::mem::replace(&mut self.allocations[place], allocation);
                for key in address / PAGE..(address + old.bytes).div_ceil(PAGE) {
                    self.drop_page(key);
                }
            }
        }
    }

    fn drop_page(&mut self, key: u64) {
        let Some(number) = self.numbers.remove(&key) else {
            return;
        };
        self.pages.swap_remove(number as usize);
        if let Some(moved) = self.pages.get(number as usize) {
            self.numbers.insert(moved.address / PAGE, number);
        }
    }

    fn allocation_below(&self, address: u64) -> Option<&Allocation> {
        let count = self
            .allocations
            .partition_point(|allocation| allocation.address <= address);
        self.allocations[..count].last()
    }

    #[inline(always)]
    pub(crate) fn touched_page(&self, address: u64) -> Option<usize> {
        self.numbers
            .get(&(address / PAGE))
            .map(|&number| number as usize)
    }

    /// The number of the page that holds an address, or `None` outside all allocations. It lasts for one launch.
    #[inline(always)]
    pub(crate) fn page(&mut self, address: u64) -> Option<usize> {
        self.touched_page(address)
            .or_else(|| self.make_page(address / PAGE * PAGE))
    }

    #[inline(never)]
    fn make_page(&mut self, address: u64) -> Option<usize> {
        let page = self.untouched_page(address)?;
        if (self.pages.len() + 1).is_multiple_of(huge_pages::INTERVAL) {
            huge_pages::expect_growth_after(page.data.as_ptr());
        }
        Some(self.insert(page))
    }

    fn untouched_page(&self, address: u64) -> Option<Box<Page>> {
        let mut page = Box::new(Page {
            data: [0; PAGE as usize + 8],
            address,
            length: 0,
            shadow: 0,
            opaque: Vec::new(),
        });
        page.length = self.load(address, &mut page.data[..PAGE as usize])? as u32;
        (page.length > 0).then_some(page)
    }

    /// Fills a zeroed page, and says how many of its bytes are allocated.
    fn load(&self, address: u64, page: &mut [u8]) -> Option<usize> {
        if self.is_outside(address) {
            return Some(self.outside.as_ref()?.0.load(address, page));
        }
        let allocation = self.allocation_below(address)?;
        let offset = address - allocation.address;
        let length = allocation.bytes.checked_sub(offset)?.min(PAGE) as usize;
        allocation.fill.write(offset, &mut page[..length]);
        Some(length)
    }

    pub(crate) fn is_outside(&self, address: u64) -> bool {
        self.outside.is_some() && Outside::covers(address)
    }

    pub(crate) fn insert(&mut self, page: Box<Page>) -> usize {
        self.numbers
            .insert(page.address / PAGE, self.pages.len() as u32);
        self.pages.push(page);
        self.pages.len() - 1
    }

    pub(crate) fn bytes_used(&self) -> u64 {
        // Fixed, since the search's budgets count it.
        const NOMINAL_PAGE: u64 = 1072;
        self.pages.len() as u64 * NOMINAL_PAGE
    }

    /// Where an address lies in, or near, an allocation.
    pub(crate) fn location(&self, address: u64) -> Option<Location> {
        const HALF_WAY: u64 = 1 << (BUFFER_BITS - 1);
        if self.is_outside(address) {
            return self.outside.as_ref()?.location(address);
        }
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

    /// The touched pages of the allocation that starts at an address.
    fn pages_of(&self, start: u64) -> impl Iterator<Item = &Page> {
        let bytes = self
            .find(start)
            .map_or(0, |place| self.allocations[place].bytes);
        let all = self.pages.iter().map(|page| &**page);
        all.filter(move |page| (start..start + bytes).contains(&page.address))
    }

    pub(crate) fn extent(&self, start: u64) -> u64 {
        let ends = self
            .pages_of(start)
            .map(|page| page.address - start + u64::from(page.length));
        ends.max().unwrap_or(0)
    }

    fn first_opaque_in<'p>(&self, pages: impl Iterator<Item = &'p Page>) -> Option<Value> {
        if !self.has_opaque_pages {
            return self.opaque_store;
        }
        let origins = pages.flat_map(|page| page.opaque.iter().flatten().copied());
        origins.chain(self.opaque_store).min()
    }

    pub(crate) fn first_opaque(&self) -> Option<Value> {
        self.first_opaque_in(self.pages.iter().map(|page| &**page))
    }

    pub(crate) fn contents(&self, start: u64) -> Result<Vec<u8>, Value> {
        if let Some(inst) = self.first_opaque_in(self.pages_of(start)) {
            return Err(inst);
        }
        let Ok(place) = self.find(start) else {
            return Ok(Vec::new());
        };
        let allocation = &self.allocations[place];
        let mut bytes = vec![0; allocation.bytes as usize];
        allocation.fill.write(0, &mut bytes);
        for page in self.pages_of(start) {
            let data = &page.data[..page.length as usize];
            bytes[(page.address - start) as usize..][..data.len()].copy_from_slice(data);
        }
        Ok(bytes)
    }

    /// Whether each touched page of this device's buffers holds what `other` holds there.
    pub(crate) fn is_within(&self, other: &Device) -> bool {
        let buffers = buffer_address(0)..WORKSPACE;
        let mut pages = self
            .pages
            .iter()
            .filter(|page| buffers.contains(&page.address));
        pages.all(|page| match other.touched_page(page.address) {
            Some(number) => other.pages[number].data == page.data,
            None => other
                .untouched_page(page.address)
                .is_some_and(|theirs| theirs.data == page.data),
        })
    }
}

fn initialiser(object: &Object) -> Fill {
    Fill::Bytes(object.init.as_slice().into())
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
