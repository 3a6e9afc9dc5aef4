//! What watches a launch. Nothing here changes what a thread computes.

mod excuses;
pub(crate) mod footprint;
pub(crate) mod frontier;
pub(crate) mod global;
pub(crate) mod journal;
pub(crate) mod observe;
mod open_pages;
pub(crate) mod order;
mod owners;
pub(crate) mod pipeline;
mod race;
mod report;
pub(crate) mod shadow;
pub(crate) mod span;
mod strong;
pub(crate) mod trace;

pub(crate) use excuses::Exchanges;

use crate::memory::Address;
use crate::sync::{Meeting, Published};
use crate::{Executable, Launch, Observer, Options, TraceEvent};
use excuses::Excuses;
use global::{GlobalShadow, Watch};
use report::FaultLog;
use rustc_hash::FxHashMap;
use syncwise_ir::Function;

pub(crate) struct Monitors<'a> {
    pub log: FaultLog,
    /// The clock of happens-before.
    pub time: u32,
    pub global: GlobalShadow,
    /// What strong writes have released.
    pub published: FxHashMap<Address, Published>,
    excuses: Excuses,
    /// The grid syncs that the fastest block has come to.
    pub grid_trail: Vec<Meeting>,
    pub coverage: Coverage,
    pub trace: Vec<TraceEvent>,
    pub observer: Option<&'a mut dyn Observer>,
}

impl Monitors<'_> {
    pub fn new(exe: &Executable, launch: &Launch, options: Options, watch: Watch) -> Self {
        Monitors {
            log: FaultLog::default(),
            time: 1,
            global: GlobalShadow::new(exe, launch, options, watch),
            published: FxHashMap::default(),
            excuses: Excuses::default(),
            grid_trail: Vec::new(),
            coverage: Coverage {
                taken: vec![[false; 2]; exe.kernel.function.blocks.len()],
                divided_by_zero: false,
                shared_extent: 0,
            },
            trace: Vec::new(),
            observer: None,
        }
    }
}

/// What a run got to, which tells a search how good its launch was.
pub(crate) struct Coverage {
    /// For each IR block, the sides of its branch that some thread took.
    pub taken: Vec<[bool; 2]>,
    pub divided_by_zero: bool,
    pub shared_extent: u32,
}

impl Coverage {
    #[inline(always)]
    pub fn touch_shared(&mut self, end: u32) {
        self.shared_extent = self.shared_extent.max(end);
    }

    pub fn taken_targets(&self, function: &Function) -> Vec<bool> {
        let mut targets = vec![false; function.blocks.len()];
        for (block, sides) in function.blocks.values().zip(&self.taken) {
            for (target, is_taken) in block.end.successors().iter().zip(sides) {
                targets[target.index()] |= is_taken;
            }
        }
        targets
    }
}
