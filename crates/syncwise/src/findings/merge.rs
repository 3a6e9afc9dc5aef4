//! Decides which findings are one.

use super::{Finding, Location, Role};
use std::collections::{HashMap, HashSet};
use syncwise_ir::Rule;

const MILDER: &str = "it is only a warning in";
/// The instances of a template would otherwise each get a note.
const MAX_MILDER_NOTES: usize = 3;

impl Finding {
    /// The condition that leads to it, or for a hang the call that waits.
    fn reason(&self) -> Option<(&str, u32)> {
        let role = match self.rule {
            Rule::Deadlock => Role::Call,
            _ => Role::Condition,
        };
        let reason = self.locations.iter().find(|at| at.role == role);
        reason.map(Location::line_key)
    }

    /// A helper that several kernels share can be misused by each for a reason of its own.
    fn has_same_reason(&self, other: &Finding) -> bool {
        let is_helper = self.locations.iter().any(|at| at.role == Role::Call);
        let reasons = self.reason().zip(other.reason());
        !is_helper || reasons.is_none_or(|(mine, theirs)| mine == theirs)
    }

    fn absorb(&mut self, other: Finding) {
        self.toolkit &= other.toolkit;
        let is_same_race = self.kernels.first() == other.kernels.first() && self.is_race();
        if is_same_race || self.rule == Rule::StreamRace {
            let mut accesses = other.locations;
            let is_known = |at: &Location| {
                self.locations
                    .iter()
                    .any(|known| known.line_key() == at.line_key())
            };
            accesses.retain(|at| at.role == Role::Other && !is_known(at));
            self.add_locations(accesses);
        }
        let noted = self.notes.iter().filter(|note| note.starts_with(MILDER));
        let is_milder = other.severity != self.severity && noted.count() < MAX_MILDER_NOTES;
        let fresh = other
            .kernels
            .iter()
            .find(|name| !self.kernels.contains(name));
        if let Some(name) = fresh.filter(|_| is_milder) {
            self.notes.push(format!("{MILDER} `{name}`"));
        }
        self.kernels.extend(other.kernels);
        self.owners.extend(other.owners);
        self.former_sites.extend(other.former_sites);
    }
}

fn keep_firsts<T: Clone + Eq + std::hash::Hash>(items: &mut Vec<T>) {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
}

/// Leaves one finding for each site and rule: the one with the strongest evidence, naming every kernel.
/// Errors come first.
pub fn merge(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| (finding.severity, finding.witness.is_none(), finding.rule));
    let mut by_site = HashMap::<_, Vec<Finding>>::new();
    for finding in findings {
        let site = &finding.locations[0];
        let here = by_site
            .entry((site.file.clone(), site.line, finding.rule.family()))
            .or_default();
        match here.iter_mut().find(|kept| kept.has_same_reason(&finding)) {
            Some(kept) => kept.absorb(finding),
            None => here.push(finding),
        }
    }
    let mut merged: Vec<Finding> = by_site.into_values().flatten().collect();
    for finding in &mut merged {
        keep_firsts(&mut finding.kernels);
        keep_firsts(&mut finding.owners);
        keep_firsts(&mut finding.former_sites);
    }
    merged.sort_by(|a, b| {
        (a.severity, a.locations[0].line_key(), a.rule).cmp(&(
            b.severity,
            b.locations[0].line_key(),
            b.rule,
        ))
    });
    merged
}
