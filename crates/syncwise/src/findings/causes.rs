//! Groups the findings that have one cause, so that a person reads about it once.
//!
//! The JSON, allow comments and baselines still have one finding for each site and rule.

use super::{Finding, Location, Role};
use std::collections::HashMap;
use syncwise_ir::Rule;

/// The gravest finding, and the others that come with it.
pub struct Cause<'a> {
    pub finding: &'a Finding,
    pub others: Vec<&'a Finding>,
}

impl<'a> Cause<'a> {
    pub fn all(&self) -> impl Iterator<Item = &'a Finding> {
        [self.finding]
            .into_iter()
            .chain(self.others.iter().copied())
    }

    /// The first finding, with a note for each of the others.
    pub fn as_one(&self) -> Finding {
        let mut one = self.finding.clone();
        for other in &self.others {
            let (rule, site) = (other.rule, &other.locations[0]);
            one.notes.push(format!(
                "the same cause gives `{rule}` at {site}: {}",
                other.message
            ));
        }
        one.suggestion = self.all().find_map(|finding| finding.suggestion.clone());
        one
    }
}

impl Finding {
    fn with_role(&self, role: Role) -> impl Iterator<Item = &Location> {
        self.locations.iter().filter(move |at| at.role == role)
    }

    fn points_at(&self, role: Role, place: &Location) -> bool {
        self.with_role(role)
            .any(|at| at.line_key() == place.line_key())
    }

    /// A race's two accesses.
    fn accesses(&self) -> [&Location; 2] {
        [
            &self.locations[0],
            self.locations.get(1).unwrap_or(&self.locations[0]),
        ]
    }

    fn has_access(&self, place: &Location) -> bool {
        self.accesses()
            .iter()
            .any(|at| at.line_key() == place.line_key())
    }

    /// The same launch shows both, or the same condition rules both out.
    fn has_trigger_of(&self, other: &Finding) -> bool {
        let witnesses = self.witness.as_ref().zip(other.witness.as_ref());
        witnesses.is_some_and(|(mine, theirs)| mine.launch == theirs.launch)
            || (self.safe_if.is_some() && self.safe_if == other.safe_if)
    }

    /// Whether another finding of the same kernel comes with this one.
    fn brings(&self, other: &Finding) -> bool {
        let (site, theirs) = (&self.locations[0], &other.locations[0]);
        let precedes = |first: &Location, second: &Location| {
            first.file == second.file && first.line < second.line
        };
        let is_barrier = self.rule.family() == Rule::DivergentBarrier;
        match other.rule {
            // One condition keeps threads from both, or threads wait at one instead of the other.
            _ if self.rule.is_convergence() && other.rule.is_convergence() => {
                self.points_at(Role::Other, theirs)
                    || self
                        .with_role(Role::Condition)
                        .any(|at| other.points_at(Role::Condition, at))
            }
            // Threads part on a flag that is written while they read it.
            _ if other.rule.is_convergence() => {
                self.is_race()
                    && other
                        .with_role(Role::Condition)
                        .any(|at| self.has_access(at))
            }
            // The barrier that was to order the two accesses is the one that is missed.
            _ if is_barrier && other.is_race() => {
                let [first, second] = other.accesses();
                (precedes(first, site) && precedes(site, second))
                    || (precedes(second, site) && precedes(site, first))
            }
            // The threads that miss the barrier miss their writes too.
            Rule::UninitShared if is_barrier => {
                precedes(site, theirs) && self.has_trigger_of(other)
            }
            // A read that races with a write may also come before it.
            Rule::UninitShared => {
                self.rule == Rule::SharedRace
                    && (self.has_access(theirs) || self.points_at(Role::Other, theirs))
            }
            _ => {
                other.is_race()
                    && self.rule == other.rule
                    && other.accesses().iter().any(|at| self.has_access(at))
            }
        }
    }
}

/// For each finding, the number of its cause. Causes count from 0, in the order of their first findings.
pub fn cause_numbers(findings: &[&Finding]) -> Vec<usize> {
    let mut parents: Vec<usize> = (0..findings.len()).collect();
    let mut by_kernel = HashMap::<(&str, &str), Vec<usize>>::new();
    for (index, finding) in findings.iter().enumerate() {
        // Kernels of different files may have one name.
        let kernel = (
            finding.kernels.first().map_or("", String::as_str),
            &*finding.locations[0].file,
        );
        let neighbours = by_kernel.entry(kernel).or_default();
        for &earlier in &*neighbours {
            if findings[earlier].brings(finding) || finding.brings(findings[earlier]) {
                let roots = [root(&parents, earlier), root(&parents, index)];
                parents[roots[0].max(roots[1])] = roots[0].min(roots[1]);
            }
        }
        neighbours.push(index);
    }
    let mut numbers = HashMap::new();
    let number = |index| {
        let next = numbers.len();
        *numbers.entry(root(&parents, index)).or_insert(next)
    };
    (0..findings.len()).map(number).collect()
}

fn root(parents: &[usize], mut index: usize) -> usize {
    while parents[index] != index {
        index = parents[index];
    }
    index
}

/// Errors come first.
pub fn by_cause<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<Cause<'a>> {
    let findings: Vec<&Finding> = findings.collect();
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    for (number, finding) in cause_numbers(&findings).into_iter().zip(&findings) {
        groups.resize(groups.len().max(number + 1), Vec::new());
        groups[number].push(finding);
    }
    let mut causes = Vec::new();
    for mut others in groups {
        others.sort_by_key(|finding| (finding.severity, finding.witness.is_none(), finding.rule));
        causes.push(Cause {
            finding: others.remove(0),
            others,
        });
    }
    causes.sort_by_key(|cause| cause.finding.severity);
    causes
}
