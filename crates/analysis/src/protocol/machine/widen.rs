//! Remembers the states at which cases were split. A state that is like an earlier one is generalised to cover both, so
//! that a loop's trips, however many, come to finitely many states.

use super::Machine;
use super::knowledge::Knowledge;
use super::lanes::Lanes;
use super::lattice;
use super::state::{Bindings, Control, Decision, State, Threads};
use crate::protocol::Failure;
use crate::protocol::numbers::{MAX_TELLING_BOUND, Range, Term};
use crate::protocol::plan::Demand;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Marks a term of a key that is a residue, and not a value.
const RESIDUE: i128 = 1 << 90;

/// A term of a state that may be generalised, and where it is known to lie.
#[derive(Clone, Copy)]
struct Slot {
    term: Term,
    range: Range,
    demand: Demand,
}

/// What the states with one key have in common.
struct Summary {
    slots: Vec<Slot>,
    decisions: BTreeMap<Decision, (Bindings, Vec<Slot>)>,
    knowledge: Knowledge,
    /// Its terms have come from [`lattice::generalise`].
    is_general: bool,
}

/// A summary as it was at one time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version(usize, u32);

#[derive(Default)]
pub struct Visited {
    keys: FxHashMap<Control, usize>,
    summaries: Vec<(Summary, u32)>,
}

impl Visited {
    pub fn len(&self) -> usize {
        self.summaries.len()
    }

    pub fn is_current(&self, Version(index, number): Version) -> bool {
        self.summaries[index].1 == number
    }
}

impl Summary {
    fn all_slots(&mut self) -> impl Iterator<Item = &mut Slot> {
        let recorded = self
            .decisions
            .values_mut()
            .flat_map(|decided| &mut decided.1);
        self.slots.iter_mut().chain(recorded)
    }

    /// Keeps the decisions that another has too. Says whether any were lost.
    fn keep_common_decisions(&mut self, other: &Summary) -> bool {
        let before = self.decisions.len();
        self.decisions.retain(|decision, (own, _)| {
            let is_alike =
                |(a, b): (&Lanes, &Lanes)| std::mem::discriminant(a) == std::mem::discriminant(b);
            let theirs = other.decisions.get(decision);
            theirs.is_some_and(|(theirs, _)| own.iter().zip(theirs).all(is_alike))
        });
        self.decisions.len() < before
    }
}

/// The bounds that both meet. One that gives way falls to what the protocol tests, so each changes only a few times.
fn widened(old: Range, new: Range, demand: Demand) -> Range {
    let lower = |old: i128, new: i128| match new {
        _ if new >= old => old,
        0.. => new.min(demand.exact_below.into()),
        _ => -Range::FAR,
    };
    Range::new(lower(old.low, new.low), -lower(-old.high, -new.high))
}

