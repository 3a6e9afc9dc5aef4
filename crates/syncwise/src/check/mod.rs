//! `syncwise check`: every kernel of every file, in parallel and through the cache.

mod findings;
mod kernel;

pub use findings::severity;
pub use kernel::Subject;

use crate::cli::extents;
use crate::job::Job;

use crate::locate::shown;
use crate::module::{Module, parse};
use crate::names::{bare, demangle, matches};
use crate::report::{self, Report, Skipped, Uninstantiated};
use crate::session::{Session, guarded};

use crate::{Error, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use std::path::PathBuf;
use syncwise_toolchain::Cache;

pub const DEFAULT_BUDGET: u64 = 250_000;

#[derive(Debug, Clone, clap::Args)]
pub struct CheckOptions {
    /// The block's shape, for every kernel
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = extents)]
    pub block: Option<[u32; 3]>,
    /// Only kernels whose name matches
    #[arg(long, value_name = "GLOB")]
    pub kernel: Option<String>,
    /// Only prove: run no launches
    #[arg(long)]
    pub no_search: bool,
    /// Simulator steps to spend on each kernel and shape
    #[arg(long, value_name = "STEPS", default_value_t = DEFAULT_BUDGET, value_parser = clap::value_parser!(u64).range(1..1 << 40))]
    pub budget: u64,
}

/// What one job contributes.
#[derive(Default, Serialize, Deserialize)]
struct Part {
    report: Report,
    /// The bare names of the kernels in its PTX.
    instantiated: Vec<String>,
}

pub fn check(session: &Session, paths: &[PathBuf], options: &CheckOptions) -> Result<Report> {
    options.block.map_or(Ok(()), |block| syncwise_sim::check_block(None, block)).map_err(Error)?;
    let jobs = session.jobs(paths)?;
    if jobs.iter().any(Job::is_source) {
        session.nvcc()?;
    }
    let style = indicatif::ProgressStyle::with_template("checking [{bar:30}] {pos}/{len} {wide_msg}")
        .unwrap_or(indicatif::ProgressStyle::default_bar());
    let progress = indicatif::ProgressBar::new(jobs.len() as u64).with_style(style.progress_chars("=> "));
    let check_one = |job: &Job| {
        progress.set_message(shown(&job.path));
        let part = guarded(|| cached(session, job, options));
        progress.inc(1);
        part.unwrap_or_else(|error| Part {
            report: Report { skipped: vec![Skipped { file: shown(&job.path), reason: error.0 }], ..Report::default() },
            ..Part::default()
        })
    };
    let parts: Vec<Part> = session.in_pool(|| Ok(jobs.par_iter().with_max_len(1).map(check_one).collect()))?;
    progress.finish_and_clear();

    let mut report = Report { version: report::VERSION, ..Report::default() };
    let mut instantiated = std::collections::HashSet::new();
    for part in parts {
        report.kernels.extend(part.report.kernels);
        report.findings.extend(part.report.findings);
        report.skipped.extend(part.report.skipped);
        report.uninstantiated.extend(part.report.uninstantiated);
        instantiated.extend(part.instantiated);
    }
    report.findings = report::merge(report.findings);
    report.uninstantiated.retain(|template| !instantiated.contains(&template.name));
    report.uninstantiated.sort();
    report.uninstantiated.dedup();
    let missing = session.options.instantiate.iter().find(|instance| !instantiated.contains(bare(instance)));
    match (missing, &options.kernel) {
        _ if !report.skipped.is_empty() => Ok(report),
        (Some(instance), _) => Err(Error(format!("--instantiate {instance}: no file defines such a kernel"))),
        (_, Some(pattern)) if report.kernels.is_empty() && report.uninstantiated.is_empty() => {
            Err(Error(format!("no kernel matches `{pattern}`")))
        }
        _ => Ok(report),
    }
}

fn cached(session: &Session, job: &Job, options: &CheckOptions) -> Result<Part> {
    let mut module = Module::open(session, job, &[])?;
    let circumstances = (
        env!("SYNCWISE_BUILD"),
        std::env::current_dir().map(|here| here.join("")).ok(),
        options,
        &job.config,
        session.replay_words(job),
        &module.locator.unit,
    );
    let roots = module.roots()?;
    let key = Cache::key(&[module.key.as_bytes(), roots.portable(&format!("{circumstances:?}")).as_bytes()]);
    if let Some(part) = session.cache.get(&key).and_then(|bytes| serde_json::from_str(&roots.local(&bytes)).ok()) {
        return Ok(part);
    }
    let part = check_module(session, &mut module, options)?;
    session.cache.put(&key, roots.portable(&serde_json::to_string(&part).unwrap_or_default()).as_bytes());
    Ok(part)
}

fn check_module(session: &Session, module: &mut Module, options: &CheckOptions) -> Result<Part> {
    let ptx = module.take_ptx()?;
    let (module, program) = (&*module, parse(&ptx)?);
    let is_wanted =
        |symbol: &str, name: &str| options.kernel.as_ref().is_none_or(|pattern| matches(pattern, symbol, name));
    let names: Vec<(&str, String)> = program.kernels().into_iter().map(|symbol| (symbol, demangle(symbol))).collect();
    let mut part = Part { instantiated: names.iter().map(|(_, name)| bare(name).into()).collect(), ..Part::default() };
    let templates = module
        .sources()
        .kernels
        .iter()
        .filter(|(_, kernel)| kernel.is_template && is_wanted(&kernel.name, &kernel.name));
    part.report.uninstantiated = templates
        .map(|(path, kernel)| Uninstantiated { file: shown(path), line: kernel.name_line, name: kernel.name.clone() })
        .collect();

    let wanted = names.par_iter().filter(|(symbol, name)| is_wanted(symbol, name));
    let results: Vec<_> = wanted
        .map(|(symbol, name)| (name, guarded(|| kernel::check(session, module, &program, symbol, options))))
        .collect();
    for (name, result) in results {
        match result {
            Ok((kernel, findings)) => {
                part.report.kernels.push(kernel);
                part.report.findings.extend(findings);
            }
            Err(error) => part
                .report
                .skipped
                .push(Skipped { file: shown(&module.job.path), reason: format!("kernel `{name}`: {error}") }),
        }
    }
    part.report.findings = report::merge(part.report.findings);
    Ok(part)
}
