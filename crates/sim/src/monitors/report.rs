//! Entering faults, and ending a run.

use crate::execution::{At, Execution, Flow, Stopped};
use crate::faults::{
    BarrierMismatch, BarrierMisuse, FaultKey, MaskMisuse, Occasion, Race, ThreadsAt, Violation,
    WarpMask,
};
use crate::{BlockIndex, BlockThreads, Fault, FaultKind, Note, Outcome, ThreadSet, TraceKind};
use rustc_hash::FxHashMap;
use syncwise_ir::{Pos, Value};

/// Each fault once, in the order in which they first showed.
#[derive(Default)]
pub(crate) struct FaultLog {
    pub faults: Vec<Fault>,
    numbers: FxHashMap<FaultKey, usize>,
    races: FxHashMap<RacingSites, usize>,
    /// The entry of `races` that was last asked for.
    last_race: Option<(RacingSites, usize)>,
}

/// All that decides which fault a race belongs to. The later access comes first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct RacingSites {
    pub sites: [Value; 2],
    pub writes: [bool; 2],
    pub is_shared: bool,
}

impl FaultLog {
    /// Takes a race that has been entered.
    pub(super) fn remember_race(&mut self, sites: RacingSites, race: &Race) {
        let [site, other] = race.accesses.map(|access| access.site);
        if let Some(&number) = self.numbers.get(&(race.rule(), site, Some(other))) {
            self.races.insert(sites, number);
        }
    }

    #[inline(always)]
    pub(super) fn race_between(&mut self, sites: RacingSites) -> Option<&mut Race> {
        let number = match self.last_race {
            Some((last, number)) if last == sites => number,
            _ => self.last_race.insert((sites, *self.races.get(&sites)?)).1,
        };
        match &mut self.faults[number].kind {
            FaultKind::Race(race) => Some(race),
            _ => None,
        }
    }

    /// Gives the fault's number if it is new.
    fn enter(&mut self, site: Value, other: Option<Value>, kind: FaultKind) -> Option<usize> {
        let (rule, next) = (kind.violation().rule(), self.faults.len());
        let number = *self.numbers.entry((rule, site, other)).or_insert(next);
        if number < next {
            self.faults[number].absorb(kind);
            return None;
        }
        self.faults.push(Fault {
            rule,
            site,
            other,
            kind,
        });
        Some(number)
    }

    pub fn contains(&self, key: FaultKey) -> bool {
        self.numbers.contains_key(&key)
    }
}

impl Execution<'_> {
    pub fn pos(&self, inst: Value) -> Pos {
        self.exe.kernel.function[inst].pos
    }

    pub fn block_index(&self, resident: usize) -> BlockIndex {
        BlockIndex {
            index: self.blocks[resident].index,
            grid: self.launch.grid,
        }
    }

    pub fn threads(&self, at: At) -> BlockThreads {
        BlockThreads {
            block: self.block_index(at.block),
            set: ThreadSet::of(at.warp, at.lanes),
        }
    }

    pub fn threads_at(&self, at: At, inst: Value) -> ThreadsAt {
        ThreadsAt {
            pos: self.pos(inst),
            threads: self.threads(at),
        }
    }

    pub fn occasion(&self, site: Value, threads: ThreadSet) -> Occasion {
        Occasion {
            site: Some(site),
            pos: self.pos(site),
            trips: Vec::new(),
            threads,
        }
    }

    pub fn report(&mut self, site: Value, other: Option<Value>, kind: impl Into<FaultKind>) {
        self.report_traced(site, other, kind, self.running, |_| Vec::new());
    }

    /// A trace also says who in the block is involved.
    pub fn report_traced(
        &mut self,
        site: Value,
        other: Option<Value>,
        kind: impl Into<FaultKind>,
        block: usize,
        involved: impl FnOnce(&Self) -> Vec<Occasion>,
    ) {
        if let Some(number) = self.monitors.log.enter(site, other, kind.into()) {
            self.record(block, TraceKind::Fault(number), involved);
        }
    }

    /// Enters a fault that has one place.
    pub fn report_at<K: Into<FaultKind>>(
        &mut self,
        at: At,
        site: Value,
        kind: impl FnOnce(ThreadsAt) -> K,
    ) {
        let place = self.threads_at(at, site);
        self.report_traced(site, None, kind(place), at.block, |execution| {
            vec![execution.occasion(site, place.threads.set)]
        });
    }

    pub fn report_barrier_misuse(&mut self, at: At, site: Value, misuse: BarrierMisuse) {
        self.report_at(at, site, |place| BarrierMismatch::Misuse(misuse, place));
    }

    pub fn report_mask_misuse(&mut self, at: At, site: Value, misuse: MaskMisuse) {
        self.report_at(at, site, |place| WarpMask::Misuse(misuse, place));
    }

    pub fn stop<T>(&mut self, outcome: Outcome, inst: Value, cause: impl ToString) -> Flow<T> {
        self.stop_at(outcome, self.pos(inst), cause)
    }

    pub fn stop_at<T>(&mut self, outcome: Outcome, pos: Pos, cause: impl ToString) -> Flow<T> {
        self.ending.outcome = outcome;
        self.ending.cause = Some(Note::new(pos, cause.to_string()));
        Err(Stopped)
    }
}
