//! Follows lines, and the findings on them, from one version of the files to another.

use super::examine::Examination;
use crate::findings::{Chain, Finding};
use crate::propose::{File, Files, PartId};
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices};
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use syncwise_ir::Rule;
use syncwise_replay::Side;

fn trimmed_lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes
        .split(|&byte| byte == b'\n')
        .map(<[u8]>::trim_ascii)
        .collect()
}

fn diff([old, new]: [&File; 2], part: usize) -> Vec<DiffOp> {
    let [old, new] = [old, new].map(|file| trimmed_lines(&file.parts()[part].bytes));
    capture_diff_slices(Algorithm::Patience, &old, &new)
}

/// The lines of the earlier version that a line of the later one came from. Empty for an added line.
pub fn origin(earlier: &Files, later: &Files, path: &Path, line: u32) -> Range<u32> {
    let (Some(old), Some(new)) = (earlier.get(path), later.get(path)) else {
        return line..line + 1;
    };
    let Some(&part) = (!std::ptr::eq(old, new))
        .then(|| new.parts_at(line))
        .as_ref()
        .and_then(|parts| parts.first())
    else {
        return line..line + 1;
    };
    let row = (line - new.parts()[part].lines.start()) as usize;
    let rows = match diff([old, new], part)
        .into_iter()
        .find(|step| step.new_range().contains(&row))
    {
        Some(DiffOp::Equal {
            old_index,
            new_index,
            ..
        }) => old_index + row - new_index..old_index + row - new_index + 1,
        Some(step) => step.old_range(),
        None => 0..0,
    };
    let first = old.parts()[part].lines.start();
    first + rows.start as u32..first + rows.end as u32
}

/// How the copies of a line count towards coverage.
#[derive(Clone, Copy, PartialEq)]
pub enum Copies {
    Apart,
    /// As one line, for a rewrite whose job is to make copies.
    Together,
}

/// Each line that an edit changes, on either side, with the line that it counts as.
pub type ChangedLines = HashMap<(Side, PathBuf, u32), u32>;

pub fn changed_lines(
    earlier: &Files,
    later: &Files,
    parts: &[PartId],
    copies: Copies,
) -> ChangedLines {
    let mut changed = ChangedLines::new();
    for (path, number) in parts {
        let (Some(old), Some(new)) = (earlier.get(path), later.get(path)) else {
            continue;
        };
        let steps = diff([old, new], *number);
        for (side, file) in [(Side::Original, old), (Side::Patched, new)] {
            let part = &file.parts()[*number];
            let lines = trimmed_lines(&part.bytes);
            let differing = steps.iter().filter(|step| step.tag() != DiffTag::Equal);
            let rows: Vec<usize> = differing
                .flat_map(|step| {
                    if side == Side::Original {
                        step.old_range()
                    } else {
                        step.new_range()
                    }
                })
                .collect();
            for &row in &rows {
                let first_copy = rows
                    .iter()
                    .find(|&&other| copies == Copies::Together && lines[other] == lines[row]);
                let [line, counted] =
                    [row, *first_copy.unwrap_or(&row)].map(|row| part.lines.start() + row as u32);
                changed.insert((side, path.clone(), line), counted);
            }
        }
    }
    changed
}

impl Examination {
    /// Whether a later version's chain of calls is one of this version's, as far as `depth` links.
    fn is_same_chain(&self, old: &Chain, later: &Examination, new: &Chain, depth: usize) -> bool {
        let is_same_link =
            |((old_path, old_line), (path, line)): (&(PathBuf, u32), &(PathBuf, u32))| {
                old_path == path
                    && origin(&self.files, &later.files, path, *line).contains(old_line)
            };
        old.iter().zip(new).take(depth).all(is_same_link)
    }

    /// Whether a later version's fault is at the very site, or between the very accesses, of a finding here.
    pub fn is_same_fault(
        &self,
        finding: &Finding,
        later: &Examination,
        rule: Rule,
        chains: &[Chain],
    ) -> bool {
        let is_same = |old, new| self.is_same_chain(old, later, new, usize::MAX);
        finding.rule.family() == rule.family()
            && match (&finding.lead.chains[..], chains) {
                ([a, b], [c, d]) => {
                    (is_same(a, c) && is_same(b, d)) || (is_same(a, d) && is_same(b, c))
                }
                ([a, ..], [c, ..]) => is_same(a, c),
                _ => false,
            }
    }

    /// The place of a finding of this version among those of a later one.
    pub fn survivor(&self, finding: &Finding, later: &Examination) -> Option<usize> {
        later
            .findings
            .iter()
            .position(|new| self.is_same_fault(finding, later, new.rule, &new.lead.chains))
    }

    /// Whether a later version's finding shares a line with one here. Mending one pair of accesses may uncover another.
    pub fn is_related(&self, old: &Finding, later: &Examination, new: &Finding) -> bool {
        let shares_line = |chain: &Chain| {
            old.lead
                .chains
                .iter()
                .any(|known| self.is_same_chain(known, later, chain, 1))
        };
        // A fault that does no harm must not vouch for one that does.
        let is_no_worse = old.severity <= new.severity
            || old.lead.race.is_none_or(|race| !race.has_equal_values());
        old.rule.family() == new.rule.family()
            && is_no_worse
            && new.lead.chains.iter().any(shares_line)
    }

    /// The place of a later version's first finding that this version did not have.
    pub fn first_new_finding(&self, later: &Examination) -> Option<usize> {
        later.findings.iter().position(|new| {
            !self
                .findings
                .iter()
                .any(|old| self.is_related(old, later, new))
        })
    }
}
