//! `syncwise explain`.

use super::output::{CLEAN, Format, print, print_json, status, write_page};
use crate::check::CheckOptions;
use crate::session::{BuildOptions, Session};
use crate::{Result, explain, fix, view, wire};
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct Explain {
    /// A file, or the name of a rule
    #[arg(value_name = "FILE|RULE")]
    pub subject: PathBuf,
    /// Give the chain of causes for one line
    #[arg(long, value_name = "N")]
    pub line: Option<u32>,
    /// Write a self-contained page, and print no text
    #[arg(long, value_name = "OUT")]
    pub html: Option<PathBuf>,
    #[arg(long, default_value = "text")]
    pub format: Format,
    /// For the editor server: compile only once
    #[arg(long, hide = true)]
    pub no_copies: bool,
    /// For the editor server: add verified repairs
    #[arg(long, hide = true)]
    pub repairs: bool,
    #[command(flatten)]
    pub options: CheckOptions,
    #[command(flatten)]
    pub build: BuildOptions,
}

pub fn execute(command: Explain) -> Result<u8> {
    if !command.subject.exists() && command.subject.extension().is_none() {
        return print(&format!(
            "{}\n",
            explain::rules::page(explain::rules::named(&command.subject.to_string_lossy())?)
        ))
        .map(|()| CLEAN);
    }
    let session = Session::new(command.build)?;
    let jobs = session.jobs_of_file(&command.subject)?;
    let mut explained = explain::explain(&session, &jobs, &command.options)?;
    explained.failure().map_or(Ok(()), Err)?;
    if !command.no_copies {
        explained.count_copies(&session, &jobs[0], &command.options)?;
    }
    if command.repairs || command.html.is_some() {
        fix::suggest(&session, &jobs, &mut explained.report, &command.options)?;
    }
    command
        .html
        .iter()
        .try_for_each(|path| write_page(path, &explained, &session.own_folders(&jobs)))?;
    match (command.format, command.line) {
        (Format::Json, _) => print_json(&wire::Explained::from_core(explained.clone()))?,
        (_, Some(line)) => print(&view::explain::line(
            &explained,
            &crate::paths::shown(&jobs[0].path),
            line,
        )?)?,
        _ if command.html.is_none() => print(&view::explain::listing(&explained))?,
        _ => {}
    }
    Ok(status(
        explained.report.skipped.is_empty(),
        explained.report.tally(false)[0] > 0,
    ))
}
