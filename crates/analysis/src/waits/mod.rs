//! Finds the loops that may wait for another thread.
//!
//! A loop is a wait if what ends it can depend on another thread's write, however the value gets there,
//! unless [`progress`] shows that it ends whatever the others do.

mod bisection;
mod progress;

use crate::conditions::{Condition, established};
use crate::control::Control;
use crate::memory::{Memory, Sources};
use crate::phases::is_block_barrier;
use rustc_hash::FxHashSet;
use syncwise_ir::{Block, Kernel, Loop, LoopId, Op, Scope, Source, Space, Special, Value};

#[derive(Clone, Copy)]
pub(crate) struct Wait {
    /// The read that is repeated, or for a loop with none, an instruction to point at.
    pub site: Value,
    /// A thread that runs this block may never get out of the loop.
    pub block: Block,
    pub has_read: bool,
    pub waiting_loop: LoopId,
}

pub(crate) fn waits(kernel: &Kernel, control: &Control, memory: &Memory) -> Vec<Wait> {
    let mut found = Vec::new();
    for (id, this) in kernel.cfg.loops.iter().enumerate() {
        let mut staying = established(kernel, this.header, this.latch);
        // Passing an `assert` is no way out.
        staying.retain(|condition| !control.guards_only_a_trap(kernel, condition.side));
        let subject = Subject {
            kernel,
            control,
            memory,
            this,
            staying,
        };
        if !control.doomed[this.header]
            && !subject.counts_to_an_end()
            && !subject.bisects()
            && !subject.retries_a_swap()
        {
            found.extend(subject.waits(id));
        }
    }
    found.sort_by_key(|wait| (wait.block, wait.site));
    found
}

/// One loop.
struct Subject<'a> {
    kernel: &'a Kernel,
    control: &'a Control,
    memory: &'a Memory<'a>,
    this: &'a Loop,
    /// What holds whenever a thread goes round again.
    staying: Vec<Condition>,
}

/// What a loop's exit tests depend on, inside the loop.
#[derive(Default)]
struct Slice {
    /// Values still to follow, each with whether it is on its way to a later iteration or through memory.
    work: Vec<(Value, bool)>,
    values: FxHashSet<(Value, bool)>,
    branches: FxHashSet<(Block, bool)>,
    /// Reads whose results others may change meanwhile.
    polls: Vec<Value>,
    quiet_reads: Vec<Value>,
    /// The loop changes something that its exit depends on.
    has_state: bool,
    /// Its exit depends on something from the iteration before.
    carries: bool,
}

