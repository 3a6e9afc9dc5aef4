//! A simple condition on sizes that every failing launch breaks, and under which fresh launches pass.

use crate::candidate::Candidate;
use crate::explore::Exploration;
use crate::roles::SIZES;
use crate::trial::{Searcher, Trial};
use syncwise_sim::{Fault, Outcome};

const MAX_SIZES: usize = 4;
/// How many launches must meet a condition and pass.
const MIN_PASSES: usize = 2;

#[derive(Clone, Copy)]
enum Requirement {
    MultipleOf(i64),
    AtLeast(i64),
}

impl Requirement {
    fn holds(self, value: i64) -> bool {
        match self {
            Requirement::MultipleOf(step) => value % step == 0,
            Requirement::AtLeast(least) => value >= least,
        }
    }

    fn samples(self) -> [i64; 4] {
        match self {
            Requirement::MultipleOf(step) => [step, 2 * step, 3 * step, 5 * step],
            Requirement::AtLeast(least) => [least, least + 1, least + 37, 2 * least + 1],
        }
    }

    fn spell(self, name: &str) -> String {
        match self {
            Requirement::MultipleOf(step) => format!("{name} % {step} == 0"),
            Requirement::AtLeast(least) => format!("{name} >= {least}"),
        }
    }
}

/// All of its requirements must hold, each for its slot.
type Condition = Vec<(usize, Requirement)>;

fn holds(condition: &Condition, candidate: &Candidate) -> bool {
    condition
        .iter()
        .all(|&(slot, requirement)| requirement.holds(candidate.values[slot]))
}

/// The weakest first: each size alone, then each pair.
fn conditions(sizes: &[usize], block: [u32; 3]) -> Vec<Condition> {
    let [x, y, z] = block.map(i64::from);
    let mut steps: Vec<i64> = [y, 32, x, x * y * z]
        .into_iter()
        .filter(|&step| step > 1)
        .collect();
    steps.sort_unstable();
    steps.dedup();
    let multiples = || steps.iter().map(|&step| Requirement::MultipleOf(step));
    let mut conditions = Vec::new();
    for &slot in sizes {
        let each = multiples().chain([Requirement::AtLeast(x * y * z)]);
        conditions.extend(each.map(|requirement| vec![(slot, requirement)]));
    }
    for (place, &one) in sizes.iter().enumerate() {
        for &other in &sizes[place + 1..] {
            for first in multiples() {
                conditions.extend(multiples().map(|second| vec![(one, first), (other, second)]));
            }
        }
    }
    conditions
}

impl Searcher<'_> {
    pub fn safe_condition(&self, fault: &Fault, found: &Exploration) -> Option<String> {
        let kernel = self.request.kernel;
        let failing: Vec<_> = found
            .valid()
            .filter(|trial| self.shows(trial, fault))
            .collect();
        let first = failing.first()?;
        let sizes: Vec<usize> = self
            .inputs
            .with_roles(SIZES)
            .filter(|&slot| self.is_guessed(slot))
            .collect();
        let named = sizes
            .iter()
            .copied()
            .filter(|&slot| self.inputs.parameter(kernel, slot).is_some());
        let condition = conditions(
            &named.take(MAX_SIZES).collect::<Vec<_>>(),
            first.candidate.block,
        )
        .into_iter()
        .filter(|condition| {
            !failing
                .iter()
                .any(|trial| holds(condition, &trial.candidate))
        })
        .take(2 * MAX_SIZES)
        .find(|condition| self.is_checked(condition, fault, first, &sizes))?;
        let mut words = Vec::new();
        for (slot, requirement) in condition {
            words.push(
                requirement.spell(&self.request.parameters[self.inputs.parameter(kernel, slot)?].0),
            );
        }
        Some(words.join(" && "))
    }

    /// Tries launches that meet a condition, with the sizes that it leaves free both as they were and ragged.
    fn is_checked(
        &self,
        condition: &Condition,
        fault: &Fault,
        failing: &Trial,
        sizes: &[usize],
    ) -> bool {
        let mut candidates = Vec::new();
        for sample in 0..4 {
            let mut candidate = failing.candidate.with_grid(self.wide_grid());
            for &(slot, requirement) in condition {
                candidate = candidate.with(slot, requirement.samples()[sample]);
            }
            candidates.push(candidate);
        }
        let free = sizes
            .iter()
            .filter(|&&slot| condition.iter().all(|&(other, _)| other != slot));
        for &slot in free.take(2 * MAX_SIZES) {
            let ragged = [
                1,
                3,
                i64::from(failing.candidate.block[0]) / 2 + 1,
                failing.candidate.threads() + 1,
            ];
            candidates.extend(ragged.map(|value| candidates[1].with(slot, value)));
        }
        let mut passes = 0;
        for candidate in candidates {
            let trial = self.run(&candidate, failing.limit * 2);
            if holds(condition, &trial.candidate) && trial.is_valid {
                if self.shows(&trial, fault) {
                    return false;
                }
                passes += usize::from(
                    trial.outcome == Outcome::Ok && self.reaches(&trial.reached, fault),
                );
            }
        }
        passes >= MIN_PASSES
    }
}
