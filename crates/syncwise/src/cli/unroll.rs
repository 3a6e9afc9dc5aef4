//! `syncwise unroll`.

use super::fix::deliver;
use super::output::CLEAN;
use crate::Result;
use crate::check::CheckOptions;
use crate::findings::insight::SPREADS_THREADS;
use crate::fix::unroll::{Request, Unrolled, unroll};
use crate::session::{BuildOptions, Session};
use crate::terminal::say;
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
    /// Give the patch even if it cannot be verified
    #[arg(long = "unsafe")]
    pub is_unsafe: bool,
    #[command(flatten)]
    pub options: CheckOptions,
    #[command(flatten)]
    pub build: BuildOptions,
}

pub fn execute(command: Unroll) -> Result<u8> {
    let session = Session::new(command.build)?;
    let request = Request {
        path: &command.file,
        line: command.line,
        factor: command.factor,
        is_unsafe: command.is_unsafe,
    };
    let (patches, remarks) = match unroll(&session, &request, &command.options)? {
        Unrolled::Verified(patches, facts) => (
            patches,
            facts
                .iter()
                .map(|fact| format!("verified: {fact}"))
                .collect(),
        ),
        Unrolled::Unverified(patches, why) => (patches, vec![format!("unverified: {why}")]),
        Unrolled::SplitsThreads(places) => {
            let title = "threads may not agree on entering the loop, or on its trip count";
            let causes = anstream::adapter::strip_str(&snippet::note(title, &places)).to_string();
            return Err(request.refusal(&format!("{SPREADS_THREADS}\n{}", causes.trim_end())));
        }
    };
    deliver(&patches, std::slice::from_ref(&command.file), command.write)?;
    remarks.iter().for_each(|remark| say(remark));
    Ok(CLEAN)
}
