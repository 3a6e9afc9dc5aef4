//! What `exec` finds.

use super::Report;

#[derive(Debug, Clone)]
pub struct ExecReport {
    /// The program's own, as a shell would give it.
    pub exit_status: i32,
    /// The signal that ended it, if one did.
    pub signal: Option<i32>,
    pub launches: u64,
    /// Its `skipped` says why processes were stopped.
    pub report: Report,
}
