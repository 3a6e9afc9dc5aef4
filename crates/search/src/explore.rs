//! Tries launches of one block shape: round sizes first, then the boundaries, going on from whatever reaches new code.

use crate::candidate::Candidate;
use crate::inputs::{Slots, bit};
use crate::roles::{Role, SIZES};
use crate::shapes::{Origin, Shape};
use crate::trial::{Searcher, Trial};
use crate::variations::Variation;
use std::collections::VecDeque;
use std::rc::Rc;
use syncwise_ir::{Rule, Value};
use syncwise_sim::{Fault, Outcome};

/// How much more an unproven kernel may spend.
pub(crate) const DOUBT_FACTOR: u64 = 4;
const MAX_TRIALS: usize = 400;
/// How many candidates may be looked at, most of which repeat a launch where the host fixes the inputs.
const MAX_CANDIDATES: usize = 1200;
/// What it costs, in steps, to fit a candidate to the host and find that it was tried.
const REPEAT_COST: u64 = 500;
/// Once a divergent barrier has shown, this many trials are enough to grade it.
const ENOUGH_AFTER_DIVERGENCE: usize = 8;
/// A kernel's first launch may take the budget for each so many of its instructions.
const INSTRUCTIONS_PER_BUDGET: u64 = 300;

pub(crate) struct Exploration {
    /// The valid ones, with whether their inputs are friendly.
    pub trials: Vec<(Rc<Trial>, bool)>,
    pub invalid: Vec<Rc<Trial>>,
    pub reached: Vec<bool>,
}

impl Exploration {
    pub fn valid(&self) -> impl Iterator<Item = &Rc<Trial>> {
        self.trials.iter().map(|(trial, _)| trial)
    }

    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.valid().flat_map(|trial| &trial.faults)
    }

    pub fn friendly(&self) -> impl Iterator<Item = &Rc<Trial>> {
        self.trials
            .iter()
            .filter(|(_, is_friendly)| *is_friendly)
            .map(|(trial, _)| trial)
    }

    /// The most faults in one launch with friendly inputs.
    pub fn friendly_faults(&self) -> usize {
        self.friendly()
            .map(|trial| trial.faults.len())
            .max()
            .unwrap_or(0)
    }

    pub fn has_finished(&self) -> bool {
        self.valid().any(|trial| trial.has_finished())
    }
}

struct Explorer<'a> {
    searcher: &'a Searcher<'a>,
    is_block_guessed: bool,
    budget: u64,
    /// The steps that a launch may take until one has finished.
    first_limit: u64,
    patience: u64,
    spent: u64,
    has_finished: bool,
    blamed: Slots,
    /// The slots that are worth varying.
    open: Slots,
    queue: VecDeque<Variation>,
    fallbacks: VecDeque<Candidate>,
    found: Exploration,
}

impl Searcher<'_> {
    pub fn explore(&self, shape: Shape, budget: u64) -> Exploration {
        let block = shape.block;
        let mut base = self.round_candidate(block, [1; 3]);
        if self.is_cluster_guessed {
            base = self.without_optional(&base);
        }
        let blocks = u64::from(self.cluster.iter().product::<u32>());
        let for_length =
            self.function().insts.len() as u64 * self.request.budget / INSTRUCTIONS_PER_BUDGET;
        let mut explorer = Explorer {
            searcher: self,
            is_block_guessed: shape.origin != Origin::Known,
            budget,
            first_limit: (2 * budget)
                .max(self.request.budget)
                .max(for_length * blocks),
            patience: 1,
            spent: 0,
            has_finished: false,
            blamed: self.blamed_slots(),
            open: self.open_slots(block),
            fallbacks: self.fallbacks(&base).into(),
            queue: [(base, true)].into(),
            found: Exploration {
                trials: Vec::new(),
                invalid: Vec::new(),
                reached: vec![false; self.function().blocks.len()],
            },
        };
        for _ in 0..MAX_CANDIDATES {
            match explorer.queue.pop_front() {
                Some(next) if !explorer.is_done() => explorer.attempt(next),
                _ => break,
            }
        }
        explorer.found
    }
}

