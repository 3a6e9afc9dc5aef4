//! Ties the findings of any version of a file to those that `check` reported. What the user has allowed or filtered has no entry.

use super::examine::{Examination, Unit};
use super::lineage::origin;
use super::report::{FixReport, Refusal, is_same_file};
use crate::findings::{Finding, Location, Report, Role, Severity};
use crate::job::Job;
use crate::paths::shown;
use crate::propose::{ONLY_SOURCE, real_path};
use std::path::Path;

pub struct Ledger<'r> {
    report: &'r Report,
}

impl<'r> Ledger<'r> {
    pub fn new(report: &'r Report) -> Ledger<'r> {
        Ledger { report }
    }

    pub fn finding(&self, entry: usize) -> &'r Finding {
        &self.report.findings[entry]
    }

    pub fn has_kernel(&self, name: &str) -> bool {
        self.report
            .shown(false)
            .any(|finding| finding.kernels.iter().any(|other| other == name))
    }

    /// The reported finding that a finding of some version stands for.
    pub fn entry(&self, unit: &Unit, version: &Examination, finding: &Finding) -> Option<usize> {
        let site = &finding.locations[0];
        let lines = origin(
            &unit.files,
            &version.files,
            &real_path(Path::new(&site.file)),
            site.line,
        );
        let is_there = |at: &Location| {
            lines.contains(&at.line)
                && matches!(at.role, Role::Site | Role::Other)
                && is_same_file(at, site)
        };
        let is_akin = |known: &Finding| {
            (!known.toolkit || known.severity == Severity::Error)
                && known.rule.family() == finding.rule.family()
                && known
                    .kernels
                    .iter()
                    .any(|name| finding.kernels.contains(name))
        };
        let find = |fits: &dyn Fn(&Finding) -> bool| {
            self.report
                .findings
                .iter()
                .position(|known| is_akin(known) && fits(known))
        };
        find(&|known| is_there(&known.locations[0]))
            .or_else(|| find(&|known| known.locations.iter().any(is_there)))
    }

    pub fn entries_in(&self, unit: &Unit, version: &Examination) -> Vec<usize> {
        let mut entries: Vec<usize> = version
            .findings
            .iter()
            .filter_map(|finding| self.entry(unit, version, finding))
            .collect();
        entries.sort_unstable();
        entries.dedup();
        entries
    }

    /// Refusals for the reported findings that no task has mended or refused.
    pub fn untraced(&self, fixed: &FixReport, jobs: &[Job]) -> Vec<Refusal> {
        let is_in_source = |finding: &Finding| {
            let mut kernels = self
                .report
                .kernels
                .iter()
                .filter(|kernel| finding.kernels.contains(&kernel.name));
            kernels.any(|kernel| {
                jobs.iter()
                    .any(|job| job.is_source() && shown(&job.path) == kernel.file)
            })
        };
        let refusal = |finding: &Finding| match is_in_source(finding) {
            true => Refusal::of(
                finding,
                "it could not be traced to the source that was compiled: run `check` again, and make the change by hand",
            ),
            false => Refusal::of(finding, ONLY_SOURCE),
        };
        self.report
            .shown(false)
            .filter(|finding| !fixed.accounts_for(finding))
            .map(refusal)
            .collect()
    }
}
