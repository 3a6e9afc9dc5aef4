//! A resident block, its warps, and the strands of lanes in each.

use crate::ThreadSet;
use crate::compile::{Detail, Pair};
use crate::lanes::{Lanes, each};
use crate::memory::Content;
use crate::memory::shared::Shared;
use crate::monitors::Exchanges;
use crate::monitors::order::{Agent, Event, LaneViews, View, Viewpoint};
use crate::sync::{BarrierState, ClusterBarrier, Fences, Groups, Meeting, ProxyFences};
use crate::tensor::{InFlight, SharedOperands, TensorMemoryState};
use crate::undefined::Undefined;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    Ready,
    /// It spins, and lets the others run first. The number is the step that found it idle.
    Spinning(u32),
    /// At a barrier, for the rest of the warp.
    Gathering,
    /// At a barrier, for other warps.
    Arrived,
    Collective,
    Cluster,
    /// For other warps to give registers back.
    Registers,
    /// For other warps to give columns of tensor memory back.
    Columns,
    /// The hardware never lets it go.
    Stuck,
}

/// Lanes at one step. While they wait, `pc` is the step that they wait at.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Strand {
    pub pc: u32,
    pub lanes: u32,
    pub wait: Wait,
}

#[derive(Default)]
pub(crate) struct Warp {
    pub regs: Vec<Lanes>,
    pub strands: Vec<Strand>,
    pub launched: u32,
    pub live: u32,
    /// One word of each lane's stack after another.
    pub local: Vec<Lanes>,
    pub undefined: Undefined,
    pub views: LaneViews,
    pub fences: Fences,
    pub groups: [Groups; 3],
    /// The same commits as those of the bulk queue, for waits that cover only their reads.
    pub bulk_reads: Groups,
    pub proxy_fences: ProxyFences,
    pub in_flight: InFlight,
    pub exchanges: Exchanges,
    /// How many registers each lane has, once `setmaxnreg` has changed that.
    pub register_count: Option<u32>,
    /// Lanes that have arrived at the cluster's barrier in this round, and those whose round is complete.
    pub cluster_arrived: u32,
    pub cluster_released: u32,
    /// How far it has come in a dependent launch.
    pub phase: u8,
    /// How many warpgroup instructions it has run.
    pub group_steps: usize,
}

impl Warp {
    #[inline(always)]
    pub fn word(&self, [low, _]: Pair) -> &Lanes {
        &self.regs[low as usize]
    }

    #[inline(always)]
    pub fn get(&self, [low, high]: Pair, lane: usize) -> u64 {
        u64::from(self.regs[high as usize].0[lane]) << 32
            | u64::from(self.regs[low as usize].0[lane])
    }

    #[inline(always)]
    pub fn put(&mut self, [low, high]: Pair, lane: usize, value: u64) {
        self.regs[low as usize].0[lane] = value as u32;
        self.regs[high as usize].0[lane] = (value >> 32) as u32;
    }

    #[inline(always)]
    pub fn content(&self, pair: Pair, lane: usize) -> Content {
        Content {
            value: self.get(pair, lane),
            undefined: self.undefined.get(pair, lane),
        }
    }

    #[inline(always)]
    pub fn set_content(&mut self, pair: Pair, lane: usize, content: Content) {
        self.put(pair, lane, content.value);
        self.undefined.define(pair, 1 << lane);
        if let Some((bits, origin)) = content.undefined {
            self.undefined.mark(pair, lane, bits, origin);
        }
    }

    /// The time of the last `__syncwarp` of all its lanes since the block's last barrier, or 0. `None` if more than
    /// that orders what the block does.
    #[inline(always)]
    pub fn last_sync(&self, own: Agent) -> Option<u32> {
        self.views.last_sync(own, self.launched)
    }

    /// Sets a result, if anything reads it, to defined values.
    pub fn put_result(
        &mut self,
        detail: &Detail,
        number: usize,
        lanes: u32,
        value: impl Fn(usize) -> u64,
    ) {
        if let Some(&pair) = detail.results.get(number) {
            each(lanes).for_each(|lane| self.put(pair, lane, value(lane)));
            self.undefined.define(pair, lanes);
        }
    }
}

#[derive(Default)]
pub(crate) struct Block {
    /// Blocks are numbered cluster by cluster.
    pub id: u32,
    /// `blockIdx`.
    pub index: [u32; 3],
    /// The place among the resident blocks of the cluster's first block.
    pub leader: usize,
    pub warps: Vec<Warp>,
    /// How many of them have a lane that has not exited.
    pub live_warps: u32,
    pub shared: Shared,
    pub barriers: [BarrierState; 16],
    pub cluster_barrier: ClusterBarrier,
    /// Its barriers have paired wrongly, so the threads that are left over say nothing new.
    pub has_diverged: bool,
    /// What `setmaxnreg` has freed for each lane of the warps in each of the multiprocessor's four partitions.
    pub free_registers: [u32; 4],
    pub grid_syncs: usize,
    /// For each warpgroup, the instructions that its fastest warp has run.
    pub group_trails: [Vec<Meeting>; 8],
    pub shared_operands: SharedOperands,
    pub tensor_memory: Option<Box<TensorMemoryState>>,
    /// All that the block's warps did before this time is ordered before all that they do now.
    pub floor: u32,
    /// What the whole block comes after, outside itself.
    pub view: View,
    /// What its threads' sequential fences ahead of its last barrier released, for each scope.
    pub fenced: [View; 3],
    /// Whether any has run since.
    pub has_sequential_fences: bool,
    /// What their strong reads ahead of that barrier saw released, for a sequential fence of each scope to acquire.
    pub relayed: [View; 3],
    /// What `%clock` and `%globaltimer` read.
    pub clock: u64,
    pub rounds: u64,
}

impl Block {
    #[inline(always)]
    pub fn viewpoint(&self, warp: usize) -> Viewpoint<'_> {
        Viewpoint {
            agent: Agent::warp(self.id, warp),
            floor: self.floor,
            block_view: &self.view,
            views: &self.warps[warp].views,
        }
    }

    /// All that its warps did ahead of its last barrier.
    pub fn floor_event(&self) -> Event {
        Event {
            agent: Agent::whole_block(self.id),
            lanes: u32::MAX,
            time: self.floor,
        }
    }

    pub fn is_done(&self) -> bool {
        self.live_warps == 0
    }

    pub fn threads(&self, lanes: impl Fn(&Warp) -> u32) -> ThreadSet {
        let mut threads = ThreadSet::default();
        for (number, warp) in self.warps.iter().enumerate() {
            threads.add(number, lanes(warp));
        }
        threads
    }
}
