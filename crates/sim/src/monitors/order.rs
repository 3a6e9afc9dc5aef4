//! Happens-before. One clock ticks at each release; an access is stamped with its agent, lanes and time.
//!
//! A view lists what a thread is sure to come after. A block-wide barrier needs only one number, the block's floor.

use super::frontier::Frontier;
use smallvec::SmallVec;
use std::rc::Rc;
use syncwise_ir::Scope;

/// A warp, or the hardware that does asynchronous work for a warp or an mbarrier.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Agent(u32);

impl Agent {
    const WHOLE_BLOCK: u32 = 255;
    pub const MAX_BLOCKS: u64 = 1 << 24;

    pub fn warp(block: u32, warp: usize) -> Agent {
        Agent(block << 8 | warp as u32)
    }

    /// The four warps of a warpgroup do their matrix work as one.
    pub fn queue(self, queue: syncwise_ir::Queue) -> Agent {
        let owner = if queue == syncwise_ir::Queue::Matrix {
            self.0 & !3
        } else {
            self.0
        };
        Agent(owner + 32 * (queue as u32 + 1))
    }

    /// What does a warp's `tcgen05` work. No GPU has both that and `wgmma`, so they share their numbers.
    pub fn tensor_core(self) -> Agent {
        Agent(self.0 + 96)
    }

    /// What reads the sources of a warp's bulk stores. A wait can cover that alone.
    pub fn bulk_reader(self) -> Agent {
        Agent(self.0 + 128)
    }

    /// Mbarriers past the 95th share agents, which can hide a race but not invent one.
    pub fn mbarrier(block: u32, number: usize) -> Agent {
        Agent(block << 8 | (160 + number as u32 % 95))
    }

    /// Stands for all warps of a block.
    pub fn whole_block(block: u32) -> Agent {
        Agent(block << 8 | Agent::WHOLE_BLOCK)
    }

    pub fn block(self) -> u32 {
        self.0 >> 8
    }

    /// For a warp, its number.
    pub fn place_in_block(self) -> u32 {
        self.0 & 255
    }

    pub fn is_warp(self) -> bool {
        self.0 & 255 < 32
    }

    /// A warp, or all those of a block.
    pub fn is_threads(self) -> bool {
        self.is_warp() || self == Agent::whole_block(self.block())
    }

    /// The warp that it is, or works for.
    pub fn warp_number(self) -> Option<usize> {
        (self.0 & 255 < 160).then_some(self.0 as usize % 32)
    }
}

/// What these lanes of an agent did at a time or, in a view, before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Event {
    pub agent: Agent,
    pub lanes: u32,
    pub time: u32,
}

impl Event {
    #[inline(always)]
    pub fn has_actor_of(self, other: Event) -> bool {
        (self.agent == other.agent) & (self.lanes == other.lanes)
    }
}

/// The accesses that an ordering holds for. Each includes the later ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    AllMemory,
    SharedMemory,
    MbarrierInit,
    /// One thread is known to have got there first, but its accesses may still be on their way.
    ExecutionOnly,
}

/// What a thread is sure to come after.
#[derive(Debug, Clone, Default)]
pub(crate) struct View {
    whole: Frontier,
    /// For each narrower [`Reach`]. Only restricted fences and relaxed barriers make these.
    restricted: Option<Rc<[Frontier; 3]>>,
}

impl View {
    pub fn is_empty(&self) -> bool {
        self.whole.is_empty() && self.restricted.is_none()
    }

    /// The lanes of an event that the view comes after, for accesses of this reach.
    pub fn covers(&self, event: Event, reach: Reach) -> u32 {
        let mut lanes = self.whole.covers(event);
        if let Some(restricted) = &self.restricted {
            for frontier in &restricted[..reach as usize] {
                lanes |= frontier.covers(event);
            }
        }
        lanes
    }

    pub fn with(&self, more: impl IntoIterator<Item = Event>) -> View {
        View {
            whole: self.whole.with(more),
            restricted: self.restricted.clone(),
        }
    }

    pub fn join(&self, other: &View) -> View {
        let restricted = match (&self.restricted, &other.restricted) {
            (Some(mine), Some(theirs)) if !Rc::ptr_eq(mine, theirs) => {
                Some(Rc::new(std::array::from_fn(|level| {
                    mine[level].join(&theirs[level])
                })))
            }
            (mine, theirs) => mine.as_ref().or(theirs.as_ref()).cloned(),
        };
        View {
            whole: self.whole.join(&other.whole),
            restricted,
        }
    }

    /// The same events, ordering no more than this.
    pub fn restricted_to(&self, reach: Reach) -> View {
        if reach == Reach::AllMemory || self.is_empty() {
            return self.clone();
        }
        let mut levels = self.restricted.as_deref().cloned().unwrap_or_default();
        let mut merged = self.whole.clone();
        for level in &mut levels[..reach as usize] {
            merged = merged.join(&std::mem::take(level));
        }
        levels[reach as usize - 1] = merged;
        View {
            whole: Frontier::default(),
            restricted: Some(Rc::new(levels)),
        }
    }

