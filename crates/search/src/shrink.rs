//! Makes a witness's grid, sizes and data as plain as its fault allows.

use crate::candidate::{Candidate, contents};
use crate::roles::Role;
use crate::trial::{Searcher, Trial};
use std::rc::Rc;
use syncwise_sim::{Fault, Outcome};

const SMALL_SIZES: [i64; 6] = [1, 2, 3, 4, 16, 33];
/// In budgets.
const MAX_COST: u64 = 4;

struct Shrinker<'a> {
    searcher: &'a Searcher<'a>,
    fault: &'a Fault,
    best: Rc<Trial>,
    spent: u64,
}

impl Shrinker<'_> {
    /// Takes a candidate if it has the same fault, ends as plainly, and has no more faults besides.
    fn take(&mut self, candidate: &Candidate) -> bool {
        if self.spent > MAX_COST * self.searcher.request.budget {
            return false;
        }
        let trial = self.searcher.run(candidate, self.best.limit);
        self.spent += trial.cost;
        let occurrence = self.searcher.occurrence(&trial, self.fault);
        let is_kept = occurrence.is_some_and(|found| found.severity() == self.fault.severity())
            && trial.is_valid
            && !trial.is_scaled_down()
            && (trial.outcome != Outcome::Limit || self.best.outcome == Outcome::Limit)
            && (trial.outcome == Outcome::Hang || self.best.outcome != Outcome::Hang)
            && trial.faults.len() <= self.best.faults.len();
        if is_kept {
            self.best = trial;
        }
        is_kept
    }

    fn take_first(&mut self, candidates: impl IntoIterator<Item = Candidate>) {
        for candidate in candidates {
            if self.take(&candidate) {
                return;
            }
        }
    }
}

impl Searcher<'_> {
    pub fn shrink(&self, start: Rc<Trial>, fault: &Fault) -> Rc<Trial> {
        let mut shrinker = Shrinker {
            searcher: self,
            fault,
            best: start,
            spent: 0,
        };
        for axis in 0..3 {
            let current = shrinker.best.candidate.clone();
            shrinker.take_first((1..current.grid[axis].min(5)).map(|blocks| {
                let mut grid = current.grid;
                grid[axis] = blocks;
                current.with_grid(grid)
            }));
        }
        for (number, slot) in self.inputs.slots.iter().enumerate() {
            let current = shrinker.best.candidate.clone();
            let plainer: &[i64] = match slot.role {
                Role::Buffer(_) if current.values[number] != contents::NULL => &[contents::ZEROS],
                // A smaller size could bring in another fault about data at the same place.
                Role::Size if !fault.is_about_data() => &SMALL_SIZES,
                _ => &[],
            };
            let smaller = plainer
                .iter()
                .filter(|&&value| value < current.values[number]);
            shrinker.take_first(smaller.map(|&value| current.with(number, value)));
        }
        shrinker.best
    }
}
