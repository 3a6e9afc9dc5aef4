//! The text report of `exec`.

use super::snippet;
use super::summary::totals;
use crate::findings::ExecReport;
use crate::terminal::printable;

pub fn text(exec: &ExecReport) -> String {
    let report = &exec.report;
    let causes = report.causes(true);
    let mut text: String = causes
        .iter()
        .map(|cause| snippet::finding(&cause.as_one()))
        .collect();
    for (comment, why) in report.complaints() {
        text += &printable(&format!(
            "warning: {}:{}: {why}\n",
            comment.file, comment.line
        ));
    }
    let launches = if exec.launches == 1 {
        "launch"
    } else {
        "launches"
    };
    let mut parts = vec![format!(
        "{} {launches}, {}",
        exec.launches,
        totals(report.tally(true))
    )];
    for (hidden, why) in [
        (&report.allowed, "allowed by comments"),
        (&report.baselined, "in the baseline"),
        (&report.set_aside, "set aside"),
    ] {
        parts.extend((!hidden.is_empty()).then(|| format!("{} {why}", hidden.len())));
    }
    match (exec.signal, exec.exit_status) {
        _ if !report.skipped.is_empty() => {
            parts.push("the program could not be run to its end".into())
        }
        (Some(signal), _) => parts.push(format!("the program was ended by signal {signal}")),
        (None, 0) => {}
        (None, status) => parts.push(format!("the program ended with status {status}")),
    }
    format!("{text}syncwise: {}\n", parts.join("; "))
}
