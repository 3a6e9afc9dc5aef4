//! What lets a team take syncwise on step by step: rule levels, allow comments, baselines and shards.

mod allow;
pub mod baseline;
mod fingerprint;
pub mod shard;

pub use allow::{allowances, apply_allowances};
pub use fingerprint::{coverage, mark, number_fingerprints};

use crate::config::{Config, RuleLevel};
use crate::findings::{Report, Severity};

pub fn apply_levels(report: &mut Report, config: &Config) {
    let is_off = |rule| config.rules.get(&rule) == Some(&RuleLevel::Off);
    report.findings.retain(|finding| !is_off(finding.rule));
    report.set_aside.retain(|fault| !is_off(fault.rule));
    report
        .allow_comments
        .retain(|comment| !comment.rule.parse().is_ok_and(is_off));
    for finding in &mut report.findings {
        finding.severity = match config.rules.get(&finding.rule) {
            Some(RuleLevel::Warning) => Severity::Warning,
            Some(RuleLevel::Error) if !finding.toolkit => Severity::Error,
            _ => finding.severity,
        };
    }
}
