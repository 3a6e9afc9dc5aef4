//! What steers each loop. A loop that only watches memory is waiting for another thread.

use rustc_hash::FxHashSet;
use syncwise_ir::{
    Alu, AtomicOp, Block, Cfg, Function, IntOp, Kernel, Loop, Mbarrier, Op, Source, Space, Special,
    Value,
};

/// What, within a loop, some instructions and blocks depend on.
#[derive(Debug, Clone, Default)]
pub(crate) struct Slice {
    /// Phis of the loop's header.
    pub carried: Vec<Value>,
    /// Phis of the headers of the loops inside it.
    pub inner_carried: Vec<Value>,
    /// Loads, atomics and mbarrier tests of memory that other threads can write.
    pub reads: Vec<Value>,
    /// Its other reads, which are mostly of the stack.
    pub other_reads: Vec<Value>,
    /// Something that changes outside the registers and shared memory, such as the stack or the clock.
    pub has_hidden_state: bool,
    pub reads_clock: bool,
    is_voted: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct LoopFacts {
    /// What decides when the loop ends.
    pub exit: Slice,
    /// That, and what decides all that other threads can see it do.
    pub behaviour: Slice,
    /// The reads by which it waits for another thread.
    pub polls: Vec<Value>,
}

impl LoopFacts {
    pub fn new(kernel: &Kernel, this: &Loop) -> LoopFacts {
        let (function, cfg) = (&kernel.function, &kernel.cfg);
        let exit = slice(function, cfg, this, this.exits.clone(), Vec::new());
        let (mut blocks, mut values) = (this.exits.clone(), Vec::new());
        for value in instructions(function, this) {
            let effects = function[value].op.effects();
            let writes_beyond_stack = effects
                .writes
                .is_some_and(|region| region.space != Some(Space::Local));
            if writes_beyond_stack || effects.meets.is_some() {
                blocks.push(function[value].block);
                values.extend(&function[value].args);
            }
        }
        let mut polls = relayed_polls(kernel, this, &exit);
        polls.extend(
            exit.reads
                .iter()
                .filter(|&&read| exit.is_poll(function, read)),
        );
        LoopFacts {
            behaviour: slice(function, cfg, this, blocks, values),
            exit,
            polls,
        }
    }

    /// Whether a trip can leave the loop no nearer to its end.
    pub fn may_spin(&self, function: &Function) -> bool {
        let counts = |&phi: &Value| match function.alu(function[phi].args[1]) {
            Some((Alu::Int(IntOp::Add, _), &[base, by])) => {
                base == phi && function.constant(by).is_some()
            }
            _ => false,
        };
        !self.polls.is_empty()
            || !(self.exit.has_hidden_state || self.exit.carried.iter().any(counts))
    }
}

impl Slice {
    fn is_poll(&self, function: &Function, read: Value) -> bool {
        let inst = &function[read];
        match inst.op {
            Op::Load(_) if inst.op.is_strong() => true,
            Op::Load(_) => self.carried.is_empty() && !self.has_hidden_state && !self.is_voted,
            // A retry with the value just seen fails only when another thread got on.
            Op::Atomic(_, AtomicOp::CompareSwap, _) | Op::WideAtomic(_, AtomicOp::CompareSwap) => {
                let expected = inst.args[1];
                function.constant(expected).is_some()
                    || (self.carried.is_empty() && !self.reads.contains(&expected))
            }
            Op::Atomic(_, AtomicOp::Add, _) => function.constant(inst.args[1]) == Some(0),
            Op::Atomic(_, AtomicOp::Inc | AtomicOp::Dec, _) => false,
            _ => true,
        }
    }
}

pub(crate) fn instructions<'f>(
    function: &'f Function,
    this: &Loop,
) -> impl Iterator<Item = Value> + use<'f> {
    (this.header.0..=this.latch.0).flat_map(|block| function[Block(block)].insts.iter().copied())
}

