//! One self-contained page. All of the user's text travels as JSON, and the script sets it only as text.

use super::{explain, snippet, summary};
use crate::explain::{Explained, rules};
use crate::findings::insight::Insight;
use crate::findings::{Cause, KernelReport, Report};
use crate::source_text::SourceText;
use crate::wire;
use crate::words::counted;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

/// The page holds the text only of files below `folders`, since it is passed around and PTX may name any file.
pub fn page(Explained { report, insight }: &Explained, folders: &BTreeSet<PathBuf>) -> String {
    let causes = report.causes(false);
    let gaps = summary::gaps(report)
        .into_iter()
        .flat_map(|remarks| remarks.lines);
    let data = json!({
        "totals": summary::totals(report.tally(false)),
        "summary": summary::overview(report).join("\n"),
        "omissions": summary::skipped(report).chain(gaps).collect::<Vec<_>>(),
        "kernels": kernels(report, &causes),
        "findings": causes.iter().map(finding).collect::<Vec<_>>(),
        "files": files(report, insight, folders),
    });
    let shell = include_str!("page.html")
        .replace("/*STYLE*/", include_str!("page.css"))
        .replace("/*SCRIPT*/", include_str!("page.js"));
    shell.replacen("\"DATA\"", &data.to_string().replace('<', "\\u003c"), 1)
}

fn finding(cause: &Cause) -> Value {
    let shown = cause.as_one();
    let witness = shown.witness.as_ref();
    let command = witness.map(|witness| snippet::shell_command(&witness.replay));
    let mut remarks = snippet::remarks(&shown);
    remarks.retain(|remark| Some(remark) != snippet::replay_remark(&shown).as_ref());
    json!({
        "id": format!("finding-{}", shown.fingerprint),
        "command": command,
        "remarks": remarks,
        "reasoning": rules::reasoning(shown.rule),
        "finding": wire::Finding::from_core(shown),
    })
}

fn kernels(report: &Report, causes: &[Cause]) -> Vec<Value> {
    let mut by_owner = HashMap::<_, BTreeSet<usize>>::new();
    for (index, cause) in causes.iter().enumerate() {
        for owner in cause.all().flat_map(|finding| &finding.owners) {
            by_owner.entry(owner).or_default().insert(index);
        }
    }
    let describe = |kernel: &KernelReport| {
        let id =
            blake3::hash(format!("{} {} {}", kernel.file, kernel.symbol, kernel.arch).as_bytes());
        json!({
            "id": format!("kernel-{}", &id.to_hex()[..16]),
            "facts": facts(kernel),
            "doubt": kernel.doubt,
            "next_steps": next_steps(kernel),
            "findings": by_owner.get(&kernel.owner()).cloned().unwrap_or_default(),
            "kernel": wire::KernelReport::from_core(kernel.clone()),
        })
    };
    report.kernels.iter().map(describe).collect()
}

fn facts(kernel: &KernelReport) -> Vec<String> {
    let mut facts = vec![
        format!("{}, for {}", kernel.file, kernel.arch),
        format!("synchronises at {}", counted(kernel.sync_sites, "site")),
    ];
    facts.extend(summary::condition_of_proof(kernel));
    facts.extend(super::races::about_kernel(&kernel.races));
    facts.extend(summary::gap_in_search(kernel));
    facts
}

fn next_steps(kernel: &KernelReport) -> Vec<String> {
    let mut steps = Vec::new();
    if kernel.doubt.is_some() {
        steps.push("Follow the link above. Below the source, the page says which threads agree at that line, and why.".into());
        steps.push(format!(
            "If the host guarantees a block or a size, state it in `syncwise.toml` under `[kernels.\"{}\"]`, \
            as in `blocks = [256]` or `assume = [\"n % 256 == 0\"]`.",
            crate::names::bare(&kernel.name)
        ));
    }
    if kernel.doubt.is_some() || kernel.is_partly_searched() {
        steps.push(
            "Search for longer with a larger `--budget`, or try a real launch with `syncwise run`."
                .into(),
        );
    }
    steps
}

fn files<'a>(
    report: &'a Report,
    insight: &'a Insight,
    folders: &BTreeSet<PathBuf>,
) -> BTreeMap<&'a str, Value> {
    let own_kernels = report.kernels.iter().filter(|kernel| !kernel.toolkit);
    let places = report.shown(false).flat_map(|finding| &finding.locations);
    let places = places
        .chain(own_kernels.flat_map(|kernel| kernel.doubt.iter().chain([&kernel.definition])));
    let mut names: BTreeSet<&str> = places.map(|at| at.file.as_str()).collect();
    names.extend(insight.lines.iter().map(|line| line.file.as_str()));

    let mut files = BTreeMap::new();
    for name in names {
        let path = Path::new(name).canonicalize().unwrap_or_default();
        let is_inside = path.ancestors().any(|folder| folders.contains(folder));
        let source = is_inside.then(|| SourceText::of(name)).flatten();
        files.insert(
            name,
            json!({ "text": source.as_ref().map(|source| &source.text), "lines": {} }),
        );
    }
    for line in &insight.lines {
        let (facts, causes) = explain::facts(insight, &line.file, line.line).unwrap_or_default();
        let causes: Vec<String> = causes
            .iter()
            .map(|at| format!("line {}: {}", at.line, at.label))
            .collect();
        let entry = json!({ "runs": line.reached_by, "value": line.value, "facts": facts, "causes": causes });
        files.entry(&line.file).or_default()["lines"][line.line.to_string()] = entry;
    }
    files
}
