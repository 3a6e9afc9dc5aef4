//! `syncwise fix`: tries edits, one on top of another, and keeps those that it can verify.
//!
//! Kernels that share no editable function form separate `groups`. Each has a `task` that proposes one edit after another,
//! and `rounds` compiles the next edits of all tasks together. `verify` decides whether an edit stands.

mod examine;
mod groups;
mod ledger;
mod lineage;
pub mod patch;
mod remembered;
mod report;
mod rounds;
mod task;
pub mod trim;
pub mod unroll;
mod verify;
pub mod write;

pub use remembered::suggest_through_cache;
pub use report::FixReport;

use crate::Result;
use crate::check::{self, CheckOptions};
use crate::findings::{Finding, Report, Suggestion};
use crate::job::Job;
use crate::paths::shown;
use crate::propose::{Changes, real_path};
use crate::session::Session;
use examine::{Project, Unit};
use ledger::Ledger;
use patch::Patch;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use task::{Task, Wanted};

/// `is_unsafe` also accepts repairs that choose a value, or that cannot be verified.
pub fn fix(
    session: &Session,
    paths: &[PathBuf],
    options: &CheckOptions,
    is_unsafe: bool,
) -> Result<FixReport> {
    let jobs = without_aliases(session.jobs(paths)?);
    let report = check::check(session, &jobs, options)?.0;
    let project = Project::new(session, &jobs, options, is_unsafe);
    let ledger = Ledger::new(&report);
    let mut fixed = FixReport::new(&report);
    let (mut changes, mut units) = (Changes::new(), Vec::new());
    for job in jobs_with(&jobs, &report, |_| true) {
        let unit = Unit::open(&project, job)?;
        let tasks = session.in_pool(|| {
            let groups = groups::examine_groups(&unit, &changes, &ledger)?;
            let start = |group| Task::new(&unit, &ledger, group, &changes, Wanted::All);
            Ok(rounds::run(
                &unit,
                &changes,
                groups.into_iter().map(start).collect(),
            ))
        })?;
        let outcomes: Vec<_> = tasks.into_iter().map(Task::finish).collect();
        for outcome in outcomes {
            changes.extend(outcome.changes);
            fixed.add(outcome.repairs, outcome.refusals);
        }
        units.push(unit);
    }
    fixed.add(Vec::new(), ledger.untraced(&fixed, &jobs));
    fixed.set_patches(Patch::all(units.iter().map(|unit| &unit.files), &changes));
    Ok(fixed)
}

/// Gives each finding that has a verified repair a patch of its own.
pub fn suggest(
    session: &Session,
    jobs: &[Job],
    report: &mut Report,
    options: &CheckOptions,
) -> Result<()> {
    let options = CheckOptions {
        explains: false,
        ..options.clone()
    };
    let project = Project::new(session, jobs, &options, false);
    let ledger = Ledger::new(report);
    let mut suggestions: Vec<Option<Suggestion>> = vec![None; report.findings.len()];
    let nothing = Changes::new();
    for job in jobs_with(jobs, report, |finding| finding.repair.is_some()) {
        let unit = Unit::open(&project, job)?;
        let (numbers, tasks) = session.in_pool(|| {
            let (mut numbers, mut tasks) = (Vec::new(), Vec::new());
            for group in groups::examine_groups(&unit, &nothing, &ledger)? {
                let is_open = |number: &usize| {
                    report.findings[*number].repair.is_some() && suggestions[*number].is_none()
                };
                for number in ledger.entries_in(&unit, &group).into_iter().filter(is_open) {
                    numbers.push(number);
                    tasks.push(Task::new(
                        &unit,
                        &ledger,
                        group.clone(),
                        &nothing,
                        Wanted::Only(number),
                    ));
                }
            }
            Ok((numbers, rounds::run(&unit, &nothing, tasks)))
        })?;
        for (number, task) in numbers.into_iter().zip(tasks) {
            suggestions[number] = task.finish().into_suggestion(&unit.files);
        }
    }
    for (finding, suggestion) in report.findings.iter_mut().zip(suggestions) {
        finding.suggestion = suggestion;
    }
    Ok(())
}

/// A symbolic link and its target are one file. The target's own name is kept.
fn without_aliases(jobs: Vec<Job>) -> Vec<Job> {
    let mut distinct: Vec<Job> = Vec::new();
    let mut places: HashMap<PathBuf, Vec<usize>> = HashMap::new();
    for job in jobs {
        let path = real_path(&job.path);
        let same_file = places.entry(path.clone()).or_default();
        match same_file
            .iter()
            .find(|&&place| distinct[place].input.as_ref().ok() == job.input.as_ref().ok())
        {
            Some(&place) if job.path == path => distinct[place] = job,
            Some(_) => {}
            None => {
                same_file.push(distinct.len());
                distinct.push(job);
            }
        }
    }
    distinct
}

/// The source files that have a kernel with a wanted finding.
fn jobs_with<'j>(
    jobs: &'j [Job],
    report: &Report,
    is_wanted: fn(&Finding) -> bool,
) -> Vec<&'j Job> {
    let findings = report.shown(false).filter(|finding| is_wanted(finding));
    let files: HashSet<&str> = findings
        .flat_map(|finding| &finding.owners)
        .map(|(file, _)| file.as_str())
        .collect();
    jobs.iter()
        .filter(|job| job.is_source() && files.contains(shown(&job.path).as_str()))
        .collect()
}
