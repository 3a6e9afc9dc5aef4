//! What a run's pipelines do: how often each mbarrier turns, who waits for which, and who feeds it.

use crate::execution::{At, Execution};
use crate::faults::{AwaitedPhase, Location, ThreadsAt};
use crate::tensor::MapSurvey;
use crate::{BlockThreads, ThreadSet};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use syncwise_ir::{Kernel, ObjectId, Pos, Space, Value};

/// A trace leaves out the events past this many.
const MAX_EVENTS: usize = 20_000;

/// What a launch did with its mbarriers and tensor maps.
#[derive(Debug, Clone, Default)]
pub struct PipelineUse {
    /// The most phases that a wait saw completed, by the mbarrier's offset.
    pub phases: BTreeMap<u32, u64>,
    /// The offsets of all mbarriers that were initialised.
    pub mbarriers: BTreeSet<u32>,
    /// Some copy went through a tensor map that has no box.
    pub has_blank_maps: bool,
    /// Empty unless the run is traced.
    pub events: Vec<StageEvent>,
}

impl PipelineUse {
    /// As the source would spell it: `full`, `full[1]`, or `smem + 176`.
    pub fn mbarrier_name(&self, kernel: &Kernel, offset: u32) -> String {
        let arrays = kernel
            .objects
            .iter()
            .filter(|object| object.space == Space::Shared && object.address != 0);
        let before = arrays.filter(|array| array.address as u32 <= offset);
        let Some(array) = before.max_by_key(|array| array.address) else {
            return format!("shared + {offset}");
        };
        let name = array.source_name();
        let (start, bytes) = (array.address as u32, array.bytes as u32);
        match self.mbarriers.range(start..start + bytes).count() as u32 {
            1 if bytes == 8 => name,
            count if count > 0 && bytes == 8 * count => format!("{name}[{}]", (offset - start) / 8),
            _ => format!("{name} + {}", offset - start),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StageAction {
    /// A wait that ended.
    Wait,
    /// A wait that never did.
    Stuck,
    Arrive,
    Load,
    Store,
    Multiply,
}

/// One step of a warp through a pipeline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StageEvent {
    pub block: u32,
    pub warp: usize,
    pub lanes: u32,
    pub site: Value,
    pub action: StageAction,
    /// The mbarrier's offset, and the phase that is waited for or fed.
    pub phase: Option<(u32, u64)>,
}

#[derive(Default)]
pub(crate) struct Pipelines {
    pub usage: PipelineUse,
    /// The mbarriers that each wait in the source has tested, which are the stages of its ring.
    rings: FxHashMap<Pos, BTreeSet<u32>>,
    /// By resident block, warp and instruction: the mbarrier that it last tested in vain.
    awaited: FxHashMap<(usize, usize, Value), u32>,
    /// The blocks that have run a proxy fence for global memory.
    pub fenced_blocks: FxHashSet<u32>,
    /// Only in a run that is made to find the boxes of blank tensor maps.
    pub survey: Option<MapSurvey>,
}

impl Execution<'_> {
    pub fn trace_stage(
        &mut self,
        at: At,
        site: Value,
        action: StageAction,
        phase: Option<(u32, u64)>,
    ) {
        let events = &mut self.pipelines.usage.events;
        if self.options.traces && (events.len() < MAX_EVENTS || action == StageAction::Stuck) {
            let block = self.blocks[at.block].id;
            events.push(StageEvent {
                block,
                warp: at.warp,
                lanes: at.lanes,
                site,
                action,
                phase,
            });
        }
    }

    /// `phase` is the mbarrier's present one.
    pub fn note_test(
        &mut self,
        at: At,
        site: Value,
        (offset, phase): (u32, u64),
        has_passed: bool,
    ) {
        let pos = self.pos(site);
        self.pipelines.rings.entry(pos).or_default().insert(offset);
        if !has_passed {
            self.pipelines
                .awaited
                .insert((at.block, at.warp, site), offset);
            return;
        }
        let most = self.pipelines.usage.phases.entry(offset).or_default();
        *most = phase.max(*most);
        let awaited = phase.checked_sub(1).map(|phase| (offset, phase));
        self.trace_stage(at, site, StageAction::Wait, awaited);
    }

    /// What keeps a warp that spins on an mbarrier from going on.
    pub fn awaited_phase(&self, at: At, site: Value) -> Option<AwaitedPhase> {
        let offset = *self.pipelines.awaited.get(&(at.block, at.warp, site))?;
        let barriers = &self.blocks[at.block].shared.mbarriers;
        let (state, ring) = (
            barriers.get(&offset)?,
            &self.pipelines.rings[&self.pos(site)],
        );
        // A stage that has never turned is fed by whoever feeds the others.
        let stages = std::iter::once(&offset)
            .chain(ring)
            .filter_map(|stage| barriers.get(stage));
        let usual = stages
            .map(|stage| stage.last_arrivals())
            .find(|all| !all.is_empty());
        let mut absent: Option<ThreadsAt> = None;
        for arrival in usual.unwrap_or_default() {
            let (agent, pos) = (arrival.event.agent, self.pos(arrival.site));
            let lanes = arrival.event.lanes & !state.arrived_lanes(agent);
            let (Some(warp), 1..) = (agent.warp_number(), lanes) else {
                continue;
            };
            let block = self.launch.block_index(agent.block());
            let threads = BlockThreads {
                block,
                set: ThreadSet::default(),
            };
            let first = absent.get_or_insert(ThreadsAt { pos, threads });
            if (first.pos, first.threads.block) == (pos, block) {
                first.threads.set.add(warp, lanes);
            }
        }
        Some(AwaitedPhase {
            offset,
            name: self.pipelines.usage.mbarrier_name(self.exe.kernel, offset),
            stage: (ring.len() > 1).then(|| ring.range(..offset).count()),
            absent: absent.filter(|_| state.pending > 0),
            phase: state.phase,
            pending: state.pending,
            expected: state.expected,
            bytes: state.bytes,
        })
    }

    /// An offset in shared memory, as seen from the array that holds it.
    pub fn shared_location(&self, offset: u32, likely: Option<ObjectId>) -> Location {
        let holds = |&id: &ObjectId| {
            self.exe.kernel.objects[id.index()].space == Space::Shared
                && self.bounds(Space::Shared, Some(id)).contains(&offset)
        };
        let all = (0..self.exe.kernel.objects.len() as u32).map(ObjectId);
        let holder = likely.into_iter().chain(all).find(holds);
        self.on_chip_location(Space::Shared, holder, offset)
    }
}
