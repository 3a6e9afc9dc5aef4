//! One instance of an access, and its comparison with the earlier ones that it may meet.

use super::bounds::Bounds;
use super::exchange::{Exchange, pair_owners};
use super::groups::Meeting;
use super::overlap::{Pairing, Side};
use super::phase::Phase;
use super::polynomial::{Polynomial, Scope, Table};
use super::values::{Accuracy, Number};
use super::walk::{PendingCopy, State, Time, Walker};
use super::{Obstacle, blocks};
use std::cell::OnceCell;
use std::rc::Rc;
use syncwise_ir::{Async, Block, Interval, Matrix, Op, Relation, Special, Value};

#[derive(Clone)]
pub(super) struct Record {
    pub inst: Value,
    pub address: Polynomial,
    /// Whether the polynomial is the address outright, and not only in its low 32 bits.
    pub is_exact: bool,
    pub bytes: i64,
    pub bounds: Rc<Bounds>,
    /// The bytes that any thread may touch.
    hull: Interval,
    pub exchanges: Vec<Exchange>,
    /// Its pattern's number and its offset, once they have been asked for.
    pub pattern: OnceCell<Option<(usize, i64)>>,
    /// What every thread writes, if that is the same for the whole block.
    stored: Option<Polynomial>,
    /// A whole warp makes it, so it does not belong to the lane that gives the address.
    is_collective: bool,
    phases: Vec<Phase>,
    time: Time,
    meetings: Vec<Meeting>,
}

impl Record {
    pub fn side(&self) -> Side<'_> {
        Side {
            address: self.address.clone(),
            bytes: self.bytes,
            bounds: &self.bounds,
        }
    }
}

/// The work of comparing two accesses.
fn cost_of([a, b]: [&Record; 2]) -> usize {
    a.bounds.threads.len() + b.bounds.threads.len() + 32
}

impl Walker<'_, '_> {
    pub(super) fn access(&mut self, inst: Value, state: &mut State) -> Result<(), Obstacle> {
        let record = self
            .describe(inst, state)
            .ok_or(Obstacle::Unmodelled(inst))?;
        for copy in &state.pending {
            let issued = self.records[copy.record].clone();
            if self.may_conflict(&issued, &record) {
                self.compare(&issued, &record, true)?;
            }
        }
        if self.question.spans_blocks() {
            self.compare_across_blocks(&record)?;
        }
        if self.plan.accesses[&inst].region.is_deferred {
            state.pending.push(PendingCopy {
                record: self.records.len(),
                commits: 0,
            });
        }
        self.enter(record)
    }

    /// A copy counts as made once more where its thread waits for it, since others need a barrier after that.
    pub(super) fn finish_copies(
        &mut self,
        still_pending: u32,
        state: &mut State,
    ) -> Result<(), Obstacle> {
        for copy in state
            .pending
            .extract_if(.., |copy| copy.commits > still_pending)
            .collect::<Vec<_>>()
        {
            self.time += 1;
            let issued = Record::clone(&self.records[copy.record]);
            self.enter(Record {
                phases: state.phases.clone(),
                time: self.time,
                meetings: Vec::new(),
                ..issued
            })?;
        }
        Ok(())
    }

    fn enter(&mut self, record: Record) -> Result<(), Obstacle> {
        let (record, index) = (Rc::new(record), self.records.len());
        self.records.push(record.clone());
        let mut met = Vec::new();
        for phase in &record.phases {
            let members = self.by_phase.entry(phase.opened).or_default();
            if members.last() != Some(&index) {
                members.push(index);
                met.extend_from_slice(members);
            }
        }
        met.sort_unstable();
        met.dedup();
        self.spend(met.len() * record.phases.len())?;
        for earlier in met {
            let other = &self.records[earlier];
            if !self.may_meet(other, &record) || !self.may_conflict(other, &record) {
                continue;
            }
            if earlier == index {
                self.compare(&record, &record, false)?;
            } else {
                self.postponed.push([earlier, index]);
            }
        }
        Ok(())
    }

    /// Takes back all records but the first so many.
    pub(super) fn forget_records(&mut self, kept: usize) {
        self.records.truncate(kept);
        self.postponed.retain(|&[_, later]| later < kept);
        for members in self.by_phase.values_mut() {
            members.retain(|&index| index < kept);
        }
    }

    /// The pairs are most of the work. A write that meets itself, or too many pairs, ends the proof before any is done.
    pub(super) fn compare_postponed(&mut self) -> Result<(), Obstacle> {
        let pairs = std::mem::take(&mut self.postponed);
        let cost = |pair: &[usize; 2]| cost_of(pair.map(|index| &*self.records[index]));
        if pairs.iter().map(cost).sum::<usize>() as u64 > self.budget {
            return Err(Obstacle::TooLarge);
        }
        for pair in pairs {
            let [earlier, later] = pair.map(|index| self.records[index].clone());
            self.compare(&earlier, &later, false)?;
        }
        Ok(())
    }

