//! The file that lists known findings.
//!
//! Users commit it, so its format may not change without a migration.

use super::fingerprint::{former_fingerprints, within_project};
use crate::findings::{Finding, Report, Severity, StaleEntry};
use crate::paths::read_json;
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::path::Path;
use syncwise_ir::Rule;
use syncwise_toolchain::write_whole;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Baseline {
    version: u32,
    findings: Vec<Entry>,
}

/// The file is there for whoever reviews the list.
#[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    file: String,
    fingerprint: String,
    rule: Rule,
    severity: Severity,
    /// A race's fingerprint is of the place that reports show. Without this, it is of the access itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    as_shown: bool,
}

fn read(path: &Path) -> Result<Vec<Entry>> {
    let baseline: Baseline = read_json(path, "a baseline")?;
    match baseline.version {
        VERSION => Ok(baseline.findings),
        other => Err(Error(format!(
            "{}: a baseline of version {other} needs a later syncwise",
            path.display()
        ))),
    }
}

fn store(path: &Path, mut findings: Vec<Entry>) -> Result<()> {
    findings.sort();
    findings.dedup();
    let text = serde_json::to_string_pretty(&Baseline {
        version: VERSION,
        findings,
    })
    .unwrap_or_default();
    write_whole(path, &[text.as_bytes(), b"\n"])
        .map_err(|error| Error(format!("{}: {error}", path.display())))
}

/// For each finding, the entries that name it.
fn matches(findings: &[Finding], entries: &[Entry]) -> Vec<Vec<usize>> {
    let mut by_fingerprint = HashMap::<&str, Vec<usize>>::new();
    for (index, entry) in entries.iter().enumerate() {
        by_fingerprint
            .entry(&entry.fingerprint)
            .or_default()
            .push(index);
    }
    let naming = |fingerprint: &String| {
        by_fingerprint
            .get(fingerprint.as_str())
            .into_iter()
            .flatten()
            .copied()
    };
    let mut all = Vec::new();
    for (finding, formers) in findings.iter().zip(former_fingerprints(findings)) {
        let current = naming(&finding.fingerprint)
            .filter(|&index| entries[index].as_shown || formers.is_empty());
        let former = formers
            .iter()
            .flat_map(naming)
            .filter(|&index| !entries[index].as_shown);
        all.push(current.chain(former).collect());
    }
    all
}

/// Hides the findings that are listed, and notes the entries whose findings are gone.
/// A known warning that has become an error counts as new.
pub fn apply(report: &mut Report, path: &Path) -> Result<()> {
    let entries = read(path)?;
    let mut is_used = vec![false; entries.len()];
    let findings = std::mem::take(&mut report.findings);
    for (naming, finding) in matches(&findings, &entries).into_iter().zip(findings) {
        naming.iter().for_each(|&index| is_used[index] = true);
        match naming
            .iter()
            .any(|&index| entries[index].severity <= finding.severity)
        {
            true => report.baselined.push(finding),
            false => report.findings.push(finding),
        }
    }
    for (entry, is_used) in entries.into_iter().zip(is_used) {
        if !is_used && report.is_whole() && covers(report, &entry.file) {
            let Entry {
                file,
                fingerprint,
                rule,
                ..
            } = entry;
            report.stale.push(StaleEntry {
                file,
                rule,
                fingerprint,
            });
        }
    }
    Ok(())
}

fn covers(report: &Report, file: &str) -> bool {
    let mut folders = Path::new(file).ancestors();
    folders.any(|path| report.covered.contains(path.to_string_lossy().as_ref()))
}

/// Removes the entries that [`apply`] found stale, and gives their number.
pub fn prune(report: &mut Report, path: &Path) -> Result<usize> {
    let stale: std::collections::HashSet<String> = report
        .stale
        .drain(..)
        .map(|entry| entry.fingerprint)
        .collect();
    if !stale.is_empty() {
        let mut entries = read(path)?;
        entries.retain(|entry| !stale.contains(&entry.fingerprint));
        store(path, entries)?;
    }
    Ok(stale.len())
}

/// A check that left something out only adds to the list.
pub fn write(report: &Report, path: &Path) -> Result<()> {
    let entry = |finding: &Finding| Entry {
        file: within_project(&finding.locations[0].file),
        fingerprint: finding.fingerprint.clone(),
        rule: finding.rule,
        severity: finding.severity,
        as_shown: !finding.former_sites.is_empty(),
    };
    let mut entries = if path.exists() {
        read(path)?
    } else {
        Vec::new()
    };
    if report.is_whole() {
        entries.clear();
    }
    entries.extend(report.findings.iter().chain(&report.baselined).map(entry));
    store(path, entries)
}
