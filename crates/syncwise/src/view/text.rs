//! The text reports of `check` and `run`.

use super::snippet;
use super::summary::{Detail, closing, totals};
use crate::findings::{Cause, Location, Report, RunReport, by_cause, tally};
use crate::terminal::printable;

fn findings(causes: &[Cause]) -> String {
    causes
        .iter()
        .map(|cause| snippet::finding(&cause.as_one()))
        .collect()
}

pub fn check(report: &Report, detail: Detail) -> String {
    findings(&report.causes(detail.shows_toolkit)) + &closing(report, detail)
}

pub fn set_aside(report: &Report) -> String {
    report.set_aside.iter().map(snippet::finding).collect()
}

pub fn run(report: &RunReport) -> String {
    let mut text = report.output.clone();
    if !text.is_empty() && !text.ends_with('\n') {
        text += "\n";
    }
    text += &findings(&by_cause(report.findings.iter()));
    let told = || {
        report
            .findings
            .iter()
            .flat_map(|finding| &finding.locations)
    };
    let is_told = |at: &Location| told().any(|other| other.line_key() == at.line_key());
    let is_unexplained = report.outcome == "hang" && report.findings.is_empty();
    if is_unexplained || !report.waiting.iter().all(is_told) {
        text += &snippet::note("nothing can go on", &report.waiting);
    }
    if let Some(cause) = &report.cause {
        text += &printable(&format!("{cause}: {}\n", cause.label));
    }
    if report.outcome == "limit" {
        text += "--max-steps and --max-memory raise the limits\n";
    }
    let totals = totals(tally(report.findings.iter()));
    format!("{text}outcome: {} ({totals})\n", report.outcome)
}
