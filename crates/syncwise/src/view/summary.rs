//! What follows the findings: what is unproven, what was not checked, and the totals.

use super::snippet::listed;
use crate::findings::{KernelReport, Partial, Report, StaleEntry, Uninstantiated, Verdict};
use crate::terminal::printable;
use crate::words::counted;
use std::collections::{BTreeMap, BTreeSet};

/// Of each kind of remark, unless all are asked for.
const SHOWN_REMARKS: usize = 3;

/// How much a report shows.
#[derive(Debug, Clone, Copy, Default)]
pub struct Detail {
    pub shows_toolkit: bool,
    pub is_verbose: bool,
}

/// Lines of one kind.
pub struct Remarks {
    /// As in "and 5 more unproven".
    kind: &'static str,
    pub lines: Vec<String>,
}

pub fn totals([errors, warnings]: [usize; 2]) -> String {
    format!(
        "{}, {}",
        counted(errors, "error"),
        counted(warnings, "warning")
    )
}

/// One line for each remark, naming the kernels that have it.
fn about_kernels(
    kernels: &[&KernelReport],
    remark: fn(&KernelReport) -> Option<String>,
) -> Vec<String> {
    let mut names = BTreeMap::<String, Vec<String>>::new();
    for kernel in kernels {
        if let Some(remark) = remark(kernel) {
            names.entry(remark).or_default().push(kernel.name.clone());
        }
    }
    names
        .iter()
        .map(|(remark, names)| format!("{remark}\n  {}", listed(names)))
        .collect()
}

pub fn condition_of_proof(kernel: &KernelReport) -> Option<String> {
    if kernel.verdict != Verdict::Proved {
        None
    } else if !kernel.given.is_empty() {
        let given = format!("({})", kernel.given.join(") || ("));
        let conditions = [&kernel.requires[..], &[given]].concat();
        Some(format!(
            "proved for its launches here: {}",
            conditions.join(" && ")
        ))
    } else {
        (!kernel.requires.is_empty()).then(|| format!("proved if {}", kernel.requires.join(" && ")))
    }
}

pub fn gap_in_search(kernel: &KernelReport) -> Option<String> {
    let search = kernel.search.filter(|_| kernel.is_partly_searched())?;
    let gap = match search.shared_accesses - search.shared_accesses_reached {
        0 => "ran no launch to its end".into(),
        missed => format!(
            "never reached {missed} of its {} shared-memory accesses",
            search.shared_accesses
        ),
    };
    Some(format!(
        "not fully searched: {}: the search {gap}",
        kernel.definition
    ))
}

fn left_out(partial: &Partial) -> String {
    let mut parts = Vec::new();
    if !partial.missing_headers.is_empty() {
        parts.push(format!(
            "{} cannot be found",
            listed(&partial.missing_headers)
        ));
    }
    if !partial.host_code.is_empty() {
        let places: Vec<String> = partial
            .host_code
            .iter()
            .map(|at| format!("\n  {at}: {}", at.label))
            .collect();
        parts.push(format!(
            "this host code does not compile, and is left out with any instances that it makes:{}",
            places.concat()
        ));
    }
    let error = partial
        .first_error
        .iter()
        .map(|error| format!("\n  the first error is: {error}"));
    format!(
        "partly checked: {}: {}{}",
        partial.file,
        parts.join("; "),
        error.collect::<String>()
    )
}

fn no_instance(Uninstantiated { file, line, name }: &Uninstantiated) -> String {
    format!(
        "not checked: {file}:{line}: nothing instantiates `{name}`; try --instantiate '{name}<...>'"
    )
}

fn not_included(file: &String) -> String {
    format!(
        "not checked: {file}: it has device code that nothing compiles. A header or C++ file can be named to check it; a kernel in a string needs `exec`"
    )
}

fn stale(StaleEntry { file, rule, .. }: &StaleEntry) -> String {
    format!(
        "stale baseline entry: {file}: its `{rule}` is gone, and would be hidden if it came back"
    )
}

/// A remark about a file, for the formats that services read.
pub struct Notice<'a> {
    /// `error`, `warning` or `note`.
    pub level: &'static str,
    pub title: &'static str,
    pub file: &'a str,
    pub line: u32,
    pub text: String,
}

