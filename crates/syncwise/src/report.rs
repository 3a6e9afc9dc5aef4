//! What the commands report. These types are the JSON format, and every other view is made from them.

use serde::{Deserialize, Serialize};
use syncwise_ir::Rule;

pub const VERSION: u32 = 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    pub kernels: Vec<KernelReport>,
    pub findings: Vec<Finding>,
    pub skipped: Vec<Skipped>,
    pub uninstantiated: Vec<Uninstantiated>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Proved,
    Fault,
    Unproven,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KernelReport {
    pub name: String,
    pub symbol: String,
    pub file: String,
    pub arch: String,
    pub sync_sites: usize,
    pub verdict: Verdict,
    pub requires: Vec<String>,
    pub reason: Option<String>,
    /// It is wholly the toolkit's own.
    pub toolkit: bool,
    pub search: Option<SearchReport>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SearchReport {
    /// Some launch was simulated to its end.
    pub finished: bool,
    pub shared_accesses: usize,
    pub shared_accesses_reached: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    pub message: String,
    pub kernels: Vec<String>,
    /// The site first.
    pub locations: Vec<Location>,
    pub notes: Vec<String>,
    pub safe_if: Option<String>,
    pub witness: Option<Witness>,
    /// Every kernel that has it is the toolkit's own.
    pub toolkit: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Site,
    Call,
    Condition,
    Origin,
    /// Another barrier, access or use.
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub label: String,
    pub role: Role,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Witness {
    pub replay: Vec<String>,
    /// The launch in the source's own names.
    pub launch: String,
    pub outcome: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    pub file: String,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Uninstantiated {
    pub file: String,
    pub line: u32,
    pub name: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct RunReport {
    pub version: u32,
    pub kernel: String,
    pub arch: String,
    pub outcome: &'static str,
    /// Why the run ended as it did.
    pub cause: Option<Location>,
    /// After a hang, each place where threads wait.
    pub waiting: Vec<Location>,
    pub findings: Vec<Finding>,
    pub output: String,
    pub steps: u64,
}

impl Location {
    pub fn line_key(&self) -> (&str, u32) {
        (&self.file, self.line)
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl Finding {
    pub fn new(rule: Rule, severity: Severity, message: String, kernel: &str, locations: Vec<Location>) -> Finding {
        let mut finding = Finding {
            rule,
            severity,
            message,
            kernels: vec![kernel.into()],
            locations: Vec::new(),
            notes: Vec::new(),
            safe_if: None,
            witness: None,
            toolkit: false,
        };
        finding.add_locations(locations);
        finding
    }

    /// A line is named once for each role, and a finding points at few enough lines to single something out.
    pub fn add_locations(&mut self, more: impl IntoIterator<Item = Location>) {
        const MOST: usize = 10;
        for location in more {
            let is_repeat = |known: &Location| {
                known.line_key() == location.line_key()
                    && (known.label == location.label || (known.role == location.role && known.role != Role::Other))
            };
            if self.locations.len() < MOST && !self.locations.iter().any(is_repeat) {
                self.locations.push(location);
            }
        }
    }

    fn is_same_site(&self, other: &Finding) -> bool {
        let family = |rule| if rule == Rule::SkippedBarrier { Rule::DivergentBarrier } else { rule };
        // A helper that several kernels share can be misused by each for a reason of its own.
        let [mine, theirs] = [self, other]
            .map(|finding| finding.locations.iter().find(|at| at.role == Role::Condition).map(Location::line_key));
        let is_helper = self.locations.iter().any(|at| at.role == Role::Call);
        family(self.rule) == family(other.rule)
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
        if kept.kernels[0] == finding.kernels[0] && matches!(kept.rule, Rule::SharedRace | Rule::GlobalRace) {
            let is_new = |at: &Location| {
                at.role == Role::Other && kept.locations.iter().all(|known| known.line_key() != at.line_key())
            };
            kept.add_locations(finding.locations.into_iter().filter(is_new).collect::<Vec<_>>());
        }
        kept.kernels
            .extend(finding.kernels.into_iter().filter(|name| !kept.kernels.contains(name)).collect::<Vec<_>>());
    }
    merged.sort_by(|a, b| (a.locations[0].line_key(), a.rule).cmp(&(b.locations[0].line_key(), b.rule)));
    merged
}
