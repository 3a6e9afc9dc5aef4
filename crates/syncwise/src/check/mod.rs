//! `syncwise check`: every kernel of every file, in parallel and through the cache.

mod audit;
mod describe;
mod findings;
mod insight;
mod kernel;
mod line_facts;
mod options;
mod part;
mod pipeline_story;
mod prove;
mod races;
mod replay;
mod story;
mod subject;

pub use describe::{describe, history};
pub use findings::severity;
pub use kernel::{Checked, check_kernel, check_kernels};
pub use line_facts::chain;
pub use options::CheckOptions;
pub use subject::Subject;

use crate::findings::Report;
use crate::findings::insight::Insight;
use crate::job::Job;
use crate::names::bare;
use crate::paths::shown;
use crate::session::Session;
use crate::{Error, Result, adopt};
use part::Part;
use rayon::prelude::*;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use syncwise_toolchain::sources_with_kernels;

fn parts(session: &Session, jobs: &[Job], options: &CheckOptions) -> Result<Vec<Part>> {
    let style =
        indicatif::ProgressStyle::with_template("checking [{bar:30}] {pos}/{len} {wide_msg}")
            .unwrap_or(indicatif::ProgressStyle::default_bar());
    let progress = indicatif::ProgressBar::new(jobs.len() as u64)
        .with_style(style.progress_chars("=> "))
        .with_finish(indicatif::ProgressFinish::AndClear);
    let check_one = |job: &Job| {
        progress.set_message(crate::terminal::printable(&shown(&job.path)));
        let part = Part::of(session, job, options);
        progress.inc(1);
        part
    };
    session.in_pool(|| Ok(jobs.par_iter().with_max_len(1).map(check_one).collect()))
}

/// The files with kernels in the folders that were given.
fn files_with_kernels(jobs: &[Job]) -> BTreeSet<String> {
    let folders: HashMap<&Path, &Job> = jobs.iter().map(|job| (job.given.as_path(), job)).collect();
    let mut files = BTreeSet::new();
    for (folder, job) in folders.into_iter().filter(|(path, _)| path.is_dir()) {
        let wanted = sources_with_kernels(folder)
            .into_iter()
            .filter_map(|path| path.canonicalize().ok())
            .filter(|path| !job.config.excludes(path));
        files.extend(wanted.map(|path| shown(&path)));
    }
    files
}

fn real_name(path: PathBuf) -> String {
    shown(&path.canonicalize().unwrap_or(path))
}

/// Rule levels and allow comments are applied. A baseline is not.
pub fn check(session: &Session, jobs: &[Job], options: &CheckOptions) -> Result<(Report, Insight)> {
    options
        .block
        .map_or(Ok(()), |block| syncwise_sim::check_block(None, block))
        .map_err(Error)?;
    if jobs.iter().any(Job::is_source) {
        session.nvcc()?;
    }
    let given: HashSet<&Path> = jobs.iter().map(|job| job.given.as_path()).collect();
    let mut report = Report {
        narrowed: options.no_search || options.kernel.is_some(),
        covered: given.into_iter().map(adopt::coverage).collect(),
        ..Report::default()
    };
    let (mut instantiated, mut insights, mut files) = (HashSet::new(), Vec::new(), HashSet::new());
    for (job, mut part) in jobs.iter().zip(parts(session, jobs, options)?) {
        adopt::apply_levels(&mut part.report, &job.config);
        report.absorb(part.report);
        instantiated.extend(part.instantiated);
        insights.push(part.insight);
        files.extend(part.files);
    }
    if options.kernel.is_none() {
        report.with_kernels = files_with_kernels(jobs);
        report.read = files.into_iter().map(real_name).collect();
    }
    if !session.is_shard {
        report.list_unincluded();
    }
    report.drop_instantiated_templates(&instantiated);
    report.settle();
    adopt::apply_allowances(&mut report);
    adopt::number_fingerprints(&mut report);
    let missing = session
        .options
        .instantiate
        .iter()
        .find(|instance| !instantiated.contains(bare(instance)));
    match (missing, &options.kernel) {
        _ if !report.skipped.is_empty() || session.is_shard => {}
        (Some(instance), _) => {
            return Err(Error(format!(
                "--instantiate {instance}: no file defines such a kernel"
            )));
        }
        (_, Some(pattern)) if report.kernels.is_empty() && report.uninstantiated.is_empty() => {
            return Err(Error(format!("no kernel matches `{pattern}`")));
        }
        _ => {}
    }
    Ok((report, Insight::merged(insights)))
}
