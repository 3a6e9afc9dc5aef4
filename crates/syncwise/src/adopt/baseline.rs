//! Fingerprints, and the file that lists those of known findings.
//!
//! Users commit that file, so neither its format nor the fingerprint's recipe may change without a migration.

use crate::findings::{Finding, Report, Severity};
use crate::paths::{read_json, source_text};
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::path::Path;
use syncwise_ir::Rule;
use syncwise_toolchain::{project_root, write_whole};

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
}

fn within_project(file: &str) -> String {
    let path = std::path::absolute(file).unwrap_or(file.into());
    path.strip_prefix(project_root(&path))
        .unwrap_or(&path)
        .to_string_lossy()
        .into()
}

/// From the rule, the file, the function, and the site's code without its spaces and comments.
pub fn fingerprint(finding: &Finding) -> String {
    let site = &finding.locations[0];
    let text = source_text(&site.file).unwrap_or_default();
    let line = text
        .lines()
        .nth((site.line as usize).saturating_sub(1))
        .unwrap_or_default();
    let code = line
        .split("//")
        .next()
        .unwrap_or_default()
        .split("/*")
        .map(|part| part.split_once("*/").map_or(part, |(_, after)| after));
    let code: String = code.flat_map(str::split_whitespace).collect();
    let parts = [
        finding.rule.family().name(),
        &within_project(&site.file),
        &finding.lead.function,
        &code,
    ];
    blake3::hash(parts.join("\0").as_bytes()).to_hex()[..16].into()
}

/// Tells apart findings whose sites read the same, by their order.
pub fn number_fingerprints(report: &mut Report) {
    let mut seen = HashMap::<String, u32>::new();
    let mut findings: Vec<&mut Finding> = report
        .findings
        .iter_mut()
        .chain(&mut report.baselined)
        .collect();
    findings.sort_by_key(|finding| finding.locations[0].line);
    for finding in findings {
        let stem = finding
            .fingerprint
            .split(':')
            .next()
            .unwrap_or_default()
            .to_string();
        let count = seen.entry(stem.clone()).or_default();
        *count += 1;
        finding.fingerprint = format!("{stem}:{count}");
    }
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

/// A known warning that has become an error counts as new.
pub fn apply(report: &mut Report, path: &Path) -> Result<()> {
    let known = read(path)?;
    let is_known = |finding: &mut Finding| {
        known.iter().any(|entry| {
            entry.fingerprint == finding.fingerprint && entry.severity <= finding.severity
        })
    };
    report
        .baselined
        .extend(report.findings.extract_if(.., is_known));
    Ok(())
}

/// A check that left something out only adds to the list.
pub fn write(report: &Report, path: &Path) -> Result<()> {
    let entry = |finding: &Finding| Entry {
        file: within_project(&finding.locations[0].file),
        fingerprint: finding.fingerprint.clone(),
        rule: finding.rule,
        severity: finding.severity,
    };
    let mut findings = if path.exists() {
        read(path)?
    } else {
        Vec::new()
    };
    findings.retain(|_| !report.is_whole());
    findings.extend(report.findings.iter().chain(&report.baselined).map(entry));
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
