//! One self-contained page. All of the user's text travels as JSON, and the script sets it only as text.

use super::{explain, snippet, text};
use crate::explain::{Explained, rules};
use crate::findings::Finding;
use crate::wire;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub fn page(Explained { report, insight }: &Explained) -> String {
    let places = report
        .shown(false)
        .flat_map(|finding| &finding.locations)
        .chain(
            report
                .kernels
                .iter()
                .filter(|kernel| !kernel.toolkit)
                .map(|kernel| &kernel.definition),
        );
    let mut files = BTreeMap::<&str, Value>::new();
    for file in places
        .map(|at| &at.file)
        .chain(insight.lines.iter().map(|line| &line.file))
    {
        files
            .entry(file)
            .or_insert_with(|| json!({ "text": crate::paths::source_text(file), "lines": {} }));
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
    let finding = |finding: &Finding| json!({ "finding": wire::Finding::from_core(finding.clone()), "remarks": snippet::remarks(finding), "reasoning": rules::reasoning(finding.rule) });
    let skipped = report
        .skipped
        .iter()
        .map(|skipped| format!("skipped: {}: {}", skipped.file, skipped.reason));
    let templates = report.uninstantiated.iter().map(|template| {
        format!(
            "not checked: {}:{}: nothing instantiates {}",
            template.file, template.line, template.name
        )
    });
    let data = json!({
        "totals": text::totals(report.tally(false)),
        "summary": text::summary(report),
        "omissions": skipped.chain(templates).collect::<Vec<_>>(),
        "kernels": report.kernels,
        "findings": report.shown(false).map(finding).collect::<Vec<_>>(),
        "files": files,
    });
    let shell = include_str!("page.html")
        .replace("/*STYLE*/", include_str!("page.css"))
        .replace("/*SCRIPT*/", include_str!("page.js"));
    shell.replacen("\"DATA\"", &data.to_string().replace('<', "\\u003c"), 1)
}
