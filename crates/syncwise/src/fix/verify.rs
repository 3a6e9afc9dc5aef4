//! Decides whether an edit stands: in every kernel and every file that it touches, and by replaying each thread.

use super::examine::{Build, Examination, Unit};
use super::groups::users_of;
use super::lineage::{ChangedLines, Copies, changed_lines, origin};
use crate::check::{Checked, chain};
use crate::findings::{self, Finding, Remedy, Role};
use crate::job::Job;
use crate::paths::shown;
use crate::propose::{Changes, PartId, real_path};
use crate::shape::shape_text;
use crate::words::counted;
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use syncwise_ir::{Frame, Kernel, Pos};
use syncwise_replay::{
    Allowances, Coverage, Difference, Evidence, Gap, Rejection, Request, Side, Step, is_same_code,
};
use syncwise_sim::{Fault, Launch, Outcome};
use syncwise_source::Liberties;

/// A larger kernel needs more steps to run at all.
const INSTRUCTIONS_PER_BUDGET: usize = 2000;

/// That an edit changes nothing but what it is meant to.
pub struct Claim<'a> {
    pub unit: &'a Unit<'a>,
    /// The kernels that the edit can touch, before and after it.
    pub versions: [&'a Examination; 2],
    /// What makes each version out of the files that were given.
    pub changes: [Changes; 2],
    /// The finding that it must end.
    pub target: Option<&'a Finding>,
    pub liberties: Liberties,
    pub copies: Copies,
}

pub enum Verdict {
    /// With the facts that hold.
    Verified(Vec<String>),
    /// The threads do as before, but the result depends on zeros that the edit supplies. Only `--unsafe` accepts that.
    ChoosesValue,
    /// Nothing speaks against it, but it was not fully put to the test.
    Unverifiable(String),
    Refuted(String),
    /// The accesses still race between blocks, so no other place for a barrier is worth trying.
    CrossesBlocks(String),
}

/// The evidence of all kernels together.
#[derive(Default)]
struct Tally {
    launches: usize,
    threads: u64,
    same_outputs: usize,
    original_lacks_values: bool,
    coverage: Coverage,
    /// Why some kernel could not be replayed.
    obstacle: Option<String>,
    crosses_blocks: bool,
}

/// Two versions of one file's kernels.
struct Comparison<'a> {
    claim: &'a Claim<'a>,
    unit: &'a Unit<'a>,
    versions: [&'a Examination; 2],
    changed: ChangedLines,
}

pub fn verify(claim: &Claim) -> Verdict {
    let [before, after] = &claim.changes;
    let edited = after
        .iter()
        .filter(|(part, text)| before.get(*part) != Some(*text));
    let parts: Vec<PartId> = edited.map(|(part, _)| part.clone()).collect();
    let mut tally = Tally::default();
    if let Err(why) = Comparison::new(claim, claim.unit, claim.versions, &parts).run(&mut tally) {
        return match tally.crosses_blocks {
            true => Verdict::CrossesBlocks(format!(
                "{why}, between blocks, which no block barrier orders"
            )),
            false => Verdict::Refuted(why),
        };
    }
    // An edited header, or a file built for several architectures, must suit all that read it.
    let paths: Vec<&Path> = parts.iter().map(|(path, _)| path.as_path()).collect();
    for job in claim.unit.project.other_readers(claim.unit.job, &paths) {
        if let Err(why) = compare_reader(claim, job, &parts, &mut tally) {
            return Verdict::Refuted(format!("in {}, {why}", shown(&job.path)));
        }
    }
    tally.verdict(claim)
}

fn compare_reader(
    claim: &Claim,
    job: &Job,
    parts: &[PartId],
    tally: &mut Tally,
) -> Result<(), String> {
    let examine_both = |unit: &Unit| {
        let users = |build: &Build| users_of(build, &parts.iter().cloned().collect());
        let before = unit.build(&claim.changes[0], |build| build.examine(&users(build)))??;
        let after = unit.build(&claim.changes[1], |build| build.examine(&before.numbers))??;
        crate::Result::Ok([before, after])
    };
    let summary = |error: crate::Error| error.0.lines().take(2).collect::<Vec<_>>().join(" ");
    let unit = Unit::open(claim.unit.project, job).map_err(summary)?;
    let [before, after] = examine_both(&unit).map_err(summary)?;
    Comparison::new(claim, &unit, [&before, &after], parts).run(tally)
}

/// A condition on the block's shape that only the patched kernel needs. One that had no proof has nothing to compare with.
fn new_requirement<'c>(old: &Checked, new: &'c Checked) -> Option<&'c String> {
    let mut conditions = new.report.requires.iter().filter(|_| old.has_proof);
    conditions.find(|condition| !old.report.requires.contains(condition))
}

fn shape(launch: &Launch) -> String {
    format!(
        "a grid of {} and a block of {}",
        shape_text(launch.grid),
        shape_text(launch.block)
    )
}

