//! `syncwise fix`: tries edits, one on top of another, and keeps those that it can verify.

mod compare;
mod examine;
pub mod patch;
pub mod unroll;

use crate::Result;
use crate::check::{self, CheckOptions};
use crate::findings::{self, Edit, Finding, Location, Report, Role, Severity, Skipped, Suggestion};
use crate::job::Job;
use crate::module::Module;
use crate::paths::{shown, tidy};
use crate::session::Session;

use crate::propose::Version;
use examine::{Examination, examine, with_files};
use patch::Patch;
use serde::Serialize;
use std::collections::HashMap;
use std::path::PathBuf;
use syncwise_ir::Rule;

/// Compilations to spend on one finding.
const MAX_TRIES: usize = 14;
/// How many edits one repair may be made of.
const MAX_STEPS: usize = 4;

#[derive(Default, Serialize)]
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
    pub verified: Vec<String>,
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

struct Mender<'a> {
    session: &'a Session,
    options: &'a CheckOptions,
    may_choose_values: bool,
    /// Each job, with the user's files that it reads.
    jobs: Vec<(&'a Job, Vec<PathBuf>)>,
    tries: usize,
}

/// An edit in progress: what it started from, the finding that it is for, and what it has done so far.
#[derive(Clone)]
struct Attempt<'a> {
    job: &'a Job,
    base: &'a Examination,
    target: &'a Finding,
    actions: Vec<String>,
    chooses_value: bool,
}

type Verified = std::result::Result<(Examination, String, Vec<String>), String>;

pub fn fix(
    session: &Session,
    paths: &[PathBuf],
    options: &CheckOptions,
    may_choose_values: bool,
) -> Result<FixReport> {
    let jobs = session.jobs(paths)?;
    mend(
        session,
        &jobs,
        &check::check(session, &jobs, options)?.0,
        options,
        may_choose_values,
    )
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
    let mut alone = Report {
        kernels: report.kernels.clone(),
        skipped: report.skipped.clone(),
        ..Report::default()
    };
    for finding in report
        .findings
        .iter_mut()
        .filter(|finding| finding.repair.is_some())
    {
        alone.findings = vec![finding.clone()];
        let fixed = mend(session, jobs, &alone, &options, false)?;
        let actions: Vec<&str> = fixed
            .repairs
            .iter()
            .map(|repair| repair.action.as_str())
            .collect();
        finding.suggestion = fixed
            .repairs
            .last()
            .filter(|_| fixed.refusals.is_empty())
            .map(|repair| Suggestion {
                action: actions.join(", then "),
                verified: repair.verified.clone(),
                diff: fixed
                    .patches
                    .iter()
                    .map(|patch| String::from_utf8_lossy(&patch.diff()).into_owned())
                    .collect(),
                edits: fixed.edits.clone(),
            });
    }
    Ok(())
}

fn mend(
    session: &Session,
    jobs: &[Job],
    report: &Report,
    options: &CheckOptions,
    may_choose_values: bool,
) -> Result<FixReport> {
    let mut fixed = FixReport {
        version: findings::VERSION,
        skipped: report.skipped.clone(),
        ..FixReport::default()
    };
    let is_skipped = |job: &&Job| {
        report
            .skipped
            .iter()
            .any(|skipped| skipped.file == shown(&job.path))
    };
    let (mut originals, mut readers) = (HashMap::new(), Vec::new());
    for job in jobs.iter().filter(|job| {
        !report.findings.is_empty()
            && !is_skipped(job)
            && report
                .kernels
                .iter()
                .any(|kernel| kernel.file == shown(&job.path))
    }) {
        let files: Vec<_> = Module::open(session, job, &[])?
            .user_files()
            .map(|(path, bytes)| (tidy(&path), bytes))
            .collect();
        readers.push((job, files.iter().map(|(path, _)| path.clone()).collect()));
        originals.extend(files);
    }
    let mut mender = Mender {
        session,
        options,
        may_choose_values,
        jobs: readers.clone(),
        tries: 0,
    };
    let mut version = Version::new();
    for (job, _) in readers {
        let has_finding = |name: &String| {
            report
                .kernels
                .iter()
                .any(|kernel| kernel.name == *name && kernel.file == shown(&job.path))
        };
        if report
            .findings
            .iter()
            .any(|finding| !finding.toolkit && finding.kernels.iter().any(has_finding))
        {
            version =
                session.in_pool(|| mender.mend_job(job, version.clone(), report, &mut fixed))?;
        }
    }
    let patch = |(path, new): (PathBuf, Vec<u8>)| Patch {
        old: originals.remove(&path).unwrap_or_default(),
        path,
        new,
    };
    fixed.patches = version.into_iter().map(patch).collect();
    fixed.edits = fixed.patches.iter().flat_map(Patch::edits).collect();
    Ok(fixed)
}

