//! Variables and the generic address space that holds them.
//!
//! Each state space has a 4 GiB window, so an address's low half is its offset in that space.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Space {
    Global,
    Shared,
    Local,
    Const,
    Param,
}

/// Global allocations lie this many address bits apart.
pub const BUFFER_BITS: u32 = 40;
/// Allocation numbers from here on belong to the module's own variables.
pub const FIRST_VARIABLE_BUFFER: u64 = 0x4000;
pub const FUNCTION_BASE: u64 = 0x50 << 32;
/// The toolkit keeps the start of shared memory for itself.
pub const RESERVED_SHARED: u32 = 1024;
/// A shared offset holds, from this bit on, one more than the rank of the block that it names; 0 is the thread's own.
pub const RANK_SHIFT: u32 = 24;

impl Space {
    pub const fn window(self) -> u64 {
        (self as u64) << 36
    }

    #[inline]
    pub const fn of(address: u64) -> Space {
        match address >> 32 {
            0x10 => Space::Shared,
            0x20 => Space::Local,
            0x30 => Space::Const,
            0x40 => Space::Param,
            _ => Space::Global,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId(pub u32);
cranelift_entity::entity_impl!(ObjectId, "object");

impl ObjectId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone)]
pub struct Object {
    /// Empty for a stack slot.
    pub name: String,
    pub space: Space,
    pub bytes: u64,
    pub align: u32,
    /// Dynamic shared memory, whose size the launch gives.
    pub is_dynamic: bool,
    /// Generic address; 0 for a stack slot that promotion removed.
    pub address: u64,
    /// Leading bytes; the rest is zero.
    pub init: Vec<u8>,
}

impl Object {
    /// Without the namespaces and the function that it lies in.
    pub fn source_name(&self) -> String {
        let symbol = cpp_demangle::Symbol::new(&self.name)
            .ok()
            .filter(|_| self.name.starts_with("_Z"));
        let qualified = symbol
            .and_then(|symbol| symbol.demangle().ok())
            .unwrap_or_else(|| self.name.clone());
        qualified.rsplit("::").next().unwrap_or_default().into()
    }
}
