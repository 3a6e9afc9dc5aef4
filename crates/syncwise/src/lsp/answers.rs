//! A check's results in the protocol's terms.

use super::check::Check;
use super::documents::Documents;
use crate::findings::{Edit, Finding, Location, Report, Role, Severity};
use crate::paths::{shown, uri};
use crate::propose::real_path;
use crate::view::{explain, snippet};
use gen_lsp_types as lsp;
use lsp::{Diagnostic, DiagnosticSeverity, Position, Range, TextEdit, Uri};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

fn position(line: u32, character: usize) -> Position {
    Position::new(line.saturating_sub(1), character as u32)
}

fn path_of(file: &str) -> PathBuf {
    real_path(&std::path::absolute(file).unwrap_or(file.into()))
}

/// nvcc writes `FILE(LINE)`, and the preprocessor `FILE:LINE:`.
fn compiler_line(message: &str, path: &Path) -> Option<u32> {
    message.split(path.to_str()?).skip(1).find_map(|rest| {
        let number = rest.strip_prefix(['(', ':'])?.split([')', ':']).next()?;
        number.parse().ok()
    })
}

impl Check {
    fn file(&self) -> String {
        shown(&self.path)
    }

    fn uri_of(&self, file: &str) -> Uri {
        let path = path_of(file);
        self.documents
            .get(&path)
            .map_or_else(|| Uri(uri(&path)), |document| document.uri.clone())
    }

    /// The protocol counts UTF-16 units.
    fn range(&self, at: &Location) -> Range {
        let units = |part: &str| part.encode_utf16().count();
        let columns = match self.documents.get(&path_of(&at.file)) {
            Some(document) => snippet::columns_in(&document.source(), at, units),
            None => snippet::columns(at, units),
        };
        let [start, end] = columns.unwrap_or_default();
        Range::new(position(at.line, start), position(at.line, end))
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

    fn remark(&self, at: &Location, severity: DiagnosticSeverity, message: &str) -> Diagnostic {
        Diagnostic {
            range: self.range(at),
            severity: Some(severity),
            source: Some("syncwise".into()),
            message: message.to_string().into(),
            code: None,
            code_description: None,
            tags: None,
            related_information: None,
            data: None,
        }
    }

    /// A finding in a header is shown where this file leads to it.
    fn diagnostic(&self, finding: &Finding) -> Diagnostic {
        let anchor = finding.locations.iter().find(|at| at.file == self.file());
        let site = &finding.locations[0];
        let mut lines = vec![match site.file == self.file() {
            true => finding.message.clone(),
            false => format!("{site}: {}", finding.message),
        }];
        lines.extend(snippet::remarks(finding));
        let severity = match finding.severity {
            Severity::Error => DiagnosticSeverity::Error,
            Severity::Warning => DiagnosticSeverity::Warning,
        };
        let related = |at: &Location| lsp::DiagnosticRelatedInformation {
            location: lsp::Location::new(self.uri_of(&at.file), self.range(at)),
            message: at.label.clone(),
        };
        Diagnostic {
            code: Some(finding.rule.to_string().into()),
            related_information: Some(finding.locations.iter().map(related).collect()),
            ..self.remark(anchor.unwrap_or(&self.line(1)), severity, &lines.join("\n"))
        }
    }

    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        match self.explained() {
            Ok(explained) => self.diagnostics_of(&explained.report),
            Err(message) => {
                let line = self.line(compiler_line(message, &self.path).unwrap_or(1));
                vec![self.remark(&line, DiagnosticSeverity::Error, message)]
            }
        }
    }

    fn diagnostics_of(&self, report: &Report) -> Vec<Diagnostic> {
        let mut all: Vec<Diagnostic> = report
            .shown(false)
            .map(|finding| self.diagnostic(finding))
            .collect();
        for (comment, why) in report
            .complaints()
            .filter(|(comment, _)| comment.file == self.file())
        {
            all.push(self.remark(&self.line(comment.line), DiagnosticSeverity::Warning, &why));
        }
        for template in report
            .uninstantiated
            .iter()
            .filter(|template| template.file == self.file())
        {
            let message = "not checked: nothing here instantiates this kernel";
            all.push(self.remark(
                &self.line(template.line),
                DiagnosticSeverity::Information,
                message,
            ));
        }
        for skipped in &report.skipped {
            all.push(self.remark(&self.line(1), DiagnosticSeverity::Warning, &skipped.reason));
        }
        all
    }

    pub fn hover(&self, at: Position) -> Option<lsp::Hover> {
        let insight = &self.explained().as_ref().ok()?.insight;
        let (mut lines, causes) = explain::facts(insight, &self.file(), at.line.saturating_add(1))?;
        lines.extend(
            causes
                .iter()
                .map(|at| format!("because of {at}: {}", at.label)),
        );
        let contents = lsp::MarkupContent::new(lsp::MarkupKind::PlainText, lines.join("\n"));
        Some(lsp::Hover::new(contents.into(), None))
    }

    pub fn code_actions(
        &self,
        range: Range,
        documents: &Mutex<Documents>,
    ) -> Option<Vec<lsp::CodeAction>> {
        let rows = range.start.line..=range.end.line;
        let is_here = |finding: &&Finding| {
            let mut places = finding.locations.iter();
            places.any(|at| at.file == self.file() && rows.contains(&at.line.saturating_sub(1)))
        };
        self.explained()
            .as_ref()
            .ok()?
            .report
            .shown(false)
            .find(is_here)?;
        let findings = self.repaired()?.report.shown(false).filter(is_here);
        // The repairs took time, in which the user may have typed.
        let documents = super::lock(documents);
        Some(
            findings
                .filter_map(|finding| self.quick_fix(finding, &documents))
                .collect(),
        )
    }

    fn quick_fix(&self, finding: &Finding, documents: &Documents) -> Option<lsp::CodeAction> {
        let suggestion = finding
            .suggestion
            .as_ref()
            .filter(|suggestion| suggestion.is_text())?;
        let mut changes: HashMap<Uri, Vec<TextEdit>> = HashMap::new();
        for edit in &suggestion.edits {
            if !self.is_current(&path_of(&edit.file), documents) {
                return None;
            }
            changes
                .entry(self.uri_of(&edit.file))
                .or_default()
                .push(text_edit(edit));
        }
        Some(lsp::CodeAction {
            title: format!("syncwise: {}", suggestion.action),
            kind: Some(lsp::CodeActionKind::QuickFix),
            diagnostics: Some(vec![self.diagnostic(finding)]),
            edit: Some(lsp::WorkspaceEdit {
                changes: Some(changes),
                ..Default::default()
            }),
            ..Default::default()
        })
    }
}

fn text_edit(edit: &Edit) -> TextEdit {
    let range = Range::new(position(edit.start_line, 0), position(edit.end_line, 0));
    TextEdit::new(range, edit.text.trim_start_matches('\u{feff}').into())
}