impl Mender<'_> {
    fn mend_job(
        &mut self,
        job: &Job,
        version: Version,
        report: &Report,
        fixed: &mut FixReport,
    ) -> Result<Version> {
        let disk = Examination {
            version: Version::new(),
            kernels: Vec::new(),
            findings: Vec::new(),
        };
        let mut current = examine(self.session, job, self.options, version)?;
        // The report's own finding, which is missing where the user has allowed or filtered it.
        let reported = |state: &Examination, finding: &Finding| {
            let site = finding.lead.chains.first().and_then(|chain| chain.first());
            let lines = site.map_or(
                finding.locations[0].line..finding.locations[0].line + 1,
                |site| disk.origin(state, site),
            );
            let is_it = |at: &Location| {
                at.file == finding.locations[0].file
                    && lines.contains(&at.line)
                    && matches!(at.role, Role::Site | Role::Other)
            };
            let akin = || {
                report
                    .findings
                    .iter()
                    .filter(|known| known.rule.family() == finding.rule.family())
            };
            akin()
                .find(|known| is_it(&known.locations[0]))
                .or_else(|| akin().find(|known| known.locations.iter().any(is_it)))
        };
        let mut refused: Vec<(usize, String)> = Vec::new();

        while let Some((place, (target, _))) =
            current
                .findings
                .iter()
                .enumerate()
                .find(|(place, (finding, _))| {
                    refused.iter().all(|(other, _)| other != place)
                        && reported(&current, finding).is_some()
                })
        {
            self.tries = 0;
            let attempt = Attempt {
                job,
                base: &current,
                target,
                actions: Vec::new(),
                chooses_value: false,
            };
            let result = match target.witness {
                Some(_) => self.attempt(&attempt, &current, place),
                None => Err(
                    "no launch was found that shows it, so a repair could not be verified: check the condition by hand"
                        .into(),
                ),
            };
            match result {
                Err(reason) => refused.push((place, reason)),
                Ok((next, action, verified)) => {
                    let gone = current
                        .findings()
                        .filter(|finding| !current.still_has(finding, &next))
                        .filter_map(|finding| reported(&current, finding));
                    let mut mends: Vec<_> = gone
                        .map(|finding| Mended {
                            rule: finding.rule,
                            location: finding.locations[0].clone(),
                        })
                        .collect();
                    mends.dedup();
                    fixed.repairs.push(Repair {
                        action,
                        mends,
                        verified,
                    });
                    (current, refused) = (next, Vec::new());
                }
            }
        }
        for (place, reason) in refused {
            let finding = &current.findings[place].0;
            let finding = reported(&current, finding).unwrap_or(finding);
            if !fixed
                .refusals
                .iter()
                .any(|known| finding.is_at(known.rule, &known.location))
            {
                fixed.refusals.push(Refusal {
                    rule: finding.rule,
                    severity: finding.severity,
                    location: finding.locations[0].clone(),
                    reason,
                });
            }
        }
        Ok(current.version)
    }

    /// Tries each proposal for a finding of `current`, and mends in turn what that brings in.
    fn attempt(&mut self, attempt: &Attempt, current: &Examination, place: usize) -> Verified {
        let (finding, proposals) = &current.findings[place];
        let mut first_objection = None;
        for proposal in proposals.as_ref().map_err(String::clone)? {
            if finding.rule == Rule::UninitShared && !self.may_choose_values {
                return Err(needs_unsafe(&proposal.action));
            } else if self.tries >= MAX_TRIES {
                break;
            }
            self.tries += 1;
            let mut attempt = Attempt {
                chooses_value: attempt.chooses_value || proposal.chooses_value,
                ..attempt.clone()
            };
            attempt.actions.push(proposal.action.clone());
            match self.judge(&attempt, with_files(&current.version, &proposal.files)) {
                Ok(verified) => return Ok(verified),
                Err(objection) => first_objection = first_objection.or(Some(objection)),
            }
        }
        Err(first_objection.unwrap_or("too many edits were tried: make the change by hand".into()))
    }

    fn judge(&mut self, attempt: &Attempt, version: Version) -> Verified {
        let (base, action) = (attempt.base, attempt.actions.join(", then "));
        let failed = |why: &str| format!("tried to {action}, but {why}; make the change by hand");
        let next = examine(self.session, attempt.job, self.options, version)
            .map_err(|error| failed(&first_lines(&error.0)))?;
        if let Some(place) = next
            .findings()
            .position(|finding| base.is_new(&next, finding))
        {
            let brings = failed(&format!("that brings a `{}`", next.findings[place].0.rule));
            return match attempt.actions.len() < MAX_STEPS {
                true => self.attempt(attempt, &next, place).map_err(|why| {
                    if why.contains("--unsafe") {
                        why
                    } else {
                        brings
                    }
                }),
                false => Err(brings),
            };
        } else if base.still_has(attempt.target, &next) {
            // Threads may be split both in a function and in its caller.
            let again = next
                .findings()
                .position(|finding| base.is_same(attempt.target, &next, finding, usize::MAX));
            let again = again.filter(|_| {
                attempt.target.rule <= Rule::SkippedBarrier && attempt.actions.len() < MAX_STEPS
            });
            return again
                .ok_or(())
                .and_then(|place| self.attempt(attempt, &next, place).map_err(drop))
                .map_err(|()| failed("the finding stays"));
        }
        let comparison = base
            .vet(&next, self.options.budget)
            .map_err(|why| failed(&why))?;
        let chooses_value = attempt.chooses_value && !comparison.ignores_padding();
        if chooses_value && !self.may_choose_values {
            return Err(needs_unsafe(&action));
        }
        self.check_other_readers(attempt.job, &base.version, &next.version)
            .map_err(|why| failed(&why))?;
        let mut verified =
            vec!["it compiles in every instance, the finding is gone, and none is new".to_string()];
        verified.extend(comparison.describe());
        verified.extend(chooses_value.then(|| {
            "it supplies zeros that the source does not state: check that they are right".into()
        }));
        Ok((next, action, verified))
    }

    /// An edited header, or a file built for several architectures, must suit all that read it.
    fn check_other_readers(
        &self,
        job: &Job,
        old: &Version,
        new: &Version,
    ) -> std::result::Result<(), String> {
        let is_edited = |path: &PathBuf| {
            new.iter()
                .any(|entry| entry.0 == *path && !old.contains(entry))
        };
        for (other, _) in self
            .jobs
            .iter()
            .filter(|(other, files)| !std::ptr::eq(*other, job) && files.iter().any(is_edited))
        {
            let [old, new] = [old, new].map(|version| {
                examine(self.session, other, self.options, version.clone())
                    .map_err(|error| first_lines(&error.0))
            });
            old?.vet(&new?, self.options.budget)
                .map_err(|why| format!("in {}, {why}", shown(&other.path)))?;
        }
        Ok(())
    }
}

fn needs_unsafe(action: &str) -> String {
    format!("the repair must choose a value; with --unsafe it will {action}")
}

fn first_lines(message: &str) -> String {
    message.lines().take(2).collect::<Vec<_>>().join(" ")
}
