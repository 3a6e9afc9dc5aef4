//! The JSON format, whose types are also the library's public ones.
//!
//! Both are released, so a key may be added but never renamed or removed. A new key needs `#[serde(default)]`,
//! since `merge` reads what earlier builds wrote. Plain values such as `Location` are shared with the core.

mod exec;
mod finding;
mod report;
mod run;

pub use exec::ExecReport;
pub use finding::{Finding, Witness};
pub use report::{KernelReport, Report};
pub use run::RunReport;

use crate::findings::{self, insight::Insight};
use crate::paths::read_json;
use crate::{Error, Result, explain};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// The report of `explain`.
#[derive(Serialize, Deserialize)]
pub struct Explained {
    #[serde(flatten)]
    report: Report,
    #[serde(flatten)]
    insight: Insight,
}

impl Explained {
    pub fn from_core(explained: explain::Explained) -> Explained {
        Explained {
            report: Report::from_core(explained.report),
            insight: explained.insight,
        }
    }

    pub fn into_core(self) -> explain::Explained {
        explain::Explained {
            report: self.report.into_core(),
            insight: self.insight,
        }
    }
}

/// Reads what `check --format json` wrote.
pub fn read_report(path: &Path) -> Result<findings::Report> {
    let report: Report = read_json(path, "a report from `syncwise check --format json`")?;
    let mut all = report
        .findings
        .iter()
        .chain(&report.allowed)
        .chain(&report.baselined);
    if report.version != findings::VERSION || all.any(|finding| finding.locations.is_empty()) {
        return Err(Error(format!(
            "{}: this syncwise did not write it",
            path.display()
        )));
    }
    Ok(report.into_core())
}

fn each<A, B>(items: Vec<A>, convert: fn(A) -> B) -> Vec<B> {
    items.into_iter().map(convert).collect()
}