    /// Those that order all memory, or at least shared memory.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        let shared = self.restricted.iter().flat_map(|levels| levels[0].events());
        self.whole.events().chain(shared)
    }

    /// What it knows of some agents.
    pub fn retain(&self, is_kept: impl Fn(Agent) -> bool) -> View {
        let keep = |frontier: &Frontier| {
            Frontier::default().with(frontier.events().filter(|event| is_kept(event.agent)))
        };
        View {
            whole: keep(&self.whole),
            restricted: self
                .restricted
                .as_deref()
                .map(|levels| Rc::new(levels.each_ref().map(keep))),
        }
    }

    /// Drops what a block's new floor makes needless.
    pub fn without_warps_of(&self, block: u32) -> View {
        let trim = |levels: &[Frontier; 3]| {
            Rc::new(levels.each_ref().map(|level| level.without_warps_of(block)))
        };
        View {
            whole: self.whole.without_warps_of(block),
            restricted: self.restricted.as_deref().map(trim),
        }
    }
}

/// A view for each lane. Lanes mostly share one.
#[derive(Debug, Clone, Default)]
pub(crate) struct LaneViews(SmallVec<[(u32, View); 1]>);

impl LaneViews {
    pub fn of(&self, lane: usize) -> Option<&View> {
        self.0
            .iter()
            .find(|(lanes, _)| lanes >> lane & 1 == 1)
            .map(|(_, view)| view)
    }

    pub fn joined(&self, lanes: u32) -> View {
        self.0
            .iter()
            .filter(|(group, _)| group & lanes != 0)
            .fold(View::default(), |all, (_, view)| all.join(view))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// See [`crate::block::Warp::last_sync`].
    #[inline(always)]
    pub fn last_sync(&self, own: Agent, launched: u32) -> Option<u32> {
        let (lanes, view) = match &self.0[..] {
            [] => return Some(0),
            [only] => only,
            _ => return None,
        };
        let [sync, floor] = view.whole.only_leaf()? else {
            return None;
        };
        let is_plain = (*lanes, sync.agent, sync.lanes) == (launched, own, launched)
            && floor.agent == Agent::whole_block(own.block())
            && view.restricted.is_none();
        is_plain.then_some(sync.time)
    }

    pub fn views(&self) -> impl Iterator<Item = &View> {
        self.0.iter().map(|(_, view)| view)
    }

    pub fn set(&mut self, lanes: u32, view: View) {
        self.0.retain_mut(|(group, _)| {
            *group &= !lanes;
            *group != 0
        });
        self.0
            .extend((!view.is_empty() && lanes != 0).then_some((lanes, view)));
    }

    /// Splits lanes into groups that share a view.
    pub fn split(&self, lanes: u32) -> SmallVec<[(u32, View); 2]> {
        let rest = self.0.iter().fold(lanes, |rest, (group, _)| rest & !group);
        let groups = self
            .0
            .iter()
            .map(|(group, view)| (group & lanes, view.clone()))
            .chain([(rest, View::default())]);
        groups.filter(|(group, _)| *group != 0).collect()
    }

    pub fn add(&mut self, lanes: u32, more: &View) {
        if !more.is_empty() {
            self.split(lanes)
                .into_iter()
                .for_each(|(group, view)| self.set(group, view.join(more)));
        }
    }
}

/// What the accessing thread comes after.
#[derive(Clone, Copy)]
pub(crate) struct Viewpoint<'a> {
    pub agent: Agent,
    pub floor: u32,
    pub block_view: &'a View,
    pub views: &'a LaneViews,
}

impl Viewpoint<'_> {
    /// The lanes of an earlier event that nothing orders before this lane.
    #[inline(always)]
    pub fn unordered(&self, lane: usize, event: Event) -> u32 {
        self.unordered_for(lane, event, Reach::AllMemory)
    }

    /// Whether another warp's arrival at a barrier may still be to come.
    pub fn may_precede(&self, lane: usize, arrival: Event) -> bool {
        arrival.agent != self.agent && self.unordered_for(lane, arrival, Reach::ExecutionOnly) != 0
    }

    #[inline(always)]
    pub fn unordered_for(&self, lane: usize, event: Event, reach: Reach) -> u32 {
        let is_ours = event.agent.is_warp() && event.agent.block() == self.agent.block();
        let open = if event.agent == self.agent {
            event.lanes & !(1 << lane)
        } else {
            event.lanes
        };
        if open == 0 || (is_ours && event.time < self.floor) {
            0
        } else if self.views.is_empty() && self.block_view.is_empty() {
            open
        } else {
            open & !self.covered(lane, event, reach)
        }
    }

    #[inline(never)]
    fn covered(&self, lane: usize, event: Event, reach: Reach) -> u32 {
        let own = self
            .views
            .of(lane)
            .map_or(0, |view| view.covers(event, reach));
        own | self.block_view.covers(event, reach)
    }
}

/// The narrowest scope that holds two blocks, which are given by number.
pub(crate) fn distance(blocks: [u32; 2], cluster_size: u32) -> Scope {
    if blocks[0] == blocks[1] {
        Scope::Block
    } else if blocks[0] / cluster_size == blocks[1] / cluster_size {
        Scope::Cluster
    } else {
        Scope::Grid
    }
}
