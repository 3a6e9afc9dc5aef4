//! Walks a loop: iteration by iteration while that tells something, and then for an arbitrary iteration.
//!
//! In an arbitrary iteration a counter is its start plus an unknown number of steps. Any other phi keeps its value if
//! it comes back to it, as a double buffer's index does, and is unknown if not.

use super::Obstacle;
use super::polynomial::{Polynomial, Scope};
use super::values::{Accuracy, Number};
use super::walk::{State, Walker};
use crate::form::{Fidelity, gcd};
use crate::phases::is_block_barrier;
use crate::threads::Agreement;
use syncwise_ir::{Alu, IntOp, Interval, LoopId, Op, Value};

const MAX_UNROLLED: usize = 130;
/// The longest ring of buffers.
const MAX_PERIOD: u64 = 8;
/// How far a counter's step is followed into the loop.
const STEP_DEPTH: u32 = 6;

/// A loop's phi.
struct Carried {
    phi: Value,
    /// Its value at the start of the next iteration to be walked.
    value: Number,
    step: Option<Polynomial>,
    is_unknown: bool,
}

impl Walker<'_, '_> {
    pub(super) fn run_loop(&mut self, id: LoopId, state: State) -> Result<(), Obstacle> {
        let (function, this) = (&self.kernel.function, &self.kernel.cfg.loops[id]);
        if !self.plan.is_busy[id] {
            for &exit in &this.exits {
                self.incoming[exit].push((function[exit].preds[0], state.clone()));
            }
            self.forget_values(id);
            return Ok(());
        }
        let phis = function
            .phis(this.header)
            .filter(|&phi| self.plan.needed.contains(phi));
        let mut carried: Vec<Carried> = phis.map(|phi| self.carried(id, phi)).collect();
        let exits_before = self.exits_taken(id);
        let mut iterations = 0;
        let mut exits_in_last = 0;
        let mut history: Vec<Vec<Number>> = Vec::new();
        let mut next = Some(state);
        while let Some(state) = next.take() {
            let changing = carried
                .iter()
                .filter(|phi| phi.step.is_none() && phi.value.polynomial.concrete().is_some());
            let known: Vec<Number> = changing.map(|phi| phi.value.clone()).collect();
            let period = history
                .iter()
                .rev()
                .position(|earlier| *earlier == known)
                .map(|distance| distance + 1);
            let ends_by_counting = self.effort.unrolls && self.has_known_bound(id, iterations);
            // An exchange is proved for every distance at once.
            let needs_no_values = !self.effort.unrolls && self.plan.has_exchange[id];
            if iterations >= MAX_UNROLLED
                || needs_no_values
                || !(ends_by_counting || (period.is_none() && !known.is_empty()))
            {
                self.run_arbitrary(id, carried, period.unwrap_or(1) as u64, state)?;
                self.forget_values(id);
                return Ok(());
            }
            history.push(known);
            let before = self.exits_taken(id);
            next = self.run_iteration(id, &mut carried, state)?;
            exits_in_last = self.exits_taken(id) - before;
            iterations += 1;
        }
        // If all left in the last iteration, its values are the ones that they hold.
        if self.exits_taken(id) - exits_before > exits_in_last {
            self.forget_values(id);
        }
        Ok(())
    }

    fn exits_taken(&self, id: LoopId) -> usize {
        self.kernel.cfg.loops[id]
            .exits
            .iter()
            .map(|&exit| self.incoming[exit].len())
            .sum()
    }

    /// Whether some test that can end the loop was decided for every thread. Before the first iteration, that is hoped for.
    fn has_known_bound(&self, id: LoopId, iterations: usize) -> bool {
        let (function, cfg) = (&self.kernel.function, &self.kernel.cfg);
        let this = &cfg.loops[id];
        let mut tests = this
            .exits
            .iter()
            .map(|&exit| function[exit].preds[0])
            .filter(|&test| cfg.dominates(test, this.latch));
        let is_decided = |condition: Value| {
            this.contains(function[condition].block)
                && self.values[condition].polynomial.concrete().is_some()
        };
        iterations == 0 || tests.any(|test| function[test].end.condition().is_some_and(is_decided))
    }

    fn carried(&mut self, id: LoopId, phi: Value) -> Carried {
        let function = &self.kernel.function;
        let step = match function.alu(function[phi].args[1]) {
            _ if function[phi].bits < 32 => None,
            Some((Alu::Int(IntOp::Add, _), &[a, b])) if a == phi || b == phi => {
                self.invariant(id, if a == phi { b } else { a }, STEP_DEPTH)
            }
            Some((Alu::Int(IntOp::Sub, _), &[base, by])) if base == phi => self
                .invariant(id, by, STEP_DEPTH)
                .and_then(|by| Polynomial::default().minus(&by)),
            _ => None,
        };
        Carried {
            phi,
            value: self.values[function[phi].args[0]].clone(),
            step,
            is_unknown: false,
        }
    }

