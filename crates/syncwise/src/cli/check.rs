//! `syncwise check`.

use super::output::write_page;
use super::reporting::{ReportFormat, ReportOptions, apply_baseline, conclude};
use crate::adopt::shard;
use crate::check::{self, CheckOptions};
use crate::explain::Explained;
use crate::session::{BuildOptions, Session};
use crate::{Result, fix};
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct Check {
    /// .cu, .cuh and .ptx files, directories, compile_commands.json, and binaries [default: `paths` in syncwise.toml]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub options: CheckOptions,
    /// Check part I of N of the files. `syncwise merge` joins the JSON reports
    #[arg(long, value_name = "I/N", value_parser = shard::parse, conflicts_with = "write_baseline")]
    pub shard: Option<[usize; 2]>,
    /// Also write a self-contained page
    #[arg(long, value_name = "OUT")]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    pub report: ReportOptions,
    #[command(flatten)]
    pub build: BuildOptions,
}

pub fn execute(command: Check) -> Result<u8> {
    let mut session = Session::new(command.build)?;
    session.is_shard = command.shard.is_some();
    let jobs = session.jobs(&command.paths)?;
    let jobs = if let Some(part) = command.shard {
        shard::select(jobs, part)
    } else {
        jobs
    };
    let options = CheckOptions {
        explains: command.html.is_some(),
        ..command.options
    };
    let (mut report, insight) = check::check(&session, &jobs, &options)?;
    report.shard = command.shard;
    apply_baseline(&session, &mut report, &command.report)?;
    if command.html.is_some() || command.report.format == ReportFormat::Sarif || session.is_shard {
        fix::suggest_through_cache(&session, &jobs, &mut report, &options)?;
    }
    let status = conclude(&report, &command.report)?;
    command.html.map_or(Ok(()), |path| {
        write_page(
            &path,
            &Explained { report, insight },
            &session.own_folders(&jobs),
        )
    })?;
    Ok(status)
}
