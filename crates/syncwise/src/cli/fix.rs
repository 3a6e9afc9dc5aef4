//! `syncwise fix`.

use super::output::{Format, print_json, status, written};
use crate::check::CheckOptions;
use crate::findings::Severity;
use crate::fix::{self, patch::Patch};
use crate::paths::shown;
use crate::session::{BuildOptions, Session};
use crate::terminal::say;
use crate::{Result, view};
use clap::Args;
use std::io::{self, Write};
use std::path::PathBuf;

#[derive(Args)]
pub struct Fix {
    /// As for `check`
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub options: CheckOptions,
    /// Change the files, and print no diff
    #[arg(long)]
    pub write: bool,
    /// Also make repairs that cannot be verified, or that must choose a value such as zero for an unwritten slot
    #[arg(long = "unsafe")]
    pub is_unsafe: bool,
    #[arg(long, default_value = "text")]
    pub format: Format,
    #[command(flatten)]
    pub build: BuildOptions,
}

/// Writes the patches, or prints their diff. `given` are the paths that the user named.
pub fn deliver(patches: &[Patch], given: &[PathBuf], writes: bool) -> Result<()> {
    if writes {
        return fix::write::write(patches, given, |patch| {
            say(&format!("wrote {}", shown(&patch.path)))
        });
    }
    patches
        .iter()
        .try_for_each(|patch| written(io::stdout().write_all(&patch.diff())))
}

pub fn execute(command: Fix) -> Result<u8> {
    let report = fix::fix(
        &Session::new(command.build)?,
        &command.paths,
        &command.options,
        command.is_unsafe,
    )?;
    if command.write || command.format == Format::Text {
        deliver(&report.patches, &command.paths, command.write)?;
    }
    match command.format {
        Format::Text => say(view::fix::text(&report, command.write).trim_end()),
        Format::Json => print_json(&report)?,
    }
    Ok(status(
        report.skipped.is_empty(),
        report
            .refusals
            .iter()
            .any(|refusal| refusal.severity == Severity::Error),
    ))
}
