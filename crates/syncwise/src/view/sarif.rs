//! SARIF 2.1.0, for code scanning services.

use super::snippet;
use super::summary::{Notice, notices};
use crate::explain::rules;
use crate::findings::Suggestion;
use crate::findings::{Finding, Location, Report, Role};
use crate::paths::uri;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::Path;
use syncwise_ir::Rule;

/// Brackets would make a link, and braces a placeholder.
fn message(text: &str) -> Value {
    json!({ "text": text.replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}") })
}

fn artifact(file: &str) -> Value {
    let path = Path::new(file);
    if path.is_absolute() {
        json!({ "uri": uri(path) })
    } else {
        json!({ "uri": uri(path), "uriBaseId": "SRCROOT" })
    }
}

fn place(file: &str, line: u32, column: u32) -> Value {
    json!({ "artifactLocation": artifact(file), "region": { "startLine": line.max(1), "startColumn": column.max(1) } })
}

fn location(at: &Location) -> Value {
    let column = snippet::columns(at, |text| text.chars().count())
        .map_or(at.column, |[start, _]| start as u32 + 1);
    json!({ "physicalLocation": place(&at.file, at.line, column), "message": message(&at.label) })
}

fn fix(suggestion: &Suggestion) -> Value {
    let mut by_file = BTreeMap::<&str, Vec<Value>>::new();
    for edit in &suggestion.edits {
        let region = json!({ "startLine": edit.start_line, "startColumn": 1, "endLine": edit.end_line, "endColumn": 1 });
        by_file
            .entry(&edit.file)
            .or_default()
            .push(json!({ "deletedRegion": region, "insertedContent": { "text": edit.text } }));
    }
    let changes: Vec<Value> = by_file
        .into_iter()
        .map(|(file, edits)| json!({ "artifactLocation": artifact(file), "replacements": edits }))
        .collect();
    json!({ "description": message(&suggestion.action), "artifactChanges": changes })
}

fn result(finding: &Finding) -> Value {
    // A flow runs from the origin of the difference to the site, and on to where the other threads are.
    let with = |role| finding.locations.iter().filter(move |at| at.role == role);
    let causes = [Role::Origin, Role::Condition, Role::Call, Role::Site]
        .into_iter()
        .flat_map(|role| with(role).rev());
    let flow: Vec<Value> = causes
        .chain(with(Role::Other))
        .map(|at| json!({ "location": location(at) }))
        .collect();
    let related = (1..).zip(&finding.locations[1..]).map(|(id, at)| {
        let mut related = location(at);
        related["id"] = json!(id);
        related
    });
    json!({
        "ruleId": finding.rule,
        "ruleIndex": finding.rule as usize,
        "level": finding.severity,
        "message": message(&[vec![finding.message.clone()], snippet::remarks(finding)].concat().join("\n")),
        "locations": [location(&finding.locations[0])],
        "relatedLocations": related.collect::<Vec<_>>(),
        "codeFlows": [{ "threadFlows": [{ "locations": flow }] }],
        "partialFingerprints": { "syncwise/v1": finding.fingerprint },
        "fixes": finding.suggestion.iter().filter(|suggestion| suggestion.is_text()).map(fix).collect::<Vec<_>>(),
    })
}

pub fn log(report: &Report, with_toolkit: bool) -> Value {
    let rule = |rule: Rule| {
        json!({
            "id": rule,
            "shortDescription": { "text": rules::summary(rule) },
            "help": { "text": rules::summary(rule), "markdown": rules::page(rule).replace('{', "{{").replace('}', "}}") },
        })
    };
    let notice = |notice: &Notice| {
        let locations = json!([{ "physicalLocation": place(notice.file, notice.line, 1) }]);
        json!({ "level": notice.level, "message": message(&notice.text), "locations": locations })
    };
    let notices: Vec<Value> = notices(report).iter().map(notice).collect();
    json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "syncwise", "version": env!("CARGO_PKG_VERSION"), "rules": Rule::ALL.map(rule) } },
            "invocations": [{ "executionSuccessful": report.skipped.is_empty(), "toolExecutionNotifications": notices }],
            "originalUriBaseIds": { "SRCROOT": { "uri": uri(&std::env::current_dir().unwrap_or("/".into()).join("")) } },
            "columnKind": "unicodeCodePoints",
            "results": report.shown(with_toolkit).map(result).collect::<Vec<_>>(),
        }],
    })
}
