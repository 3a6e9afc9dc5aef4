//! What the kernel's text says about its use of memory.

use super::loops::{LoopFacts, feeding_loads};
use crate::tensor::AccumulatorUses;
use rustc_hash::{FxHashMap, FxHashSet};
use syncwise_ir::memory::RESERVED_SHARED;
use syncwise_ir::{
    Alu, Async, AtomicOp, Kernel, Matrix, Mbarrier, Op, Order, Region, Scope, Space, Target, Value,
};

/// The widest piece of memory that one shadow cell stands for, as a power of two.
const WORD_GRAIN: u32 = 2;

/// How an access may meet other threads' without racing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Strength {
    /// It does not race with another strong access within this scope.
    pub scope: Scope,
    /// The thread uses what it reads, so it can know that it comes after the writes that led to the value.
    pub observes: bool,
}

pub(crate) struct Facts {
    /// log2 of the bytes that one shadow cell stands for: the smallest write, up to a word.
    pub shared_grain: u32,
    pub global_grain: u32,
    pub static_shared_end: u32,
    pub local_bytes: u32,
    /// What global writes are derived from. Reads of other buffers need no watching.
    pub written: FxHashSet<Target>,
    /// The same for all global accesses but atomics of the whole grid.
    pub plainly_used: FxHashSet<Target>,
    /// Shared memory is only written by the block's own threads, as they go.
    pub is_shared_simple: bool,
    /// Blocks may talk to each other, so their order matters.
    pub blocks_interact: bool,
    pub has_cluster_barrier: bool,
    /// One more than the highest barrier that it may use.
    pub barrier_ids: usize,
    /// Without a fence or a releasing access, strong writes publish nothing.
    pub can_publish: bool,
    /// The stores of statements that copy a struct piece by piece.
    pub struct_copies: FxHashSet<Value>,
    pub accumulator_uses: AccumulatorUses,
    /// Volatile reads that are polled, and reads that only seed a compare-and-swap.
    tolerant_reads: FxHashSet<Value>,
}

impl Facts {
    pub(super) fn new(kernel: &Kernel, loops: &[LoopFacts]) -> Facts {
        let function = &kernel.function;
        let mut facts = Facts {
            shared_grain: WORD_GRAIN,
            global_grain: WORD_GRAIN,
            static_shared_end: end_of(kernel, Space::Shared).max(RESERVED_SHARED),
            local_bytes: end_of(kernel, Space::Local),
            written: FxHashSet::default(),
            plainly_used: FxHashSet::default(),
            is_shared_simple: true,
            blocks_interact: false,
            has_cluster_barrier: false,
            barrier_ids: 0,
            can_publish: false,
            struct_copies: struct_copies(kernel),
            accumulator_uses: AccumulatorUses::new(kernel),
            tolerant_reads: polled_reads(kernel, loops),
        };
        for value in function.values() {
            let inst = &function[value];
            let effects = inst.op.effects();
            let is_deferred = [effects.reads, effects.writes]
                .iter()
                .flatten()
                .any(|region| region.is_deferred);
            facts.is_shared_simple &= !is_deferred && inst.op != Op::MapShared;
            facts.can_publish |=
                effects.meets.is_none() && effects.orders.is_some_and(|ordering| ordering.releases);
            facts.has_cluster_barrier |= matches!(inst.op, Op::ClusterArrive { .. });
            if let Op::Barrier(_) = inst.op {
                let id = function
                    .constant(inst.args[0])
                    .map_or(15, |id| id as usize % 16);
                facts.barrier_ids = facts.barrier_ids.max(id + 1);
            }
            let may_be_global = inst
                .op
                .access()
                .is_some_and(|access| access.space != Some(Space::Shared));
            facts.blocks_interact |= inst.op.is_strong() && may_be_global
                || matches!(inst.op, Op::Async(Async::CancelCluster { .. }));
            // A stale expected value only costs a retry.
            let expected = match inst.op {
                Op::Atomic(_, AtomicOp::CompareSwap, _) => &inst.args[1..2],
                Op::WideAtomic(_, AtomicOp::CompareSwap) => &inst.args[1..3],
                _ => &[],
            };
            for &expected in expected {
                facts
                    .tolerant_reads
                    .extend(feeding_loads(function, expected));
            }
            if !matches!(inst.op, Op::Atomic(access, ..) if access.scope == Scope::Grid) {
                for region in effects.reads.into_iter().chain(effects.writes) {
                    facts.note_plain_use(kernel, value, region);
                }
            }
            if let Some(region) = effects.writes {
                facts.note_write(kernel, value, region);
            }
        }
        facts
    }

    fn note_plain_use(&mut self, kernel: &Kernel, site: Value, region: Region) {
        if may_lie_in(kernel, site, region, Space::Global) {
            let target =
                address_of(kernel, site, region).map(|address| kernel.pointers.of(address).target);
            self.plainly_used.insert(target.unwrap_or(Target::Unknown));
        }
    }

