//! Who agrees on each line, each loop and each barrier of a kernel.

use super::{Location, Verdict};
use serde::{Deserialize, Serialize};
use syncwise_analysis::Level;

pub const SPREADS_THREADS: &str =
    "unrolling would spread the threads over different copies of the barrier";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Insight {
    pub lines: Vec<Line>,
    pub loops: Vec<Loop>,
    pub barriers: Vec<Barrier>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub line: u32,
    /// The widest group that agrees on what the line works out. For a bare barrier, that runs it together.
    pub level: Level,
    /// `None` if it works nothing out.
    pub value: Option<Level>,
    /// The widest group that runs it together.
    pub reached_by: Level,
    pub causes: Vec<Location>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Loop {
    pub file: String,
    pub line: u32,
    pub trip_count: Level,
    pub has_barrier: bool,
    /// `safe` or `unsafe`.
    pub unroll: String,
    pub reason: String,
    pub causes: Vec<Location>,
}

/// A line at which threads synchronise.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Barrier {
    pub file: String,
    pub line: u32,
    pub kind: String,
    pub verdict: Verdict,
    pub reason: Option<String>,
    /// Which accesses need a block's barrier, if any do.
    pub need: Option<String>,
    /// The most that one kernel has: as written, and in the optimised PTX.
    pub copies: usize,
    pub optimised_copies: Option<usize>,
}

impl Loop {
    pub fn is_safe(&self) -> bool {
        self.unroll == "safe"
    }
}

/// Keeps one entry for each line, by folding the others into it.
fn one_per_line<T>(
    entries: &mut Vec<T>,
    key: impl Fn(&T) -> (&str, u32),
    fold: impl Fn(&mut T, &mut T),
) {
    entries.sort_by(|a, b| key(a).cmp(&key(b)));
    entries.dedup_by(|next, kept| {
        let is_same = key(next) == key(kept);
        if is_same {
            fold(kept, next);
        }
        is_same
    });
}

fn keep_worse<T, K: Ord>(kept: &mut T, next: &mut T, badness: impl Fn(&T) -> K) {
    if badness(next) > badness(kept) {
        std::mem::swap(kept, next);
    }
}

impl Insight {
    /// Where instances or calls differ, the worst one speaks for the line.
    pub fn merged(parts: impl IntoIterator<Item = Insight>) -> Insight {
        let mut all = Insight::default();
        for part in parts {
            all.lines.extend(part.lines);
            all.loops.extend(part.loops);
            all.barriers.extend(part.barriers);
        }
        one_per_line(
            &mut all.lines,
            |at| (&at.file, at.line),
            |kept, next| {
                keep_worse(kept, next, |line| (line.level, line.reached_by));
                kept.reached_by = kept.reached_by.max(next.reached_by);
            },
        );
        one_per_line(
            &mut all.loops,
            |at| (&at.file, at.line),
            |kept, next| {
                keep_worse(kept, next, |this| {
                    (!this.is_safe(), this.has_barrier, this.trip_count)
                })
            },
        );
        one_per_line(
            &mut all.barriers,
            |at| (&at.file, at.line),
            |kept, next| {
                keep_worse(kept, next, |barrier| {
                    (
                        barrier.verdict == Verdict::Fault,
                        barrier.verdict == Verdict::Unproven,
                    )
                });
                kept.copies = kept.copies.max(next.copies);
            },
        );
        all
    }
}