    /// The value of something that is the same in every iteration, even if the loop computes it.
    fn invariant(&mut self, id: LoopId, value: Value, depth: u32) -> Option<Polynomial> {
        let inst = &self.kernel.function[value];
        if self.kernel.cfg.loops[id].contains(inst.block) {
            let is_walked = self.kernel.cfg.loop_of(inst.block) == Some(id)
                && inst.args.iter().all(|&arg| self.plan.needed.contains(arg));
            (inst.op.is_pure() && is_walked && depth > 0).then_some(())?;
            for &arg in &inst.args {
                self.invariant(id, arg, depth - 1)?;
            }
            self.values[value] = self.evaluate(value);
        }
        let number = &self.values[value];
        (number.accuracy <= Accuracy::UnlessOverflow).then(|| number.polynomial.clone())
    }

    /// Gives the state at the start of the next iteration, if a thread may go round again.
    fn run_iteration(
        &mut self,
        id: LoopId,
        carried: &mut [Carried],
        state: State,
    ) -> Result<Option<State>, Obstacle> {
        let (function, this) = (&self.kernel.function, &self.kernel.cfg.loops[id]);
        for phi in carried.iter() {
            self.values[phi.phi] = phi.value.clone();
        }
        self.run_block(this.header, state)?;
        self.run_blocks(syncwise_ir::Block(this.header.0 + 1), this.latch)?;
        let repeats = self.incoming[this.header].pop().map(|(_, state)| state);
        if repeats.is_some() {
            for phi in carried {
                phi.value = self.values[function[phi.phi].args[1]].clone();
            }
        }
        Ok(repeats)
    }

    fn run_arbitrary(
        &mut self,
        id: LoopId,
        mut carried: Vec<Carried>,
        mut period: u64,
        entry: State,
    ) -> Result<(), Obstacle> {
        let is_in_step = self.goes_in_step(id);
        if is_in_step {
            period = self.with_ring_sizes(id, period);
        } else {
            self.unaligned_loops.push(id);
        }
        for phi in &mut carried {
            phi.is_unknown = phi.step.is_none()
                && (period > MAX_PERIOD
                    || self.is_scaled(phi.phi) && phi.value != Number::exact(0));
        }
        let period = if period > MAX_PERIOD { 1 } else { period };
        let (mut start_time, first_record) = (self.time, self.records.len());
        let exits = &self.kernel.cfg.loops[id].exits;
        let taken: Vec<usize> = exits
            .iter()
            .map(|&exit| self.incoming[exit].len())
            .collect();
        let mut next = loop {
            let mut walked = self.at_arbitrary_iteration(id, &carried, period, is_in_step);
            let next = self.run_iterations(id, &mut walked, period, entry.clone())?;
            let mut has_held = true;
            for (phi, after) in carried.iter_mut().zip(&walked).filter(|_| next.is_some()) {
                if phi.step.is_none() && !phi.is_unknown && after.value != phi.value {
                    (phi.is_unknown, has_held) = (true, false);
                }
            }
            if has_held {
                break next.map(|state| (state, walked));
            }
            // The next walk takes less for granted, so it covers this one.
            self.forget_records(first_record);
            for (&exit, &count) in exits.iter().zip(&taken) {
                self.incoming[exit].truncate(count);
            }
            start_time = self.time;
        };
        let period_end = (self.time, self.records.len());
        // An iteration meets those that follow it until a barrier has passed and its copies have finished.
        let is_open = |state: &State| {
            state
                .phases
                .iter()
                .any(|phase| phase.opened <= period_end.0)
                || state.pending.iter().any(|copy| copy.record < period_end.1)
        };
        for _ in 0..if is_in_step { MAX_PERIOD } else { 0 } {
            let Some((state, mut walked)) = next.take_if(|(state, _)| is_open(state)) else {
                break;
            };
            next = self
                .run_iteration(id, &mut walked, state)?
                .map(|state| (state, walked));
            if next.as_ref().is_some_and(|(state, _)| {
                state
                    .phases
                    .iter()
                    .any(|phase| phase.opened <= period_end.0)
            }) {
                break;
            }
        }
        // With nothing in it that orders, one iteration of each thread's own has met all others already.
        let orders = self.time > start_time + (self.records.len() - first_record) as u32
            || self.copies_in(id);
        if let Some((state, _)) = next.filter(|(state, _)| is_open(state) && (is_in_step || orders))
        {
            let mut later = self.at_arbitrary_iteration(id, &carried, period, is_in_step);
            self.run_iterations(id, &mut later, period, state)?;
        }
        self.unaligned_loops.retain(|&other| other != id);
        Ok(())
    }

    /// Whether each iteration doubles or halves a phi, or the like, so that it does not come back to its value.
    fn is_scaled(&self, phi: Value) -> bool {
        use IntOp::{Div, Mul, Shl, Shr};
        let function = &self.kernel.function;
        match function.alu(function[phi].args[1]) {
            Some((Alu::Int(Mul | Div | Shl | Shr, _), &[scaled, by])) => {
                scaled == phi
                    && function
                        .constant(by)
                        .is_some_and(|by| (1..=1024).contains(&by))
            }
            _ => false,
        }
    }

