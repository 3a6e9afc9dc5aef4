//! The release and acquire patterns of PTX's memory model.
//!
//! A fence and then a strong write releases, and a strong read and then a fence acquires. The two ends synchronise only
//! if the scope of each includes the other's thread.
//!
//! A sequential fence, as `__threadfence()` is, also releases through another thread's write that is ordered after it:
//! the reader's fence could not come first in the order of such fences without contradicting what it read. For
//! the same reason it acquires through another thread's read that a `__syncthreads` or a `__syncwarp` orders before it.

use crate::cost;
use crate::execution::{At, Execution};
use crate::lanes::{each, first};
use crate::memory::{Address, Place};
use crate::monitors::order::{Agent, Event, LaneViews, Reach, View, distance};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::OnceCell;
use syncwise_ir::{Covered, Fence, Op, Scope};

/// How many blocks, and clusters, a location keeps the narrower releases of.
const MAX_GROUPS: usize = 32;
const MAX_SEQUENTIAL_FENCES: usize = 32;

/// Each array is indexed by scope.
#[derive(Default)]
pub(crate) struct Fences {
    /// What each lane's fences have released to the threads of a scope.
    released: [Released; 3],
    /// What its strong reads saw, for a fence of at least that scope to acquire.
    observed: [LaneViews; 3],
    /// The same for the reads of other lanes ahead of a `__syncwarp`, which only a sequential fence acquires.
    relayed: [LaneViews; 3],
    /// The time of the earliest of its own reads.
    pub first_observed: u32,
    /// What a lane released by a write to a place. Its later strong writes there release the same.
    release_writes: FxHashMap<(usize, Address), (Scope, View)>,
    /// The warp's latest sequential fences since the block's last barrier.
    sequential: Vec<SequentialFence>,
    /// Whether any lane has written global memory since the last of them.
    pub has_written: bool,
}

/// Lanes that fence together stay unordered among themselves, so each releases only its own part of the fence's event.
#[derive(Default)]
struct Released {
    /// What the lanes came after.
    views: LaneViews,
    /// No two share a lane.
    fences: Vec<Event>,
}

impl Released {
    fn by(&self, lanes: u32) -> View {
        let own = self.fences.iter().filter(|fence| fence.lanes & lanes != 0);
        self.views.joined(lanes).with(own.map(|&fence| Event {
            lanes: fence.lanes & lanes,
            ..fence
        }))
    }

    fn replace(&mut self, fence: Event, view: View) {
        self.fences.retain_mut(|old| {
            old.lanes &= !fence.lanes;
            old.lanes != 0
        });
        self.fences.push(fence);
        self.views.set(fence.lanes, view);
    }
}

struct SequentialFence {
    event: Event,
    scope: Scope,
    /// What the block and each lane came after. Few fences are ever followed, so they are joined only then.
    parts: (View, LaneViews),
    joined: OnceCell<View>,
}

impl SequentialFence {
    fn view(&self) -> &View {
        let (common, own) = &self.parts;
        self.joined
            .get_or_init(|| own.joined(self.event.lanes).join(common).with([self.event]))
    }
}

impl Fences {
    /// What a relaxed arrival hands to the threads of a scope, thanks to an earlier fence.
    pub fn released(&self, lanes: u32, scope: Scope) -> View {
        self.released[scope as usize].by(lanes)
    }

    pub fn observe(&mut self, lanes: u32, scope: Scope, view: &View, time: u32) {
        if self.observed.iter().all(LaneViews::is_empty) {
            self.first_observed = time;
        }
        self.observed[scope as usize].add(lanes, view);
    }

    /// What these lanes have seen released and have not acquired, or have been told of.
    fn seen_by(&self, lanes: u32, scope: usize) -> View {
        self.observed[scope]
            .joined(lanes)
            .join(&self.relayed[scope].joined(lanes))
    }

    /// Takes a `__syncwarp` of these lanes.
    pub fn relay(&mut self, lanes: u32) {
        for scope in 0..self.relayed.len() {
            let seen = self.seen_by(lanes, scope);
            self.relayed[scope].set(lanes, seen);
        }
    }

    /// What some lane has seen released, and has not acquired.
    pub fn unacquired(&self) -> impl Iterator<Item = &View> {
        self.observed.iter().flat_map(LaneViews::views)
    }
}

/// What a strong read of a location learns.
pub(crate) struct Published {
    /// The block and the scope of the last strong write.
    writer: (u32, Scope),
    /// For each scope, the releases that reach at least so far, by the block, cluster or grid that they come from.
    releases: [SmallVec<[(u32, View); 1]>; 3],
}

impl Published {
    fn view(&self, scope: Scope, group: u32) -> Option<&View> {
        let found = self.releases[scope as usize]
            .iter()
            .find(|(known, _)| *known == group);
        found.map(|(_, view)| view)
    }

