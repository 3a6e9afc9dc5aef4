//! Loads and stores, and the shared memory of a block.

mod access;
mod fast;
mod gather;
pub(crate) mod shared;

pub(crate) use access::{Actor, Content, Place};

use rustc_hash::FxHashSet;
use syncwise_ir::memory::RESERVED_SHARED;
use syncwise_ir::{
    Async, AtomicOp, Kernel, LoopExit, Matrix, Mbarrier, Op, Order, Scope, Space, Target, Value,
};

#[inline(always)]
pub(crate) fn read_le(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes
            .iter()
            .rfold(0, |value, &byte| value << 8 | u64::from(byte)),
    }
}

#[inline(always)]
pub(crate) fn write_le(bytes: &mut [u8], value: u64) {
    match <&mut [u8; 4]>::try_from(&mut *bytes) {
        Ok(word) => *word = (value as u32).to_le_bytes(),
        Err(_) => bytes
            .iter_mut()
            .zip(value.to_le_bytes())
            .for_each(|(to, byte)| *to = byte),
    }
}

/// What the kernel's text says about its use of memory.
pub(crate) struct Facts {
    /// log2 of the bytes that one shadow cell stands for: the smallest write, up to a word.
    pub shared_grain: u32,
    pub global_grain: u32,
    pub static_shared_end: u32,
    pub local_bytes: u32,
    /// What global writes are derived from. Reads of other buffers need no watching.
    pub written: FxHashSet<Target>,
    /// Shared memory is only written by the block's own threads, as they go.
    pub is_shared_simple: bool,
    /// Blocks may talk to each other, so their order matters.
    pub blocks_interact: bool,
    pub has_cluster_barrier: bool,
    /// Volatile reads that are polled, and reads that only seed a compare-and-swap.
    tolerant_reads: FxHashSet<Value>,
}

impl Facts {
    pub fn new(kernel: &Kernel, exits: &[LoopExit]) -> Facts {
        let function = &kernel.function;
        let end = |space: Space| {
            let placed = kernel
                .objects
                .iter()
                .filter(|object| object.space == space && object.address != 0);
            placed
                .map(|object| object.address as u32 + object.bytes as u32)
                .max()
                .unwrap_or(0)
        };
        let mut facts = Facts {
            shared_grain: 2,
            global_grain: 2,
            static_shared_end: end(Space::Shared).max(RESERVED_SHARED),
            local_bytes: end(Space::Local),
            written: FxHashSet::default(),
            is_shared_simple: true,
            blocks_interact: false,
            has_cluster_barrier: kernel
                .ops()
                .any(|op| matches!(op, Op::ClusterArrive { .. })),
            tolerant_reads: exits
                .iter()
                .flat_map(|exit| exit.polls(function))
                .filter(|&poll| {
                    function[poll]
                        .op
                        .access()
                        .is_some_and(|access| access.order != Order::Plain)
                })
                .collect(),
        };
        for inst in function.values().map(|value| &function[value]) {
            facts.is_shared_simple &= !matches!(
                inst.op,
                Op::Async(_) | Op::MapShared | Op::Matrix(Matrix::GroupMultiply { .. })
            );
            facts.blocks_interact |= inst.op.access().is_some_and(|access| {
                access.order != Order::Plain && access.space != Some(Space::Shared)
            });
            if let Op::Atomic(_, AtomicOp::CompareSwap, _) = inst.op {
                facts.tolerant_reads.extend(seeds(kernel, inst.args[1], 4));
            }
            let Some(address) = inst.op.addresses().1.map(|place| inst.args[place]) else {
                continue;
            };
            let (space, grain) = match inst.op {
                Op::Store(access) | Op::Atomic(access, ..) => (access.space, access.bytes.ilog2()),
                Op::Matrix(Matrix::FragmentStore(fragment)) => (
                    kernel.pointers.space(address, &kernel.objects),
                    (fragment.ty.bits() / 8).ilog2(),
                ),
                Op::Async(Async::BulkStore) => (None, 2),
                Op::Matrix(_) => (Some(Space::Shared), 1),
                _ => (Some(Space::Shared), 2),
            };
            if space.is_none_or(|space| space == Space::Shared) {
                facts.shared_grain = facts.shared_grain.min(grain);
            }
            if space.is_none_or(|space| space == Space::Global) {
                facts.global_grain = facts.global_grain.min(grain);
                facts.written.insert(kernel.pointers.of(address).target);
            }
        }
        facts
    }

    /// The scope within which an access does not race with another strong one.
    pub fn strength(&self, kernel: &Kernel, site: Value) -> Option<Scope> {
        match kernel.function[site].op {
            Op::Load(_) if self.tolerant_reads.contains(&site) => Some(Scope::Grid),
            Op::Load(access) if access.order == Order::Volatile => None,
            Op::Mbarrier(Mbarrier::Init | Mbarrier::Invalidate) => None,
            Op::Mbarrier(_) => Some(Scope::Grid),
            op => op
                .access()
                .filter(|access| access.order != Order::Plain)
                .map(|access| access.scope),
        }
    }
}

/// The loads that a compare-and-swap's expected value comes from. A stale one only costs a retry.
fn seeds(kernel: &Kernel, expected: Value, depth: u32) -> Vec<Value> {
    let inst = &kernel.function[expected];
    match inst.op {
        Op::Load(_) => vec![expected],
        Op::Phi | Op::Alu(_) if depth > 0 => inst
            .args
            .iter()
            .flat_map(|&arg| seeds(kernel, arg, depth - 1))
            .collect(),
        _ => Vec::new(),
    }
}
