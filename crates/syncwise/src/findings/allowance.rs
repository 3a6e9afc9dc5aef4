//! A comment that allows a finding.

use super::{Finding, Report, Role};
use crate::words::nearest;
use syncwise_ir::Rule;

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Allowance {
    pub file: String,
    pub line: u32,
    /// Its own line if that has code, else the next one that has.
    pub applies_to: u32,
    pub rule: String,
    pub reason: String,
    pub used: bool,
}

impl Allowance {
    pub fn key(&self) -> (&str, u32) {
        (&self.file, self.line)
    }

    /// A call that leads to the site stands for it, and so does a race's other access.
    pub fn covers(&self, finding: &Finding) -> bool {
        let is_race = finding.is_race() || finding.rule == Rule::StreamRace;
        let mut places = finding.locations.iter().filter(|at| {
            matches!(at.role, Role::Site | Role::Call) || (is_race && at.role == Role::Other)
        });
        self.rule == finding.rule.name()
            && !self.reason.is_empty()
            && places.any(|at| at.line_key() == (&self.file, self.applies_to))
    }

    /// Why the comment should be mended or removed.
    pub fn complaint(&self, report: &Report) -> Option<String> {
        let rule = &self.rule;
        if rule.parse::<Rule>().is_err() {
            Some(format!(
                "`{rule}` is not a rule{}",
                nearest(rule, Rule::ALL.into_iter().map(Rule::name))
            ))
        } else if self.reason.is_empty() {
            Some(format!(
                "`allow({rule})` has no effect without a reason after it"
            ))
        } else {
            // Only `exec` finds a stream race, and it never sees the whole of a project.
            (!self.used && report.is_whole() && rule != Rule::StreamRace.name()).then(|| {
                format!(
                    "`allow({rule})` is unused: line {} has no such finding",
                    self.applies_to
                )
            })
        }
    }
}
