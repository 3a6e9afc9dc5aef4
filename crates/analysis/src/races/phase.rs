//! The stretch of a walk between two barriers. Only accesses that share one can race.

use super::polynomial::Symbol;
use super::walk::Time;
use smallvec::SmallVec;

/// The ways from one barrier that are told apart.
const MOST_WAYS: usize = 6;
/// A phase forgets older tests, which keeps long kernels linear and only adds pairs to compare.
const MOST_DECISIONS: usize = 12;

/// One way in which the block may have come here from its last barrier.
#[derive(Clone, PartialEq)]
pub(super) struct Phase {
    pub opened: Time,
    /// When it passed the last barrier, counting those that are to be trimmed.
    pub opened_before_trimming: Time,
    /// The block-uniform tests on the way, with their outcomes.
    pub decisions: SmallVec<[(Symbol, bool); 4]>,
}

impl Phase {
    pub fn decide(&mut self, decision: (Symbol, bool)) {
        if !self.decisions.contains(&decision) {
            if self.decisions.len() == MOST_DECISIONS {
                self.decisions.remove(0);
            }
            self.decisions.push(decision);
        }
    }

    pub fn excludes(&self, other: &Phase) -> bool {
        let mut decisions = self.decisions.iter();
        decisions.any(|&(symbol, holds)| other.decisions.contains(&(symbol, !holds)))
    }

    fn starts_with(&self, other: &Phase) -> bool {
        (self.opened, self.opened_before_trimming) == (other.opened, other.opened_before_trimming)
    }

    /// Whether the decisions that two ways have in common say as much as both together.
    fn merges_exactly(&self, other: &Phase) -> bool {
        let only_in = |own: &Phase, other: &Phase| -> SmallVec<[Symbol; 4]> {
            let decisions = own
                .decisions
                .iter()
                .filter(|decision| !other.decisions.contains(decision));
            decisions.map(|decision| decision.0).collect()
        };
        let (mine, theirs) = (only_in(self, other), only_in(other, self));
        mine.is_empty() || theirs.is_empty() || (mine.len() == 1 && mine == theirs)
    }

    pub fn add_to(mut self, phases: &mut Vec<Phase>) {
        let is_crowded = phases
            .iter()
            .filter(|known| known.starts_with(&self))
            .count()
            >= MOST_WAYS;
        while let Some(place) = phases.iter().position(|known| {
            known.starts_with(&self) && (is_crowded || known.merges_exactly(&self))
        }) {
            let known = phases.swap_remove(place);
            self.decisions
                .retain(|decision| known.decisions.contains(decision));
        }
        phases.push(self);
    }
}
