//! The verdict on a kernel.

use super::{Location, Races};
use serde::{Deserialize, Serialize};

/// What is known about a kernel, or one of its sites.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Every barrier and collective gets the threads that it needs. Races have verdicts of their own.
    Proved,
    /// A finding has a witness.
    Fault,
    /// Neither.
    Unproven,
}

/// One kernel, for one architecture.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KernelReport {
    /// Demangled, with template arguments.
    pub name: String,
    /// As the PTX spells it.
    pub symbol: String,
    /// The file that was compiled or read.
    pub file: String,
    /// Where it is defined.
    pub definition: Location,
    /// Such as `sm_90`.
    pub arch: String,
    /// How many barriers, collectives and waits it has once calls are inlined.
    pub sync_sites: usize,
    /// What is known about it.
    pub verdict: Verdict,
    /// The conditions on `blockDim` that the proof needs.
    pub requires: Vec<String>,
    /// The host's guarantees about the arguments, if the proof needs them. It holds where any one entry does.
    pub given: Vec<String>,
    /// What the host code of its file does.
    pub launches: Vec<LaunchSite>,
    pub races: Races,
    /// Why it is unproven.
    pub reason: Option<String>,
    /// The place of the reason, with the rest of it as its label.
    pub doubt: Option<Location>,
    /// It is wholly the toolkit's own.
    pub toolkit: bool,
    pub search: Option<SearchReport>,
}

impl KernelReport {
    /// As its findings name it.
    pub fn owner(&self) -> (String, String) {
        (self.file.clone(), self.symbol.clone())
    }
}

/// A launch in the host code.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LaunchSite {
    /// The file that holds the launch.
    pub file: String,
    /// Counted from 1.
    pub line: u32,
    /// An extent that is not a constant is `None`.
    pub grid: [Option<u32>; 3],
    /// Likewise.
    pub block: [Option<u32>; 3],
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SearchReport {
    /// Some launch was simulated to its end.
    pub finished: bool,
    pub shared_accesses: usize,
    pub shared_accesses_reached: usize,
}
