//! Compiles, proves and searches one version of a file, and tells which of its findings an earlier version had.

use super::compare::{Comparison, compare};
use crate::Result;
use crate::check::{CheckOptions, Checked, check_kernels};
use crate::findings::{Chain, Finding, Verdict};
use crate::job::Job;
use crate::module::{Module, parse};
use crate::propose::{Candidates, Facts, Version, absorb, proposals};
use crate::session::Session;
use similar::{Algorithm, DiffTag};
use std::path::{Path, PathBuf};
use syncwise_ir::Rule;

pub struct Examination {
    pub version: Version,
    pub kernels: Vec<Checked>,
    /// Each finding, with what to try for it.
    pub findings: Vec<(Finding, Candidates)>,
}

pub fn with_files(version: &Version, newer: &Version) -> Version {
    version
        .iter()
        .filter(|(path, _)| newer.iter().all(|(other, _)| other != path))
        .chain(newer)
        .cloned()
        .collect()
}

pub fn examine(
    session: &Session,
    job: &Job,
    options: &CheckOptions,
    version: Version,
) -> Result<Examination> {
    let mut module = Module::open(session, job, &version)?;
    let ptx = module.take_ptx()?;
    let options = CheckOptions {
        kernel: None,
        keeps_kernels: true,
        ..options.clone()
    };
    let mut kernels: Vec<Checked> = check_kernels(session, &module, &parse(&ptx)?, &options)
        .into_iter()
        .collect::<Result<_>>()?;
    let mut facts = Facts::new();
    kernels
        .iter_mut()
        .for_each(|kernel| absorb(&mut facts, std::mem::take(&mut kernel.facts)));
    let mut findings: Vec<Finding> = kernels
        .iter()
        .flat_map(|kernel| kernel.findings.clone())
        .collect();
    // Mending who meets whom can end a race, and one barrier before the first late access can serve several.
    let turn = |finding: &Finding| {
        let latest = finding
            .lead
            .chains
            .iter()
            .map(|chain| {
                chain
                    .iter()
                    .rev()
                    .map(|(_, line)| *line)
                    .collect::<Vec<_>>()
            })
            .max();
        let needs_only_warp = finding.lead.race.is_some_and(|race| race.within_warp);
        (
            finding.witness.is_none(),
            finding.lead.follows_from_race,
            finding.rule.max(Rule::SkippedBarrier),
            needs_only_warp,
            latest,
        )
    };
    findings.sort_by_cached_key(turn);
    let mut distinct: Vec<(Finding, _)> = Vec::new();
    for finding in findings {
        match distinct.iter_mut().find(|(known, _)| {
            known.rule == finding.rule && known.lead.chains == finding.lead.chains
        }) {
            Some((known, _)) => known.kernels.extend(finding.kernels),
            None => distinct.push((finding.clone(), proposals(&module, &finding, &facts))),
        }
    }
    drop(module);
    Ok(Examination {
        version,
        kernels,
        findings: distinct,
    })
}

impl Examination {
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().map(|(finding, _)| finding)
    }

    fn contents(&self, path: &Path) -> Vec<u8> {
        let replaced = self
            .version
            .iter()
            .find(|(other, _)| other == path)
            .map(|(_, bytes)| bytes.clone());
        replaced
            .or_else(|| std::fs::read(path).ok())
            .unwrap_or_default()
    }

    /// The lines here that a line of a later version came from.
    pub fn origin(
        &self,
        later: &Examination,
        (path, line): &(PathBuf, u32),
    ) -> std::ops::Range<u32> {
        let texts = [self, later].map(|side| side.contents(path));
        let [old, new] = texts.each_ref().map(|text| {
            text.split(|&byte| byte == b'\n')
                .map(<[u8]>::trim_ascii)
                .collect::<Vec<_>>()
        });
        let (row, steps) = (
            *line as usize - 1,
            similar::capture_diff_slices(Algorithm::Patience, &old, &new),
        );
        let rows = steps
            .iter()
            .find(|step| step.new_range().contains(&row))
            .map_or(0..0, |step| match step.tag() {
                DiffTag::Equal => {
                    step.old_range().start + row - step.new_range().start
                        ..step.old_range().start + row - step.new_range().start + 1
                }
                _ => step.old_range(),
            });
        rows.start as u32 + 1..rows.end as u32 + 1
    }

    /// Whether a later version's finding is one of this version's. `depth` limits how many calls must agree too.
    pub fn is_same(
        &self,
        mine: &Finding,
        later: &Examination,
        theirs: &Finding,
        depth: usize,
    ) -> bool {
        let matches = |old: &Chain, new: &Chain| {
            old.iter()
                .zip(new)
                .take(depth)
                .all(|(old, new)| old.0 == new.0 && self.origin(later, new).contains(&old.1))
        };
        let is_known = |new: &Chain| mine.lead.chains.iter().any(|old| matches(old, new));
        mine.rule.family() == theirs.rule.family()
            && if depth > 1 {
                theirs.lead.chains.iter().all(is_known)
            } else {
                theirs.lead.chains.iter().any(is_known)
            }
    }

    pub fn is_new(&self, later: &Examination, finding: &Finding) -> bool {
        !self
            .findings()
            .any(|old| self.is_same(old, later, finding, 1))
    }

    pub fn still_has(&self, finding: &Finding, later: &Examination) -> bool {
        later
            .findings()
            .any(|new| self.is_same(finding, later, new, usize::MAX))
    }

    /// Checks that a later version is no worse: it loses no proof, gains no finding, and gives the same outputs.
    pub fn vet(&self, later: &Examination, budget: u64) -> std::result::Result<Comparison, String> {
        let is_lost = |(old, new): &(&Checked, &Checked)| {
            old.report.verdict == Verdict::Proved && new.report.verdict != Verdict::Proved
        };
        match (
            later.findings().find(|finding| self.is_new(later, finding)),
            self.kernels.iter().zip(&later.kernels).find(is_lost),
        ) {
            (Some(finding), _) => Err(format!("that brings a `{}`", finding.rule)),
            (_, Some((kernel, _))) => {
                Err(format!("`{}` is then no longer proved", kernel.report.name))
            }
            _ => compare(self, later, budget),
        }
    }
}
