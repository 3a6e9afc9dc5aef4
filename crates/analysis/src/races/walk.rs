//! Walks the kernel once for the whole block, with known values as tables and the rest as symbols.
//!
//! Each branch that cannot be decided is taken both ways. Every access is compared with those that share a phase with it.

use super::bounds::Bounds;
use super::groups::{self, Groups, Meeting};
use super::patterns::Patterns;
use super::phase::Phase;
use super::plan::Plan;
use super::polynomial::{Polynomial, Scope, Symbol, Symbols};
use super::prover::Effort;
use super::ranges::Ranges;
use super::record::Record;
use super::values::Number;
use super::{Change, Condition, Obstacle, Question};
use crate::phases::is_block_barrier;
use crate::threads::ThreadSet;
use crate::uniformity::Uniformity;
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::rc::Rc;
use syncwise_ir::{
    Async, Block, Collective, Kernel, LoopId, Op, Queue, Relation, Special, Terminator, Value,
};

/// Counts the walk's steps.
pub(super) type Time = u32;

/// An asynchronous copy that may not have finished.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct PendingCopy {
    pub record: usize,
    /// The groups that have surely been committed since.
    pub commits: u32,
}

#[derive(Clone)]
pub(super) struct State {
    /// The threads that may be here.
    pub active: ThreadSet,
    pub phases: Vec<Phase>,
    pub meetings: Vec<Meeting>,
    pub pending: Vec<PendingCopy>,
}

pub(super) struct Walker<'a, 'k> {
    pub kernel: &'k Kernel,
    pub question: &'a Question<'a>,
    pub plan: &'a Plan<'k>,
    pub facts: &'a mut Uniformity<'k>,
    pub shape: [u32; 3],
    pub effort: Effort,
    pub symbols: Symbols,
    pub values: SecondaryMap<Value, Number>,
    /// Symbols for pure instructions, by their operands.
    pub computed: FxHashMap<(Value, Vec<Number>), Symbol>,
    /// The symbols for whether a block-uniform polynomial is 0, or is at least 0.
    pub uniform_tests: FxHashMap<(Polynomial, Relation), Symbol>,
    pub registers: FxHashMap<Special, Polynomial>,
    pub groups: FxHashMap<Value, Groups>,
    /// The states that have been sent to each block, with the block that each came from.
    pub incoming: SecondaryMap<Block, Vec<(Block, State)>>,
    /// The loops being walked in which each thread is at an iteration of its own.
    pub unaligned_loops: Vec<LoopId>,
    pub records: Vec<Rc<Record>>,
    pub by_phase: FxHashMap<Time, Vec<usize>>,
    /// Pairs of records that are compared once the walk has ended.
    pub postponed: Vec<[usize; 2]>,
    pub patterns: Patterns,
    /// Those of the last access, while the walk is in its block.
    pub bounds: Option<Rc<Bounds>>,
    pub time: Time,
    /// The work that is left, in steps of one thread.
    pub budget: u64,
    pub assumes: Vec<Condition>,
    pub has_equal_writes: bool,
}

impl State {
    pub fn join(mut self, other: State) -> State {
        self.meetings = groups::join(&self, &other);
        self.active = self.active.union(&other.active);
        for phase in other.phases {
            phase.add_to(&mut self.phases);
        }
        for copy in other.pending {
            match self
                .pending
                .iter_mut()
                .find(|known| known.record == copy.record)
            {
                Some(known) => known.commits = known.commits.min(copy.commits),
                None => self.pending.push(copy),
            }
        }
        self
    }
}

impl Walker<'_, '_> {
    pub fn walk(&mut self) -> Result<(), Obstacle> {
        let everyone = self.facts.threads.set(|_| true);
        let start = State {
            phases: vec![Phase {
                opened: 0,
                opened_before_trimming: 0,
                decisions: SmallVec::new(),
            }],
            meetings: Vec::new(),
            active: everyone,
            pending: Vec::new(),
        };
        self.run_block(Block::ENTRY, start)?;
        let last = Block(self.kernel.function.blocks.len() as u32 - 1);
        self.run_blocks(Block(1), last)?;
        self.compare_postponed()
    }

    pub fn thread_count(&self) -> usize {
        self.facts.threads.count
    }

    pub fn spend(&mut self, steps: usize) -> Result<(), Obstacle> {
        self.budget = self
            .budget
            .checked_sub(steps as u64)
            .ok_or(Obstacle::TooLarge)?;
        Ok(())
    }

    /// Runs the blocks from `first` to `last` that anything has been sent to, and the loops among them.
    pub fn run_blocks(&mut self, first: Block, last: Block) -> Result<(), Obstacle> {
        let cfg = &self.kernel.cfg;
        let mut block = first;
        while block <= last {
            let ways = std::mem::take(&mut self.incoming[block]);
            let heads = cfg.loop_headed_by(block);
            if heads.is_none() && !ways.is_empty() {
                self.merge_phis(block, &ways);
            }
            match (
                ways.into_iter().map(|(_, state)| state).reduce(State::join),
                heads,
            ) {
                (Some(state), Some(id)) => self.run_loop(id, state)?,
                (Some(state), None) => self.run_block(block, state)?,
                (None, _) => {}
            }
            block = Block(heads.map_or(block, |id| cfg.loops[id].latch).0 + 1);
        }
        Ok(())
    }

