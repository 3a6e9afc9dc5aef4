//! Decides which findings are one.

use super::{Finding, Location, Role};
use syncwise_ir::Rule;

impl Finding {
    fn is_same_site(&self, other: &Finding) -> bool {
        // A helper that several kernels share can be misused by each for a reason of its own.
        let [mine, theirs] = [self, other].map(|finding| {
            finding
                .locations
                .iter()
                .find(|at| at.role == Role::Condition)
                .map(Location::line_key)
        });
        let is_helper = self.locations.iter().any(|at| at.role == Role::Call);
        self.rule.family() == other.rule.family()
            && self.locations[0].line_key() == other.locations[0].line_key()
            && (!is_helper || mine.zip(theirs).is_none_or(|(mine, theirs)| mine == theirs))
    }
}

/// Leaves one finding for each site and rule: the one with the strongest evidence, naming every kernel.
pub fn merge(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| (finding.severity, finding.witness.is_none(), finding.rule));
    let mut merged: Vec<Finding> = Vec::new();
    for finding in findings {
        let Some(kept) = merged.iter_mut().find(|kept| kept.is_same_site(&finding)) else {
            merged.push(finding);
            continue;
        };
        kept.toolkit &= finding.toolkit;
        if kept.kernels[0] == finding.kernels[0]
            && matches!(kept.rule, Rule::SharedRace | Rule::GlobalRace)
        {
            let is_new = |at: &Location| {
                at.role == Role::Other
                    && kept
                        .locations
                        .iter()
                        .all(|known| known.line_key() != at.line_key())
            };
            kept.add_locations(
                finding
                    .locations
                    .into_iter()
                    .filter(is_new)
                    .collect::<Vec<_>>(),
            );
        }
        kept.kernels.extend(
            finding
                .kernels
                .into_iter()
                .filter(|name| !kept.kernels.contains(name))
                .collect::<Vec<_>>(),
        );
    }
    merged.sort_by(|a, b| {
        (a.locations[0].line_key(), a.rule).cmp(&(b.locations[0].line_key(), b.rule))
    });
    merged
}
