//! The text report of `fix`.

use crate::fix::FixReport;
use crate::words::counted;

pub fn text(report: &FixReport, is_written: bool) -> String {
    let mut text = String::new();
    for repair in &report.repairs {
        let mends: Vec<String> = repair
            .mends
            .iter()
            .map(|mended| format!("{} at {}", mended.rule, mended.location))
            .collect();
        text += &format!("repair: {}\n  mends: {}\n", repair.action, mends.join(", "));
        for fact in &repair.verified {
            text += &format!("  verified: {fact}\n");
        }
        if let Some(why) = &repair.unverified {
            text += &format!("  unverified: {why}\n");
        }
    }
    for refusal in &report.refusals {
        text += &format!(
            "no repair: {} at {}: {}\n",
            refusal.rule, refusal.location, refusal.reason
        );
    }
    for skipped in &report.skipped {
        text += &format!("skipped: {}: {}\n", skipped.file, skipped.reason);
    }
    let next = if is_written || report.repairs.is_empty() {
        ""
    } else {
        "; --write changes the files"
    };
    let (repairs, left) = (
        counted(report.repairs.len(), "repair"),
        counted(report.refusals.len(), "finding"),
    );
    format!("{text}{repairs}, {left} left{next}\n")
}
