//! The command line. Each command's options, and how it prints its result, are in a file of its own.

mod check;
mod exec;
mod explain;
mod fix;
mod lsp;
mod merge;
mod output;
mod reporting;
mod run;
mod trim;
mod unroll;
mod warps;

use crate::Result;
use crate::terminal::{printable, say};
use clap::{CommandFactory, Parser};
use output::{CLEAN, NOT_DONE, written};
use std::ffi::OsString;
use std::io::{self, Write};

/// Finds, explains and repairs synchronisation bugs in CUDA code, with no GPU and no annotations
#[derive(Parser)]
#[command(name = "syncwise", version)]
enum Command {
    /// Prove kernels right, or find a launch that goes wrong
    Check(check::Check),
    /// Run one launch on the CPU, and say what goes wrong
    Run(run::Run),
    /// Run a CUDA program, or its tests, with no GPU, and check every launch
    Exec(exec::Exec),
    /// Print a verified patch for the findings that can be repaired
    Fix(fix::Fix),
    /// Print a verified patch that removes or weakens the barriers that are proved needless
    Trim(trim::Trim),
    /// Print a verified patch that unrolls a loop, unless that would split threads over copies of a barrier
    Unroll(unroll::Unroll),
    /// Show who agrees at each line of a file, or print a rule's page
    Explain(explain::Explain),
    /// Show which threads of a block share a warp
    Warps(warps::Warps),
    /// Serve an editor over standard input and output
    Lsp(lsp::Lsp),
    /// Join the JSON reports of `check --shard`
    Merge(merge::Merge),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// Runs the command line, whose first word is the program's name, and gives the exit status.
///
/// It takes over the process's handling of Ctrl-C.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let args: Vec<OsString> = args.into_iter().collect();
    syncwise_toolchain::clean_up_on_interrupt();
    match Command::try_parse_from(&args).map(|command| execute(command, &args)) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            say(&format!("error: {error}"));
            NOT_DONE
        }
        // clap quotes a wrong word as it is.
        Err(usage)
            if args
                .iter()
                .any(|word| word.to_string_lossy().contains(char::is_control))
                && usage.use_stderr() =>
        {
            let shown: Vec<String> = args
                .iter()
                .map(|word| printable(&word.to_string_lossy()))
                .collect();
            say(Command::try_parse_from(shown)
                .err()
                .unwrap_or(usage)
                .to_string()
                .trim_end());
            NOT_DONE
        }
        Err(usage) => usage.print().map_or(NOT_DONE, |()| usage.exit_code() as u8),
    }
}

fn execute(command: Command, args: &[OsString]) -> Result<u8> {
    match command {
        Command::Check(command) => check::execute(command),
        Command::Run(command) => run::execute(command),
        Command::Exec(command) => exec::execute(command),
        Command::Fix(command) => fix::execute(command),
        Command::Trim(command) => trim::execute(command),
        Command::Unroll(command) => unroll::execute(command),
        Command::Explain(command) => explain::execute(command),
        Command::Warps(command) => warps::execute(command),
        Command::Lsp(command) => lsp::execute(command, args),
        Command::Merge(command) => merge::execute(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "syncwise", &mut script);
            written(io::stdout().write_all(&script)).map(|()| CLEAN)
        }
    }
}
