//! The state of a run: resident blocks, their warps, and the strands of lanes in each.

use crate::compile::{Detail, Executable, Pair};
use crate::lanes::{Lanes, each};
use crate::memory::global::{Global, WORKSPACE};
use crate::memory::shared::Shared;
use crate::order::{Agent, Event, LaneViews, View, Viewpoint};
use crate::report::FaultLog;
use crate::sync::{BarrierState, ClusterBarrier, Fences, Groups, Meeting};
use crate::undefined::Undefined;
use crate::{Launch, Note, Options, Outcome, Run, ThreadSet};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use syncwise_ir::{Op, Special, Value, mask};

/// The run has ended, and the machine says how.
pub(crate) struct Stopped;
pub(crate) type Flow<T = ()> = Result<T, Stopped>;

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
    pub strands: SmallVec<[Strand; 4]>,
    pub launched: u32,
    pub live: u32,
    /// One word of each lane's stack after another.
    pub local: Vec<Lanes>,
    pub undefined: Undefined,
    pub views: LaneViews,
    pub fences: Fences,
    pub groups: [Groups; 3],
    /// Lanes that have arrived at the cluster's barrier in this round, and those whose round is complete.
    pub cluster_arrived: u32,
    pub cluster_released: u32,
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
    pub grid_syncs: usize,
    /// For each warpgroup, the instructions that its fastest warp has run.
    pub group_trails: [Vec<Meeting>; 8],
    /// All that the block's warps did before this time is ordered before all that they do now.
    pub floor: u32,
    /// What the whole block comes after, outside itself.
    pub view: View,
    pub steps: u64,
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

/// Some lanes of one resident warp.
#[derive(Debug, Clone, Copy)]
pub(crate) struct At {
    pub block: usize,
    pub warp: usize,
    pub lanes: u32,
}

impl At {
    pub fn only(self, lanes: u32) -> At {
        At { lanes, ..self }
    }
}

pub(crate) struct Machine<'a> {
    pub exe: &'a Executable<'a>,
    pub launch: &'a Launch,
    pub options: Options,
    pub runner: crate::execute::Runner,
    pub blocks: Vec<Block>,
    pub global: Global,
    /// The grid syncs that the fastest block has come to.
    pub grid_trail: Vec<Meeting>,
    /// Views published by strong writes, by resident block (for shared memory) and address.
    pub published: FxHashMap<(u32, u64), crate::sync::Published>,
    pub time: u32,
    /// Counts the events after which a spinning thread might see something new.
    pub progress: u64,
    pub steps: u64,
    pub outcome: Outcome,
    pub cause: Option<Note>,
    pub waiting: Vec<Note>,
    pub log: FaultLog,
    pub output: String,
    pub divided_by_zero: bool,
    pub shared_extent: u32,
    pub taken: Vec<[bool; 2]>,
    pub trace: Vec<crate::TraceEvent>,
    /// The resident block whose turn it is.
    pub running: usize,
    pub observer: Option<&'a mut dyn crate::Observer>,
    presets: Vec<(u32, u32)>,
}

impl<'a> Machine<'a> {
    pub fn new(
        exe: &'a Executable<'a>,
        launch: &'a Launch,
        options: Options,
        tracks_all: bool,
    ) -> Self {
        let global = Global::new(exe, launch, tracks_all);
        Machine {
            exe,
            launch,
            options,
            runner: crate::execute::best_runner(),
            blocks: Vec::new(),
            presets: presets(exe, launch),
            global,
            grid_trail: Vec::new(),
            published: FxHashMap::default(),
            time: 1,
            progress: 0,
            steps: 0,
            outcome: Outcome::Ok,
            cause: None,
            waiting: Vec::new(),
            log: FaultLog::default(),
            output: String::new(),
            divided_by_zero: false,
            shared_extent: 0,
            trace: Vec::new(),
            running: 0,
            observer: None,
            taken: vec![[false; 2]; exe.kernel.function.blocks.len()],
        }
    }

    pub fn finish(self) -> Run {
        let function = &self.exe.kernel.function;
        let mut taken = vec![false; function.blocks.len()];
        for (block, sides) in function.blocks.values().zip(&self.taken) {
            block
                .end
                .successors()
                .iter()
                .zip(sides)
                .for_each(|(target, side)| taken[target.index()] |= side);
        }
        let Machine {
            outcome,
            cause,
            waiting,
            log,
            output,
            steps,
            divided_by_zero,
            global,
            ..
        } = self;
        let dynamic_shared = self
            .shared_extent
            .saturating_sub(self.exe.facts.static_shared_end);
        Run {
            outcome,
            cause,
            waiting,
            faults: log.faults,
            output,
            steps,
            divided_by_zero,
            dynamic_shared,
            taken,
            trace: self.trace,
            global,
        }
    }

    pub fn cluster_size(&self) -> usize {
        self.launch.cluster.iter().product::<u32>() as usize
    }