impl<'a> Comparison<'a> {
    fn new(
        claim: &'a Claim<'a>,
        unit: &'a Unit<'a>,
        versions: [&'a Examination; 2],
        parts: &[PartId],
    ) -> Comparison<'a> {
        let changed = changed_lines(&versions[0].files, &versions[1].files, parts, claim.copies);
        Comparison {
            claim,
            unit,
            versions,
            changed,
        }
    }

    fn run(&self, tally: &mut Tally) -> Result<(), String> {
        let [before, after] = self.versions;
        if let Some(place) = before.first_new_finding(after) {
            return Err(format!("that brings a `{}`", after.findings[place].rule));
        }
        for (old, new) in before.kernels.iter().zip(&after.kernels) {
            if old.report.verdict == findings::Verdict::Proved
                && new.report.verdict != findings::Verdict::Proved
            {
                let reason = new
                    .report
                    .doubt
                    .as_ref()
                    .map_or(String::new(), |at| format!(" ({})", at.label));
                return Err(format!(
                    "`{}` is then no longer proved{reason}",
                    old.report.name
                ));
            }
            if let Some(condition) = new_requirement(old, new) {
                return Err(format!(
                    "`{}` is then proved only if {condition}",
                    old.report.name
                ));
            }
            if let (Some(original), Some(patched)) = (&old.kernel, &new.kernel)
                && !is_same_code(original, patched)
            {
                self.compare_kernel([old, new], [original, patched], tally)?;
            }
        }
        Ok(())
    }

    fn compare_kernel(
        &self,
        [old, new]: [&Checked; 2],
        kernels: [&Kernel; 2],
        tally: &mut Tally,
    ) -> Result<(), String> {
        let name = &old.report.name;
        let evidence = match self.replay([old, new], kernels) {
            Ok(evidence) => evidence,
            Err(Rejection::Refuted { difference, launch }) => {
                return Err(format!(
                    "in `{name}` with {}, {}",
                    shape(&launch),
                    self.describe(&difference, kernels)
                ));
            }
            Err(Rejection::Unmodelled(pos)) => {
                let place = self.place(Side::Patched, kernels[1], pos);
                tally
                    .obstacle
                    .get_or_insert(format!("an instruction at {place} is not modelled"));
                return Ok(());
            }
        };
        if let Some((fault, launch)) = evidence
            .faults
            .iter()
            .find(|(fault, _)| self.seems_mended(kernels[1], fault))
        {
            tally.crosses_blocks = fault.race().is_some_and(|race| race.crosses_blocks);
            return Err(format!("the fault stays with {}", shape(launch)));
        }
        // A hang may stay for a later repair to end, and an edit that mends nothing need not end it.
        let is_repair = self.claim.target.is_some();
        let is_beyond_repair = |finding: &Finding| matches!(finding.lead.remedy, Remedy::ByHand(_));
        let hangs = |finding: &&Finding| {
            finding
                .witness
                .as_ref()
                .is_some_and(|witness| witness.outcome == Outcome::Hang.name())
        };
        let mut hanging = new.findings.iter().filter(hangs);
        if let Some(finding) = hanging
            .find(|finding| is_repair && finding.rule.is_convergence() && is_beyond_repair(finding))
        {
            return Err(format!("`{name}` still hangs, with a `{}`", finding.rule));
        }
        let is_explained = !is_repair
            || new
                .findings
                .iter()
                .any(|finding| finding.rule.is_convergence());
        if let Some(launch) = evidence.hang.as_ref().filter(|_| !is_explained) {
            return Err(format!("`{name}` then hangs with {}", shape(launch)));
        }
        if evidence.launches == 0 {
            tally
                .obstacle
                .get_or_insert(format!("no launch of `{name}` could be run to its end"));
        }
        tally.add(evidence);
        Ok(())
    }

    fn replay(
        &self,
        [old, new]: [&Checked; 2],
        [original, patched]: [&Kernel; 2],
    ) -> Result<Evidence, Rejection> {
        let paths: RefCell<HashMap<String, PathBuf>> = RefCell::default();
        let changed_line = |side, frame: &Frame| {
            let file = frame.file?;
            let path = paths
                .borrow_mut()
                .entry(file.into())
                .or_insert_with(|| real_path(Path::new(file)))
                .clone();
            self.changed.get(&(side, path, frame.line)).copied()
        };
        let is_in_library = |pos| {
            let file = patched.frames(pos).next().and_then(|frame| frame.file);
            file.is_some_and(|file| {
                self.unit
                    .files
                    .get(&real_path(Path::new(file)))
                    .is_none_or(|file| !file.may_edit)
            })
        };
        let sites = &old.report.launches;
        let is_open =
            |axis: usize| sites.is_empty() || sites.iter().any(|site| site.grid[axis].is_none());
        let liberties = self.claim.liberties;
        syncwise_replay::verify(&Request {
            original,
            patched,
            seeds: &[&old.launches[..], &new.launches].concat(),
            open_axes: [0, 1, 2].map(is_open),
            changed_line: &changed_line,
            allowances: Allowances {
                narrower_masks: liberties.narrows_masks,
                zero_fill: liberties.fills_with_zeros,
                fewer_barriers: liberties.drops_barriers,
                spare_threads_in: liberties.pads_library_call.then_some(&is_in_library),
            },
            budget: self.unit.project.options.budget
                * (1 + patched.function.insts.len() / INSTRUCTIONS_PER_BUDGET) as u64,
        })
    }

