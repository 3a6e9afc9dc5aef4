//! The result of one launch.

use super::{Finding, Location};

/// How one launch went.
#[derive(Debug, Clone)]
pub struct RunReport {
    /// Demangled.
    pub kernel: String,
    /// Such as `sm_90`.
    pub arch: String,
    /// `ok`, `hang`, `illegal-instruction`, `trap`, `memory-fault`, `limit` or `unsupported`.
    pub outcome: &'static str,
    /// Why the run ended as it did.
    pub cause: Option<Location>,
    /// After a hang, each place where threads wait.
    pub waiting: Vec<Location>,
    /// One for each site and rule.
    pub findings: Vec<Finding>,
    /// What `printf` wrote.
    pub output: String,
    /// Warp instructions executed.
    pub steps: u64,
}
