//! `syncwise lsp`.

use super::output::CLEAN;
use crate::session::BuildOptions;
use crate::{Result, lsp};
use std::ffi::OsString;

#[derive(clap::Args)]
pub struct Lsp {
    /// Some editors add this
    #[arg(long, hide = true)]
    stdio: bool,
    #[command(flatten)]
    build: BuildOptions,
}

/// `args` is the whole command line, whose options the server passes on to each check.
pub fn execute(command: Lsp, args: &[OsString]) -> Result<u8> {
    let words = args[2..].iter().filter(|word| *word != "--stdio");
    let ending = lsp::serve(lsp::Settings {
        build: command.build,
        words: words.cloned().collect(),
    })?;
    // The protocol asks for this status after an `exit` with no `shutdown`.
    Ok(if ending == lsp::Ending::Abrupt {
        1
    } else {
        CLEAN
    })
}