    fn may_conflict(&self, a: &Record, b: &Record) -> bool {
        let [first, second] = [a, b].map(|record| &self.plan.accesses[&record.inst]);
        let lie_apart = a.is_exact && b.is_exact && !a.hull.overlaps(b.hull);
        !lie_apart
            && first.may_conflict(
                second,
                syncwise_ir::Scope::Block,
                self.question,
                self.kernel,
            )
    }

    /// When barriers are to be trimmed, only the pairs that one of them ordered are of interest.
    fn may_meet(&self, a: &Record, b: &Record) -> bool {
        let meet_in = |x: &Phase, y: &Phase| {
            let is_of_interest = self.question.changes.is_empty()
                || x.opened_before_trimming != y.opened_before_trimming;
            x.opened == y.opened && is_of_interest && !x.excludes(y)
        };
        a.phases
            .iter()
            .any(|x| b.phases.iter().any(|y| meet_in(x, y)))
    }

    fn write_equal_values(&self, a: &Record, b: &Record, scope: Scope) -> bool {
        let is_shared = a
            .stored
            .as_ref()
            .is_some_and(|stored| stored.scope(&self.symbols) <= scope);
        // Accesses of one size are aligned to it, so they overlap wholly or not at all.
        is_shared && a.stored == b.stored && a.bytes == b.bytes && self.question.changes.is_empty()
    }

    fn compare(
        &mut self,
        earlier: &Record,
        later: &Record,
        is_in_flight: bool,
    ) -> Result<(), Obstacle> {
        self.spend(cost_of([earlier, later]))?;
        let is_one_instruction = earlier.is_collective && earlier.time == later.time;
        let between = later
            .meetings
            .iter()
            .filter(|meeting| !is_in_flight && meeting.time > earlier.time);
        let meetings: Vec<&Meeting> = between.collect();
        let is_own_access = !(is_in_flight || earlier.is_collective || later.is_collective);
        // Nothing but each thread's own order then keeps the two apart, here or in a pair like it.
        let is_plain = is_own_access && meetings.is_empty();
        let layout = is_plain
            .then(|| self.patterns.layout([earlier, later]))
            .flatten();
        if layout.is_some_and(|layout| self.patterns.apart_in_block.contains(&layout)) {
            return Ok(());
        }
        let is_ordered = |first: usize, second: usize| {
            (first == second && is_own_access)
                || (is_one_instruction && first / 32 == second / 32)
                || meetings.iter().any(|meeting| meeting.orders(first, second))
        };
        let mut pairing = Pairing {
            symbols: &self.symbols,
            is_exact: earlier.is_exact && later.is_exact,
            is_ordered: &is_ordered,
            assumes: self.effort.assumes_sizes.then_some(&mut self.assumes),
        };
        let owners = pair_owners([earlier, later], &self.symbols, Scope::Block);
        if owners.is_some_and(|[first, second]| pairing.are_apart(first, second))
            || pairing.are_apart(earlier.side(), later.side())
        {
            self.patterns.apart_in_block.extend(layout);
            return Ok(());
        }
        self.has_equal_writes = true;
        if self.write_equal_values(earlier, later, Scope::Block) {
            Ok(())
        } else {
            Err(Obstacle::Pair([earlier.inst, later.inst], false))
        }
    }

    fn compare_across_blocks(&mut self, record: &Record) -> Result<(), Obstacle> {
        let indices: Vec<Polynomial> = (0..3)
            .filter_map(|axis| self.register(Special::BlockIdx(axis)))
            .collect();
        for place in 0..=self.records.len() {
            let earlier = self.records.get(place).cloned();
            let other = earlier.as_deref().unwrap_or(record);
            let [a, b] = [other, record].map(|record| &self.plan.accesses[&record.inst]);
            if !a.may_conflict(b, syncwise_ir::Scope::Grid, self.question, self.kernel) {
                continue;
            }
            self.spend(8 * self.thread_count())?;
            let layout = self.patterns.layout([other, record]);
            if layout.is_some_and(|layout| self.patterns.apart_across_blocks.contains(&layout)) {
                continue;
            }
            let owners = pair_owners([other, record], &self.symbols, Scope::Grid);
            let is_exact = other.is_exact && record.is_exact;
            let are_apart = |sides| {
                let assumes = self.effort.assumes_sizes.then_some(&mut self.assumes);
                blocks::are_apart(&self.symbols, &indices, sides, is_exact, assumes)
            };
            if owners
                .into_iter()
                .chain([[other.side(), record.side()]])
                .any(are_apart)
            {
                self.patterns.apart_across_blocks.extend(layout);
                continue;
            }
            if !self.write_equal_values(other, record, Scope::Grid) {
                return Err(Obstacle::Pair([other.inst, record.inst], true));
            }
            self.has_equal_writes = true;
        }
        Ok(())
    }

