//! What the commands find. These types are the core's own: `wire` turns them into the JSON and the public API.
//!
//! They derive serde's traits for the cache, whose entries only the build that wrote them reads.

mod allowance;
mod causes;
mod exec;
mod finding;
mod gaps;
pub mod insight;
mod kernel;
mod location;
mod merge;
mod races;
mod repair;
mod run;
mod set_aside;
pub mod story;

pub use allowance::Allowance;
pub use causes::{Cause, by_cause, cause_numbers};
pub use exec::ExecReport;
pub use finding::{Finding, FormerSite, Severity, Witness, tally};
pub use gaps::Partial;
pub use kernel::{KernelReport, LaunchSite, SearchReport, Verdict};
pub use location::{Location, Role};
pub use merge::merge;
pub use races::{RaceVerdict, Races};
pub use repair::{Chain, Edit, Lead, Remedy, Suggestion};
pub use run::RunReport;
pub use set_aside::SetAside;

use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashSet};

/// Of every JSON format that the commands print.
pub const VERSION: u32 = 1;

/// What a check found.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    /// Every kernel that was checked.
    pub kernels: Vec<KernelReport>,
    /// One for each site and rule.
    pub findings: Vec<Finding>,
    /// What could not be checked.
    pub skipped: Vec<Skipped>,
    /// Kernel templates that have no instance to check.
    pub uninstantiated: Vec<Uninstantiated>,
    /// Files with kernels, in a folder that was given, that were neither compiled nor included.
    pub unincluded: BTreeSet<String>,
    /// In a shard: the files with kernels in the folders that were given.
    pub with_kernels: BTreeSet<String>,
    /// In a shard: the files that were compiled or included.
    pub read: BTreeSet<String>,
    /// Witnessed faults that are harmless, or that only the search's own guesses explain.
    pub set_aside: Vec<Finding>,
    /// Files whose host code could not be read, so that their launches were guessed.
    pub unread_hosts: Vec<Skipped>,
    /// Files whose kernels were checked without some of their headers or host code.
    pub partial: Vec<Partial>,
    /// Entries of the baseline whose findings are gone.
    pub stale: Vec<StaleEntry>,
    /// The files and folders that were checked, within their project.
    pub covered: BTreeSet<String>,
    /// Findings that a comment allows.
    pub allowed: Vec<Finding>,
    /// Findings that the baseline lists.
    pub baselined: Vec<Finding>,
    pub allow_comments: Vec<Allowance>,
    /// This is part I of N.
    pub shard: Option<[usize; 2]>,
    /// Some kernels or rules were left out, so a finding's absence means little.
    pub narrowed: bool,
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

/// An entry of the baseline that matches no finding, and would hide the finding if it came back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StaleEntry {
    /// Within its project.
    pub file: String,
    /// The rule that it broke.
    pub rule: syncwise_ir::Rule,
    /// As the baseline has it.
    pub fingerprint: String,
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

impl Report {
    /// Adds another's entries. [`Report::settle`] then removes repeats.
    pub fn absorb(&mut self, other: Report) {
        self.kernels.extend(other.kernels);
        self.findings.extend(other.findings);
        self.skipped.extend(other.skipped);
        self.uninstantiated.extend(other.uninstantiated);
        self.unincluded.extend(other.unincluded);
        self.with_kernels.extend(other.with_kernels);
        self.read.extend(other.read);
        self.set_aside.extend(other.set_aside);
        self.unread_hosts.extend(other.unread_hosts);
        self.partial.extend(other.partial);
        self.covered.extend(other.covered);
        self.allowed.extend(other.allowed);
        self.baselined.extend(other.baselined);
        self.allow_comments.extend(other.allow_comments);
        self.narrowed |= other.narrowed;
    }

    pub fn settle(&mut self) {
        for findings in [
            &mut self.findings,
            &mut self.allowed,
            &mut self.baselined,
            &mut self.set_aside,
        ] {
            *findings = merge(std::mem::take(findings));
        }
        let reported = self
            .findings
            .iter()
            .chain(&self.allowed)
            .chain(&self.baselined);
        let sites: HashSet<_> = reported
            .map(|finding| (finding.rule, finding.locations[0].line_key()))
            .collect();
        self.set_aside
            .retain(|fault| !sites.contains(&(fault.rule, fault.locations[0].line_key())));
        self.partial.dedup();
        self.uninstantiated.sort();
        self.uninstantiated.dedup();
        self.allow_comments
            .sort_by(|a, b| (a.key(), b.used).cmp(&(b.key(), a.used)));
        self.allow_comments.dedup_by(|a, b| a.key() == b.key());
    }

    /// A toolkit kernel's warnings are not the user's to mend.
    pub fn shown(&self, with_toolkit: bool) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| {
            with_toolkit || !finding.toolkit || finding.severity == Severity::Error
        })
    }

    /// What is shown, with the findings of one cause together.
    pub fn causes(&self, with_toolkit: bool) -> Vec<Cause<'_>> {
        by_cause(self.shown(with_toolkit))
    }

    /// Allow comments to mend or remove, each with the reason.
    pub fn complaints(&self) -> impl Iterator<Item = (&Allowance, String)> {
        self.allow_comments
            .iter()
            .filter_map(|comment| Some((comment, comment.complaint(self)?)))
    }

    /// How many errors, and how many warnings.
    pub fn tally(&self, with_toolkit: bool) -> [usize; 2] {
        let [errors, warnings] = tally(self.shown(with_toolkit));
        [errors, warnings + self.complaints().count()]
    }

    /// Whether everything was looked at.
    pub fn is_whole(&self) -> bool {
        !self.narrowed && self.shard.is_none() && self.skipped.is_empty()
    }
}
