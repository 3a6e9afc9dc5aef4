//! The report of `check`.

use super::{Finding, each};
use crate::findings::{
    self, Allowance, LaunchSite, Location, Partial, SearchReport, Skipped, StaleEntry,
    Uninstantiated, Verdict,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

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
    /// Files with kernels, in a folder that was given, that were neither compiled nor included.
    #[serde(default)]
    pub unincluded: BTreeSet<String>,
    /// In a shard: the files with kernels in the folders that were given.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) with_kernels: BTreeSet<String>,
    /// In a shard: the files that were compiled or included.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) read: BTreeSet<String>,
    /// Witnessed faults that are harmless, or that only the search's own guesses explain.
    #[serde(default)]
    pub set_aside: Vec<Finding>,
    /// Files whose host code could not be read, so that their launches were guessed.
    #[serde(default)]
    pub unread_hosts: Vec<Skipped>,
    /// Files whose kernels were checked without some of their headers or host code.
    #[serde(default)]
    pub partial: Vec<Partial>,
    /// Entries of the baseline whose findings are gone.
    #[serde(default)]
    pub stale: Vec<StaleEntry>,
    /// The files and folders that were checked, within their project.
    #[serde(default)]
    pub(crate) covered: BTreeSet<String>,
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

impl Report {
    pub(crate) fn from_core(report: findings::Report) -> Report {
        Report {
            version: findings::VERSION,
            kernels: each(report.kernels, KernelReport::from_core),
            findings: Finding::with_causes(report.findings),
            skipped: report.skipped,
            partial: report.partial,
            stale: report.stale,
            covered: report.covered,
            uninstantiated: report.uninstantiated,
            unincluded: report.unincluded,
            with_kernels: report.with_kernels,
            read: report.read,
            set_aside: each(report.set_aside, Finding::from_core),
            unread_hosts: report.unread_hosts,
            allowed: each(report.allowed, Finding::from_core),
            baselined: each(report.baselined, Finding::from_core),
            allow_comments: report.allow_comments,
            shard: report.shard,
            narrowed: report.narrowed,
        }
    }

    pub(crate) fn into_core(self) -> findings::Report {
        findings::Report {
            kernels: each(self.kernels, KernelReport::into_core),
            findings: each(self.findings, Finding::into_core),
            skipped: self.skipped,
            partial: self.partial,
            stale: self.stale,
            covered: self.covered,
            uninstantiated: self.uninstantiated,
            unincluded: self.unincluded,
            with_kernels: self.with_kernels,
            read: self.read,
            set_aside: each(self.set_aside, Finding::into_core),
            unread_hosts: self.unread_hosts,
            allowed: each(self.allowed, Finding::into_core),
            baselined: each(self.baselined, Finding::into_core),
            allow_comments: self.allow_comments,
            shard: self.shard,
            narrowed: self.narrowed,
        }
    }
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
    /// The host's guarantees about the arguments, if the proof needs them. It holds where any one entry does.
    #[serde(default)]
    pub given: Vec<String>,
    /// What the host code of its file does.
    #[serde(default)]
    pub launches: Vec<LaunchSite>,
    /// What is known about its races.
    #[serde(default)]
    pub races: findings::Races,
    /// Why it is unproven.
    pub reason: Option<String>,
    /// It is wholly the toolkit's own.
    pub toolkit: bool,
    pub(crate) search: Option<SearchReport>,
}

impl KernelReport {
    pub(crate) fn from_core(kernel: findings::KernelReport) -> KernelReport {
        KernelReport {
            name: kernel.name,
            symbol: kernel.symbol,
            file: kernel.file,
            definition: kernel.definition,
            arch: kernel.arch,
            sync_sites: kernel.sync_sites,
            verdict: kernel.verdict,
            requires: kernel.requires,
            given: kernel.given,
            launches: kernel.launches,
            races: kernel.races,
            reason: kernel.reason,
            toolkit: kernel.toolkit,
            search: kernel.search,
        }
    }

    pub(crate) fn into_core(self) -> findings::KernelReport {
        findings::KernelReport {
            name: self.name,
            symbol: self.symbol,
            file: self.file,
            definition: self.definition,
            arch: self.arch,
            sync_sites: self.sync_sites,
            verdict: self.verdict,
            requires: self.requires,
            given: self.given,
            launches: self.launches,
            races: self.races,
            reason: self.reason,
            doubt: None,
            toolkit: self.toolkit,
            search: self.search,
        }
    }
}