    fn add(&mut self, scope: Scope, group: u32, view: &View) {
        let releases = &mut self.releases[scope as usize];
        if let Some((known, latest)) = releases.last_mut()
            && *known == group
        {
            return *latest = latest.join(view);
        }
        let earlier = releases.iter().position(|(known, _)| *known == group);
        let joined = earlier.map_or(view.clone(), |place| releases.remove(place).1.join(view));
        if releases.len() == MAX_GROUPS {
            releases.remove(0);
        }
        releases.push((group, joined));
    }

    /// Whether an access and the last write are morally strong, so that the one sees what the other released.
    fn reaches(&self, block: u32, scope: Scope, cluster_size: u32) -> bool {
        self.writer.1.min(scope) >= distance([self.writer.0, block], cluster_size)
    }
}

/// Each scope, with the number of its group that holds a block.
fn groups_of(block: u32, cluster_size: u32) -> [(Scope, u32); 3] {
    [
        (Scope::Block, block),
        (Scope::Cluster, block / cluster_size),
        (Scope::Grid, 0),
    ]
}

impl Execution<'_> {
    pub fn fence(&mut self, at: At, fence: Fence) {
        self.charge_lanes(at, cost::FENCE_LANE);
        let Some(ordering) = Op::Fence(fence).effects().orders else {
            return;
        };
        let reach = match fence.covers {
            Covered::Everything => Reach::AllMemory,
            Covered::SharedMemory => Reach::SharedMemory,
            Covered::MbarrierInit => Reach::MbarrierInit,
        };
        if ordering.acquires {
            self.acquire_observed(at, ordering.scope, reach);
        }
        if fence.is_sequential {
            self.acquire_relayed(at, fence.scope);
        }
        if fence.is_sequential && fence.scope > Scope::Block {
            self.note_sequential_fence(at, fence.scope);
        }
        let scopes = ..=ordering.scope as usize;
        if ordering.releases && reach == Reach::AllMemory {
            self.monitors.time += 1;
            for (lanes, view) in self.warp(at).views.split(at.lanes) {
                let (block, fence) = (&self.blocks[at.block], self.event(at.only(lanes)));
                let view = view.join(&block.view).with([block.floor_event()]);
                for released in &mut self.warp_mut(at).fences.released[scopes] {
                    released.replace(fence, view.clone());
                }
            }
        } else if ordering.releases {
            for lane in each(at.lanes) {
                let view = self.release(at.only(1 << lane)).restricted_to(reach);
                for released in &mut self.warp_mut(at).fences.released[scopes] {
                    released.views.add(1 << lane, &view);
                }
            }
        }
    }

    fn note_sequential_fence(&mut self, at: At, scope: Scope) {
        self.monitors.time += 1;
        let block = &self.blocks[at.block];
        let fence = SequentialFence {
            event: self.event(at),
            scope,
            parts: (
                block.view.with([block.floor_event()]),
                self.warp(at).views.clone(),
            ),
            joined: OnceCell::new(),
        };
        let fences = &mut self.warp_mut(at).fences;
        fences
            .sequential
            .retain(|old| old.event.lanes & !at.lanes != 0 || old.scope > scope);
        if fences.sequential.len() == MAX_SEQUENTIAL_FENCES {
            fences.sequential.remove(0);
        }
        fences.sequential.push(fence);
        fences.has_written = false;
        self.blocks[at.block].has_sequential_fences = true;
    }

    /// At a barrier of the whole block, every thread comes after the sequential fences so far.
    pub fn pass_sequential_fences(&mut self, index: usize) {
        let (block, time) = (&mut self.blocks[index], self.monitors.time);
        if !std::mem::take(&mut block.has_sequential_fences) {
            return;
        }
        let is_all_fenced = block.warps.iter().all(|warp| {
            let last = warp.fences.sequential.last();
            !warp.fences.has_written
                && last.is_some_and(|fence| {
                    fence.event.lanes == warp.launched && fence.scope == Scope::Grid
                })
        });
        let fences = block
            .warps
            .iter_mut()
            .flat_map(|warp| std::mem::take(&mut warp.fences.sequential));
        for fence in fences {
            for view in &mut block.fenced[..=fence.scope as usize] {
                *view = view.join(fence.view());
            }
        }
        // One event then does for all the warps, which keeps the views of a large grid short.
        if is_all_fenced {
            let floor = Event {
                agent: Agent::whole_block(block.id),
                lanes: u32::MAX,
                time,
            };
            block.fenced = block.fenced.each_ref().map(|view| view.with([floor]));
        }
    }

    /// Adds what the other threads' sequential fences that a lane comes after have released.
    fn add_fenced_by_others(&self, at: At, views: &mut [View; 3]) {
        let block = &self.blocks[at.block];
        for (view, fenced) in views.iter_mut().zip(&block.fenced) {
            *view = view.join(fenced);
        }
        if !block.has_sequential_fences {
            return;
        }
        let viewpoint = block.viewpoint(at.warp);
        for fence in block.warps.iter().flat_map(|warp| &warp.fences.sequential) {
            let is_own = (fence.event.agent, fence.event.lanes) == (viewpoint.agent, at.lanes);
            if !is_own && viewpoint.unordered(first(at.lanes), fence.event) == 0 {
                for view in &mut views[..=fence.scope as usize] {
                    *view = view.join(fence.view());
                }
            }
        }
    }

    /// At a barrier of the whole block, every thread comes after the reads so far.
    pub fn relay_in_block(&mut self, index: usize) {
        let block = &mut self.blocks[index];
        for (scope, relayed) in block.relayed.iter_mut().enumerate() {
            for warp in &block.warps {
                *relayed = relayed.join(&warp.fences.seen_by(u32::MAX, scope));
            }
        }
    }

    fn acquire_relayed(&mut self, at: At, scope: Scope) {
        let block = &mut self.blocks[at.block];
        let warp = &mut block.warps[at.warp];
        for scope in 0..=scope as usize {
            warp.views.add(at.lanes, &block.relayed[scope]);
            for (lanes, view) in warp.fences.relayed[scope].split(at.lanes) {
                warp.views.add(lanes, &view);
            }
        }
    }

    fn acquire_observed(&mut self, at: At, scope: Scope, reach: Reach) {
        let warp = self.warp_mut(at);
        for observed in &mut warp.fences.observed[..=scope as usize] {
            for (lanes, view) in observed.split(at.lanes) {
                warp.views.add(lanes, &view.restricted_to(reach));
            }
            if reach == Reach::AllMemory {
                observed.set(at.lanes, View::default());
            }
        }
    }

    /// What an arrival at a barrier hands to the threads of a scope. A relaxed one still shows that the lanes got there.
    pub fn arrival_view(&mut self, at: At, op: Op, scope: Scope) -> View {
        let view = self.release(at);
        if op
            .effects()
            .orders
            .is_some_and(|ordering| ordering.releases)
        {
            return view;
        }
        let fenced = self.warp(at).fences.released(at.lanes, scope);
        fenced.join(&view.restricted_to(Reach::ExecutionOnly))
    }

    /// What one lane's strong write releases to the threads of each scope.
    fn released_by_write(&mut self, at: At, address: Address, op: Op) -> [View; 3] {
        let lane = first(at.lanes);
        if let Some(ordering) = op.effects().orders.filter(|ordering| ordering.releases) {
            let view = self.release(at);
            self.warp_mut(at)
                .fences
                .release_writes
                .insert((lane, address), (ordering.scope, view));
        }
        let fences = &self.warp(at).fences;
        let mut views = fences
            .released
            .each_ref()
            .map(|released| released.by(at.lanes));
        if let Some((scope, written)) = fences.release_writes.get(&(lane, address)) {
            for view in &mut views[..=*scope as usize] {
                *view = view.join(written);
            }
        }
        self.add_fenced_by_others(at, &mut views);
        views
    }

    /// An update keeps what earlier writers published there. A store replaces it.
    pub fn publish(&mut self, at: At, place: Place, op: Op) {
        if !self.exe.facts.can_publish {
            return;
        }
        let (Some(access), Some(address)) = (
            op.access().filter(|_| op.is_strong()),
            self.address_of(place),
        ) else {
            return;
        };
        let views = self.released_by_write(at, address, op);
        let (block, cluster_size) = (self.blocks[at.block].id, self.cluster_size() as u32);
        let (writer, is_update) = ((block, access.scope), op.effects().reads.is_some());
        let all = &mut self.monitors.published;
        match all.get_mut(&address) {
            Some(earlier) if is_update && earlier.reaches(block, access.scope, cluster_size) => {
                earlier.writer = writer
            }
            Some(_) => _ = all.remove(&address),
            None => {}
        }
        for ((scope, group), view) in groups_of(block, cluster_size).into_iter().zip(&views) {
            if !view.is_empty() {
                let fresh = || Published {
                    writer,
                    releases: Default::default(),
                };
                all.entry(address)
                    .or_insert_with(fresh)
                    .add(scope, group, view);
            }
        }
    }

    pub fn observe(&mut self, at: At, place: Place, op: Op) {
        if self.monitors.published.is_empty() {
            return;
        }
        let (Some(access), Some(address)) = (
            op.access().filter(|_| op.is_strong()),
            self.address_of(place),
        ) else {
            return;
        };
        let Some(published) = self.monitors.published.get(&address) else {
            return;
        };
        let (block, cluster_size) = (self.blocks[at.block].id, self.cluster_size() as u32);
        if !published.reaches(block, access.scope, cluster_size) {
            return;
        }
        let acquires = op
            .effects()
            .orders
            .is_some_and(|ordering| ordering.acquires);
        let warp = &mut self.blocks[at.block].warps[at.warp];
        for (scope, group) in groups_of(block, cluster_size) {
            match published.view(scope, group) {
                Some(view) if acquires && scope <= access.scope => warp.views.add(at.lanes, view),
                Some(view) => warp
                    .fences
                    .observe(at.lanes, scope, view, self.monitors.time),
                None => {}
            }
        }
    }
}
