//! The text reports of `check`, `run` and `fix`.

use super::snippet;
use crate::findings::{KernelReport, Report, RunReport, Verdict, tally};
use crate::fix::FixReport;
use crate::words::counted;
use std::collections::BTreeMap;

pub fn totals([errors, warnings]: [usize; 2]) -> String {
    format!(
        "{}, {}",
        counted(errors, "error"),
        counted(warnings, "warning")
    )
}

fn verdicts(kernels: &[&KernelReport]) -> String {
    let [proved, faulty, unproven] =
        [Verdict::Proved, Verdict::Fault, Verdict::Unproven].map(|verdict| {
            kernels
                .iter()
                .filter(|kernel| kernel.verdict == verdict)
                .count()
        });
    format!("{proved} proved, {faulty} faulty, {unproven} unproven")
}

pub fn check(report: &Report, shows_toolkit: bool) -> String {
    let text: String = report.shown(shows_toolkit).map(snippet::finding).collect();
    text + &verdicts_and_summary(report, shows_toolkit)
}

pub fn set_aside(report: &Report) -> String {
    report.set_aside.iter().map(snippet::finding).collect()
}

/// How many faults each filter set aside.
fn set_aside_counts(report: &Report) -> String {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for why in report.set_aside.iter().flat_map(|fault| &fault.set_aside) {
        *counts.entry(&why.filter).or_default() += 1;
    }
    let each = counts
        .iter()
        .map(|(filter, count)| format!("{count} {filter}"));
    match each.collect::<Vec<_>>().join(", ") {
        listed if listed.is_empty() => listed,
        listed => format!("set aside: {listed}; --show-set-aside lists them\n"),
    }
}

pub fn verdicts_and_summary(report: &Report, shows_toolkit: bool) -> String {
    let mut text: String = report
        .complaints()
        .map(|(comment, why)| format!("warning: {}:{}: {why}\n", comment.file, comment.line))
        .collect();
    let mut remarks: BTreeMap<(&str, String), Vec<String>> = BTreeMap::new();
    for kernel in report
        .kernels
        .iter()
        .filter(|kernel| shows_toolkit || !kernel.toolkit)
    {
        let remark = match (&kernel.reason, kernel.verdict) {
            (Some(reason), _) => ("unproven:", reason.clone()),
            (_, Verdict::Proved) if !kernel.given.is_empty() => {
                let given = format!("({})", kernel.given.join(") || ("));
                let conditions = [&kernel.requires[..], &[given]].concat();
                ("proved for its launches here:", conditions.join(" && "))
            }
            (_, Verdict::Proved) if !kernel.requires.is_empty() => {
                ("proved if", kernel.requires.join(" && "))
            }
            _ => continue,
        };
        remarks.entry(remark).or_default().push(kernel.name.clone());
    }
    text.extend(
        remarks.iter().map(|((kind, remark), names)| {
            format!("{kind} {remark}\n  {}\n", snippet::listed(names))
        }),
    );
    text.extend(report.uninstantiated.iter().map(|template| {
        format!(
            "not checked: {}:{}: nothing instantiates `{name}`; try --instantiate '{name}<...>'\n",
            template.file,
            template.line,
            name = template.name
        )
    }));
    text.extend(
        report
            .skipped
            .iter()
            .map(|skipped| format!("skipped: {}: {}\n", skipped.file, skipped.reason)),
    );
    text.extend(report.unread_hosts.iter().map(|host| {
        format!(
            "launches guessed: {}: its host code cannot be read: {}\n",
            host.file, host.reason
        )
    }));
    let gap = if text.is_empty() || text.ends_with("\n\n") {
        ""
    } else {
        "\n"
    };
    let hidden = [
        (report.allowed.len(), "allowed by comments"),
        (report.baselined.len(), "in the baseline"),
    ];
    let hidden: String = hidden
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, why)| format!("; {count} more {why}"))
        .collect();
    format!(
        "{text}{gap}{}{}{}{hidden}\n",
        summary(report),
        set_aside_counts(report),
        totals(report.tally(shows_toolkit))
    )
}

pub fn summary(report: &Report) -> String {
    let (toolkit, own): (Vec<&KernelReport>, Vec<&KernelReport>) =
        report.kernels.iter().partition(|kernel| kernel.toolkit);
    let architectures: std::collections::BTreeSet<&str> = report
        .kernels
        .iter()
        .map(|kernel| kernel.arch.as_str())
        .collect();
    let targets = architectures.into_iter().collect::<Vec<_>>().join(" and ");
    let mut text = format!(
        "{}{}{targets}: {}\n",
        counted(own.len(), "kernel"),
        if targets.is_empty() { "" } else { " for " },
        verdicts(&own)
    );
    if !toolkit.is_empty() {
        text += &format!(
            "{} of the toolkit's own: {}\n",
            counted(toolkit.len(), "kernel"),
            verdicts(&toolkit)
        );
    }
    let searches: Vec<_> = own.iter().filter_map(|kernel| kernel.search).collect();
    let (reached, total) = searches.iter().fold((0, 0), |(reached, total), search| {
        (
            reached + search.shared_accesses_reached,
            total + search.shared_accesses,
        )
    });
    let finished = searches.iter().filter(|search| search.finished).count();
    let share = (100 * reached)
        .checked_div(total)
        .map(|share| format!(" and reached {share}% of shared-memory accesses"))
        .unwrap_or_default();
    match () {
        _ if own.is_empty() => text,
        _ if searches.is_empty() => {
            text + "proofs do not cover races, and the search for them was off\n"
        }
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
    let is_told = |at: &crate::findings::Location| {
        report.findings.iter().any(|finding| {
            finding
                .locations
                .iter()
                .any(|other| other.line_key() == at.line_key())
        })
    };
    if !report.waiting.iter().all(is_told)
        || (report.outcome == "hang" && report.findings.is_empty())
    {
        text += &snippet::note("nothing can go on", &report.waiting);
    }
    text.extend(
        report
            .cause
            .iter()
            .map(|cause| format!("{cause}: {}\n", cause.label)),
    );
    text.extend(
        (report.outcome == "limit").then_some("--max-steps and --max-memory raise the limits\n"),
    );
    format!(
        "{text}outcome: {} ({})\n",
        report.outcome,
        totals(tally(report.findings.iter()))
    )
}

pub fn fix(report: &FixReport, is_written: bool) -> String {
    let mut text = String::new();
    for repair in &report.repairs {
        let mends: Vec<String> = repair
            .mends
            .iter()
            .map(|mended| format!("{} at {}", mended.rule, mended.location))
            .collect();
        text += &format!("repair: {}\n  mends: {}\n", repair.action, mends.join(", "));
        text.extend(
            repair
                .verified
                .iter()
                .map(|fact| format!("  verified: {fact}\n")),
        );
    }
    text.extend(report.refusals.iter().map(|refusal| {
        format!(
            "no repair: {} at {}: {}\n",
            refusal.rule, refusal.location, refusal.reason
        )
    }));
    text.extend(
        report
            .skipped
            .iter()
            .map(|skipped| format!("skipped: {}: {}\n", skipped.file, skipped.reason)),
    );
    let next = if is_written || report.repairs.is_empty() {
        ""
    } else {
        "; --write changes the files"
    };
    format!(
        "{text}{}, {} left{next}\n",
        counted(report.repairs.len(), "repair"),
        counted(report.refusals.len(), "finding")
    )
}
