//! Which writes a load may observe out of step with other threads.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use syncwise_ir::{BarrierKind, Effect, Interval, Kernel, Op, Order, Space, Target, Value};

/// The block-wide barriers that may have come last, sorted; 0 is the kernel's start.
type Phases = SmallVec<[u32; 4]>;

/// Past this many, an access counts as concurrent with everything.
const MAX_PHASES: usize = 32;

/// What decides the content that a load finds.
pub(crate) enum Sources {
    /// Nothing writes it during the launch.
    Fixed,
    /// Barriers keep every write apart from it.
    Settled,
    /// It may change while the block reads it, through this write if one is known.
    Changing(Option<Value>),
    /// Each thread has its own copy, which these instructions write.
    Private(Vec<Value>),
}

struct Write {
    inst: Value,
    target: Target,
    space: Option<Space>,
    extent: Interval,
    /// It may land after any barrier: it is asynchronous, or comes from another block.
    is_unordered: bool,
}

pub(crate) struct Memory {
    writes: Vec<Write>,
    by_target: FxHashMap<Target, Vec<usize>>,
    phases: FxHashMap<Value, Phases>,
}

pub(crate) fn is_block_barrier(kernel: &Kernel, value: Value) -> bool {
    let inst = &kernel.function[value];
    matches!(inst.op, Op::Barrier(barrier) if barrier.kind != BarrierKind::Arrive)
        && kernel.function.constant(inst.args[1]) == Some(0)
}

impl Memory {
    pub fn new(kernel: &Kernel) -> Memory {
        let function = &kernel.function;
        let reaches_others = kernel.ops().any(|op| op == Op::MapShared);
        let mut memory = Memory {
            writes: Vec::new(),
            by_target: FxHashMap::default(),
            phases: phases(kernel),
        };
        for inst in function.values() {
            let op = function[inst].op;
            let pointer = op
                .addresses()
                .1
                .map(|place| kernel.pointers.of(function[inst].args[place]));
            if pointer.is_none()
                && !matches!(
                    op,
                    Op::Unmodelled {
                        effect: Effect::Memory | Effect::Anything,
                        ..
                    }
                )
            {
                continue;
            }
            let target = pointer.map_or(Target::Unknown, |pointer| known(pointer.target));
            let extent = pointer
                .zip(op.access())
                .map_or(Interval::all(64), |(pointer, access)| {
                    pointer.extent(access.bytes)
                });
            let space = op.access().and_then(|access| access.space);
            let is_unordered =
                matches!(op, Op::Async(_)) || (reaches_others && space != Some(Space::Global));
            memory
                .by_target
                .entry(target)
                .or_default()
                .push(memory.writes.len());
            memory.writes.push(Write {
                inst,
                target,
                space,
                extent,
                is_unordered,
            });
        }
        memory
    }

    /// The instructions that may write what a load reads.
    ///
    /// Buffers of different parameters are taken to be apart, and global memory of unknown origin to be left alone.
    fn overlapping(&self, kernel: &Kernel, load: Value) -> Vec<&Write> {
        let inst = &kernel.function[load];
        let (pointer, Some(access)) = (kernel.pointers.of(inst.args[0]), inst.op.access()) else {
            return Vec::new();
        };
        let to = |target: Target| {
            self.by_target
                .get(&target)
                .into_iter()
                .flatten()
                .map(|&index| &self.writes[index])
        };
        let may_be_in = |write: &&Write| write.space.zip(access.space).is_none_or(|(a, b)| a == b);
        let has_escaped = |target| matches!(target, Target::Object(object) if kernel.pointers.has_escaped(object));
        if known(pointer.target) == Target::Unknown {
            let is_on_chip = |write: &&Write| {
                has_escaped(write.target)
                    || (write.target == Target::Unknown && write.space == Some(Space::Shared))
            };
            return self
                .writes
                .iter()
                .filter(is_on_chip)
                .filter(may_be_in)
                .collect();
        }
        let direct =
            to(pointer.target).filter(|write| write.extent.overlaps(pointer.extent(access.bytes)));
        direct
            .chain(
                to(Target::Unknown)
                    .filter(|_| has_escaped(pointer.target))
                    .filter(may_be_in),
            )
            .collect()
    }

    pub fn writers(&self, kernel: &Kernel, load: Value) -> Vec<Value> {
        self.overlapping(kernel, load)
            .iter()
            .map(|write| write.inst)
            .collect()
    }

    pub fn sources(&self, kernel: &Kernel, load: Value) -> Sources {
        let Some(access) = kernel.function[load].op.access() else {
            return Sources::Changing(None);
        };
        let writes = self.overlapping(kernel, load);
        let is_on_stack = |write: &&Write| matches!(write.target, Target::Object(id) if kernel.objects[id.index()].space == Space::Local);
        let mine = &self.phases[&load];
        let is_concurrent = |write: &&Write| {
            let theirs = &self.phases[&write.inst];
            write.is_unordered
                || mine.len().max(theirs.len()) > MAX_PHASES
                || theirs.iter().any(|phase| mine.contains(phase))
        };
        match access.space {
            Some(Space::Param | Space::Const) => Sources::Fixed,
            Some(Space::Local) => Sources::Private(self.writers(kernel, load)),
            // Other blocks write it too, or the program would not say so.
            _ if access.order != Order::Plain && access.space != Some(Space::Shared) => {
                Sources::Changing(None)
            }
            _ => match writes
                .iter()
                .find(|write| is_concurrent(write) || is_on_stack(write))
            {
                Some(write) => Sources::Changing(Some(write.inst)),
                None if writes.is_empty() && access.space != Some(Space::Shared) => Sources::Fixed,
                None => Sources::Settled,
            },
        }
    }
}

fn known(target: Target) -> Target {
    if target == Target::Nothing {
        Target::Unknown
    } else {
        target
    }
}

fn phases(kernel: &Kernel) -> FxHashMap<Value, Phases> {
    let function = &kernel.function;
    let last_barrier = |block: syncwise_ir::Block| {
        function[block]
            .insts
            .iter()
            .rfind(|&&value| is_block_barrier(kernel, value))
            .map(|value| value.0 + 1)
    };
    let closing: Vec<Option<u32>> = function.block_ids().map(last_barrier).collect();
    let mut at_start = vec![Phases::new(); function.blocks.len()];
    at_start[0].push(0);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for block in function.block_ids() {
            let leaving = closing[block.index()].map_or_else(
                || at_start[block.index()].clone(),
                |barrier| Phases::from_slice(&[barrier]),
            );
            for &next in function[block].end.successors() {
                let known = &mut at_start[next.index()];
                for &phase in &leaving {
                    if let (Err(place), true) =
                        (known.binary_search(&phase), known.len() <= MAX_PHASES)
                    {
                        known.insert(place, phase);
                        changed |= next <= block;
                    }
                }
            }
        }
    }
    let mut phases = FxHashMap::default();
    for (block, mut current) in function.block_ids().zip(at_start) {
        for &value in &function[block].insts {
            if is_block_barrier(kernel, value) {
                current = Phases::from_slice(&[value.0 + 1]);
            } else if function[value].op.has_effect() || function[value].op.access().is_some() {
                phases.insert(value, current.clone());
            }
        }
    }
    phases
}
