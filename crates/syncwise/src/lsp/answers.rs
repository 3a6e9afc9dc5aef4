//! A check's results in the protocol's terms.

use super::check::Check;
use crate::findings::{Finding, Location, Role, Severity};
use crate::paths::{shown, uri};
use crate::view::{explain, snippet};
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};

const ERROR: u8 = 1;
const WARNING: u8 = 2;
const INFORMATION: u8 = 3;

fn position(line: u32, character: usize) -> Value {
    json!({ "line": line.saturating_sub(1), "character": character })
}

/// The protocol counts UTF-16 units.
fn range(at: &Location) -> Value {
    let [start, end] = snippet::columns(at, |text| text.encode_utf16().count())
        .unwrap_or_default()
        .map(|column| position(at.line, column));
    json!({ "start": start, "end": end })
}

fn absolute(file: &str) -> PathBuf {
    std::path::absolute(file).unwrap_or(file.into())
}

impl Check {
    fn file(&self) -> String {
        shown(&self.path)
    }

    /// The editor's own spelling for this file, which may go through a link.
    fn uri_of(&self, file: &str) -> String {
        if file == self.file() {
            self.uri.clone()
        } else {
            uri(&absolute(file))
        }
    }

    fn line(&self, line: u32) -> Location {
        Location {
            file: self.file(),
            line,
            column: 1,
            label: String::new(),
            role: Role::Site,
        }
    }

    /// A finding in a header is shown where this file leads to it.
    fn anchor(&self, finding: &Finding) -> Location {
        finding
            .locations
            .iter()
            .find(|at| at.file == self.file())
            .cloned()
            .unwrap_or(self.line(1))
    }

    fn diagnostic(&self, finding: &Finding) -> Value {
        let related = finding
            .locations
            .iter()
            .map(|at| json!({ "location": { "uri": self.uri_of(&at.file), "range": range(at) }, "message": at.label }));
        let site = &finding.locations[0];
        let title = if site.file == self.file() {
            finding.message.clone()
        } else {
            format!("{site}: {}", finding.message)
        };
        json!({
            "range": range(&self.anchor(finding)),
            "severity": if finding.severity == Severity::Error { ERROR } else { WARNING },
            "code": finding.rule,
            "source": "syncwise",
            "message": ([vec![title], snippet::remarks(finding)].concat().join("\n")),
            "relatedInformation": related.collect::<Vec<_>>(),
        })
    }

    pub fn diagnostics(&self) -> Vec<Value> {
        let plain = |line, severity: u8, message: &str| json!({ "range": range(&self.line(line)), "severity": severity, "source": "syncwise", "message": message });
        let report = match self.explained() {
            Ok(explained) => &explained.report,
            Err(message) => {
                return vec![plain(
                    compiler_line(message, &self.path).unwrap_or(1),
                    ERROR,
                    message,
                )];
            }
        };
        let comments = report
            .complaints()
            .filter(|(comment, _)| comment.file == self.file())
            .map(|(comment, why)| plain(comment.line, WARNING, &why));
        let templates = report
            .uninstantiated
            .iter()
            .filter(|template| template.file == self.file());
        let templates = templates.map(|template| {
            plain(
                template.line,
                INFORMATION,
                "not checked: nothing here instantiates this kernel",
            )
        });
        let skipped = report
            .skipped
            .iter()
            .map(|skipped| plain(1, WARNING, &skipped.reason));
        report
            .shown(false)
            .map(|finding| self.diagnostic(finding))
            .chain(comments)
            .chain(templates)
            .chain(skipped)
            .collect()
    }

    pub fn hover(&self, line: u32) -> Option<Value> {
        let (facts, causes) =
            explain::facts(&self.explained().as_ref().ok()?.insight, &self.file(), line)?;
        let lines: Vec<String> = facts
            .into_iter()
            .chain(
                causes
                    .iter()
                    .map(|at| format!("because of {at}: {}", at.label)),
            )
            .collect();
        Some(json!({ "contents": { "kind": "plaintext", "value": lines.join("\n") } }))
    }

    /// `is_saved` says whether the editor's text of a file is the disk's.
    pub fn code_actions(
        &self,
        [first, last]: [u32; 2],
        is_saved: impl Fn(&Path) -> bool,
    ) -> Option<Value> {
        let is_here = |finding: &&Finding| {
            finding
                .locations
                .iter()
                .any(|at| at.file == self.file() && (first..=last).contains(&at.line))
        };
        self.explained()
            .as_ref()
            .ok()?
            .report
            .shown(false)
            .find(is_here)?;
        let action = |finding: &Finding| {
            let suggestion = finding
                .suggestion
                .as_ref()
                .filter(|suggestion| suggestion.is_text())?;
            let mut changes = Map::new();
            for edit in &suggestion.edits {
                is_saved(&absolute(&edit.file)).then_some(())?;
                let range = json!({ "start": position(edit.start_line, 0), "end": position(edit.end_line, 0) });
                let edits = changes
                    .entry(self.uri_of(&edit.file))
                    .or_insert(json!([]))
                    .as_array_mut()?;
                edits.push(
                    json!({ "range": range, "newText": edit.text.trim_start_matches('\u{feff}') }),
                );
            }
            Some(json!({
                "title": format!("syncwise: {}", suggestion.action),
                "kind": "quickfix",
                "diagnostics": [self.diagnostic(finding)],
                "edit": { "changes": changes },
            }))
        };
        Some(
            self.repaired()?
                .report
                .shown(false)
                .filter(is_here)
                .filter_map(action)
                .collect(),
        )
    }
}

/// nvcc writes `FILE(LINE)`, and the preprocessor `FILE:LINE:`.
fn compiler_line(message: &str, path: &Path) -> Option<u32> {
    let mut after_name = message.split(path.to_str()?).skip(1);
    after_name.find_map(|rest| {
        rest.strip_prefix(['(', ':'])?
            .split([')', ':'])
            .next()?
            .parse()
            .ok()
    })
}
