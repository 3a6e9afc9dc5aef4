//! What `fix` did and left.

use super::patch::Patch;
use crate::findings::{self, Edit, Finding, Location, Report, Severity, Skipped};
use crate::propose::real_path;
use serde::Serialize;
use std::path::Path;
use syncwise_ir::Rule;

#[derive(Serialize)]
pub struct FixReport {
    pub version: u32,
    pub repairs: Vec<Repair>,
    pub refusals: Vec<Refusal>,
    /// Of all repairs together.
    pub edits: Vec<Edit>,
    pub skipped: Vec<Skipped>,
    #[serde(skip)]
    pub patches: Vec<Patch>,
}

#[derive(Serialize)]
pub struct Repair {
    pub action: String,
    /// Where the findings that it ends were, in the files as they were given.
    pub mends: Vec<Mended>,
    /// Empty if it is unverified.
    pub verified: Vec<String>,
    /// Why it could not be verified. Only `--unsafe` gives such a repair.
    pub unverified: Option<String>,
}

#[derive(Serialize, PartialEq)]
pub struct Mended {
    pub rule: Rule,
    pub location: Location,
}

#[derive(Serialize)]
pub struct Refusal {
    pub rule: Rule,
    pub severity: Severity,
    pub location: Location,
    pub reason: String,
}

/// A link and its target are one file.
pub(super) fn is_same_file(a: &Location, b: &Location) -> bool {
    a.file == b.file || real_path(Path::new(&a.file)) == real_path(Path::new(&b.file))
}

fn is_same_line(a: &Location, b: &Location) -> bool {
    a.line == b.line && is_same_file(a, b)
}

impl Mended {
    pub fn of(finding: &Finding) -> Mended {
        Mended {
            rule: finding.rule,
            location: finding.locations[0].clone(),
        }
    }
}

impl Refusal {
    pub fn of(finding: &Finding, reason: impl Into<String>) -> Refusal {
        Refusal {
            rule: finding.rule,
            severity: finding.severity,
            location: finding.locations[0].clone(),
            reason: reason.into(),
        }
    }
}

impl FixReport {
    pub(super) fn new(checked: &Report) -> FixReport {
        FixReport {
            version: findings::VERSION,
            repairs: Vec::new(),
            refusals: Vec::new(),
            edits: Vec::new(),
            skipped: checked.skipped.clone(),
            patches: Vec::new(),
        }
    }

    /// A finding is refused once, however many files have it.
    pub(super) fn add(&mut self, repairs: Vec<Repair>, refusals: Vec<Refusal>) {
        self.repairs.extend(repairs);
        for refusal in refusals {
            let is_same = |known: &Refusal| {
                known.rule == refusal.rule && is_same_line(&known.location, &refusal.location)
            };
            if !self.refusals.iter().any(is_same) {
                self.refusals.push(refusal);
            }
        }
    }

    pub(super) fn set_patches(&mut self, patches: Vec<Patch>) {
        self.edits = patches.iter().flat_map(Patch::edits).collect();
        self.patches = patches;
    }

    pub(super) fn accounts_for(&self, finding: &Finding) -> bool {
        let mut mended = self.repairs.iter().flat_map(|repair| &repair.mends);
        let is_it = |rule: Rule, at: &Location| {
            rule.family() == finding.rule.family() && is_same_line(at, &finding.locations[0])
        };
        mended.any(|mended| is_it(mended.rule, &mended.location))
            || self
                .refusals
                .iter()
                .any(|refusal| is_it(refusal.rule, &refusal.location))
    }
}
