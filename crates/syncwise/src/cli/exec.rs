//! `syncwise exec`.

use super::output::{CLEAN, status, written};
use super::reporting::{ReportFormat, ReportOptions, apply_baseline};
use crate::exec::{ExecOptions, exec};
use crate::findings::ExecReport;
use crate::session::{BuildOptions, Session};
use crate::{Error, Result, view, wire};
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Deny {
    Warnings,
}

#[derive(clap::Args)]
pub struct Exec {
    /// Also write the findings to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Also write the findings to this file, as SARIF
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    /// The simulated GPU, and what a .cu file is built for [default: sm_90]
    #[arg(long, value_name = "SM")]
    arch: Option<String>,
    /// A flag for nvcc, to build a .cu file with; may repeat
    #[arg(long = "flag", value_name = "NVCC_FLAG", allow_hyphen_values = true)]
    flags: Vec<String>,
    /// Optimise a .cu file's kernels, which runs faster but may copy or merge barriers
    #[arg(long)]
    optimised: bool,
    /// Exit with status 1 on these too
    #[arg(long)]
    deny: Option<Deny>,
    /// Also show the faults that were set aside, each with its reason
    #[arg(long)]
    show_set_aside: bool,
    /// Report only the findings that this file does not list [default: `baseline` in syncwise.toml]
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Add today's findings to this file, and accept them
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    write_baseline: Option<PathBuf>,
    /// The configuration [default: the nearest syncwise.toml above here]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The nvcc to use [default: from CUDA_HOME or PATH, else fetched once]
    #[arg(long, value_name = "PATH")]
    nvcc: Option<PathBuf>,
    /// Never download nvcc
    #[arg(long)]
    no_fetch: bool,
    /// Build a .cu file afresh
    #[arg(long)]
    no_cache: bool,
    /// Number of threads for one launch [default: one for each core]
    #[arg(short = 'j', long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    options: ExecOptions,
}

fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value).map_err(|error| Error(error.to_string()))?;
    syncwise_toolchain::write_whole(path, &[text.as_bytes(), b"\n"])
        .map_err(|error| Error(format!("{}: {error}", path.display())))
}

impl Exec {
    fn session(&self) -> Result<Session> {
        Session::new(BuildOptions {
            arch: self.arch.iter().cloned().collect(),
            optimised: self.optimised,
            config: self.config.clone(),
            nvcc: self.nvcc.clone(),
            no_fetch: self.no_fetch,
            no_cache: self.no_cache,
            jobs: self.jobs,
            flags: self.flags.clone(),
            ..BuildOptions::default()
        })
    }

    fn reporting(&self) -> ReportOptions {
        ReportOptions {
            format: ReportFormat::Text,
            deny: Vec::new(),
            verbose: false,
            show_toolkit: true,
            show_set_aside: self.show_set_aside,
            baseline: self.baseline.clone(),
            write_baseline: self.write_baseline.clone(),
            prune_baseline: false,
        }
    }

    /// Standard output is the program's.
    fn show(&self, outcome: &ExecReport) -> Result<()> {
        let mut text = view::exec::text(outcome);
        if self.show_set_aside {
            text.insert_str(0, &view::text::set_aside(&outcome.report));
        }
        written(anstream::stderr().write_all(text.as_bytes()))?;
        if let Some(path) = &self.sarif {
            write_json(path, &view::sarif::log(&outcome.report, true))?;
        }
        let report = wire::ExecReport::from_core(outcome.clone());
        self.report
            .as_ref()
            .map_or(Ok(()), |path| write_json(path, &report))
    }
}

pub fn execute(command: Exec) -> Result<u8> {
    let session = command.session()?;
    let mut outcome = exec(&session, &command.options)?;
    let baselined = apply_baseline(&session, &mut outcome.report, &command.reporting());
    // A long run's findings are shown even if the baseline cannot be read.
    command.show(&outcome).and(baselined)?;
    let [errors, warnings] = outcome.report.tally(true);
    let fails = errors > 0 || (warnings > 0 && command.deny.is_some());
    Ok(match status(outcome.report.skipped.is_empty(), fails) {
        CLEAN => outcome.exit_status as u8,
        ours => ours,
    })
}
