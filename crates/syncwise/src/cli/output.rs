//! Printing, and the exit status.

use crate::explain::Explained;
use crate::terminal::say;
use crate::{Error, Result, view};
use clap::ValueEnum;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub const CLEAN: u8 = 0;
pub const FOUND_ERRORS: u8 = 1;
pub const NOT_DONE: u8 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn written(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error(format!("the report cannot be written: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn print(text: &str) -> Result<()> {
    written(anstream::stdout().write_all(text.as_bytes()))
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let text =
        serde_json::to_string_pretty(value).map_err(|error| Error(error.to_string()))? + "\n";
    written(io::stdout().write_all(text.as_bytes()))
}

pub fn status(is_done: bool, fails: bool) -> u8 {
    match (is_done, fails) {
        (false, _) => NOT_DONE,
        (_, true) => FOUND_ERRORS,
        _ => CLEAN,
    }
}

pub fn write_page(path: &Path, explained: &Explained, folders: &BTreeSet<PathBuf>) -> Result<()> {
    let page = view::html::page(explained, folders);
    syncwise_toolchain::write_whole(path, &[page.as_bytes()])
        .map_err(|error| Error(format!("{}: {error}", path.display())))?;
    say(&format!("wrote {}", path.display()));
    Ok(())
}