    fn note_write(&mut self, kernel: &Kernel, site: Value, region: Region) {
        let inst = &kernel.function[site];
        let Some(address) = region.operand.map(|place| inst.args[place]) else {
            self.written
                .extend(inst.op.tensor_map().map(|_| Target::Unknown));
            return;
        };
        // The smallest piece that one lane writes.
        let bytes = match inst.op {
            Op::Matrix(Matrix::FragmentStore(fragment)) => fragment.ty.bits() / 8,
            Op::Matrix(Matrix::Store { .. }) => 2,
            Op::Async(Async::BulkStore)
                if kernel.function.constant(inst.args[3]) != Some(0xffff) =>
            {
                1
            }
            _ => region.bytes.unwrap_or(1 << WORD_GRAIN),
        };
        // A bulk store may also go to another block's shared memory.
        let space = match inst.op {
            Op::Async(Async::BulkStore) => None,
            _ => region
                .space
                .or(kernel.pointers.space(address, &kernel.objects)),
        };
        if space.is_none_or(|space| space == Space::Shared) {
            self.shared_grain = self.shared_grain.min(bytes.ilog2());
        }
        if space.is_none_or(|space| space == Space::Global) {
            self.global_grain = self.global_grain.min(bytes.ilog2());
            self.written.insert(kernel.pointers.of(address).target);
        }
    }

    pub(super) fn strength(&self, op: Op, site: Value, is_result_used: bool) -> Option<Strength> {
        let is_tolerant = self.tolerant_reads.contains(&site);
        let (scope, observes) = match (op, op.access()) {
            (Op::Mbarrier(Mbarrier::Init | Mbarrier::Invalidate), _) => return None,
            (Op::Mbarrier(_), _) => (Scope::Grid, false),
            (Op::Load(access), _) if access.order == Order::Plain && is_tolerant => {
                (Scope::Grid, false)
            }
            (Op::Load(access), _) if access.order == Order::Volatile && !is_tolerant => {
                return None;
            }
            (_, Some(access)) if access.order != Order::Plain => (access.scope, is_result_used),
            _ => return None,
        };
        Some(Strength { scope, observes })
    }
}

pub(super) fn address_of(kernel: &Kernel, site: Value, region: Region) -> Option<Value> {
    region
        .operand
        .map(|place| kernel.function[site].args[place])
}

pub(super) fn may_lie_in(kernel: &Kernel, site: Value, region: Region, space: Space) -> bool {
    let address = address_of(kernel, site, region);
    let derived = address.and_then(|address| kernel.pointers.space(address, &kernel.objects));
    region.space.or(derived).is_none_or(|known| known == space)
}

fn end_of(kernel: &Kernel, space: Space) -> u32 {
    let placed = kernel
        .objects
        .iter()
        .filter(|object| object.space == space && object.address != 0);
    let ends = placed.map(|object| object.address as u32 + object.bytes as u32);
    ends.max().unwrap_or(0)
}

/// The strong reads that loops poll, and the first looks at the same memory that decide whether to enter them.
fn polled_reads(kernel: &Kernel, loops: &[LoopFacts]) -> FxHashSet<Value> {
    let function = &kernel.function;
    let is_strong = |read: &Value| function[*read].op.is_strong();
    let target = |read: Value| kernel.pointers.of(function[read].args[0]).target;
    let polls = loops.iter().flat_map(|facts| facts.polls.iter().copied());
    let mut reads: FxHashSet<Value> = polls.filter(is_strong).collect();
    if reads.is_empty() {
        return reads;
    }
    let polled: FxHashSet<Target> = reads.iter().map(|&read| target(read)).collect();
    for condition in function
        .blocks
        .values()
        .filter_map(|block| block.end.condition())
    {
        let loads = feeding_loads(function, condition).into_iter();
        reads.extend(loads.filter(|load| is_strong(load) && polled.contains(&target(*load))));
    }
    reads
}

/// PTX has no types for structs. A copy of one shows as several stores, at one position, of words that were only moved.
fn struct_copies(kernel: &Kernel) -> FxHashSet<Value> {
    let function = &kernel.function;
    let is_moved = |value: Value| {
        use Alu::{Concat, Extract, Select, ZeroExtend};
        let op = function[value].op;
        matches!(
            op,
            Op::Load(_)
                | Op::Phi
                | Op::Result(_)
                | Op::Alu(Select | ZeroExtend | Extract { .. } | Concat { .. })
        )
    };
    let mut statements = FxHashMap::<_, Vec<Value>>::default();
    for value in function.values() {
        let inst = &function[value];
        if matches!(inst.op, Op::Store(access) if !matches!(access.space, Some(Space::Shared | Space::Local)))
        {
            statements
                .entry((inst.block, inst.pos))
                .or_default()
                .push(value);
        }
    }
    let pieces = statements
        .into_values()
        .filter(|stores| stores.len() > 1)
        .flatten();
    pieces
        .filter(|&store| is_moved(function[store].args[1]))
        .collect()
}
