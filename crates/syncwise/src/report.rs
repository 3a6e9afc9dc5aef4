//! What the commands report. These types are the JSON format, and every other view is made from them.

use crate::adopt::Allowance;
use crate::explain::story::Story;
use crate::fix::{Suggestion, lead::Lead};
use serde::{Deserialize, Serialize};
use syncwise_ir::Rule;

pub const VERSION: u32 = 1;

/// What a check found.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// Of the JSON format.
    pub version: u32,
    /// Every kernel that was checked.
    pub kernels: Vec<KernelReport>,
    /// One for each site and rule.
    pub findings: Vec<Finding>,
    /// What could not be checked.
    pub skipped: Vec<Skipped>,
    /// Kernel templates that have no instance to check.
    pub uninstantiated: Vec<Uninstantiated>,
    /// Findings that a comment allows.
    pub allowed: Vec<Finding>,
    /// Findings that the baseline lists.
    pub baselined: Vec<Finding>,
    pub(crate) allow_comments: Vec<Allowance>,
    /// This is part I of N.
    pub(crate) shard: Option<[usize; 2]>,
    /// Some kernels or rules were left out, so a finding's absence means little.
    pub(crate) narrowed: bool,
}

/// What is known about a kernel, or one of its sites.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Every barrier and collective gets the threads that it needs. Races are not covered.
    Proved,
    /// A finding has a witness.
    Fault,
    /// Neither.
    Unproven,
}

/// One kernel, for one architecture.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KernelReport {
    /// Demangled, with template arguments.
    pub name: String,
    /// As the PTX spells it.
    pub symbol: String,
    /// The file that was compiled or read.
    pub file: String,
    /// Where it is defined.
    pub definition: Location,
    /// Such as `sm_90`.
    pub arch: String,
    /// How many barriers, collectives and waits it has once calls are inlined.
    pub sync_sites: usize,
    /// What is known about it.
    pub verdict: Verdict,
    /// The conditions on `blockDim` that the proof needs.
    pub requires: Vec<String>,
    /// Why it is unproven.
    pub reason: Option<String>,
    /// It is wholly the toolkit's own.
    pub toolkit: bool,
    pub(crate) search: Option<SearchReport>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SearchReport {
    /// Some launch was simulated to its end.
    pub finished: bool,
    pub shared_accesses: usize,
    pub shared_accesses_reached: usize,
}

/// How sure and how grave a finding is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It replays, and rests on no guess.
    Error,
    /// It rests on a guess, or the hardware tolerates it.
    Warning,
}

/// A fault at one site.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The kind of fault.
    pub rule: Rule,
    /// How sure and how grave it is.
    pub severity: Severity,
    /// What goes wrong, in one line.
    pub message: String,
    /// The kernels that have it.
    pub kernels: Vec<String>,
    /// The site first. Then calls, conditions, origins and other accesses.
    pub locations: Vec<Location>,
    /// What the hardware does, and other remarks.
    pub notes: Vec<String>,
    /// An assumption that rules it out.
    pub safe_if: Option<String>,
    /// A launch that shows it.
    pub witness: Option<Witness>,
    /// Every kernel that has it is the toolkit's own.
    pub toolkit: bool,
    /// Names the finding, and stays the same when its line moves. A run's findings have none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fingerprint: String,
    /// What `fix` would try first.
    pub(crate) repair: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) suggestion: Option<Suggestion>,
    #[serde(skip)]
    pub(crate) lead: Lead,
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

/// A place in the source, or in the PTX if that has no line information.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Location {
    /// Relative to the working directory, if it lies below that.
    pub file: String,
    /// From 1.
    pub line: u32,
    /// From 1, in bytes.
    pub column: u32,
    /// What happens there.
    pub label: String,
    pub(crate) role: Role,
}

/// A launch that shows a fault.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Witness {
    /// The arguments that make `syncwise` show it again.
    pub replay: Vec<String>,
    /// The launch in the source's own names.
    pub launch: String,
    /// How it ends on sm_70 and later.
    pub outcome: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) story: Option<Story>,
}

/// A file or kernel that could not be checked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// The file that was to be compiled or read.
    pub file: String,
    /// The cause, such as the compiler's message.
    pub reason: String,
}

