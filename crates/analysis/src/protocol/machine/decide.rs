//! Settles the tests and operands that steer an actor, or asks for a case split where the facts leave them open.

use super::lanes::Lanes;
use super::state::{Actor, Bindings, Decision, State, Threads};
use super::{Machine, Stop};
use crate::protocol::Failure;
use crate::protocol::numbers::Term;
use crate::protocol::plan::Expr;
use smallvec::SmallVec;

/// The values that an unknown stage, count or parity is tried at.
const MAX_CANDIDATES: i128 = 1024;

/// After this many tests with no split, one is made anyway: the facts may keep a loop going for ever.
const MAX_IMPLIED: u32 = 1000;

pub type Groups<T> = SmallVec<[(Threads, T); 2]>;

impl Machine<'_> {
    pub fn assume(&mut self, facts: &mut Vec<Term>, truth: Term, holds: bool) {
        let mut conditions = Vec::new();
        self.terms.conditions(truth, holds, &mut conditions);
        for condition in conditions {
            if self.terms.range(condition).low < 0 && !facts.contains(&condition) {
                facts.push(condition);
            }
        }
    }

    pub fn decide(&mut self, facts: &[Term], truth: Term) -> Result<bool, Stop> {
        let decided = self.solver.decide(&mut self.terms, facts, truth);
        decided.ok_or(Stop::Split(truth))
    }

    pub fn is_enumerable(&self, term: Term) -> bool {
        let range = self.terms.range(term);
        range.is_bounded() && range.high - range.low <= MAX_CANDIDATES * self.terms.stride(term)
    }

    /// The one value that the facts leave an enumerable term.
    pub fn bisect(&mut self, facts: &[Term], term: Term) -> Result<i128, Stop> {
        let (range, stride) = (self.terms.range(term), self.terms.stride(term));
        let (mut low, mut high) = (range.low, range.high);
        while low < high {
            let middle = high - (high - low) / stride / 2 * stride;
            let excess = self.terms.plus(term, -middle);
            let is_above = self.terms.is_natural(excess);
            match self.decide(facts, is_above)? {
                true => low = middle,
                false => high = middle - stride,
            }
        }
        Ok(low)
    }

    /// The lanes in which a test holds.
    pub fn test(&mut self, state: &mut State, actor: &Actor, expr: Expr) -> Result<u32, Stop> {
        let value = self.value(actor, expr)?;
        let groups = self.lanes.groups(value, actor.threads);
        self.check_related(actor, &groups)?;
        let (mut holding, mut unknown) = (0, 0);
        for (threads, truth) in groups {
            let holds = self.decide(&state.facts, truth)?;
            holding |= if holds { threads.lanes } else { 0 };
            if self.terms.constant(truth).is_none() {
                state.implied += 1;
                if state.implied > MAX_IMPLIED {
                    return Err(Stop::Split(truth));
                }
                self.assume(&mut state.facts, truth, holds);
                unknown |= threads.lanes;
            }
        }
        for (lanes, value) in [(holding, Term::ONE), (!holding, Term::ZERO)] {
            self.record(state, actor, expr, lanes & unknown, value)?;
        }
        Ok(holding)
    }

    /// Lanes may compare different numbers with one unknown. With an unknown each, there would be 2^32 cases.
    fn check_related(&self, actor: &Actor, groups: &Groups<Term>) -> Result<(), Failure> {
        let subject = |&(_, truth): &(Threads, Term)| {
            let (atom, _) = self.terms.only_part(truth)?;
            let operands = atom.operands().into_iter();
            Some(
                operands
                    .map(|term| self.terms.parts(term))
                    .collect::<Vec<_>>(),
            )
        };
        let mut subjects: Vec<_> = groups.iter().filter_map(subject).collect();
        subjects.dedup();
        let is_plain = |parts: &Vec<&_>| parts.len() == 1;
        if groups.len() <= 4
            || subjects.is_empty()
            || (subjects.len() == 1 && is_plain(&subjects[0]))
        {
            return Ok(());
        }
        let reason = "a test that may differ from lane to lane steers the protocol";
        Err(Failure::deadlock(self.site_of(actor), reason))
    }

    pub fn record(
        &mut self,
        state: &mut State,
        actor: &Actor,
        expr: Expr,
        lanes: u32,
        value: Term,
    ) -> Result<(), Failure> {
        if lanes != 0 {
            let mut bindings = self.bindings(actor, expr)?;
            for binding in &mut bindings {
                *binding = self.lanes.within(*binding, lanes);
            }
            let threads = actor.threads.only(lanes);
            let decision = Decision {
                expr,
                threads,
                value,
            };
            if !self.is_echo(state, decision, &bindings)? {
                state.decisions.insert(decision, bindings);
            }
        }
        Ok(())
    }

    /// Whether a test says less than it did the last time, as `k + 4 < n` does when it fails again.
    fn is_echo(
        &mut self,
        state: &State,
        decision: Decision,
        new: &Bindings,
    ) -> Result<bool, Failure> {
        let is_test = self.plan.expressions.node(decision.expr).bits == 1;
        let Some(old) = state.decisions.get(&decision).filter(|_| is_test) else {
            return Ok(false);
        };
        let mut facts = [Vec::new(), Vec::new()];
        for (bindings, facts) in [old, new].into_iter().zip(&mut facts) {
            if let Lanes::Same(truth) =
                self.evaluate(decision.threads.warp, decision.expr, bindings)?
            {
                self.terms
                    .conditions(truth, decision.value == Term::ONE, facts);
            }
        }
        let (&[old], &[new]) = (&facts[0][..], &facts[1][..]) else {
            return Ok(false);
        };
        let slack = self.terms.subtract(new, old);
        Ok(self.terms.constant(slack).is_some_and(|slack| slack > 0))
    }

    /// The number that an expression is in each lane.
    pub fn numbers(
        &mut self,
        state: &mut State,
        actor: &Actor,
        expr: Expr,
    ) -> Result<Groups<i128>, Stop> {
        let value = self.value(actor, expr)?;
        let mut numbers = Groups::new();
        for (threads, term) in self.lanes.groups(value, actor.threads) {
            if let Some(constant) = self.terms.constant(term) {
                numbers.push((threads, constant));
                continue;
            }
            if !self.is_enumerable(term) {
                let reason = "the proof cannot work out this instruction's barrier, count or phase";
                return Err(Failure::mismatch(self.site_of(actor), reason).into());
            }
            let number = self.bisect(&state.facts, term)?;
            let decisions = &mut state.decisions;
            decisions.retain(|old, _| (old.expr, old.threads) != (expr, threads));
            let value = self.terms.number(number);
            self.record(state, actor, expr, threads.lanes, value)?;
            numbers.push((threads, number));
        }
        Ok(numbers)
    }

    /// As [`Self::numbers`], with a term for each.
    pub fn pinned(&mut self, state: &mut State, actor: &Actor, expr: Expr) -> Result<Lanes, Stop> {
        let mut all = None;
        for (threads, number) in self.numbers(state, actor, expr)? {
            let own = Lanes::Same(self.terms.number(number));
            all = Some(self.lanes.blend(threads.lanes, own, all.unwrap_or(own)));
        }
        Ok(all.unwrap_or(Lanes::Same(Term::ZERO)))
    }

    /// A word that all lanes must agree on.
    pub fn common_word(
        &mut self,
        state: &mut State,
        actor: &Actor,
        expr: Expr,
    ) -> Result<u32, Stop> {
        match self.pinned(state, actor, expr)? {
            Lanes::Same(term) => Ok(self.terms.offset(term) as u32),
            Lanes::Each(_) => {
                let reason = "lanes of one warp give this instruction different operands";
                Err(Failure::mismatch(self.site_of(actor), reason).into())
            }
        }
    }

    /// The facts that a decision stands for.
    pub fn recall(&mut self, state: &mut State) -> Result<(), Failure> {
        for (decision, bindings) in &state.decisions {
            let value = self.evaluate(decision.threads.warp, decision.expr, bindings)?;
            for (_, term) in self.lanes.groups(value, decision.threads) {
                if self.plan.expressions.node(decision.expr).bits == 1 {
                    self.assume(&mut state.facts, term, decision.value == Term::ONE);
                } else {
                    let difference = self.terms.subtract(term, decision.value);
                    let is_equal = self.terms.is_zero(difference);
                    self.assume(&mut state.facts, is_equal, true);
                }
            }
        }
        Ok(())
    }
}