    fn run_iterations(
        &mut self,
        id: LoopId,
        carried: &mut [Carried],
        count: u64,
        state: State,
    ) -> Result<Option<State>, Obstacle> {
        let mut next = Some(state);
        for _ in 0..count {
            let Some(state) = next else { break };
            next = self.run_iteration(id, carried, state)?;
        }
        Ok(next)
    }

    fn instructions_in(&self, id: LoopId) -> impl Iterator<Item = Value> {
        let function = &self.kernel.function;
        self.kernel.cfg.loops[id]
            .blocks()
            .flat_map(|block| function[block].insts.iter().copied())
    }

    fn copies_in(&self, id: LoopId) -> bool {
        self.instructions_in(id)
            .any(|value| matches!(self.kernel.function[value].op, Op::Async(_)))
    }

    /// Whether the whole block is in one iteration, or two neighbouring ones, because of a barrier in the loop.
    fn goes_in_step(&self, id: LoopId) -> bool {
        let is_kept = |value: Value| {
            is_block_barrier(self.kernel, value) && self.question.change_to(value).is_none()
        };
        self.unaligned_loops.is_empty()
            && self.facts.together_or_done[self.kernel.cfg.loops[id].header] <= Agreement::BLOCK
            && self.instructions_in(id).any(is_kept)
    }

    /// A multiple of a period that also covers each small block-uniform remainder that the loop takes.
    fn with_ring_sizes(&mut self, id: LoopId, mut period: u64) -> u64 {
        let function = &self.kernel.function;
        let needed: Vec<Value> = self
            .instructions_in(id)
            .filter(|&value| self.plan.needed.contains(value))
            .collect();
        for value in needed {
            let size = match function.alu(value) {
                Some((Alu::Int(IntOp::Rem, _), &[_, size])) => function.constant(size),
                Some((Alu::Int(IntOp::And, _), &[_, bits])) => {
                    function.constant(bits).and_then(|bits| bits.checked_add(1))
                }
                _ => None,
            };
            let Some(size) = size.filter(|size| (2..=MAX_PERIOD).contains(size)) else {
                continue;
            };
            let multiple = period / gcd(period, size) * size;
            let terms = self.facts.form(function[value].args[0]).terms.clone();
            let changes = self.facts.changing_loop(&terms, function[value].block) == Some(id);
            if changes
                && multiple <= MAX_PERIOD
                && self.facts.agreement(value, function[value].block) <= Agreement::BLOCK
            {
                period = multiple;
            }
        }
        period
    }

    /// The phis after some unknown number of whole periods.
    fn at_arbitrary_iteration(
        &mut self,
        id: LoopId,
        carried: &[Carried],
        period: u64,
        is_in_step: bool,
    ) -> Vec<Carried> {
        let scope = if is_in_step {
            Scope::Block
        } else {
            Scope::Thread
        };
        let periods = self.new_symbol(Interval::new(0, i64::MAX), scope);
        let iterations = Polynomial::term(
            [periods].into_iter().collect(),
            super::polynomial::Table::Same(period as i64),
        );
        let header = self.kernel.cfg.loops[id].header;
        let mut arbitrary = Vec::new();
        for phi in carried {
            let counted = phi.step.as_ref().map(|step| {
                step.times(&iterations, &self.symbols)?
                    .plus(&phi.value.polynomial)
            });
            let value = match counted {
                Some(Some(polynomial)) => {
                    let of_steps = match self.facts.fidelity[phi.phi] {
                        _ if self.plan.addresses.contains(phi.phi) => Accuracy::Exact,
                        Fidelity::Exact => Accuracy::Exact,
                        Fidelity::UnlessOverflow => Accuracy::UnlessOverflow,
                        Fidelity::Wrapped => Accuracy::Wrapped,
                    };
                    Number {
                        polynomial,
                        accuracy: phi.value.accuracy.max(of_steps),
                    }
                }
                None if !phi.is_unknown => phi.value.clone(),
                _ => self.unknown(phi.phi, header),
            };
            arbitrary.push(Carried {
                value,
                step: None,
                ..*phi
            });
        }
        arbitrary
    }

    /// Threads may have left in any iteration, so what the loop computed is no longer known.
    fn forget_values(&mut self, id: LoopId) {
        let Some(&exit) = self.kernel.cfg.loops[id].exits.iter().max() else {
            return;
        };
        let needed: Vec<Value> = self
            .instructions_in(id)
            .filter(|&value| self.plan.needed.contains(value))
            .collect();
        for value in needed {
            self.values[value] = self
                .unchanged_by(id, value)
                .unwrap_or_else(|| self.unknown(value, exit));
        }
    }

    /// The value of an instruction that only happens to stand in the loop.
    fn unchanged_by(&mut self, id: LoopId, value: Value) -> Option<Number> {
        self.invariant(id, value, STEP_DEPTH)
            .map(|_| self.values[value].clone())
    }
}
