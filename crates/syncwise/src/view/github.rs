//! Workflow commands, which GitHub Actions shows beside the lines of a pull request.

use super::{snippet, summary};
use crate::findings::{Finding, Report};
use crate::terminal::printable;

fn escaped(text: &str) -> String {
    printable(text).replace('%', "%25").replace('\n', "%0A")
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

fn finding(finding: &Finding) -> String {
    let site = &finding.locations[0];
    let mut lines = vec![finding.message.clone()];
    lines.extend(
        finding
            .locations
            .iter()
            .map(|at| format!("{at}: {}", at.label)),
    );
    lines.extend(snippet::remarks(finding));
    let (level, title) = (finding.severity.name(), finding.rule.name());
    annotation(
        level,
        &site.file,
        [site.line, site.column],
        title,
        &lines.join("\n"),
    )
}

pub fn annotations(report: &Report, with_toolkit: bool) -> String {
    let causes = report.causes(with_toolkit);
    let mut text: String = causes
        .iter()
        .map(|cause| finding(&cause.as_one()))
        .collect();
    for notice in summary::notices(report) {
        let level = if notice.level == "note" {
            "notice"
        } else {
            notice.level
        };
        text += &annotation(
            level,
            notice.file,
            [notice.line, 1],
            notice.title,
            &notice.text,
        );
    }
    text + &summary::totals(report.tally(with_toolkit)) + "\n"
}
