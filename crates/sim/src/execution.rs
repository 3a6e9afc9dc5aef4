//! One launch as it runs.

use crate::block::{Block, Strand, Wait, Warp};
use crate::compile::{Detail, Executable};
use crate::device::{Device, WORKSPACE};
use crate::lanes::Lanes;
use crate::launch::unflatten;
use crate::monitors::Monitors;
use crate::monitors::global::Watch;
use crate::monitors::order::{Agent, Event, View};
use crate::monitors::pipeline::Pipelines;
use crate::{Launch, Note, Options, Outcome, Run};
use rustc_hash::FxHashMap;
use std::mem::take;
use syncwise_ir::{Op, Special, Value, mask};

/// The run has ended, and its [`Ending`] says how.
pub(crate) struct Stopped;
pub(crate) type Flow<T = ()> = Result<T, Stopped>;

pub(crate) struct Ending {
    pub outcome: Outcome,
    pub cause: Option<Note>,
    pub waiting: Vec<Note>,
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

pub(crate) struct Execution<'a> {
    pub exe: &'a Executable<'a>,
    pub launch: &'a Launch,
    pub options: Options,
    /// The words that the whole launch shares, and their registers.
    presets: Vec<(u32, u32)>,
    pub device: Device,
    pub blocks: Vec<Block>,
    /// The resident block whose turn it is.
    pub running: usize,
    /// Counts the events after which a spinning thread might see something new.
    pub progress: u64,
    /// Whether a strand has gone round a loop that waits, in this round of all warps.
    pub has_spun: bool,
    /// The clock stands still while the state is watched for cycles.
    pub is_clock_stopped: bool,
    /// What has run so far, as [`crate::cost`] counts it.
    pub steps: u64,
    pub output: String,
    pub ending: Ending,
    pub monitors: Monitors<'a>,
    pub pipelines: Pipelines,
    /// The turns of the clusters that have neither started nor been cancelled.
    pub unstarted: std::ops::Range<u64>,
}

impl<'a> Execution<'a> {
    pub fn new(
        exe: &'a Executable<'a>,
        mut device: Device,
        launch: &'a Launch,
        options: Options,
        watch: Watch,
    ) -> Self {
        device.prepare(exe.kernel, launch);
        Execution {
            exe,
            launch,
            options,
            presets: presets(exe, launch),
            device,
            blocks: Vec::new(),
            running: 0,
            progress: 0,
            has_spun: false,
            pipelines: Pipelines::default(),
            unstarted: 0..0,
            is_clock_stopped: false,
            steps: 0,
            output: String::new(),
            ending: Ending {
                outcome: Outcome::Ok,
                cause: None,
                waiting: Vec::new(),
            },
            monitors: Monitors::new(exe, launch, options, watch),
        }
    }

    pub fn finish(self) -> Run {
        let Monitors {
            log,
            coverage,
            trace,
            global,
            ..
        } = self.monitors;
        Run {
            outcome: self.ending.outcome,
            cause: self.ending.cause,
            waiting: self.ending.waiting,
            faults: log.faults,
            output: self.output,
            steps: self.steps,
            divided_by_zero: coverage.divided_by_zero,
            dynamic_shared: coverage
                .shared_extent
                .saturating_sub(self.exe.facts.static_shared_end),
            taken: coverage.taken_targets(&self.exe.kernel.function),
            trace,
            pipeline: self.pipelines.usage,
            device: self.device,
            shadow: global,
        }
    }

    pub fn cluster_size(&self) -> usize {
        self.launch.cluster.iter().product::<u32>() as usize
    }

    /// Starts a cluster at a place among the resident blocks.
    pub fn start_cluster(&mut self, cluster: u64, leader: usize) {
        let size = self.cluster_size();
        self.blocks
            .resize_with(self.blocks.len().max(leader + size), Block::default);
        self.monitors.time += 1;
        self.progress += 1;
        for rank in 0..size {
            let id = (cluster as usize * size + rank) as u32;
            self.start_block(id, leader, rank);
        }
    }

    /// Reuses the memory that a finished block left in the same place.
    fn start_block(&mut self, id: u32, leader: usize, rank: usize) {
        let finished = &mut self.blocks[leader + rank];
        let (mut warps, mut shared) = (take(&mut finished.warps), take(&mut finished.shared));
        shared.reset(self.exe, self.options, self.monitors.time);
        let index = self.launch.block_index(id).index;
        let threads: u32 = self.launch.block.iter().product();
        warps.resize_with(threads.div_ceil(32) as usize, Warp::default);
        for (number, warp) in (0u32..).zip(&mut warps) {
            let (mut regs, mut local) = (take(&mut warp.regs), take(&mut warp.local));
            self.preset_registers(&mut regs, index, rank as u32, number);
            local.clear();
            let lanes = mask((threads - number * 32).min(32) as u8) as u32;
            let mut strands = take(&mut warp.strands);
            strands.clear();
            strands.push(Strand {
                pc: 0,
                lanes,
                wait: Wait::Ready,
            });
            *warp = Warp {
                regs,
                local,
                strands,
                launched: lanes,
                live: lanes,
                ..Warp::default()
            };
        }
        self.blocks[leader + rank] = Block {
            id,
            index,
            leader,
            live_warps: warps.len() as u32,
            warps,
            shared,
            floor: self.monitors.time,
            ..Block::default()
        };
    }

