//! How `check` and `merge` end: the baseline, the format and the exit status.

use super::output::{print, print_json, status};
use crate::adopt::baseline;
use crate::findings::Report;
use crate::paths::shown;
use crate::session::Session;
use crate::terminal::say;
use crate::view::summary::Detail;
use crate::{Error, Result, view, wire};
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Deny {
    /// Any warning
    Warnings,
    /// A kernel that is neither proved nor faulty
    Unproven,
    /// A template with no instance, shared memory accesses that the search never reached, a file compiled in part, or no kernel at all
    Unchecked,
    /// An entry of the baseline whose finding is gone
    Stale,
}

#[derive(Args)]
#[command(next_help_heading = "Reporting")]
pub struct ReportOptions {
    #[arg(long, default_value = "text")]
    pub format: ReportFormat,
    /// Exit with status 1 on these too; may repeat
    #[arg(long, value_delimiter = ',')]
    pub deny: Vec<Deny>,
    /// List every kernel that is unproven or not fully checked, and not only the first few
    #[arg(short, long)]
    pub verbose: bool,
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
    /// Remove from the baseline the entries whose findings are gone, and add none
    #[arg(long, conflicts_with = "write_baseline")]
    pub prune_baseline: bool,
}

pub fn apply_baseline(
    session: &Session,
    report: &mut Report,
    options: &ReportOptions,
) -> Result<()> {
    if let Some(path) = &options.write_baseline {
        baseline::write(report, path)?;
    }
    let named = options
        .write_baseline
        .as_ref()
        .or(options.baseline.as_ref());
    let Some(path) = named.cloned().or(session.project.baseline()) else {
        return match options.prune_baseline {
            true => Err(Error(
                "--prune-baseline needs --baseline, or `baseline` in syncwise.toml".into(),
            )),
            false => Ok(()),
        };
    };
    baseline::apply(report, &path)?;
    if options.prune_baseline && !report.is_whole() {
        say("the baseline is not pruned, since this check left something out");
    } else if options.prune_baseline {
        let count = baseline::prune(report, &path)?;
        say(&format!("removed {count} from {}", shown(&path)));
    }
    Ok(())
}

pub fn conclude(report: &Report, options: &ReportOptions) -> Result<u8> {
    let shows_toolkit = options.show_toolkit;
    match options.format {
        ReportFormat::Text => {
            if options.show_set_aside {
                print(&view::text::set_aside(report))?;
            }
            print(&view::text::check(
                report,
                Detail {
                    shows_toolkit,
                    is_verbose: options.verbose,
                },
            ))?
        }
        ReportFormat::Json => print_json(&wire::Report::from_core(report.clone()))?,
        ReportFormat::Sarif => print_json(&view::sarif::log(report, shows_toolkit))?,
        ReportFormat::Github => print(&view::github::annotations(report, shows_toolkit))?,
    }
    let [errors, warnings] = report.tally(shows_toolkit);
    let unproven = report.unproven().next();
    if let Some(kernel) = unproven.filter(|_| options.deny.contains(&Deny::Unproven)) {
        let reason = kernel.reason.as_ref().or(kernel.races.reason.as_ref());
        let reason = reason.map_or("its shared memory is unproven", String::as_str);
        say(&format!(
            "--deny unproven fails, first on `{}`: {reason}",
            kernel.name
        ));
    }
    let is_present = |denied: &Deny| match denied {
        Deny::Warnings => warnings > 0,
        Deny::Unproven => unproven.is_some(),
        Deny::Unchecked => report.has_unchecked(),
        Deny::Stale => !report.stale.is_empty(),
    };
    Ok(status(
        report.skipped.is_empty(),
        errors > 0 || options.deny.iter().any(is_present),
    ))
}
