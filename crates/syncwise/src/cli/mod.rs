//! The command line.

use crate::check::{self, CheckOptions};
use crate::report::Severity;
use crate::run::{self, RunOptions};
use crate::session::{BuildOptions, Session};
use crate::{Error, Result, view};
use clap::Parser;
use std::io::Write;
use std::path::PathBuf;

const CLEAN: u8 = 0;
const FOUND_ERRORS: u8 = 1;
const NOT_DONE: u8 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Deny {
    Warnings,
}

/// Finds and explains synchronisation bugs in CUDA code, with no GPU and no annotations
#[derive(Parser)]
#[command(name = "syncwise", version)]
enum Command {
    /// Prove kernels right, or find a launch that goes wrong
    Check {
        /// .cu, .cuh and .ptx files, directories, and compile_commands.json
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        options: CheckOptions,
        /// Exit with status 1 on warnings too
        #[arg(long)]
        deny: Option<Deny>,
        /// Also show warnings about CUB's and Thrust's own kernels
        #[arg(long)]
        show_toolkit: bool,
        #[arg(long, default_value = "text")]
        format: Format,
        #[command(flatten)]
        build: BuildOptions,
    },
    /// Run one launch on the CPU, and say what goes wrong
    Run {
        #[command(flatten)]
        options: RunOptions,
        #[arg(long, default_value = "text")]
        format: Format,
        #[command(flatten)]
        build: BuildOptions,
    },
}

pub(crate) fn extents(text: &str) -> std::result::Result<[u32; 3], String> {
    let numbers: Option<Vec<u32>> = text.split([',', 'x']).map(|word| word.trim().parse().ok()).collect();
    let numbers =
        numbers.filter(|numbers| numbers.len() <= 3).ok_or("give one to three whole numbers, such as 256 or 32,8")?;
    Ok(std::array::from_fn(|axis| numbers.get(axis).copied().unwrap_or(1)))
}

/// Runs the command line, whose first word is the program's name, and gives the exit status.
pub fn main(args: impl IntoIterator<Item = std::ffi::OsString>) -> u8 {
    match Command::try_parse_from(args).map(execute) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            eprintln!("error: {error}");
            NOT_DONE
        }
        Err(usage) => usage.print().map_or(NOT_DONE, |()| usage.exit_code() as u8),
    }
}

fn print(text: &str) -> Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error(format!("the report cannot be written: {error}")))
        }
        _ => Ok(()),
    }
}

fn show<T: serde::Serialize>(report: &T, format: Format, text: impl FnOnce(&T) -> String) -> Result<()> {
    print(&if format == Format::Json {
        serde_json::to_string_pretty(report).map_err(|error| Error(error.to_string()))? + "\n"
    } else {
        text(report)
    })
}

fn execute(command: Command) -> Result<u8> {
    match command {
        Command::Check { paths, options, deny, show_toolkit, format, build } => {
            let session = Session::new(build)?;
            let report = check::check(&session, &session.jobs(&paths)?, &options)?.0;
            show(&report, format, |report| view::text::check(report, show_toolkit))?;
            let fails = report.findings.iter().any(|finding| {
                finding.severity == Severity::Error || (deny.is_some() && view::text::is_shown(finding, show_toolkit))
            });
            Ok(if !report.skipped.is_empty() {
                NOT_DONE
            } else if fails {
                FOUND_ERRORS
            } else {
                CLEAN
            })
        }
        Command::Run { options, format, build } => {
            let report = run::run(&Session::new(build)?, &options)?;
            show(&report, format, view::text::run)?;
            Ok(match report.outcome {
                _ if report.findings.iter().any(|finding| finding.severity == Severity::Error) => FOUND_ERRORS,
                "ok" => CLEAN,
                "limit" | "unsupported" => NOT_DONE,
                _ => FOUND_ERRORS,
            })
        }
    }
}
