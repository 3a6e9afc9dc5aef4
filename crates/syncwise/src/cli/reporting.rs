//! How `check` and `merge` end: the baseline, the format and the exit status.

use super::output::{print, print_json, status};
use crate::adopt::baseline;
use crate::findings::Report;
use crate::session::Session;
use crate::{Result, view, wire};
use clap::{Args, ValueEnum};
use std::path::PathBuf;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
    /// SARIF 2.1.0
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Deny {
    Warnings,
}

#[derive(Args)]
#[command(next_help_heading = "Reporting")]
pub struct ReportOptions {
    #[arg(long, default_value = "text")]
    pub format: ReportFormat,
    /// Exit with status 1 on warnings too
    #[arg(long)]
    pub deny: Option<Deny>,
    /// Also show warnings about CUB's and Thrust's own kernels
    #[arg(long)]
    pub show_toolkit: bool,
    /// Also show the witnessed faults that were set aside, each with its reason
    #[arg(long)]
    pub show_set_aside: bool,
    /// Report only the findings that this file does not list [default: `baseline` in syncwise.toml]
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// List today's findings in this file, and accept them
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    pub write_baseline: Option<PathBuf>,
}

pub fn apply_baseline(
    session: &Session,
    report: &mut Report,
    options: &ReportOptions,
) -> Result<()> {
    options
        .write_baseline
        .iter()
        .try_for_each(|path| baseline::write(report, path))?;
    let path = options
        .write_baseline
        .clone()
        .or(options.baseline.clone())
        .or(session.project.baseline());
    path.map_or(Ok(()), |path| baseline::apply(report, &path))
}

pub fn conclude(report: &Report, options: &ReportOptions) -> Result<u8> {
    match options.format {
        ReportFormat::Text if options.show_set_aside => {
            let listed = view::text::set_aside(report);
            print(&(listed + &view::text::check(report, options.show_toolkit)))?
        }
        ReportFormat::Text => print(&view::text::check(report, options.show_toolkit))?,
        ReportFormat::Json => print_json(&wire::Report::from_core(report.clone()))?,
        ReportFormat::Sarif => print_json(&view::sarif::log(report, options.show_toolkit))?,
        ReportFormat::Github => print(&view::github::annotations(report, options.show_toolkit))?,
    }
    let [errors, warnings] = report.tally(options.show_toolkit);
    Ok(status(
        report.skipped.is_empty(),
        errors > 0 || (options.deny.is_some() && warnings > 0),
    ))
}
