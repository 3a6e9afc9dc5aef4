//! The report of `run`.

use super::Finding;
use crate::findings::{self, Location};
use serde::Serialize;

/// How one launch went.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RunReport {
    /// Of the JSON format.
    pub version: u32,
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

impl RunReport {
    pub(crate) fn from_core(report: findings::RunReport) -> RunReport {
        RunReport {
            version: findings::VERSION,
            kernel: report.kernel,
            arch: report.arch,
            outcome: report.outcome,
            cause: report.cause,
            waiting: report.waiting,
            findings: Finding::with_causes(report.findings),
            output: report.output,
            steps: report.steps,
        }
    }
}