    /// Whether a fault is one of those that the search found before the edit, and no longer finds.
    fn seems_mended(&self, patched: &Kernel, fault: &Fault) -> bool {
        let sites =
            std::iter::once(fault.site).chain(fault.other.filter(|_| fault.race().is_some()));
        let chains: Vec<_> = sites
            .map(|site| chain(&self.unit.locator, patched, patched.function[site].pos))
            .collect();
        let is_harmless = fault.race().is_some_and(|race| race.has_equal_values());
        let [before, after] = self.versions;
        let mut ended = before
            .findings
            .iter()
            .filter(|finding| before.survivor(finding, after).is_none());
        !is_harmless
            && ended.any(|finding| before.is_same_fault(finding, after, fault.rule, &chains))
    }

    /// A line of either version, as the file that was given numbers it.
    fn given_line(&self, side: Side, file: &str, line: u32) -> String {
        let version = self.versions[usize::from(side == Side::Patched)];
        let lines = origin(
            &self.unit.files,
            &version.files,
            &real_path(Path::new(file)),
            line,
        );
        format!("{}:{}", shown(Path::new(file)), lines.start)
    }

    fn place(&self, side: Side, kernel: &Kernel, pos: Pos) -> String {
        let at = self.unit.locator.place(kernel, pos, "", Role::Site);
        self.given_line(side, &at.file, at.line)
    }

    fn describe(&self, difference: &Difference, kernels: [&Kernel; 2]) -> String {
        let step = |side, kernel, step: &Option<Step>| match step {
            Some(step) => format!("{} at {}", step.action, self.place(side, kernel, step.pos)),
            None => "is done".into(),
        };
        match difference {
            Difference::Thread {
                thread,
                original,
                patched,
                ..
            } => format!(
                "thread {thread} then {} where the original {}",
                step(Side::Patched, kernels[1], patched),
                step(Side::Original, kernels[0], original)
            ),
            Difference::Mask(pos) => format!(
                "the mask at {} then leaves out a lane that makes the call",
                self.place(Side::Original, kernels[0], *pos)
            ),
            Difference::Outputs => "the outputs change".into(),
            Difference::DividesByZero => "a thread then divides by zero".into(),
        }
    }
}

impl Tally {
    fn add(&mut self, evidence: Evidence) {
        self.launches += evidence.launches;
        self.threads += evidence.threads;
        self.same_outputs += evidence.same_outputs;
        self.original_lacks_values |= evidence.original_lacks_values;
        self.coverage.absorb(evidence.coverage);
    }

    fn verdict(self, claim: &Claim) -> Verdict {
        let padding_matters = claim.liberties.pads_library_call
            && (self.original_lacks_values || self.same_outputs == 0);
        let chooses_value = claim.liberties.fills_with_zeros || padding_matters;
        if chooses_value && !claim.unit.project.is_unsafe {
            return Verdict::ChoosesValue;
        }
        let gap = self
            .coverage
            .first_gap()
            .map(|gap| describe_gap(claim, &gap));
        if let Some(why) = self.obstacle.or(gap) {
            return Verdict::Unverifiable(why);
        }
        let mut facts = vec![match claim.target {
            Some(_) => {
                "it compiles in every instance, the finding is gone, and none is new".to_string()
            }
            None => "it compiles in every instance, and no finding is new".to_string(),
        }];
        facts.push(match self.launches {
            0 => "it compiles to the same instructions".into(),
            launches => format!(
                "each of {} does what it did before, in {} that run every changed line",
                counted(self.threads as usize, "thread"),
                if launches == 1 {
                    "1 launch".into()
                } else {
                    format!("{launches} launches")
                }
            ),
        });
        if self.same_outputs > 0 {
            facts.push(format!(
                "the outputs are those of {} where the original has a result",
                counted(self.same_outputs, "run")
            ));
        }
        if claim.liberties.narrows_masks {
            facts.push("each mask loses only lanes that do not make the call".into());
        }
        if chooses_value {
            facts.push(
                "it supplies zeros that the source does not state: check that they are right"
                    .into(),
            );
        }
        Verdict::Verified(facts)
    }
}

fn describe_gap(claim: &Claim, gap: &Gap) -> String {
    let version = claim.versions[usize::from(gap.side == Side::Patched)];
    let file = version.files.get(&real_path(Path::new(&gap.file)));
    let line = file.and_then(|file| {
        file.bytes
            .split(|&byte| byte == b'\n')
            .nth(gap.line as usize - 1)
    });
    let text = String::from_utf8_lossy(line.unwrap_or_default().trim_ascii());
    match gap.has_run {
        true => format!("no launch that was tried takes `{text}` both ways"),
        false => format!(
            "no launch that was tried runs `{text}` near line {}",
            gap.line
        ),
    }
}