    /// Starts a cluster at a place among the resident blocks, reusing what a finished one left there.
    pub fn start_cluster(&mut self, cluster: u64, leader: usize) {
        let (launch, size) = (self.launch, self.cluster_size());
        let threads: u32 = launch.block.iter().product();
        self.blocks
            .resize_with(self.blocks.len().max(leader + size), Block::default);
        self.time += 1;
        self.progress += 1;
        for rank in 0..size {
            let id = (cluster as usize * size + rank) as u32;
            let index = launch.block_index(id).index;
            let cluster_index = [0, 1, 2].map(|axis| index[axis] / launch.cluster[axis]);
            let within = unflatten(rank as u64, launch.cluster);
            let block = &mut self.blocks[leader + rank];
            let (mut warps, mut shared) = (
                std::mem::take(&mut block.warps),
                std::mem::take(&mut block.shared),
            );
            shared.reset(self.exe, self.time);
            warps.resize_with(threads.div_ceil(32) as usize, Warp::default);
            for (number, warp) in (0u32..).zip(&mut warps) {
                let (mut regs, mut local) = (
                    std::mem::take(&mut warp.regs),
                    std::mem::take(&mut warp.local),
                );
                let is_new = regs.is_empty();
                if is_new {
                    regs = vec![Lanes::default(); self.exe.registers];
                    self.presets
                        .iter()
                        .for_each(|&(word, reg)| regs[reg as usize] = Lanes::splat(word));
                }
                for &(special, reg) in &self.exe.specials {
                    regs[reg as usize] = match special {
                        Special::ThreadIdx(_) | Special::Lane if !is_new => continue,
                        Special::ThreadIdx(axis) => Lanes::new(|lane| {
                            unflatten((number * 32 + lane as u32).into(), launch.block)
                                [usize::from(axis)]
                        }),
                        Special::Lane => Lanes::new(|lane| lane as u32),
                        Special::BlockIdx(axis) => Lanes::splat(index[usize::from(axis)]),
                        Special::ClusterIdx(axis) => Lanes::splat(cluster_index[usize::from(axis)]),
                        Special::BlockInCluster(axis) => Lanes::splat(within[usize::from(axis)]),
                        Special::ClusterRank => Lanes::splat(rank as u32),
                        _ => Lanes::splat(number),
                    };
                }
                local.clear();
                let lanes = mask((threads - number * 32).min(32) as u8) as u32;
                let strands = SmallVec::from_slice(&[Strand {
                    pc: 0,
                    lanes,
                    wait: Wait::Ready,
                }]);
                *warp = Warp {
                    regs,
                    local,
                    strands,
                    launched: lanes,
                    live: lanes,
                    ..Warp::default()
                };
            }
            *block = Block {
                id,
                index,
                leader,
                live_warps: warps.len() as u32,
                warps,
                shared,
                floor: self.time,
                ..Block::default()
            };
        }
    }

    #[inline(always)]
    pub fn warp(&self, at: At) -> &Warp {
        &self.blocks[at.block].warps[at.warp]
    }

    #[inline(always)]
    pub fn warp_mut(&mut self, at: At) -> &mut Warp {
        &mut self.blocks[at.block].warps[at.warp]
    }

    pub fn detail_at(&self, pc: u32) -> &'a Detail {
        &self.exe.details[self.exe.steps[pc as usize].aux as usize]
    }

    /// What these lanes are doing now.
    #[inline(always)]
    pub fn event(&self, at: At) -> Event {
        Event {
            agent: Agent::warp(self.blocks[at.block].id, at.warp),
            lanes: at.lanes,
            time: self.time,
        }
    }

    /// Everything that these lanes have done or come after.
    pub fn release(&mut self, at: At) -> View {
        self.time += 1;
        let block = &self.blocks[at.block];
        let floor = Event {
            agent: Agent::whole_block(block.id),
            lanes: u32::MAX,
            time: block.floor,
        };
        self.warp(at)
            .views
            .joined(at.lanes)
            .join(&block.view)
            .with([floor, self.event(at)])
    }
}

pub(crate) fn unflatten(id: u64, extents: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = extents.map(u64::from);
    [id % x, id / x % y, id / x / y].map(|index| index as u32)
}

/// Works out, once, each word that the whole launch shares.
fn presets(exe: &Executable, launch: &Launch) -> Vec<(u32, u32)> {
    let (kernel, mut presets) = (exe.kernel, exe.literals.clone());
    let mut values: FxHashMap<Value, u64> =
        FxHashMap::with_capacity_and_hasher(exe.invariants.len(), Default::default());
    for &(value, [low, high]) in &exe.invariants {
        let inst = &kernel.function[value];
        let bits = match inst.op {
            Op::Address(object) => kernel.objects[object.index()].address,
            Op::Param { index, offset } => {
                let bytes = launch
                    .params
                    .get(usize::from(index))
                    .and_then(|bytes| bytes.get(offset as usize..))
                    .unwrap_or_default();
                crate::memory::read_le(&bytes[..bytes.len().min(8)]) & mask(inst.bits)
            }
            Op::Alu(alu) => syncwise_ir::eval::eval(
                alu,
                std::array::from_fn(|place| inst.args.get(place).map_or(0, |arg| values[arg])),
            ),
            Op::Special(special) => u64::from(match special {
                Special::BlockDim(axis) => launch.block[usize::from(axis)],
                Special::GridDim(axis) => launch.grid[usize::from(axis)],
                Special::ClusterDim(axis) => launch.cluster[usize::from(axis)],
                Special::ClusterCount(axis) => {
                    launch.grid[usize::from(axis)] / launch.cluster[usize::from(axis)]
                }
                Special::ClusterSize => launch.cluster.iter().product(),
                Special::DynamicSharedBytes => launch.dynamic_shared,
                Special::GridWorkspace { high: true } => (WORKSPACE >> 32) as u32,
                Special::ReservedShared => 64,
                _ => 0,
            }),
            _ => kernel.function.constant(value).unwrap_or(0),
        };
        values.insert(value, bits);
        presets.extend(
            [(bits as u32, low), ((bits >> 32) as u32, high)]
                .into_iter()
                .filter(|&(_, reg)| reg > 1),
        );
    }
    presets
}