impl Machine<'_> {
    /// Generalises a state to all that has been seen of its kind. Returns nothing if that has been explored already.
    pub fn widen(
        &mut self,
        visited: &mut Visited,
        state: &mut State,
    ) -> Result<Option<Version>, Failure> {
        self.expose_residues(state);
        if self.blocks > 1 && !self.plan.has_accesses {
            self.retire_mbarriers(state);
        }
        let (key, mut new) = self.summarise(state);
        self.work += (new.all_slots().count() + new.knowledge.len()) as u64 / 4;
        let index = *visited.keys.entry(key).or_insert(visited.summaries.len());
        if let Some((old, version)) = visited.summaries.get_mut(index) {
            if !self.cover(old, new)? {
                return Ok(None);
            }
            *version += 1;
        } else {
            visited.summaries.push((new, 0));
        }
        let (summary, version) = &mut visited.summaries[index];
        self.restore(summary, state)?;
        Ok(Some(Version(index, *version)))
    }

    fn map_lanes(
        &mut self,
        value: &mut Lanes,
        threads: Threads,
        change: &mut impl FnMut(&mut Self, Term) -> Term,
    ) {
        *value = match *value {
            Lanes::Same(term) => Lanes::Same(change(self, term)),
            each => {
                let mut row = [Term::ZERO; 32];
                for lane in threads.each_lane() {
                    row[lane] = change(self, self.lanes.get(each, lane));
                }
                let changed = self.lanes.add(row);
                self.lanes.within(changed, threads.lanes)
            }
        };
    }

    /// Changes each term that is not a part of the key as it stands.
    fn map_slots(
        &mut self,
        control: &mut Control,
        mut change: impl FnMut(&mut Self, Term, Demand) -> Term,
    ) {
        let mut unless_kept = |this: &mut Self, term: Term, demand: Demand| {
            let is_small = |number: i128| number.unsigned_abs() < demand.exact_below.into();
            let is_kept = this.terms.has_token(term)
                || this.terms.constant(term).is_some_and(is_small)
                || (demand == Demand::EXACT && !this.terms.has_variables(term));
            if is_kept {
                term
            } else {
                change(this, term, demand)
            }
        };
        for actor in &mut control.actors {
            for (root, value) in &mut actor.roots {
                let demand = self.plan.demand(*root);
                self.map_lanes(value, actor.threads, &mut |this, term| {
                    unless_kept(this, term, demand)
                });
            }
        }
        for mbarrier in control.mbarriers.values_mut() {
            mbarrier.bytes = unless_kept(self, mbarrier.bytes, Demand::EXACT);
        }
        for term in control.mailboxes.values_mut().chain(&mut control.epochs) {
            *term = unless_kept(self, *term, Demand::NONE);
        }
    }

    /// A counter that has moved by an unknown amount may still have a known place in its ring.
    fn expose_residues(&mut self, state: &mut State) {
        self.map_slots(&mut state.control, |this, term, demand| {
            let modulus = demand.modulus.into();
            if this.terms.residue(term, modulus).is_some() {
                return term;
            }
            let remainder = this.terms.remainder(term, modulus);
            let Ok(residue) = this.bisect(&state.facts, remainder) else {
                return term;
            };
            let quotient = this.terms.quotient(term, modulus);
            let whole = this.terms.times(quotient, modulus);
            this.terms.plus(whole, residue)
        });
    }

    fn summarise(&mut self, state: &State) -> (Control, Summary) {
        let mut least = FxHashMap::<Term, i128>::default();
        for &fact in &state.facts {
            let low = -self.terms.offset(fact);
            let known = least.entry(self.terms.plus(fact, low)).or_insert(low);
            *known = low.max(*known);
        }
        let mut ranges = FxHashMap::default();
        let mut slot = |this: &mut Self, term: Term, demand: Demand| {
            let range = *ranges.entry(term).or_insert_with(|| {
                let (offset, mut range) = (this.terms.offset(term), this.terms.range(term));
                let unknown = this.terms.plus(term, -offset);
                if let Some(low) = least.get(&unknown) {
                    range.low = range.low.max(offset + low);
                }
                if let Some(low) = least.get(&this.terms.times(unknown, -1)) {
                    range.high = range.high.min(offset - low);
                }
                range
            });
            Slot {
                term,
                range,
                demand,
            }
        };
        let (mut key, mut slots) = (state.control.clone(), Vec::new());
        self.map_slots(&mut key, |this, term, demand| {
            slots.push(slot(this, term, demand));
            let residue = this.terms.residue(term, demand.modulus.into());
            this.terms.number(RESIDUE + residue.unwrap_or(-1))
        });
        // Lanes that have the same residue must not pass for lanes that have the same value.
        for (keyed, actor) in key.actors.iter_mut().zip(&state.control.actors) {
            let each = actor
                .roots
                .iter()
                .filter(|held| matches!(held.1, Lanes::Each(_)));
            keyed
                .roots
                .extend(each.map(|held| (held.0, Lanes::Same(Term::ZERO))));
        }
        let mut decisions = BTreeMap::new();
        for (&decision, bindings) in &state.decisions {
            let mut recorded = Vec::new();
            for mut value in bindings.iter().copied() {
                self.map_lanes(&mut value, decision.threads, &mut |this, term| {
                    recorded.push(slot(this, term, Demand::NONE));
                    term
                });
            }
            decisions.insert(decision, (bindings.clone(), recorded));
        }
        let knowledge = state.knowledge.clone();
        (
            key,
            Summary {
                slots,
                decisions,
                knowledge,
                is_general: false,
            },
        )
    }

    /// Makes one summary cover another. Says whether it had to change.
    fn cover(&mut self, old: &mut Summary, mut new: Summary) -> Result<bool, Failure> {
        let has_lost_decisions = old.keep_common_decisions(&new);
        new.keep_common_decisions(old);
        let mut has_changed = old.knowledge.weaken(&new.knowledge) || has_lost_decisions;
        let [old_terms, new_terms] = [&mut *old, &mut new].map(|summary| {
            summary
                .all_slots()
                .map(|slot| slot.term)
                .collect::<Vec<Term>>()
        });
        let is_instance = match old.is_general {
            true => {
                !has_lost_decisions
                    && lattice::has_instance(&mut self.terms, &old_terms, &new_terms)
            }
            false => old_terms == new_terms,
        };
        if !is_instance {
            let general = lattice::generalise(&mut self.terms, &old_terms, &new_terms);
            let general = general.ok_or_else(|| Failure::too_large(self.first_site))?;
            for (slot, term) in old.all_slots().zip(general) {
                slot.term = term;
            }
            (old.is_general, has_changed) = (true, true);
        }
        for (slot, theirs) in old.all_slots().zip(new.all_slots()) {
            let range = widened(slot.range, theirs.range, slot.demand);
            has_changed |= std::mem::replace(&mut slot.range, range) != range;
        }
        Ok(has_changed)
    }

    /// Gives a state with a summary's key the rest of that summary.
    fn restore(&mut self, summary: &mut Summary, state: &mut State) -> Result<(), Failure> {
        let mut slots = summary.slots.iter();
        self.map_slots(&mut state.control, |_, term, _| {
            slots.next().map_or(term, |slot| slot.term)
        });
        state.knowledge = summary.knowledge.clone();
        state.decisions.clear();
        for (&decision, (bindings, recorded)) in &summary.decisions {
            let (mut bindings, mut slots) = (bindings.clone(), recorded.iter());
            for value in &mut bindings {
                self.map_lanes(value, decision.threads, &mut |_, term| {
                    slots.next().map_or(term, |slot| slot.term)
                });
            }
            state.decisions.insert(decision, bindings);
        }
        (state.facts, state.implied) = (Vec::new(), 0);
        for &mut Slot { term, range, .. } in summary.all_slots() {
            let own = self.terms.range(term);
            for (sign, bound, own) in [(1, range.low, own.low), (-1, -range.high, -own.high)] {
                if bound > own && bound.abs() < MAX_TELLING_BOUND {
                    let signed = self.terms.times(term, sign);
                    state.facts.push(self.terms.plus(signed, -bound));
                }
            }
        }
        self.recall(state)?;
        self.terms.keep_strongest(&mut state.facts);
        Ok(())
    }
}
