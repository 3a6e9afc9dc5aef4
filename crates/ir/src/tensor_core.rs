//! Blackwell's `tcgen05` instructions. Arguments are listed in order on each variant.
//!
//! An address in tensor memory is a 32-bit word: the lane in its high half and the column in its low one.
//! `is_paired` is `.cta_group::2`, with which an instruction acts on both blocks whose ranks differ in the last bit.

/// The forms that a whole warp runs together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TensorMemory {
    /// Where in shared memory the address goes, and the columns. It waits until that many are free.
    Allocate { is_paired: bool },
    /// Address, columns.
    Deallocate { is_paired: bool },
    /// The block promises to allocate no more.
    Relinquish,
    /// Address. The results are the registers.
    Load(LaneShape),
    /// Address, registers.
    Store(LaneShape),
    /// Waits for the warp's earlier loads, or for its stores.
    Wait { stores: bool },
}

/// How a warp's registers lie in tensor memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct LaneShape {
    pub pattern: LanePattern,
    /// For each thread.
    pub registers: u8,
    /// A register stands for the low halves of two neighbouring columns.
    pub is_packed: bool,
}

/// Named by lanes, and bits in each, as the ISA does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum LanePattern {
    Lanes32Bits32,
    Lanes16Bits64,
    Lanes16Bits128,
    Lanes16Bits256,
    /// `16x32bx2`: the upper half of the warp goes this many columns further.
    Halves(u16),
}

/// The forms that one thread starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TensorCore {
    /// D's address, A's descriptor or address, B's descriptor, the instruction descriptor, and whether D is added.
    /// Then the addresses of A's and B's scales if it has them, and else the words of the mask of lanes left alone.
    Multiply(TensorMultiply),
    /// From shared memory. Address, descriptor.
    Copy(TensorFill),
    /// Moves the rows of eight columns down by one. Address.
    Shift { is_paired: bool },
    /// Arrives once the thread's earlier work of these three kinds is done. Mbarrier, mask of blocks (0 for none).
    Commit { is_paired: bool },
    /// `before_thread_sync` or `after_thread_sync`.
    Fence { is_before: bool },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TensorMultiply {
    pub kind: MultiplyKind,
    pub is_paired: bool,
    /// `.ws`, which spreads a short D over all lanes.
    pub is_weight_stationary: bool,
    pub is_a_in_tensor_memory: bool,
    /// How many scales a row of A has: 0 without block scaling.
    pub scales: u8,
    /// D is divided by two this many times before it is added.
    pub halvings: u8,
    /// It is sparse, or shifts or masks an operand. Its accesses are modelled, and its arithmetic is not.
    pub is_opaque: bool,
}

/// Says how to read the types in the instruction descriptor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum MultiplyKind {
    F16,
    Tf32,
    /// Floats of 8, 6 or 4 bits, each with the room of a byte.
    Narrow,
    /// Floats of 4 bits, two to a byte.
    Packed,
    Integer,
}

/// The shape of a `tcgen05.cp`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TensorFill {
    pub rows: u8,
    pub row_bytes: u8,
    /// With 64 rows, neighbouring quarters of the lanes get the same rows. Otherwise the rows repeat in order.
    pub repeats_in_pairs: bool,
    /// The bits of an element in shared memory, which becomes a byte.
    pub element_bits: u8,
    pub is_paired: bool,
}
