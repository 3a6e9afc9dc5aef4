//! Names for findings that stay the same when their lines move.
//!
//! Baselines and code scanning services store them, so the recipe may not change without a migration.

use crate::findings::{Finding, FormerSite, Report};
use crate::paths::shown;
use crate::source_text::SourceText;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use syncwise_toolchain::project_root;

pub fn within_project(file: &str) -> String {
    let path = std::path::absolute(file).unwrap_or(file.into());
    let relative = path.strip_prefix(project_root(&path)).unwrap_or(&path);
    relative.to_string_lossy().into()
}

/// What a path that was given covers, as [`within_project`] spells it. A database covers its whole project.
pub fn coverage(given: &Path) -> String {
    let path = given.canonicalize().unwrap_or(given.into());
    if path
        .extension()
        .is_some_and(|extension| extension == "json")
    {
        String::new()
    } else if path.is_dir() {
        let inside = within_project(&path.join("_").to_string_lossy());
        inside
            .trim_end_matches('_')
            .strip_suffix('/')
            .unwrap_or_default()
            .into()
    } else {
        within_project(&path.to_string_lossy())
    }
}

fn without_spaces_and_comments(line: &str) -> String {
    let code = line.split("//").next().unwrap_or_default();
    let parts = code
        .split("/*")
        .map(|part| part.split_once("*/").map_or(part, |(_, after)| after));
    parts.flat_map(str::split_whitespace).collect()
}

/// From the rule, the file, the function, and the line's code.
fn stem(finding: &Finding, file: &str, line: u32) -> String {
    let source = SourceText::of(file);
    let text = source.as_ref().and_then(|source| source.line(line));
    let code = without_spaces_and_comments(text.unwrap_or_default());
    let parts = [
        finding.rule.family().name(),
        &within_project(file),
        &finding.lead.function,
        &code,
    ];
    blake3::hash(parts.join("\0").as_bytes()).to_hex()[..16].into()
}

/// Gives a finding the stem of its fingerprint.
pub fn mark(finding: &mut Finding) {
    let site = &finding.locations[0];
    finding.fingerprint = stem(finding, &site.file, site.line);
    if finding.is_race() {
        let access = finding.lead.chains.first().and_then(|chain| chain.first());
        let (file, line) = access.map_or((site.file.clone(), site.line), |(path, line)| {
            (shown(path), *line)
        });
        finding.former_sites = vec![FormerSite {
            stem: stem(finding, &file, line),
            line,
        }];
    }
}

/// Tells apart findings whose sites read the same, by their order.
pub fn number_fingerprints(report: &mut Report) {
    let mut seen = HashMap::<String, u32>::new();
    let mut findings: Vec<&mut Finding> = report
        .findings
        .iter_mut()
        .chain(&mut report.baselined)
        .collect();
    findings.sort_by_key(|finding| (finding.locations[0].line, finding.rule));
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

/// For each race, the fingerprints of its accesses' own lines, by which release 0.1.0 knew it.
pub fn former_fingerprints(findings: &[Finding]) -> Vec<Vec<String>> {
    let mut lines = HashMap::<&str, BTreeSet<u32>>::new();
    for site in findings.iter().flat_map(|finding| &finding.former_sites) {
        lines.entry(&site.stem).or_default().insert(site.line);
    }
    let numbered = |site: &FormerSite| {
        format!(
            "{}:{}",
            site.stem,
            lines[site.stem.as_str()].range(..=site.line).count()
        )
    };
    findings
        .iter()
        .map(|finding| finding.former_sites.iter().map(numbered).collect())
        .collect()
}
