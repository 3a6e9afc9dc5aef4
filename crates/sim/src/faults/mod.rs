//! The kinds of fault. Each rule's file holds its data, severity, words, help and manual page.
//!
//! To add a rule, name it in [`Rule`], write its file, and give it a row in the table below.

mod barrier_mismatch;
mod busy_accumulator;
mod deadlock;
mod divergent_barrier;
mod evidence;
mod out_of_bounds;
mod race;
mod skipped_barrier;
mod stream_race;
mod uninit_shared;
mod warp_mask;

pub use barrier_mismatch::{BarrierMismatch, BarrierMisuse};
pub use busy_accumulator::BusyAccumulator;
pub use deadlock::Deadlock;
pub use divergent_barrier::DivergentBarrier;
pub use evidence::{
    AwaitedPhase, Holder, Location, Note, Occasion, ThreadsAt, UndefinedUse, Usage, Waiter,
};
pub use out_of_bounds::{BadAccess, OutOfBounds};
pub use race::{AccessKind, Excuse, FinishedBlock, Performer, Race, RacingAccess};
pub use skipped_barrier::SkippedBarrier;
pub use uninit_shared::UninitShared;
pub use warp_mask::{MaskMisuse, WarpMask};

use crate::Outcome;
use syncwise_ir::{Rule, Value};

macro_rules! table {
    ($($kind:ident: $($rule:ident => $page:path),*;)*) => {
        #[derive(Debug, Clone, PartialEq, Eq)]
        pub enum FaultKind {
            $($kind($kind),)*
        }

        $(impl From<$kind> for FaultKind {
            fn from(kind: $kind) -> FaultKind {
                FaultKind::$kind(kind)
            }
        })*

        impl FaultKind {
            pub(crate) fn violation(&self) -> &dyn Violation {
                match self {
                    $(FaultKind::$kind(kind) => kind,)*
                }
            }
        }

        const PAGES: &[(Rule, &str)] = &[$($((Rule::$rule, $page),)*)* (Rule::StreamRace, stream_race::PAGE)];
    };
}

table! {
    DivergentBarrier: DivergentBarrier => divergent_barrier::PAGE;
    SkippedBarrier: SkippedBarrier => skipped_barrier::PAGE;
    BarrierMismatch: BarrierMismatch => barrier_mismatch::PAGE;
    WarpMask: WarpMask => warp_mask::PAGE;
    Deadlock: Deadlock => deadlock::PAGE;
    Race: SharedRace => race::SHARED_PAGE, GlobalRace => race::GLOBAL_PAGE;
    FinishedBlock: ;
    BusyAccumulator: ;
    UninitShared: UninitShared => uninit_shared::PAGE;
    OutOfBounds: OutOfBounds => out_of_bounds::PAGE;
}

/// A rule's manual page in Markdown, without its heading. Its first paragraph sums it up.
pub fn page(rule: Rule) -> &'static str {
    let found = PAGES.iter().find(|(known, _)| *known == rule);
    found.map_or("", |(_, page)| page.trim())
}

/// How grave a fault is, given that its launch is a real one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// It breaks the rule, but no order of events changes the result.
    Harmless,
    /// It breaks the rule, yet works on NVIDIA's hardware.
    Warning,
    Error,
}

/// What each kind says of itself.
pub(crate) trait Violation {
    fn rule(&self) -> Rule;

    fn severity(&self) -> Severity {
        Severity::Error
    }

    fn message(&self) -> String;

    fn notes(&self) -> Vec<Note>;

    /// What a GPU does, if the launch runs to its end.
    fn consequence(&self) -> &'static str {
        UNDEFINED_RESULT
    }

    fn help(&self) -> &'static str;
}

const UNDEFINED_RESULT: &str = "the GPU may finish, but the result is undefined";

/// The rule and the instructions, which tell one fault from another.
pub type FaultKey = (Rule, Value, Option<Value>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub rule: Rule,
    pub site: Value,
    /// The other instruction, for a fault that has two.
    pub other: Option<Value>,
    pub kind: FaultKind,
}

impl Fault {
    pub fn key(&self) -> FaultKey {
        (self.rule, self.site, self.other)
    }

    pub fn severity(&self) -> Severity {
        self.kind.violation().severity()
    }

    pub fn message(&self) -> String {
        self.kind.violation().message()
    }

    /// The places to show, the site first.
    pub fn notes(&self) -> Vec<Note> {
        self.kind.violation().notes()
    }

    /// What a GPU does in a run that has this fault and this outcome.
    pub fn consequence(&self, outcome: Outcome) -> &'static str {
        match outcome {
            Outcome::Hang => "on sm_70 and later this hangs",
            Outcome::IllegalInstruction => "the GPU stops with an illegal instruction",
            _ => self.kind.violation().consequence(),
        }
    }

    /// What to change, in general terms.
    pub fn help(&self) -> &'static str {
        self.kind.violation().help()
    }

    pub fn race(&self) -> Option<Race> {
        match self.kind {
            FaultKind::Race(race) => Some(race),
            _ => None,
        }
    }

    /// Whether it concerns the values in memory or registers, and not whether threads meet.
    pub fn is_about_data(&self) -> bool {
        !self.rule.is_convergence()
            || matches!(self.kind, FaultKind::WarpMask(WarpMask::AbsentLaneValue(_)))
    }

    /// Takes in a later occurrence. The first of the gravest ones stands for all.
    pub(crate) fn absorb(&mut self, later: FaultKind) {
        match (&mut self.kind, later) {
            (FaultKind::Race(race), FaultKind::Race(later)) => race.absorb(later),
            (kind, later) if later.violation().severity() > kind.violation().severity() => {
                *kind = later
            }
            _ => {}
        }
    }
}

#[test]
fn each_rule_has_a_page() {
    for rule in Rule::ALL {
        assert!(page(rule).contains("Faulty"), "{rule}");
    }
}
