//! Comments of the form `// syncwise: allow(rule) reason`.

use crate::findings::{Allowance, Finding, Report};
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use syncwise_toolchain::read_regular;

const MARK: &str = "syncwise:";

pub fn allowances(file: &str, bytes: &[u8]) -> Vec<Allowance> {
    let text = String::from_utf8_lossy(bytes);
    if !text.contains(MARK) {
        return Vec::new();
    }
    let lines: Vec<&str> = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
        .collect();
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
            applies_to: line
                + lines[line as usize - 1..]
                    .iter()
                    .position(|text| has_code(text))
                    .unwrap_or(0) as u32,
            rule: rule.trim().into(),
            reason: reason
                .split("*/")
                .next()?
                .trim_matches([' ', '\t', ':', '-'])
                .into(),
            used: false,
        })
    };
    (1..).zip(lines.iter().copied()).filter_map(read).collect()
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
        .flat_map(|file| allowances(file, &read_regular(Path::new(file)).unwrap_or_default()))
        .collect();
    report.allow_comments.extend(more);
    let comments = &mut report.allow_comments;
    let mut by_line = HashMap::<(String, u32), Vec<usize>>::new();
    for (index, comment) in comments.iter().enumerate() {
        by_line
            .entry((comment.file.clone(), comment.applies_to))
            .or_default()
            .push(index);
    }
    let mut use_comments = |finding: &Finding| {
        let nearby = finding
            .locations
            .iter()
            .filter_map(|at| by_line.get(&(at.file.clone(), at.line)));
        let covering: Vec<usize> = nearby
            .flatten()
            .copied()
            .filter(|&index| comments[index].covers(finding))
            .collect();
        covering
            .iter()
            .for_each(|&index| comments[index].used = true);
        !covering.is_empty()
    };
    // A comment on a fault that is set aside is not stale.
    for fault in &report.set_aside {
        use_comments(fault);
    }
    report.allowed.extend(
        report
            .findings
            .extract_if(.., |finding| use_comments(finding)),
    );
    report.settle();
}