/// Strong loads whose value the loop stores elsewhere, in memory that its exit reads.
fn relayed_polls(kernel: &Kernel, this: &Loop, exit: &Slice) -> Vec<Value> {
    let function = &kernel.function;
    let target = |access: Value| {
        function[access]
            .args
            .first()
            .map(|&address| kernel.pointers.of(address).target)
    };
    let watched: FxHashSet<_> = exit
        .reads
        .iter()
        .chain(&exit.other_reads)
        .map(|&read| target(read))
        .collect();
    let mut polls = Vec::new();
    for store in instructions(function, this) {
        if matches!(function[store].op, Op::Store(_)) && watched.contains(&target(store)) {
            for load in feeding_loads(function, function[store].args[1]) {
                let inst = &function[load];
                if inst.op.is_strong() && this.contains(inst.block) && target(load) != target(store)
                {
                    polls.push(load);
                }
            }
        }
    }
    polls
}

/// The loads that a value comes from within a few steps of arithmetic.
pub(crate) fn feeding_loads(function: &Function, value: Value) -> Vec<Value> {
    const MAX_DEPTH: u32 = 4;
    let (mut loads, mut open) = (Vec::new(), vec![(value, 0)]);
    while let Some((value, depth)) = open.pop() {
        let inst = &function[value];
        match inst.op {
            Op::Load(_) => loads.push(value),
            Op::Phi | Op::Alu(_) if depth < MAX_DEPTH => {
                open.extend(inst.args.iter().map(|&arg| (arg, depth + 1)))
            }
            _ => {}
        }
    }
    loads
}

/// Follows values backwards through data, and blocks through the branches that lead to them.
pub(crate) fn slice(
    function: &Function,
    cfg: &Cfg,
    this: &Loop,
    mut blocks: Vec<Block>,
    mut values: Vec<Value>,
) -> Slice {
    let mut slice = Slice::default();
    let (mut seen_values, mut seen_blocks) = (FxHashSet::default(), FxHashSet::default());
    loop {
        while let Some(block) = blocks.pop() {
            if block == this.header || !seen_blocks.insert(block) {
                continue;
            }
            // Whether a block runs is settled by the branch above it, and at a join by those above its arms.
            if this.contains(block) && is_whole_join(function, cfg, block) {
                blocks.push(cfg.immediate_dominator(block));
                continue;
            }
            for &pred in function[block]
                .preds
                .iter()
                .filter(|&&pred| this.contains(pred))
            {
                values.extend(function[pred].end.condition());
                blocks.push(pred);
            }
        }
        let Some(value) = values.pop() else {
            return slice;
        };
        let inst = &function[value];
        if !this.contains(inst.block) || !seen_values.insert(value) {
            continue;
        }
        values.extend(&inst.args);
        if inst.op != Op::Phi {
            slice.note_source(inst.op, value);
        } else if inst.block == this.header {
            slice.carried.push(value);
        } else {
            blocks.extend(&function[inst.block].preds);
            if let Some(inner) = cfg.loop_headed_by(inst.block) {
                slice.inner_carried.push(value);
                blocks.extend(&cfg.loops[inner].exits);
            }
        }
    }
}

impl Slice {
    fn note_source(&mut self, op: Op, value: Value) {
        let effects = op.effects();
        match (
            effects.result,
            effects.reads.and_then(|region| region.space),
        ) {
            (Source::Memory, Some(Space::Param | Space::Const)) => {}
            (Source::Memory, space)
                if space != Some(Space::Local)
                    && (op.access().is_some()
                        || matches!(op, Op::Mbarrier(Mbarrier::Test { .. }))) =>
            {
                self.reads.push(value)
            }
            (Source::Memory, _) => {
                self.other_reads.push(value);
                self.has_hidden_state = true;
            }
            (Source::Unknown, _) => self.has_hidden_state = true,
            (Source::Timing, _) if op == Op::Special(Special::Clock) => {
                (self.has_hidden_state, self.reads_clock) = (true, true)
            }
            (Source::OtherThreads, _) => self.is_voted |= matches!(op, Op::Barrier(_)),
            // A copy has no result, but what it reads goes on to where it writes.
            (Source::Nothing, _) if effects.reads.is_some() => self.other_reads.push(value),
            (Source::Nothing | Source::Context | Source::Timing, _) => {}
        }
    }
}

/// Whether every path from the block's dominator comes to it.
fn is_whole_join(function: &Function, cfg: &Cfg, block: Block) -> bool {
    let start = cfg.immediate_dominator(block);
    let stays = |between: Block| {
        let successors = function[between].end.successors();
        successors.iter().all(|next| (start..=block).contains(next))
    };
    function[block].preds.len() > 1 && (start.0..block.0).map(Block).all(stays)
}