impl Subject<'_> {
    fn waits(&self, id: LoopId) -> Vec<Wait> {
        let function = &self.kernel.function;
        let mut slice = Slice::default();
        self.follow_branches(&self.control.repeaters[id], false, &mut slice);
        while let Some((value, is_kept)) = slice.work.pop() {
            self.follow(value, is_kept, &mut slice);
        }
        let at_read = |&site: &Value| Wait {
            site,
            block: function[site].block,
            has_read: true,
            waiting_loop: id,
        };
        if !slice.polls.is_empty() || slice.has_state {
            return slice
                .polls
                .iter()
                .filter(|&&poll| !self.is_proved_elsewhere(poll))
                .map(at_read)
                .collect();
        }
        // Nothing changes, so a loop that repeats once repeats for ever.
        if let Some(read) = slice.quiet_reads.first() {
            return vec![at_read(read)];
        }
        if slice.carries {
            return Vec::new();
        }
        let inside = self
            .this
            .blocks()
            .flat_map(|block| function[block].insts.iter().copied());
        let tests = self.control.deciders[self.this.header]
            .iter()
            .chain(&self.control.repeaters[id]);
        let site = inside
            .chain(tests.filter_map(|&block| function[block].end.condition()))
            .chain(function.values())
            .next();
        site.map(|site| Wait {
            site,
            block: self.this.latch,
            has_read: false,
            waiting_loop: id,
        })
        .into_iter()
        .collect()
    }

    /// An mbarrier is a site of its own, and the wait inside a grid sync ends if all blocks reach its barriers.
    fn is_proved_elsewhere(&self, poll: Value) -> bool {
        let inst = &self.kernel.function[poll];
        (matches!(inst.op, Op::Mbarrier(_)) && inst.op.is_sync())
            || self.kernel.toolkit_scope(inst.pos) == Some(Scope::Grid)
    }

    fn contains(&self, value: Value) -> bool {
        self.this.contains(self.kernel.function[value].block)
    }

    /// Follows the tests of some branches, and of those that decide whether they run.
    fn follow_branches(&self, branches: &[Block], is_kept: bool, slice: &mut Slice) {
        let mut work = branches.to_vec();
        while let Some(branch) = work.pop() {
            if self.this.contains(branch) && slice.branches.insert((branch, is_kept)) {
                slice.work.extend(
                    self.kernel.function[branch]
                        .end
                        .condition()
                        .map(|test| (test, is_kept)),
                );
                work.extend(self.deciding(branch));
            }
        }
    }

    /// The branches that decide whether a block runs, and how often within an iteration of this loop.
    fn deciding(&self, block: Block) -> Vec<Block> {
        let cfg = &self.kernel.cfg;
        let mut branches = self.control.deciders[block].to_vec();
        for inner in cfg
            .loops_around(block)
            .take_while(|&id| cfg.loops[id].header != self.this.header)
        {
            branches.extend(&self.control.repeaters[inner]);
            branches.extend(&self.control.deciders[cfg.loops[inner].header]);
        }
        branches
    }

    fn follow(&self, value: Value, is_kept: bool, slice: &mut Slice) {
        let (cfg, inst) = (&self.kernel.cfg, &self.kernel.function[value]);
        if !self.contains(value) || !slice.values.insert((value, is_kept)) {
            return;
        }
        let is_carried = inst.op == Op::Phi && inst.block == self.this.header;
        let writers: Vec<Value> = self
            .memory
            .writers(value)
            .into_iter()
            .filter(|&writer| self.contains(writer))
            .collect();
        // What is kept depends on what was kept before, so it can go on changing.
        slice.has_state |= is_kept && (is_carried || !writers.is_empty());
        slice.carries |= is_carried;
        // A collective's mask says who takes part, and they are there already.
        let operands = inst
            .args
            .iter()
            .skip(usize::from(matches!(inst.op, Op::Warp(_))));
        slice
            .work
            .extend(operands.map(|&arg| (arg, is_kept || is_carried)));
        if cfg.loop_of(inst.block) != cfg.loop_of(self.this.header) {
            self.follow_branches(&self.deciding(inst.block), is_kept, slice);
        }
        if inst.op == Op::Phi && !is_carried {
            self.follow_branches(&self.control.joins[inst.block], is_kept, slice);
        }
        let effects = inst.op.effects();
        match effects.result {
            _ if effects.reads.is_some() => self.follow_read(value, &writers, slice),
            Source::Timing if inst.op == Op::Special(Special::Clock) => slice.has_state = true,
            Source::Timing => slice.polls.push(value),
            Source::Nothing
            | Source::Context
            | Source::Memory
            | Source::OtherThreads
            | Source::Unknown => {}
        }
    }

    /// Whether a read sees only what the block writes in this loop, which it goes round in step. Nobody outside can be awaited.
    fn is_blocks_own_work(&self, read: Value) -> bool {
        let (kernel, function) = (self.kernel, &self.kernel.function);
        let op = function[read].op;
        let is_for_this_block = op
            .access()
            .is_some_and(|access| !op.is_strong() || access.space == Some(Space::Shared));
        let mut on_every_round = self
            .this
            .blocks()
            .filter(|&block| kernel.cfg.dominates(block, self.this.latch));
        let writers = self.memory.writers(read);
        is_for_this_block
            && on_every_round.any(|block| {
                function[block]
                    .insts
                    .iter()
                    .any(|&value| is_block_barrier(kernel, value))
            })
            && writers.iter().any(|&writer| self.contains(writer))
            && writers
                .iter()
                .all(|&writer| function[writer].block <= self.this.latch)
            && !self.memory.has_unordered_writer(read)
    }

    /// Whether a load looks at one place again and again, which code after the loop writes.
    fn awaits_later_write(&self, load: Value) -> bool {
        let function = &self.kernel.function;
        let follows_loop = |writer: &Value| function[*writer].block > self.this.latch;
        self.is_fixed(function[load].args[0]) && self.memory.writers(load).iter().any(follows_loop)
    }

    /// `writers` are those in the loop.
    fn follow_read(&self, read: Value, writers: &[Value], slice: &mut Slice) {
        let op = self.kernel.function[read].op;
        if self.is_ticket(read) {
            slice.has_state = true;
            return;
        }
        let is_poll = match self.memory.sources(read) {
            _ if self.is_blocks_own_work(read) => false,
            _ if !matches!(op, Op::Load(_)) => true,
            Sources::Changing(_) => true,
            Sources::Settled => {
                writers.is_empty() && (op.is_strong() || self.awaits_later_write(read))
            }
            Sources::Fixed | Sources::Private(_) => false,
        };
        if is_poll {
            return slice.polls.push(read);
        }
        slice.quiet_reads.push(read);
        for &writer in writers {
            let inst = &self.kernel.function[writer];
            slice.has_state |= matches!(inst.op, Op::Atomic(..));
            slice.work.extend(inst.args.iter().map(|&arg| (arg, true)));
            self.follow_branches(&self.deciding(inst.block), true, slice);
        }
    }
}
