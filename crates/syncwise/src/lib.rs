//! Finds and explains synchronisation bugs in CUDA code, with no GPU and no annotations.
//!
//! The stable interface is the command line and its JSON; see the README.

mod adopt;
mod argument;
mod check;
mod cli;
mod config;
mod explain;
mod fix;
mod job;
mod locate;

mod module;
mod names;
mod report;
mod run;
mod session;
mod view;

pub use cli::main;

use syncwise_toolchain::Error;

type Result<T> = std::result::Result<T, Error>;
