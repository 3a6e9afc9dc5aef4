//! `syncwise unroll`.

use super::fix::deliver;
use super::output::CLEAN;
use crate::Result;
use crate::check::CheckOptions;
use crate::findings::insight::SPREADS_THREADS;
use crate::fix::unroll::{Unrolled, refusal, unroll};
use crate::session::{BuildOptions, Session};
use crate::view::snippet;
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct Unroll {
    /// The file that holds the loop
    pub file: PathBuf,
    /// The line on which the loop starts
    #[arg(long, value_name = "N")]
    pub line: u32,
    /// How many copies of the body to make [default: one for each trip]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=1024))]
    pub factor: Option<u32>,
    /// Change the file, and print no diff
    #[arg(long)]
    pub write: bool,
    #[command(flatten)]
    pub options: CheckOptions,
    #[command(flatten)]
    pub build: BuildOptions,
}

pub fn execute(command: Unroll) -> Result<u8> {
    let session = Session::new(command.build)?;
    match unroll(
        &session,
        &command.file,
        command.line,
        command.factor,
        &command.options,
    )? {
        Unrolled::Verified(patch, verified) => {
            deliver(&[patch], command.write)?;
            for fact in verified {
                crate::terminal::say(&format!("verified: {fact}"));
            }
            Ok(CLEAN)
        }
        Unrolled::SplitsThreads(places) => {
            let title = "threads may not agree on entering the loop, or on its trip count";
            let causes = anstream::adapter::strip_str(&snippet::note(title, &places)).to_string();
            let why = format!("{SPREADS_THREADS}\n{}", causes.trim_end());
            Err(refusal(&command.file, command.line, &why))
        }
    }
}