    /// Registers that a warp with the same number has used need only what depends on the block.
    fn preset_registers(&self, regs: &mut Vec<Lanes>, block: [u32; 3], rank: u32, warp: u32) {
        let (launch, is_new) = (self.launch, regs.is_empty());
        if is_new {
            regs.resize(self.exe.registers, Lanes::default());
            for &(word, reg) in &self.presets {
                regs[reg as usize] = Lanes::splat(word);
            }
        }
        let thread = |lane: usize| unflatten(u64::from(warp) * 32 + lane as u64, launch.block);
        let cluster_place = |axis: u8| {
            let (index, extent) = (block[usize::from(axis)], launch.cluster[usize::from(axis)]);
            (index / extent, index % extent)
        };
        for &(special, reg) in &self.exe.specials {
            regs[reg as usize] = match special {
                Special::ThreadIdx(_) | Special::Lane if !is_new => continue,
                Special::ThreadIdx(axis) => Lanes::new(|lane| thread(lane)[usize::from(axis)]),
                Special::Lane => Lanes::new(|lane| lane as u32),
                Special::BlockIdx(axis) => Lanes::splat(block[usize::from(axis)]),
                Special::ClusterIdx(axis) => Lanes::splat(cluster_place(axis).0),
                Special::BlockInCluster(axis) => Lanes::splat(cluster_place(axis).1),
                Special::ClusterRank => Lanes::splat(rank),
                _ => Lanes::splat(warp),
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

    pub fn charge_lanes(&mut self, at: At, cost_of_one: u64) {
        self.steps += cost_of_one * u64::from(at.lanes.count_ones());
    }

    /// What these lanes are doing now.
    #[inline(always)]
    pub fn event(&self, at: At) -> Event {
        Event {
            agent: Agent::warp(self.blocks[at.block].id, at.warp),
            lanes: at.lanes,
            time: self.monitors.time,
        }
    }

    /// Everything that these lanes have done or come after.
    pub fn release(&mut self, at: At) -> View {
        self.monitors.time += 1;
        let block = &self.blocks[at.block];
        self.warp(at)
            .views
            .joined(at.lanes)
            .join(&block.view)
            .with([block.floor_event(), self.event(at)])
    }
}

/// Works out, once, each word that the whole launch shares.
fn presets(exe: &Executable, launch: &Launch) -> Vec<(u32, u32)> {
    let (kernel, mut presets) = (exe.kernel, exe.literals.clone());
    let mut values: FxHashMap<Value, u64> =
        FxHashMap::with_capacity_and_hasher(exe.invariants.len(), Default::default());
    for &(value, pair) in &exe.invariants {
        let inst = &kernel.function[value];
        let bits = match inst.op {
            Op::Address(object) => kernel.objects[object.index()].address,
            Op::Param { index, offset } => launch.parameter_word(index, offset) & mask(inst.bits),
            Op::Alu(alu) => {
                let operand = |place: usize| inst.args.get(place).map_or(0, |arg| values[arg]);
                syncwise_ir::eval::eval(alu, std::array::from_fn(operand))
            }
            Op::Special(special) => launch_wide_special(special, launch).into(),
            _ => kernel.function.constant(value).unwrap_or(0),
        };
        values.insert(value, bits);
        for (word, reg) in [bits as u32, (bits >> 32) as u32].into_iter().zip(pair) {
            if reg > crate::compile::SINK {
                presets.push((word, reg));
            }
        }
    }
    presets
}

fn launch_wide_special(special: Special, launch: &Launch) -> u32 {
    match special {
        Special::BlockDim(axis) => launch.block[usize::from(axis)],
        Special::GridDim(axis) => launch.grid[usize::from(axis)],
        Special::ClusterDim(axis) => launch.cluster[usize::from(axis)],
        Special::ClusterCount(axis) => {
            launch.grid[usize::from(axis)] / launch.cluster[usize::from(axis)]
        }
        Special::ClusterSize => launch.cluster.iter().product(),
        Special::DynamicSharedBytes => launch.dynamic_shared,
        Special::GridWorkspace { high: true } if launch.is_cooperative => (WORKSPACE >> 32) as u32,
        Special::ReservedShared => 64,
        _ => 0,
    }
}
