//! Finds, explains and repairs synchronisation bugs in CUDA code, with no GPU and no annotations.
//!
//! [`Check`] proves kernels or finds a launch that goes wrong, and [`Run`] simulates one launch.
//! Both use the nvcc on this machine, and fetch one if there is none.
//!
//! ```
//! use syncwise::{Check, Rule, Run, Verdict};
//!
//! let folder = tempfile::tempdir()?;
//! let file = folder.path().join("reverse.cu");
//! std::fs::write(&file, "
//!     __global__ void reverse(int* out) {
//!       __shared__ int cell[64];
//!       cell[threadIdx.x] = threadIdx.x;
//!     #if SYNC
//!       __syncthreads();
//!     #endif
//!       out[threadIdx.x] = cell[63 - threadIdx.x];
//!     }")?;
//!
//! let report = Check::new(&file).block([64, 1, 1]).report()?;
//! assert_eq!(report.kernels[0].verdict, Verdict::Fault);
//! assert_eq!(report.findings[0].rule, Rule::SharedRace);
//!
//! let run = Run::new(&file, [1, 1, 1], [64, 1, 1]).flag("-DSYNC").arg("zeros:256").dump(folder.path()).report()?;
//! assert_eq!(run.outcome, "ok");
//! assert_eq!(std::fs::read(folder.path().join("arg0.bin"))?[..4], 63i32.to_le_bytes());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![warn(missing_docs)]
// It panics if the stream is closed. Use `terminal::say`.
#![warn(clippy::print_stderr)]

// Each group uses only those before it. tests/layers.rs has the exact order.

// Findings, and the words and paths that they are made of.
mod elements;
mod findings;
mod names;
mod paths;
mod shape;
mod source_text;
mod terminal;
mod words;

// The project: its configuration, its files, and their PTX.
mod config;
mod job;
mod locate;
mod module;
mod session;

// The commands.
mod adopt;
mod argument;
mod check;
mod exec;
mod explain;
mod fix;
mod propose;
mod run;

// The views.
mod view;
mod wire;

// The ways in.
mod api;
mod cli;
mod lsp;

pub use api::{Check, Run};
pub use cli::main;
pub use findings::{
    LaunchSite, Location, Partial, RaceVerdict, Races, SetAside, Severity, Skipped, StaleEntry,
    Uninstantiated, Verdict,
};
pub use syncwise_ir::Rule;
pub use syncwise_toolchain::Error;
pub use wire::{Finding, KernelReport, Report, RunReport, Witness};

type Result<T> = std::result::Result<T, Error>;
