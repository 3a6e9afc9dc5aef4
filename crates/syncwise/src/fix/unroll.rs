//! `syncwise unroll`: refuses a loop whose threads could end up at different copies of a barrier, and verifies the rest.

use super::examine::examine;
use super::patch::Patch;
use crate::check::CheckOptions;
use crate::findings::{Location, Role};
use crate::module::Module;
use crate::paths::shown;
use crate::session::Session;
use crate::{Error, Result};
use std::path::Path;
use syncwise_source::SourceFile;

pub enum Unrolled {
    /// The patch, and what was verified of it.
    Verified(Patch, Vec<String>),
    /// The loop, then the causes of the disagreement.
    SplitsThreads(Vec<Location>),
}

pub fn refusal(path: &Path, line: u32, why: &str) -> Error {
    Error(format!(
        "{}:{line}: this loop is not unrolled: {why}",
        path.display()
    ))
}

pub fn unroll(
    session: &Session,
    path: &Path,
    line: u32,
    factor: Option<u32>,
    options: &CheckOptions,
) -> Result<Unrolled> {
    let refuse = |why: &str| refusal(path, line, why);
    let job = &session.jobs_of_file(path)?[0];
    let module = Module::open(session, job, &[]).map_err(|error| refuse(&error.0))?;
    let old = module
        .read(&job.path)
        .filter(|_| job.is_source())
        .ok_or_else(|| refuse("only CUDA source can be rewritten"))?;
    let file = SourceFile::parse(job.path.clone(), old.clone());
    let (lines, inner) = file
        .loop_lines(line)
        .ok_or_else(|| refuse("no loop starts on this line"))?;
    let options = CheckOptions {
        explains: true,
        ..options.clone()
    };
    let before = session.in_pool(|| examine(session, job, &options, Vec::new()))?;
    let is_here = |file: &str, line: u32| file == shown(&job.path) && lines.contains(&line);
    let insights = || before.kernels.iter().map(|kernel| &kernel.insight);
    let is_this =
        |line: u32| line == *lines.start() || !inner.iter().any(|nested| nested.contains(&line));
    let mut loops = insights()
        .flat_map(|insight| &insight.loops)
        .filter(|this| is_here(&this.file, this.line) && is_this(this.line));
    if let Some(this) = loops.find(|this| !this.is_safe()) {
        let start = Location {
            file: this.file.clone(),
            line: this.line,
            column: 1,
            label: "this loop".into(),
            role: Role::Site,
        };
        return Ok(Unrolled::SplitsThreads(
            [&[start], &this.causes[..]].concat(),
        ));
    } else if !insights()
        .flat_map(|insight| &insight.lines)
        .any(|known| is_here(&known.file, known.line))
    {
        return Err(refuse(
            "no kernel runs it, so nothing can be verified; a template needs --instantiate",
        ));
    }
    let proposal = file
        .unrolled(line, factor, module.sources())
        .map_err(|why| refuse(&why))?;
    let after = session.in_pool(|| {
        examine(
            session,
            job,
            &options,
            vec![(job.path.clone(), proposal.bytes.clone())],
        )
    });
    let comparison = before
        .vet(
            &after.map_err(|error| refuse(&format!("once unrolled, {error}")))?,
            options.budget,
        )
        .map_err(|why| refuse(&why))?;
    let verified = ["it compiles in every instance, and no finding is new".to_string()]
        .into_iter()
        .chain(comparison.describe());
    Ok(Unrolled::Verified(
        Patch {
            path: job.path.clone(),
            old,
            new: proposal.bytes,
        },
        verified.collect(),
    ))
}