/// A kernel template that nothing instantiates.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Uninstantiated {
    /// The file that defines it.
    pub file: String,
    /// The line of its name.
    pub line: u32,
    /// Without namespaces.
    pub name: String,
}

/// How one launch went.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RunReport {
    /// Of the JSON format.
    pub version: u32,
    /// Demangled.
    pub kernel: String,
    /// Such as `sm_90`.
    pub arch: String,
    /// `ok`, `hang`, `illegal-instruction`, `trap`, `memory-fault`, `limit` or `unsupported`.
    pub outcome: &'static str,
    /// Why the run ended as it did.
    pub cause: Option<Location>,
    /// After a hang, each place where threads wait.
    pub waiting: Vec<Location>,
    /// One for each site and rule.
    pub findings: Vec<Finding>,
    /// What `printf` wrote.
    pub output: String,
    /// Warp instructions executed.
    pub steps: u64,
}

impl Report {
    /// Adds another's entries. [`Report::settle`] then removes repeats.
    pub(crate) fn absorb(&mut self, other: Report) {
        self.kernels.extend(other.kernels);
        self.findings.extend(other.findings);
        self.skipped.extend(other.skipped);
        self.uninstantiated.extend(other.uninstantiated);
        self.allowed.extend(other.allowed);
        self.baselined.extend(other.baselined);
        self.allow_comments.extend(other.allow_comments);
        self.narrowed |= other.narrowed;
    }

    pub(crate) fn settle(&mut self) {
        self.version = VERSION;
        for findings in [&mut self.findings, &mut self.allowed, &mut self.baselined] {
            *findings = merge(std::mem::take(findings));
        }
        self.uninstantiated.sort();
        self.uninstantiated.dedup();
        self.allow_comments
            .sort_by(|a, b| (a.key(), b.used).cmp(&(b.key(), a.used)));
        self.allow_comments.dedup_by(|a, b| a.key() == b.key());
    }

    /// A toolkit kernel's warnings are not the user's to mend.
    pub(crate) fn shown(&self, with_toolkit: bool) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| {
            with_toolkit || !finding.toolkit || finding.severity == Severity::Error
        })
    }

    /// Allow comments to mend or remove, each with the reason.
    pub(crate) fn complaints(&self) -> impl Iterator<Item = (&Allowance, String)> {
        self.allow_comments
            .iter()
            .filter_map(|comment| Some((comment, comment.complaint(self)?)))
    }

    /// How many errors, and how many warnings.
    pub(crate) fn tally(&self, with_toolkit: bool) -> [usize; 2] {
        let [errors, warnings] = tally(self.shown(with_toolkit));
        [errors, warnings + self.complaints().count()]
    }

    /// Whether everything was looked at.
    pub(crate) fn is_whole(&self) -> bool {
        !self.narrowed && self.shard.is_none() && self.skipped.is_empty()
    }
}

impl Severity {
    pub(crate) fn name(self) -> &'static str {
        ["error", "warning"][self as usize]
    }
}

impl Location {
    pub(crate) fn line_key(&self) -> (&str, u32) {
        (&self.file, self.line)
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl Finding {
    pub(crate) fn new(
        rule: Rule,
        severity: Severity,
        message: String,
        kernel: &str,
        locations: Vec<Location>,
    ) -> Finding {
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
            fingerprint: String::new(),
            repair: None,
            suggestion: None,
            lead: Lead::default(),
        };
        finding.add_locations(locations);
        finding
    }

    /// A line is named once for each role, and a finding points at few enough lines to single something out.
    pub(crate) fn add_locations(&mut self, more: impl IntoIterator<Item = Location>) {
        const MOST: usize = 10;
        for location in more {
            let is_repeat = |known: &Location| {
                known.line_key() == location.line_key()
                    && (known.label == location.label
                        || (known.role == location.role && known.role != Role::Other))
            };
            if self.locations.len() < MOST && !self.locations.iter().any(is_repeat) {
                self.locations.push(location);
            }
        }
    }

    pub(crate) fn is_at(&self, rule: Rule, site: &Location) -> bool {
        self.rule == rule && self.locations[0].line_key() == site.line_key()
    }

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

pub fn tally<'a>(findings: impl Iterator<Item = &'a Finding>) -> [usize; 2] {
    let mut counts = [0; 2];
    findings.for_each(|finding| counts[finding.severity as usize] += 1);
    counts
}
