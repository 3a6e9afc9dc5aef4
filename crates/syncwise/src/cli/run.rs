//! `syncwise run`.

use super::output::{Format, print, print_json, status};
use crate::findings::tally;
use crate::run::{RunOptions, run};
use crate::session::{BuildOptions, Session};
use crate::{Result, view, wire};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    options: RunOptions,
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    build: BuildOptions,
}

pub fn execute(command: Run) -> Result<u8> {
    let report = run(&Session::new(command.build)?, &command.options)?;
    let [errors, _] = tally(report.findings.iter());
    let is_done = errors > 0 || !matches!(report.outcome, "limit" | "unsupported");
    let fails = errors > 0 || report.outcome != "ok";
    match command.format {
        Format::Text => print(&view::text::run(&report))?,
        Format::Json => print_json(&wire::RunReport::from_core(report))?,
    }
    Ok(status(is_done, fails))
}