impl Explorer<'_> {
    fn is_done(&self) -> bool {
        // One launch that runs to its end is worth going over the budget for.
        let allowance =
            self.budget.max(self.first_limit / 2) * if self.has_finished { 1 } else { 8 };
        let has_diverged = || {
            self.found
                .faults()
                .any(|fault| fault.rule == Rule::DivergentBarrier)
        };
        let is_enough_to_grade =
            || self.spent >= allowance / DOUBT_FACTOR && self.has_settled_doubts();
        self.spent >= allowance
            || self.has_finished && self.searcher.request.is_all_toolkit
            || is_enough_to_grade()
            || self.found.trials.len() + self.found.invalid.len() >= MAX_TRIALS
            || self.found.trials.len() > ENOUGH_AFTER_DIVERGENCE && has_diverged()
    }

    /// Whether the proof has doubts, and each of their sites has shown a fault.
    fn has_settled_doubts(&self) -> bool {
        let (doubts, function) = (
            &self.searcher.request.proof.doubts,
            self.searcher.function(),
        );
        let has_shown = |site: Value| {
            let mut faults = self.found.valid().flat_map(|trial| trial.all_faults());
            faults.any(|fault| function[fault.site].pos == function[site].pos)
        };
        !doubts.is_empty() && doubts.iter().all(|doubt| has_shown(doubt.site))
    }

    fn attempt(&mut self, (candidate, is_friendly): Variation) {
        let limit = if self.has_finished {
            self.budget / 2
        } else {
            self.first_limit * self.patience
        };
        let trial = self.searcher.run(&candidate, limit);
        let is_repeat = self
            .found
            .valid()
            .chain(&self.found.invalid)
            .any(|earlier| Rc::ptr_eq(earlier, &trial));
        let has_finished = trial.is_valid && trial.has_finished();
        if !self.has_finished && !has_finished {
            self.queue_retry(&trial, is_repeat);
        }
        if is_repeat {
            self.spent += REPEAT_COST;
            return;
        }
        self.spent += trial.cost;
        if !trial.is_valid {
            return self.found.invalid.push(trial);
        }
        let mut is_new = false;
        for (known, &reached) in self.found.reached.iter_mut().zip(&trial.reached) {
            is_new |= reached && !std::mem::replace(known, true);
        }
        if has_finished && !std::mem::replace(&mut self.has_finished, true) {
            self.queue_first_variations(&trial, is_friendly);
        } else if has_finished && is_new {
            self.queue_variations(&trial, is_friendly);
        }
        self.found.trials.push((trial, is_friendly));
    }

    /// A launch that was only too long is tried again smaller. Otherwise the next fallback gets its turn.
    fn queue_retry(&mut self, trial: &Trial, is_repeat: bool) {
        let (searcher, candidate) = (self.searcher, &trial.candidate);
        if self.is_block_guessed && searcher.overruns_whatever_the_inputs(trial) {
            return;
        }
        if trial.is_valid && trial.outcome == Outcome::Limit && !is_repeat {
            let sizes = searcher
                .inputs
                .with_roles(&[Role::Size])
                .filter(|&slot| searcher.is_guessed(slot));
            match sizes.map(|slot| candidate.values[slot] / 16).max() {
                Some(cap @ 2..) => {
                    let smaller = searcher.with_all(candidate, SIZES, |size| size.min(cap));
                    return self.queue.push_back((smaller, true));
                }
                // What is too long even at its smallest has a fixed cost, such as seeding a random generator.
                Some(_) => self.patience = 4,
                None if self.patience == 1 => {
                    self.patience = if searcher.suspect_pair().is_some() {
                        64
                    } else {
                        8
                    };
                    return self.queue.push_back((candidate.clone(), true));
                }
                None => {}
            }
        }
        self.queue
            .extend(self.fallbacks.pop_front().map(|next| (next, true)));
    }

    fn queue_first_variations(&mut self, trial: &Trial, is_friendly: bool) {
        let (searcher, grid) = (self.searcher, self.searcher.wide_grid());
        let is_first_try = self.found.trials.is_empty() && self.found.invalid.is_empty();
        let wide = match is_first_try {
            true => searcher.round_candidate(trial.candidate.block, grid),
            false => trial.candidate.with_grid(grid),
        };
        self.queue.push_back((wide, true));
        // Optional buffers often come and go together.
        let optional = searcher.inputs.slots.iter().filter(|slot| slot.is_optional);
        if optional.count() > 1 && self.open == Slots::MAX {
            self.queue
                .push_back((searcher.without_optional(&trial.candidate), true));
        }
        self.queue_variations(trial, is_friendly);
        for (turn, variation) in searcher.grid_variations(trial).into_iter().enumerate() {
            self.queue
                .insert((3 + 2 * turn).min(self.queue.len()), variation);
        }
    }

    fn queue_variations(&mut self, trial: &Trial, is_friendly: bool) {
        let frontier = self.searcher.frontier_slots(&self.found.reached);
        let suspects = frontier | self.searcher.suspect_slots();
        for (candidate, stays_friendly) in
            self.searcher
                .variations(&trial.candidate, self.blamed, suspects)
        {
            if candidate
                .changed
                .is_none_or(|slot| self.open & bit(slot) != 0)
            {
                self.queue
                    .push_back((candidate, is_friendly && stays_friendly));
            }
        }
    }
}
