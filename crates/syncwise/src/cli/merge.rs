//! `syncwise merge`.

use super::reporting::{ReportOptions, apply_baseline, conclude};
use crate::adopt::shard;
use crate::session::{BuildOptions, Session};
use crate::{Result, wire};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Merge {
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,
    #[command(flatten)]
    report: ReportOptions,
}

pub fn execute(command: Merge) -> Result<u8> {
    let reports = command.reports.iter().map(|path| wire::read_report(path));
    let mut report = shard::merge(reports.collect::<Result<_>>()?)?;
    let session = Session::new(BuildOptions::default())?;
    apply_baseline(&session, &mut report, &command.report)?;
    conclude(&report, &command.report)
}
