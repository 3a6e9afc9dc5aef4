//! `syncwise unroll`: refuses a loop whose threads could end up at different copies of a barrier, and verifies the rest.

use super::examine::{Examination, Project, Unit};
use super::groups::users_of;
use super::lineage::Copies;
use super::patch::Patch;
use super::verify::{Claim, Verdict, verify};
use crate::check::CheckOptions;
use crate::findings::{Location, Role};
use crate::paths::shown;
use crate::propose::{Changes, real_path};
use crate::session::Session;
use crate::{Error, Result};
use std::ops::RangeInclusive;
use std::path::Path;
use syncwise_source::Liberties;

pub struct Request<'a> {
    pub path: &'a Path,
    pub line: u32,
    /// With none, the loop is unrolled fully.
    pub factor: Option<u32>,
    pub is_unsafe: bool,
}

pub enum Unrolled {
    /// The patch, and what was verified of it.
    Verified(Vec<Patch>, Vec<String>),
    /// The patch, and why it could not be verified.
    Unverified(Vec<Patch>, String),
    /// The loop, then the causes of the disagreement.
    SplitsThreads(Vec<Location>),
}

impl Request<'_> {
    pub fn refusal(&self, why: &str) -> Error {
        Error(format!(
            "{}:{}: this loop is not unrolled: {why}",
            self.path.display(),
            self.line
        ))
    }
}

pub fn unroll(session: &Session, request: &Request, options: &CheckOptions) -> Result<Unrolled> {
    let jobs = session.jobs_of_file(request.path)?;
    if !jobs[0].is_source() {
        let why = jobs[0]
            .input
            .as_ref()
            .err()
            .map_or("only CUDA source can be rewritten", |error| &error.0);
        return Err(request.refusal(why));
    }
    let options = CheckOptions {
        explains: true,
        ..options.clone()
    };
    let project = Project::new(session, &jobs, &options, request.is_unsafe);
    let unrolled = session.in_pool(|| unroll_in(&Unit::open(&project, &jobs[0])?, request));
    unrolled.map_err(|error| request.refusal(&error.0))
}

fn unroll_in(unit: &Unit, request: &Request) -> Result<Unrolled> {
    let path = real_path(&unit.job.path);
    let file = unit
        .files
        .get(&path)
        .ok_or_else(|| Error("the file cannot be read".into()))?;
    let (lines, inner) = file
        .source()
        .loop_lines(request.line)
        .ok_or_else(|| Error("no loop starts on this line".into()))?;
    let parts = file
        .parts_at(request.line)
        .into_iter()
        .map(|number| (path.clone(), number))
        .collect();
    let before = unit.build(&Changes::new(), |build| {
        build.examine(&users_of(build, &parts))
    })??;

    let name = shown(&unit.job.path);
    if let Some(places) = disagreement(&before, &name, &lines, &inner) {
        return Ok(Unrolled::SplitsThreads(places));
    }
    let proposal = before
        .proposer()
        .with_code(&path, |code| code.unrolled(request.line, request.factor))
        .map_err(Error)?;
    let mut explained = before
        .kernels
        .iter()
        .flat_map(|kernel| &kernel.insight.lines);
    if !explained.any(|known| known.file == name && lines.contains(&known.line)) {
        return Err(Error(
            "no kernel runs it, so nothing can be verified; a template needs --instantiate".into(),
        ));
    }
    let changes = unit
        .files
        .changes_by(&path, &proposal)
        .ok_or_else(|| Error("the code around it cannot be followed".into()))?;
    let after = unit.build(&changes, |build| build.examine(&before.numbers));
    let after = after
        .flatten()
        .map_err(|error| Error(format!("once unrolled, {error}")))?;

    let patches = Patch::all([&unit.files], &changes);
    match verify(&Claim {
        unit,
        versions: [&before, &after],
        changes: [Changes::new(), changes],
        target: None,
        liberties: Liberties::default(),
        copies: Copies::Together,
    }) {
        Verdict::Verified(facts) => Ok(Unrolled::Verified(patches, facts)),
        Verdict::Unverifiable(why) if request.is_unsafe => Ok(Unrolled::Unverified(patches, why)),
        Verdict::Unverifiable(why) => Err(Error(format!(
            "the patch cannot be verified, since {why}; --unsafe shows it"
        ))),
        Verdict::Refuted(why) | Verdict::CrossesBlocks(why) => Err(Error(why)),
        Verdict::ChoosesValue => Err(Error("the patch would choose a value".into())),
    }
}

/// The loop and the causes, if it holds a barrier and its threads may not agree on their trips.
fn disagreement(
    version: &Examination,
    file: &str,
    lines: &RangeInclusive<u32>,
    inner: &[RangeInclusive<u32>],
) -> Option<Vec<Location>> {
    let is_this = |line: u32| {
        line == *lines.start()
            || (lines.contains(&line) && !inner.iter().any(|nested| nested.contains(&line)))
    };
    let mut loops = version
        .kernels
        .iter()
        .flat_map(|kernel| &kernel.insight.loops);
    let this = loops.find(|this| this.file == file && is_this(this.line) && !this.is_safe())?;
    let start = Location {
        file: this.file.clone(),
        line: this.line,
        column: 1,
        label: "this loop".into(),
        role: Role::Site,
    };
    Some([&[start], &this.causes[..]].concat())
}
