//! The report of `exec`.

use super::{Finding, each};
use crate::findings::{self, Skipped};
use serde::Serialize;

#[derive(Serialize)]
pub struct ExecReport {
    version: u32,
    exit_status: i32,
    launches: u64,
    findings: Vec<Finding>,
    set_aside: Vec<Finding>,
    allowed: Vec<Finding>,
    baselined: Vec<Finding>,
    skipped: Vec<Skipped>,
}

impl ExecReport {
    pub fn from_core(exec: findings::ExecReport) -> ExecReport {
        let report = exec.report;
        ExecReport {
            version: findings::VERSION,
            exit_status: exec.exit_status,
            launches: exec.launches,
            findings: Finding::with_causes(report.findings),
            set_aside: each(report.set_aside, Finding::from_core),
            allowed: each(report.allowed, Finding::from_core),
            baselined: each(report.baselined, Finding::from_core),
            skipped: report.skipped,
        }
    }
}
