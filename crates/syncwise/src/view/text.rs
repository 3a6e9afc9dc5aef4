//! The text reports of `check` and `run`.

use super::snippet;
use crate::report::{Finding, KernelReport, Report, RunReport, Severity, Verdict};
use std::collections::BTreeMap;

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A toolkit kernel's warnings are not the user's to mend.
pub fn is_shown(finding: &Finding, shows_toolkit: bool) -> bool {
    shows_toolkit || !finding.toolkit || finding.severity == Severity::Error
}

fn tally<'a>(findings: impl Iterator<Item = &'a Finding>) -> String {
    let (errors, warnings): (Vec<_>, Vec<_>) = findings.partition(|finding| finding.severity == Severity::Error);
    format!("{}, {}", counted(errors.len(), "error"), counted(warnings.len(), "warning"))
}

fn verdicts(kernels: &[&KernelReport]) -> String {
    let [proved, faulty, unproven] = [Verdict::Proved, Verdict::Fault, Verdict::Unproven]
        .map(|verdict| kernels.iter().filter(|kernel| kernel.verdict == verdict).count());
    format!("{proved} proved, {faulty} faulty, {unproven} unproven")
}

pub fn check(report: &Report, shows_toolkit: bool) -> String {
    let findings = || report.findings.iter().filter(|finding| is_shown(finding, shows_toolkit));
    let mut text: String = findings().map(snippet::finding).collect();
    let mut remarks: BTreeMap<(&str, String), Vec<String>> = BTreeMap::new();
    for kernel in report.kernels.iter().filter(|kernel| shows_toolkit || !kernel.toolkit) {
        let remark = match (&kernel.reason, kernel.verdict) {
            (Some(reason), _) => ("unproven:", reason.clone()),
            (_, Verdict::Proved) if !kernel.requires.is_empty() => ("proved if", kernel.requires.join(" && ")),
            _ => continue,
        };
        remarks.entry(remark).or_default().push(kernel.name.clone());
    }
    text.extend(
        remarks.iter().map(|((kind, remark), names)| format!("{kind} {remark}\n  {}\n", snippet::listed(names))),
    );
    text.extend(report.uninstantiated.iter().map(|template| {
        format!(
            "not checked: {}:{}: nothing instantiates `{name}`; try --instantiate '{name}<...>'\n",
            template.file,
            template.line,
            name = template.name
        )
    }));
    text.extend(report.skipped.iter().map(|skipped| format!("skipped: {}: {}\n", skipped.file, skipped.reason)));
    let gap = if text.is_empty() || text.ends_with("\n\n") { "" } else { "\n" };
    format!("{text}{gap}{}{}\n", summary(report), tally(findings()))
}

fn summary(report: &Report) -> String {
    let (toolkit, own): (Vec<&KernelReport>, Vec<&KernelReport>) =
        report.kernels.iter().partition(|kernel| kernel.toolkit);
    let architectures: std::collections::BTreeSet<&str> =
        report.kernels.iter().map(|kernel| kernel.arch.as_str()).collect();
    let targets = architectures.into_iter().collect::<Vec<_>>().join(" and ");
    let mut text = format!(
        "{}{}{targets}: {}\n",
        counted(own.len(), "kernel"),
        if targets.is_empty() { "" } else { " for " },
        verdicts(&own)
    );
    if !toolkit.is_empty() {
        text += &format!("{} of the toolkit's own: {}\n", counted(toolkit.len(), "kernel"), verdicts(&toolkit));
    }
    let searches: Vec<_> = own.iter().filter_map(|kernel| kernel.search).collect();
    let (reached, total) = searches.iter().fold((0, 0), |(reached, total), search| {
        (reached + search.shared_accesses_reached, total + search.shared_accesses)
    });
    let finished = searches.iter().filter(|search| search.finished).count();
    let share = (100 * reached)
        .checked_div(total)
        .map(|share| format!(" and reached {share}% of shared-memory accesses"))
        .unwrap_or_default();
    match () {
        _ if own.is_empty() => text,
        _ if searches.is_empty() => text + "proofs do not cover races, and the search for them was off\n",
        _ => {
            text + &format!(
                "proofs do not cover races: the search ran {finished} of {} to the end{share}\n",
                counted(searches.len(), "kernel")
            )
        }
    }
}

pub fn run(report: &RunReport) -> String {
    let mut text = report.output.clone();
    text.extend((!text.is_empty() && !text.ends_with('\n')).then_some("\n"));
    text.extend(report.findings.iter().map(snippet::finding));
    let is_told = |at: &crate::report::Location| {
        report.findings.iter().any(|finding| finding.locations.iter().any(|other| other.line_key() == at.line_key()))
    };
    if !report.waiting.iter().all(is_told) || (report.outcome == "hang" && report.findings.is_empty()) {
        text += &snippet::note("nothing can go on", &report.waiting);
    }
    text.extend(report.cause.iter().map(|cause| format!("{cause}: {}\n", cause.label)));
    text.extend((report.outcome == "limit").then_some("--max-steps and --max-memory raise the limits\n"));
    format!("{text}outcome: {} ({})\n", report.outcome, tally(report.findings.iter()))
}