    /// The block's phis must have their values.
    pub fn run_block(&mut self, block: Block, mut state: State) -> Result<(), Obstacle> {
        let function = &self.kernel.function;
        self.bounds = None;
        for &value in &function[block].insts {
            let op = function[value].op;
            if self.plan.needed.contains(value) && op != Op::Phi {
                self.values[value] = self.evaluate(value);
                self.spend(if self.values[value].polynomial.differs_by_thread() {
                    self.thread_count()
                } else {
                    32
                })?;
            }
            if self.plan.accesses.contains_key(&value) {
                self.access(value, &mut state)?;
            }
            self.order(value, &mut state)?;
        }
        self.spend(32 + function[block].insts.len())?;
        match function[block].end {
            Terminator::Jump(target) => self.incoming[target].push((block, state)),
            Terminator::Branch(condition, [yes, no]) => {
                let ranges = self.values[condition].polynomial.ranges(&self.symbols);
                self.send([block, yes], (condition, &ranges), true, state.clone());
                self.send([block, no], (condition, &ranges), false, state);
            }
            Terminator::Exit | Terminator::Trap => {}
        }
        Ok(())
    }

    fn send(
        &mut self,
        [from, to]: [Block; 2],
        (condition, ranges): (Value, &Ranges),
        holds: bool,
        mut state: State,
    ) {
        let test = &self.values[condition].polynomial;
        let may_come = |thread: usize| {
            let range = ranges.at(thread);
            if holds {
                range.high >= 1
            } else {
                range.low <= 0
            }
        };
        if ranges.count() > 1 {
            state.active = self
                .facts
                .threads
                .set(|thread| state.active.contains(thread) && may_come(thread));
        } else if !may_come(0) {
            return;
        }
        if let Some(decision) = self.uniform_decision(test, holds) {
            state
                .phases
                .retain(|phase| !phase.decisions.contains(&(decision.0, !decision.1)));
            state
                .phases
                .iter_mut()
                .for_each(|phase| phase.decide(decision));
        }
        if !state.active.is_empty() && !state.phases.is_empty() {
            self.incoming[to].push((from, state));
        }
    }

    /// The value that a block-uniform truth value must have for a test to come out so.
    fn uniform_decision(&self, test: &Polynomial, holds: bool) -> Option<(Symbol, bool)> {
        let [(monomial, coefficient)] = test.symbolic() else {
            return None;
        };
        let symbol = *monomial
            .first()
            .filter(|_| monomial.len() == 1 && test.scope(&self.symbols) != Scope::Thread)?;
        (self.symbols[symbol].range == syncwise_ir::Interval::new(0, 1)).then_some(())?;
        match (test.base().constant()?, coefficient.constant()?) {
            (0, 1) => Some((symbol, holds)),
            (1, -1) => Some((symbol, !holds)),
            _ => None,
        }
    }

    /// Applies what an instruction orders. Anything that is not known here orders nothing.
    fn order(&mut self, value: Value, state: &mut State) -> Result<(), Obstacle> {
        let inst = &self.kernel.function[value];
        match inst.op {
            Op::Barrier(_) if is_block_barrier(self.kernel, value) => {
                self.pass_barrier(value, state)
            }
            Op::Barrier(_) if self.facts.analysis.has_loose_barriers(self.shape) => {}
            Op::Barrier(_) if inst.op.effects().waits.is_some() => self.meet(value, state),
            Op::Warp(Collective::Sync) => self.meet(value, state),
            Op::Async(Async::Commit(Queue::Copy)) => {
                state.pending.iter_mut().for_each(|copy| copy.commits += 1)
            }
            Op::Async(Async::Wait {
                queue: Queue::Copy,
                pending,
                ..
            }) => self.finish_copies(pending.into(), state)?,
            _ => {}
        }
        Ok(())
    }

    fn pass_barrier(&mut self, barrier: Value, state: &mut State) {
        self.time += 1;
        match self.question.change_to(barrier) {
            None => {
                state.meetings.clear();
                let mut decisions = state.phases[0].decisions.clone();
                decisions.retain(|decision| {
                    state
                        .phases
                        .iter()
                        .all(|phase| phase.decisions.contains(decision))
                });
                state.phases = vec![Phase {
                    opened: self.time,
                    opened_before_trimming: self.time,
                    decisions,
                }];
            }
            Some(change) => {
                state
                    .phases
                    .iter_mut()
                    .for_each(|phase| phase.opened_before_trimming = self.time);
                if change == Change::WeakenToWarp {
                    self.meet(barrier, state);
                }
            }
        }
    }
}
