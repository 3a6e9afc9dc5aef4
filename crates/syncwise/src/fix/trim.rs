//! `syncwise trim`: removes or weakens the barriers that the race proof shows to be needless.
//!
//! A barrier goes only if it can in every kernel, file and architecture that has it, together with all that went before it.

use super::examine::{Examination, Project, Unit};
use super::lineage::Copies;
use super::patch::Patch;
use super::verify::{Claim, Verdict, verify};
use super::without_aliases;
use crate::check::{self, CheckOptions};
use crate::paths::shown;
use crate::propose::{Changes, real_path};
use crate::session::Session;
use crate::shape::shape_text;
use crate::{Error, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use syncwise_analysis::{Analysis, Change, Launches, Proof};
use syncwise_ir::{Kernel, Value};
use syncwise_source::Liberties;

/// A file and a line in it.
type Place = (PathBuf, u32);

#[derive(Default)]
pub struct Trimmed {
    pub patches: Vec<Patch>,
    /// What was done, and what was verified or stood in the way.
    pub remarks: Vec<String>,
}

/// One kernel's barriers, by where the source has them.
struct User<'a> {
    kernel: &'a Kernel,
    analysis: Analysis<'a>,
    proof: Proof,
    blocks: &'a [[u32; 3]],
    sites: BTreeMap<Place, Vec<Value>>,
}

impl<'a> User<'a> {
    fn new(unit: &Unit, kernel: &'a Kernel, blocks: &'a [[u32; 3]]) -> User<'a> {
        let analysis = Analysis::new(kernel, &[]);
        let mut sites = BTreeMap::<Place, Vec<Value>>::new();
        for &site in analysis.sites() {
            let frames = unit
                .locator
                .user_frames(kernel, kernel.function[site].pos)
                .0;
            if let Some((file, line)) = frames
                .first()
                .and_then(|frame| Some((frame.file?, frame.line)))
            {
                sites
                    .entry((real_path(Path::new(file)), line))
                    .or_default()
                    .push(site);
            }
        }
        User {
            kernel,
            proof: analysis.prove(blocks),
            analysis,
            blocks,
            sites,
        }
    }

    fn allows(&self, chosen: &BTreeMap<Place, Change>) -> bool {
        let of_place = |(place, &change): (&Place, &Change)| {
            self.sites
                .get(place)
                .into_iter()
                .flatten()
                .map(move |&site| (site, change))
        };
        let changes: Vec<(Value, Change)> = chosen.iter().flat_map(of_place).collect();
        let launches = Launches {
            blocks: self.blocks,
            grid: [Some(syncwise_ir::Interval::UNBOUNDED); 3],
            ..Launches::default()
        };
        self.analysis
            .can_trim(&self.proof, launches, &changes)
            .is_ok()
    }

    /// Whether the barriers at a place stand in a function that the kernel calls.
    fn calls_into(&self, place: &Place) -> bool {
        let mut sites = self.sites.get(place).into_iter().flatten();
        sites.any(|&site| self.kernel.frames(self.kernel.function[site].pos).count() > 1)
    }
}

pub fn trim(session: &Session, paths: &[PathBuf], options: &CheckOptions) -> Result<Trimmed> {
    let jobs = without_aliases(session.jobs(paths)?);
    let report = check::check(
        session,
        &jobs,
        &CheckOptions {
            no_search: true,
            kernel: None,
            ..options.clone()
        },
    )?
    .0;
    if let Some(skipped) = report.skipped.first() {
        return Err(Error(format!(
            "nothing is trimmed, since {} cannot be checked: {}",
            skipped.file, skipped.reason
        )));
    }
    if let Some(job) = jobs.iter().find(|job| !job.is_source()) {
        return Err(Error(format!(
            "{}: only CUDA source can be rewritten",
            shown(&job.path)
        )));
    }
    let project = Project::new(session, &jobs, options, false);
    session.in_pool(|| {
        let mut units = Vec::new();
        for job in &jobs {
            let unit = Unit::open(&project, job)?;
            let version = examine(&unit, &Changes::new())?;
            units.push((unit, version));
        }
        let knows_all_callers = report.uninstantiated.is_empty()
            && report.unincluded.is_empty()
            && report.partial.is_empty();
        trim_what_verifies(&units, knows_all_callers)
    })
}

