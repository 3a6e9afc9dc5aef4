//! Workflow commands, which GitHub Actions shows beside the lines of a pull request.

use super::{snippet, text};
use crate::findings::Report;

fn escaped(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}

fn annotation(
    level: &str,
    file: &str,
    [line, column]: [u32; 2],
    title: &str,
    message: &str,
) -> String {
    let file = escaped(file).replace(':', "%3A").replace(',', "%2C");
    format!(
        "::{level} file={file},line={line},col={column},title=syncwise {title}::{}\n",
        escaped(message)
    )
}

pub fn annotations(report: &Report, with_toolkit: bool) -> String {
    let findings = report.shown(with_toolkit).map(|finding| {
        let (site, places) = (
            &finding.locations[0],
            finding
                .locations
                .iter()
                .map(|at| format!("{at}: {}", at.label)),
        );
        let lines: Vec<String> = [finding.message.clone()]
            .into_iter()
            .chain(places)
            .chain(snippet::remarks(finding))
            .collect();
        annotation(
            finding.severity.name(),
            &site.file,
            [site.line, site.column],
            finding.rule.name(),
            &lines.join("\n"),
        )
    });
    let comments = report.complaints().map(|(comment, why)| {
        annotation("warning", &comment.file, [comment.line, 1], "allow", &why)
    });
    let skipped = report
        .skipped
        .iter()
        .map(|skipped| annotation("error", &skipped.file, [1, 1], "skipped", &skipped.reason));
    findings.chain(comments).chain(skipped).collect::<String>()
        + &text::totals(report.tally(with_toolkit))
        + "\n"
}