pub fn notices<'a>(report: &'a Report) -> Vec<Notice<'a>> {
    let mut all = Vec::new();
    let mut add = |level, title, file: &'a str, line, text| {
        all.push(Notice {
            level,
            title,
            file,
            line,
            text,
        })
    };
    for skipped in &report.skipped {
        add("error", "skipped", &skipped.file, 1, skipped.reason.clone());
    }
    for (comment, why) in report.complaints() {
        add("warning", "allow", &comment.file, comment.line, why);
    }
    for template in &report.uninstantiated {
        add(
            "note",
            "unchecked",
            &template.file,
            template.line,
            no_instance(template),
        );
    }
    for file in &report.unincluded {
        add("note", "unchecked", file, 1, not_included(file));
    }
    for partial in &report.partial {
        add("note", "unchecked", &partial.file, 1, left_out(partial));
    }
    for kernel in &report.kernels {
        if let Some(gap) = gap_in_search(kernel) {
            add(
                "note",
                "unchecked",
                &kernel.definition.file,
                kernel.definition.line,
                gap,
            );
        }
    }
    for entry in &report.stale {
        add("note", "baseline", &entry.file, 1, stale(entry));
    }
    all
}

/// What was not checked, or not all of it.
pub fn gaps(report: &Report) -> [Remarks; 3] {
    let kernels: Vec<&KernelReport> = report.kernels.iter().collect();
    let templates = report.uninstantiated.iter().map(no_instance);
    [
        Remarks {
            kind: "not fully searched",
            lines: about_kernels(&kernels, gap_in_search),
        },
        Remarks {
            kind: "not checked",
            lines: templates
                .chain(report.unincluded.iter().map(not_included))
                .collect(),
        },
        Remarks {
            kind: "partly checked",
            lines: report.partial.iter().map(left_out).collect(),
        },
    ]
}

fn remarks(report: &Report, detail: Detail) -> Vec<Remarks> {
    let is_shown = |kernel: &&KernelReport| detail.shows_toolkit || !kernel.toolkit;
    let kernels: Vec<&KernelReport> = report.kernels.iter().filter(is_shown).collect();
    let unproven = |kernel: &KernelReport| Some(format!("unproven: {}", kernel.reason.as_ref()?));
    // A file that is partly checked has a line of its own.
    let partial: BTreeSet<&str> = report
        .partial
        .iter()
        .map(|partial| partial.file.as_str())
        .collect();
    let hosts = report
        .unread_hosts
        .iter()
        .map(|host| match partial.contains(host.file.as_str()) {
            true => format!("launches guessed: {}", host.file),
            false => format!(
                "launches guessed: {}: its host code cannot be read: {}",
                host.file, host.reason
            ),
        });
    let stale = report.stale.iter().map(stale);
    let mut all = vec![
        Remarks {
            kind: "proved under a condition",
            lines: about_kernels(&kernels, condition_of_proof),
        },
        Remarks {
            kind: "unproven",
            lines: about_kernels(&kernels, unproven),
        },
    ];
    if detail.is_verbose {
        all.push(Remarks {
            kind: "about races",
            lines: about_kernels(&kernels, |kernel| super::races::remark(&kernel.races)),
        });
    }
    all.extend(gaps(report));
    all.push(Remarks {
        kind: "with launches guessed",
        lines: hosts.collect(),
    });
    all.push(Remarks {
        kind: "stale",
        lines: stale.collect(),
    });
    all
}

impl Remarks {
    fn folded(mut self, detail: Detail) -> Vec<String> {
        if !detail.is_verbose && self.lines.len() > SHOWN_REMARKS + 1 {
            let more = self.lines.drain(SHOWN_REMARKS..).count();
            self.lines.push(format!(
                "... and {more} more {}; --verbose lists them",
                self.kind
            ));
        }
        self.lines
    }
}

pub fn skipped(report: &Report) -> impl Iterator<Item = String> {
    report
        .skipped
        .iter()
        .map(|skipped| format!("skipped: {}: {}", skipped.file, skipped.reason))
}

/// All of the text report but its findings.
pub fn closing(report: &Report, detail: Detail) -> String {
    let complaints = report.complaints();
    let mut lines: Vec<String> = complaints
        .map(|(comment, why)| format!("warning: {}:{}: {why}", comment.file, comment.line))
        .collect();
    lines.extend(
        remarks(report, detail)
            .into_iter()
            .flat_map(|remarks| remarks.folded(detail)),
    );
    lines.extend(skipped(report));
    if !lines.is_empty() {
        lines.push(String::new());
    }
    lines.extend(overview(report));
    let mut last = totals(report.tally(detail.shows_toolkit));
    for (hidden, why) in [
        (&report.allowed, "allowed by comments"),
        (&report.baselined, "in the baseline"),
    ] {
        if !hidden.is_empty() {
            last += &format!("; {} more {why}", hidden.len());
        }
    }
    lines.push(last);
    printable(&lines.join("\n")) + "\n"
}

