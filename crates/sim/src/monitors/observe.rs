//! Lets a caller watch every IR instruction that a run executes.

use super::global::Watch;
use crate::block::Warp;
use crate::compile::{Detail, Executable, Form, Pair};
use crate::execution::{At, Execution};
use crate::undefined::Kind;
use crate::{Device, Launch, Options, Run};
use syncwise_ir::{Block, Kernel, Value};

/// Hears of each step of a run, in the order in which the simulator takes them.
pub trait Observer {
    /// Lanes enter an IR block. The block's phis follow as instructions.
    fn enter_block(&mut self, _threads: ActiveLanes, _block: Block) {}

    /// Lanes have finished an instruction.
    ///
    /// A barrier or collective finishes when it lets its lanes go, and an instruction that ends the run never
    /// does. Each `Op::Result` follows its instruction, and holds that result. Constants are left out.
    fn instruction(&mut self, executed: &Executed);
}

/// The lanes of one warp that take a step together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ActiveLanes {
    /// `blockIdx`.
    pub block_index: [u32; 3],
    /// Counts the grid's blocks from 0, cluster by cluster.
    pub block_number: u32,
    pub warp: usize,
    pub lanes: u32,
}

impl ActiveLanes {
    pub fn each_lane(&self) -> impl Iterator<Item = usize> + use<> {
        crate::lanes::each(self.lanes)
    }
}

/// One instruction, just after some lanes ran it.
pub struct Executed<'a> {
    pub threads: ActiveLanes,
    pub value: Value,
    detail: &'a Detail,
    warp: &'a Warp,
}

impl<'a> Executed<'a> {
    /// `None` for an instruction that has no result, or several.
    pub fn result(&self) -> Option<LaneValues<'a>> {
        self.detail.results.first().map(|&pair| self.values(pair))
    }

    /// What an argument held. A phi and an `Op::Result` show none.
    pub fn argument(&self, place: usize) -> Option<LaneValues<'a>> {
        self.detail.args.get(place).map(|&pair| self.values(pair))
    }

    fn values(&self, pair: Pair) -> LaneValues<'a> {
        LaneValues {
            warp: self.warp,
            pair,
            active: self.threads.lanes,
        }
    }
}

/// One value in each active lane.
#[derive(Clone, Copy)]
pub struct LaneValues<'a> {
    warp: &'a Warp,
    pair: Pair,
    active: u32,
}

impl LaneValues<'_> {
    /// Zero-extended from the value's width. It means nothing in an inactive lane.
    pub fn bits(&self, lane: usize) -> u64 {
        self.warp.get(self.pair, lane)
    }

    /// The active lanes where some bit has no defined content, or is not modelled.
    pub fn undefined_lanes(&self) -> u32 {
        self.warp.undefined.lanes(self.pair) & self.active
    }

    /// Those of the undefined lanes whose value the GPU defines, but the simulator does not model.
    pub fn unmodelled_lanes(&self) -> u32 {
        let mut unmodelled = 0;
        for lane in crate::lanes::each(self.undefined_lanes()) {
            let origin = self.warp.undefined.origin(self.pair, lane);
            if origin.is_some_and(|origin| origin.kind == Kind::Opaque) {
                unmodelled |= 1 << lane;
            }
        }
        unmodelled
    }
}

/// A kernel prepared so that no instruction is moved, fused or narrowed. It runs slower than an [`Executable`].
pub struct Observable<'k>(Executable<'k>);

impl<'k> Observable<'k> {
    pub fn new(kernel: &'k Kernel) -> Self {
        Observable(Executable::compile(kernel, Form::Observed))
    }

    /// Runs on one thread, whatever the options say. The launch must have passed [`Launch::check`].
    pub fn run(&self, launch: &Launch, options: Options, observer: &mut dyn Observer) -> Run {
        let mut execution = Execution::new(&self.0, Device::default(), launch, options, Watch::All);
        execution.monitors.observer = Some(observer);
        let _ = execution.run_clusters(0..launch.clusters());
        execution.finish()
    }
}

impl Execution<'_> {
    fn active_lanes(&self, at: At) -> ActiveLanes {
        let block = &self.blocks[at.block];
        ActiveLanes {
            block_index: block.index,
            block_number: block.id,
            warp: at.warp,
            lanes: at.lanes,
        }
    }

    #[inline(never)]
    pub fn show_block(&mut self, at: At, block: Block) {
        let threads = self.active_lanes(at);
        if let Some(observer) = &mut self.monitors.observer {
            observer.enter_block(threads, block);
        }
    }

    #[inline(never)]
    pub fn show_instruction(&mut self, at: At, detail: &Detail) {
        let executed = Executed {
            threads: self.active_lanes(at),
            value: detail.inst,
            detail,
            warp: &self.blocks[at.block].warps[at.warp],
        };
        if let Some(observer) = &mut self.monitors.observer {
            observer.instruction(&executed);
        }
    }
}
