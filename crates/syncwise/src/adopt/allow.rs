//! Comments of the form `// syncwise: allow(rule) reason`.

use crate::findings::{Allowance, Report};
use std::collections::BTreeSet;

const MARK: &str = "syncwise:";

pub fn allowances(file: &str, bytes: &[u8]) -> Vec<Allowance> {
    let text = String::from_utf8_lossy(bytes);
    if !text.contains(MARK) {
        return Vec::new();
    }
    let lines = || {
        (1..).zip(
            text.lines()
                .map(|line| line.trim_start_matches('\u{feff}').trim()),
        )
    };
    let has_code = |line: &str| {
        let rest = line.strip_prefix("/*").map_or(line, |comment| {
            comment.split_once("*/").map_or("", |(_, rest)| rest)
        });
        !rest.is_empty() && !rest.starts_with("//")
    };
    let read = |(line, text): (u32, &str)| {
        let (before, request) = text.split_once(MARK)?;
        ["//", "/*"]
            .iter()
            .find(|opening| before.trim_end().ends_with(**opening))?;
        let (rule, reason) = request
            .trim_start()
            .strip_prefix("allow")?
            .trim_start()
            .strip_prefix('(')?
            .split_once(')')?;
        Some(Allowance {
            file: file.into(),
            line,
            applies_to: lines()
                .skip(line as usize - 1)
                .find(|(_, text)| has_code(text))
                .map_or(line, |(number, _)| number),
            rule: rule.trim().into(),
            reason: reason
                .split("*/")
                .next()?
                .trim_matches([' ', '\t', ':', '-'])
                .into(),
            used: false,
        })
    };
    lines().filter_map(read).collect()
}

pub fn apply_allowances(report: &mut Report) {
    // PTX and binaries name source files that no compiler listed for us.
    let files: BTreeSet<&str> = report
        .findings
        .iter()
        .flat_map(|finding| &finding.locations)
        .map(|at| at.file.as_str())
        .collect();
    let more: Vec<_> = files
        .into_iter()
        .flat_map(|file| allowances(file, &std::fs::read(file).unwrap_or_default()))
        .collect();
    report.allow_comments.extend(more);
    // A comment on a fault that is set aside is not stale.
    for comment in &mut report.allow_comments {
        comment.used |= report.set_aside.iter().any(|fault| comment.covers(fault));
    }
    for finding in std::mem::take(&mut report.findings) {
        let covering = report
            .allow_comments
            .iter_mut()
            .filter(|comment| comment.covers(&finding));
        let is_allowed = covering.map(|comment| comment.used = true).count() > 0;
        if is_allowed {
            &mut report.allowed
        } else {
            &mut report.findings
        }
        .push(finding);
    }
    report.settle();
}