    /// `None` for an access whose bytes are not modelled.
    fn describe(&mut self, value: Value, state: &State) -> Option<Record> {
        let (inst, region) = (
            &self.kernel.function[value],
            self.plan.accesses[&value].region,
        );
        let Number {
            mut polynomial,
            accuracy,
        } = self.accessed_address(inst.args[region.operand?]);
        let mut bounds = self.bounds_in(inst.block, state);
        let bytes = match inst.op {
            Op::Load(_)
            | Op::Store(_)
            | Op::Atomic(..)
            | Op::WideAtomic(..)
            | Op::Async(Async::Copy { .. }) => region.bytes?.into(),
            Op::Matrix(Matrix::Load { count, .. } | Matrix::Store { count, .. }) => {
                let gives_address =
                    |thread| state.active.contains(thread) && thread % 32 < 8 * usize::from(count);
                let (threads, constraints) = (
                    self.facts.threads.set(gives_address),
                    bounds.constraints.clone(),
                );
                bounds = Rc::new(Bounds::new(threads, self.thread_count(), constraints));
                16
            }
            Op::Matrix(Matrix::FragmentLoad(fragment) | Matrix::FragmentStore(fragment)) => {
                let (rows, columns) = fragment.shape.extent(fragment.role);
                let (lines, length) = if fragment.column_major {
                    (columns, rows)
                } else {
                    (rows, columns)
                };
                let element = i64::from(fragment.ty.bits().div_ceil(8));
                let line = self.new_symbol(Interval::new(0, i64::from(lines) - 1), Scope::Thread);
                let stride = self.read(value, 1, false)?.scaled(&Table::Same(element))?;
                polynomial = polynomial.plus(&stride.times(&line.into(), &self.symbols)?)?;
                i64::from(length) * element
            }
            _ => return None,
        };
        let stored = matches!(inst.op, Op::Store(_))
            .then(|| inst.args[1])
            .filter(|&stored| self.plan.needed.contains(stored));
        let stored = stored
            .map(|stored| &self.values[stored])
            .filter(|number| number.accuracy <= Accuracy::Wrapped);
        let stored = stored.map(|number| number.polynomial.clone());
        self.time += 1;
        let hull = bounds
            .range(&polynomial, &self.symbols)
            .plus(Interval::new(0, bytes - 1));
        (accuracy != Accuracy::Unset).then(|| Record {
            inst: value,
            address: polynomial,
            is_exact: accuracy <= Accuracy::UnlessOverflow,
            bytes,
            bounds,
            hull,
            exchanges: self.exchanges_in(inst.block),
            pattern: OnceCell::new(),
            stored,
            is_collective: inst.op.is_sync(),
            phases: state.phases.clone(),
            time: self.time,
            meetings: state.meetings.clone(),
        })
    }

    fn bounds_in(&mut self, block: Block, state: &State) -> Rc<Bounds> {
        if let Some(known) = &self.bounds {
            return known.clone();
        }
        let bounds = Bounds::new(
            state.active.clone(),
            self.thread_count(),
            self.constraints(block),
        );
        self.bounds.insert(Rc::new(bounds)).clone()
    }

    /// Polynomials that are not negative in a thread that comes to a block.
    fn constraints(&self, block: Block) -> Vec<Polynomial> {
        let mut constraints = Vec::new();
        for condition in &self.plan.guards[block] {
            let Some((relation, ty, operands)) = condition.comparison(self.kernel) else {
                continue;
            };
            if ty.is_float() || !operands.iter().all(|&value| self.is_current(value, block)) {
                continue;
            }
            let Some(difference) = self.difference(condition.predicate, relation, ty) else {
                continue;
            };
            let at_least = |bound: i64| difference.plus(&(-bound).into());
            let at_most = |bound: i64| Polynomial::from(bound).minus(&difference);
            let found = match relation {
                Relation::LT => [at_most(-1), None],
                Relation::LE => [at_most(0), None],
                Relation::GT => [at_least(1), None],
                Relation::GE => [at_least(0), None],
                Relation::EQ => [at_least(0), at_most(0)],
                _ => [None, None],
            };
            constraints.extend(found.into_iter().flatten());
        }
        for axis in 0..3 {
            let [index, extent] = [Special::BlockIdx(axis), Special::GridDim(axis)]
                .map(|special| self.registers.get(&special));
            constraints.extend(
                index
                    .zip(extent)
                    .and_then(|(index, extent)| extent.minus(index)?.plus(&(-1).into())),
            );
        }
        constraints.retain(|constraint| constraint.concrete().is_none());
        constraints
    }

    /// Whether the walk's number for a value is the one that a block sees.
    pub(super) fn is_current(&self, value: Value, user: Block) -> bool {
        let cfg = &self.kernel.cfg;
        let around = cfg.loop_of(self.kernel.function[value].block);
        self.plan.needed.contains(value) && around.is_none_or(|id| cfg.loops[id].contains(user))
    }
}
