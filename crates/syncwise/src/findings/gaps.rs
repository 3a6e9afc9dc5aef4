//! What a check left unchecked.

use super::{KernelReport, Location, Report, Verdict};
use serde::{Deserialize, Serialize};

/// A file whose kernels were checked, though it does not compile as it is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Partial {
    /// The file that was compiled.
    pub file: String,
    /// The headers that were not found.
    pub missing_headers: Vec<String>,
    /// The host code that was left out, with any template instance that only it makes.
    pub host_code: Vec<Location>,
    /// The compiler's first error in that code.
    pub first_error: Option<String>,
}

impl KernelReport {
    fn is_neither_proved_nor_searched(&self) -> bool {
        let races = [self.races.shared, self.races.global];
        let is_open =
            self.verdict == Verdict::Unproven || races.contains(&super::RaceVerdict::Unproven);
        self.search.is_none() && is_open && !self.toolkit
    }

    /// The search saw no fault, but it did not see all of the kernel either.
    pub fn is_partly_searched(&self) -> bool {
        let is_short = self.search.is_some_and(|search| {
            !search.finished || search.shared_accesses_reached < search.shared_accesses
        });
        is_short && self.verdict != Verdict::Fault && !self.toolkit
    }
}

impl Report {
    /// Once all files are done. One that was skipped may include anything.
    pub fn list_unincluded(&mut self) {
        let [with_kernels, read] = [&mut self.with_kernels, &mut self.read].map(std::mem::take);
        if self.skipped.is_empty() {
            self.unincluded
                .extend(with_kernels.difference(&read).cloned());
        }
    }

    /// What `--deny unchecked` fails on.
    pub fn has_unchecked(&self) -> bool {
        (self.kernels.is_empty() && self.shard.is_none())
            || !self.uninstantiated.is_empty()
            || !self.unincluded.is_empty()
            || !self.partial.is_empty()
            || self.kernels.iter().any(KernelReport::is_partly_searched)
            || self
                .kernels
                .iter()
                .any(KernelReport::is_neither_proved_nor_searched)
    }

    /// What `--deny unproven` fails on.
    pub fn unproven(&self) -> impl Iterator<Item = &KernelReport> {
        self.kernels.iter().filter(|kernel| {
            (kernel.verdict == Verdict::Unproven
                || kernel.races.shared == super::RaceVerdict::Unproven)
                && !kernel.toolkit
        })
    }
}
