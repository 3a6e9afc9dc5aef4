//! `syncwise trim`.

use super::fix::deliver;
use super::output::CLEAN;
use crate::Result;
use crate::check::CheckOptions;
use crate::fix::trim::trim;
use crate::session::{BuildOptions, Session};
use crate::terminal::say;
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct Trim {
    /// Files, directories, or a compilation database
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Change the files, and print no diff
    #[arg(long)]
    pub write: bool,
    #[command(flatten)]
    pub options: CheckOptions,
    #[command(flatten)]
    pub build: BuildOptions,
}

pub fn execute(command: Trim) -> Result<u8> {
    let trimmed = trim(
        &Session::new(command.build)?,
        &command.paths,
        &command.options,
    )?;
    deliver(&trimmed.patches, &command.paths, command.write)?;
    trimmed.remarks.iter().for_each(|remark| say(remark));
    if trimmed.remarks.is_empty() {
        say("no barrier is shown to be needless; `syncwise explain` says what needs each");
    }
    Ok(CLEAN)
}
