//! The race verdicts in words. They stand apart from a kernel's `verdict`, so that nobody reads `proved` as more than it is.

use crate::findings::{KernelReport, RaceVerdict, Races};

type VerdictOf = fn(&Races) -> RaceVerdict;

const SPACES: [(&str, VerdictOf); 2] = [
    ("shared", |races| races.shared),
    ("global", |races| races.global),
];

/// One line for each kind of memory.
pub fn totals(kernels: &[&KernelReport]) -> Vec<String> {
    let labels = [
        (RaceVerdict::Proved, "proved free"),
        (RaceVerdict::Conditional, "free under a condition"),
        (RaceVerdict::Fault, "faulty"),
        (RaceVerdict::Unproven, "unproven"),
    ];
    let mut lines = Vec::new();
    for (space, verdict_of) in SPACES.into_iter().filter(|_| !kernels.is_empty()) {
        let mut parts = Vec::new();
        for (verdict, label) in labels {
            let count = kernels
                .iter()
                .filter(|kernel| verdict_of(&kernel.races) == verdict)
                .count();
            parts.extend((count > 0).then(|| format!("{count} {label}")));
        }
        lines.push(format!("races in {space} memory: {}", parts.join(", ")));
    }
    lines
}

/// What a kernel's verdicts rest on, or why they fall short.
fn details(races: &Races) -> Vec<String> {
    let conditions = [&races.requires[..], &races.assumes].concat();
    let details = [
        (!conditions.is_empty())
            .then(|| format!("the race proofs hold if {}", conditions.join(" && "))),
        races
            .equal_writes
            .then(|| "threads may write one place together, with the same value".into()),
        races
            .reason
            .as_ref()
            .map(|reason| format!("races are unproven: {reason}")),
    ];
    details.into_iter().flatten().collect()
}

pub fn remark(races: &Races) -> Option<String> {
    Some(details(races).join("; ")).filter(|remark| !remark.is_empty())
}

pub fn about_kernel(races: &Races) -> Vec<String> {
    let verdicts = SPACES.map(|(space, verdict_of)| {
        format!("races in {space} memory: {}", verdict_of(races).name())
    });
    verdicts.into_iter().chain(details(races)).collect()
}