/// Where a file's patch is not verified, its barriers stay, and the others are chosen anew.
fn trim_what_verifies(units: &[(Unit, Examination)], knows_all_callers: bool) -> Result<Trimmed> {
    let (mut staying, mut refusals) = (BTreeSet::new(), Vec::new());
    loop {
        let (chosen, mut remarks) = choose(units, knows_all_callers, &staying);
        let changes = edit(units, &chosen)?;
        let known_refusals = refusals.len();
        for (unit, before) in units {
            let is_read = |(path, _): &&Place| unit.files.get(path).is_some();
            let places: Vec<&Place> = chosen.keys().filter(is_read).collect();
            if places.is_empty() || places.iter().any(|&place| staying.contains(place)) {
                continue;
            }
            let mut own = changes.clone();
            own.retain(|(path, _), _| unit.files.get(path).is_some());
            match verify_in(unit, [before, &examine(unit, &own)?], &own) {
                Ok(facts) => remarks.extend(facts),
                Err(why) => {
                    refusals.push(format!(
                        "{}: its barriers stay, since {why}",
                        shown(&unit.job.path)
                    ));
                    staying.extend(places.into_iter().cloned());
                }
            }
        }
        if refusals.len() == known_refusals {
            return Ok(Trimmed {
                patches: Patch::all(units.iter().map(|(unit, _)| &unit.files), &changes),
                remarks: [refusals, remarks].concat(),
            });
        }
    }
}

fn examine(unit: &Unit, changes: &Changes) -> Result<Examination> {
    unit.build(changes, |build| {
        build.examine(&Vec::from_iter(0..build.kernel_names().len()))
    })?
}

/// Removes what it can in the order of the source, and then weakens what it can of the rest.
fn choose(
    units: &[(Unit, Examination)],
    knows_all_callers: bool,
    staying: &BTreeSet<Place>,
) -> (BTreeMap<Place, Change>, Vec<String>) {
    let (mut users, mut candidates) = (Vec::new(), BTreeSet::new());
    for (unit, version) in units {
        for checked in &version.kernels {
            let Some(kernel) = &checked.kernel else {
                continue;
            };
            let user = User::new(unit, kernel, &checked.blocks);
            let is_editable = |(path, line): &&Place| {
                version
                    .proposer()
                    .with_code(path, |code| Ok(code.can_trim(*line)))
                    == Ok(true)
            };
            candidates.extend(user.sites.keys().filter(is_editable).cloned());
            users.push(user);
        }
    }
    candidates
        .retain(|place| knows_all_callers || !users.iter().any(|user| user.calls_into(place)));
    candidates.retain(|place| !staying.contains(place));
    let (mut chosen, mut remarks) = (BTreeMap::new(), Vec::new());
    for (change, action) in [
        (Change::Remove, "removed the barrier"),
        (Change::WeakenToWarp, "made the barrier `__syncwarp()`"),
    ] {
        for place in &candidates {
            if chosen.contains_key(place) {
                continue;
            }
            chosen.insert(place.clone(), change);
            let concerned = || users.iter().filter(|user| user.sites.contains_key(place));
            if !concerned().all(|user| user.allows(&chosen)) {
                chosen.remove(place);
                continue;
            }
            let blocks: BTreeSet<String> = concerned()
                .flat_map(|user| user.blocks)
                .map(|&block| shape_text(block))
                .collect();
            let shapes = if blocks.is_empty() {
                String::new()
            } else {
                format!(", for a block of {}", Vec::from_iter(blocks).join(" or "))
            };
            remarks.push(format!(
                "{}:{}: {action}: the proof keeps every pair that it ordered apart{shapes}",
                shown(&place.0),
                place.1
            ));
        }
    }
    (chosen, remarks)
}

fn edit(units: &[(Unit, Examination)], chosen: &BTreeMap<Place, Change>) -> Result<Changes> {
    let mut by_file = BTreeMap::<&Path, Vec<(u32, bool)>>::new();
    for ((path, line), &change) in chosen {
        by_file
            .entry(path)
            .or_default()
            .push((*line, change == Change::WeakenToWarp));
    }
    let mut changes = Changes::new();
    for (path, lines) in by_file {
        let Some((unit, version)) = units
            .iter()
            .find(|(unit, _)| unit.files.get(path).is_some())
        else {
            continue;
        };
        let proposal = version
            .proposer()
            .with_code(path, |code| Ok(code.trimmed(&lines)))
            .map_err(Error)?;
        let made = unit.files.changes_by(path, &proposal);
        changes.extend(made.ok_or_else(|| {
            Error(format!(
                "{}: the code around a barrier cannot be followed",
                shown(path)
            ))
        })?);
    }
    Ok(changes)
}

/// What was verified, or why nothing was.
fn verify_in(
    unit: &Unit,
    versions: [&Examination; 2],
    changes: &Changes,
) -> std::result::Result<Vec<String>, String> {
    match verify(&Claim {
        unit,
        versions,
        changes: [Changes::new(), changes.clone()],
        target: None,
        liberties: Liberties {
            drops_barriers: true,
            ..Liberties::default()
        },
        copies: Copies::Apart,
    }) {
        Verdict::Verified(facts) => Ok(facts
            .iter()
            .map(|fact| format!("verified: {fact}"))
            .collect()),
        Verdict::Unverifiable(why) => Err(format!("the patch cannot be verified: {why}")),
        Verdict::Refuted(why) | Verdict::CrossesBlocks(why) => Err(why),
        Verdict::ChoosesValue => Err("the patch would choose a value".into()),
    }
}
