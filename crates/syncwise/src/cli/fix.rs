//! `syncwise fix`.

use super::output::{Format, print_json, status, written};
use crate::check::CheckOptions;
use crate::findings::Severity;
use crate::fix::{self, patch};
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
    /// Also make repairs that must choose a value, such as padding an unwritten slot with zero
    #[arg(long = "unsafe")]
    pub may_choose_values: bool,
    #[arg(long, default_value = "text")]
    pub format: Format,
    #[command(flatten)]
    pub build: BuildOptions,
}

pub fn deliver(patches: &[patch::Patch], writes: bool) -> Result<()> {
    if writes {
        patch::write(patches)?;
        patches
            .iter()
            .for_each(|patch| say(&format!("wrote {}", crate::paths::shown(&patch.path))));
        return Ok(());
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
        command.may_choose_values,
    )?;
    if command.write || command.format == Format::Text {
        deliver(&report.patches, command.write)?;
    }
    match command.format {
        Format::Text => say(view::text::fix(&report, command.write).trim_end()),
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
