//! The commands and their options.

use crate::adopt::shard;
use crate::check::CheckOptions;
use crate::run::RunOptions;
use crate::session::BuildOptions;
use clap::{Args, Parser, ValueEnum};
use std::path::PathBuf;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
    /// SARIF 2.1.0
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Deny {
    Warnings,
}

#[derive(Args)]
#[command(next_help_heading = "Reporting")]
pub struct ReportOptions {
    #[arg(long, default_value = "text")]
    pub format: ReportFormat,
    /// Exit with status 1 on warnings too
    #[arg(long)]
    pub deny: Option<Deny>,
    /// Also show warnings about CUB's and Thrust's own kernels
    #[arg(long)]
    pub show_toolkit: bool,
    /// Report only the findings that this file does not list [default: `baseline` in syncwise.toml]
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// List today's findings in this file, and accept them
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    pub write_baseline: Option<PathBuf>,
}

#[derive(Args)]
pub struct Check {
    /// .cu, .cuh and .ptx files, directories, compile_commands.json, and binaries [default: `paths` in syncwise.toml]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub options: CheckOptions,
    /// Check part I of N of the files. `syncwise merge` joins the JSON reports
    #[arg(long, value_name = "I/N", value_parser = shard::parse, conflicts_with = "write_baseline")]
    pub shard: Option<[usize; 2]>,
    /// Also write a self-contained page
    #[arg(long, value_name = "OUT")]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    pub report: ReportOptions,
    #[command(flatten)]
    pub build: BuildOptions,
}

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

/// Finds, explains and repairs synchronisation bugs in CUDA code, with no GPU and no annotations
#[derive(Parser)]
#[command(name = "syncwise", version)]
pub enum Command {
    /// Prove kernels right, or find a launch that goes wrong
    Check(Check),
    /// Run one launch on the CPU, and say what goes wrong
    Run {
        #[command(flatten)]
        options: RunOptions,
        #[arg(long, default_value = "text")]
        format: Format,
        #[command(flatten)]
        build: BuildOptions,
    },
    /// Print a verified patch for the findings that can be repaired
    Fix(Fix),
    /// Print a verified patch that unrolls a loop, unless that would split threads over copies of a barrier
    Unroll(Unroll),
    /// Show who agrees at each line of a file, or print a rule's page
    Explain(Explain),
    /// Show which threads of a block share a warp
    Warps {
        #[arg(long, value_name = "X[,Y[,Z]]", value_parser = extents)]
        block: [u32; 3],
        #[arg(long, default_value = "text")]
        format: Format,
    },
    /// Serve an editor over standard input and output
    Lsp {
        /// Some editors add this
        #[arg(long, hide = true)]
        stdio: bool,
        #[command(flatten)]
        build: BuildOptions,
    },
    /// Join the JSON reports of `check --shard`
    Merge {
        #[arg(required = true, value_name = "REPORT")]
        reports: Vec<PathBuf>,
        #[command(flatten)]
        report: ReportOptions,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

pub fn extents(text: &str) -> Result<[u32; 3], String> {
    let numbers: Option<Vec<u32>> = text
        .split([',', 'x'])
        .map(|word| word.trim().parse().ok())
        .collect();
    let numbers = numbers
        .filter(|numbers| numbers.len() <= 3)
        .ok_or("give one to three whole numbers, such as 256 or 32,8")?;
    Ok(std::array::from_fn(|axis| {
        numbers.get(axis).copied().unwrap_or(1)
    }))
}