/// The lines that sum a check up, but for the count of its findings.
pub fn overview(report: &Report) -> Vec<String> {
    let (toolkit, own): (Vec<&KernelReport>, Vec<&KernelReport>) =
        report.kernels.iter().partition(|kernel| kernel.toolkit);
    let architectures: BTreeSet<&str> = report
        .kernels
        .iter()
        .map(|kernel| kernel.arch.as_str())
        .collect();
    let targets = Vec::from_iter(architectures).join(" and ");
    let mut lines = vec![match report.kernels.is_empty() {
        true => "0 kernels: nothing was checked".into(),
        false => format!(
            "{} for {targets}: {}",
            counted(own.len(), "kernel"),
            verdicts(&own)
        ),
    }];
    if !toolkit.is_empty() {
        lines.push(format!(
            "{} of the toolkit's own: {}",
            counted(toolkit.len(), "kernel"),
            verdicts(&toolkit)
        ));
    }
    lines.extend(super::races::totals(&own));
    lines.extend(reach_of_search(&own));
    lines.extend(unchecked_counts(report));
    lines.extend(set_aside_counts(report));
    if !report.stale.is_empty() {
        lines.push(format!(
            "{} stale in the baseline; --prune-baseline removes them",
            report.stale.len()
        ));
    }
    lines
}

fn verdicts(kernels: &[&KernelReport]) -> String {
    let count = |verdict| {
        kernels
            .iter()
            .filter(|kernel| kernel.verdict == verdict)
            .count()
    };
    let [proved, faulty, unproven] =
        [Verdict::Proved, Verdict::Fault, Verdict::Unproven].map(count);
    format!("{proved} proved, {faulty} faulty, {unproven} unproven")
}

fn reach_of_search(kernels: &[&KernelReport]) -> Option<String> {
    kernels.first()?;
    let searches: Vec<_> = kernels.iter().filter_map(|kernel| kernel.search).collect();
    if searches.is_empty() {
        return Some("the search was off".into());
    }
    let finished = searches.iter().filter(|search| search.finished).count();
    let reached: usize = searches
        .iter()
        .map(|search| search.shared_accesses_reached)
        .sum();
    let total: usize = searches.iter().map(|search| search.shared_accesses).sum();
    let mut line = format!(
        "the search ran {finished} of {} to the end",
        counted(searches.len(), "kernel")
    );
    if let Some(share) = (100 * reached).checked_div(total).filter(|_| finished > 0) {
        line += &format!(" and reached {share}% of shared-memory accesses");
    }
    Some(line)
}

fn unchecked_counts(report: &Report) -> Option<String> {
    let partly_searched = report
        .kernels
        .iter()
        .filter(|kernel| kernel.is_partly_searched());
    let counts = [
        (report.uninstantiated.len(), "template", "with no instance"),
        (
            report.unincluded.len(),
            "file",
            "with device code that nothing compiles",
        ),
        (
            partly_searched.count(),
            "kernel",
            "with code that the search never reached",
        ),
        (
            report.partial.len(),
            "file",
            "compiled without some headers or host code",
        ),
    ];
    let present = counts.into_iter().filter(|(count, ..)| *count > 0);
    let parts: Vec<String> = present
        .map(|(count, noun, how)| format!("{} {how}", counted(count, noun)))
        .collect();
    (!parts.is_empty()).then(|| format!("not fully checked: {}", parts.join(", ")))
}

/// How many faults each filter set aside.
fn set_aside_counts(report: &Report) -> Option<String> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for why in report.set_aside.iter().flat_map(|fault| &fault.set_aside) {
        *counts.entry(&why.filter).or_default() += 1;
    }
    let parts: Vec<String> = counts
        .iter()
        .map(|(filter, count)| format!("{count} {filter}"))
        .collect();
    (!parts.is_empty()).then(|| {
        format!(
            "set aside: {}; --show-set-aside lists them",
            parts.join(", ")
        )
    })
}
