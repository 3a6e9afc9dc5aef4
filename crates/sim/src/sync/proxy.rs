//! The async proxy, through which bulk copies and the tensor cores reach memory.
//!
//! Such an access comes after an ordinary one only if a `fence.proxy.async` lies between them: in the thread that made
//! the ordinary access, in the one that starts the work, or in one that relays between the two.

use crate::execution::{At, Execution};
use crate::lanes::first;
use crate::memory::Actor;
use crate::monitors::order::{Agent, Event, Reach, View};
use std::collections::VecDeque;
use syncwise_ir::Space;

/// A warp's older fences are taken to come before all later work, which can hide a race but not invent one.
const MAX_FENCES: usize = 16;

#[derive(Clone)]
struct ProxyFence {
    event: Event,
    /// What the lanes came after, besides their own past.
    past: Vec<Event>,
}

#[derive(Default)]
struct FenceLog {
    /// Oldest first.
    latest: VecDeque<ProxyFence>,
    older: View,
}

/// A warp's fences for shared memory, and those for global memory.
#[derive(Default)]
pub(crate) struct ProxyFences([FenceLog; 2]);

fn log_of(space: Space) -> usize {
    usize::from(space != Space::Shared)
}

impl FenceLog {
    fn push(&mut self, fence: ProxyFence) {
        if self.latest.len() == MAX_FENCES
            && let Some(oldest) = self.latest.pop_front()
        {
            self.older = self
                .older
                .with(oldest.past.into_iter().chain([oldest.event]));
        }
        self.latest.push_back(fence);
    }

    /// Adds all that lies before the newest fence of each lane. `unordered` gives the lanes of a fence that do not count.
    fn collect(&self, unordered: impl Fn(Event) -> u32, into: &mut Vec<Event>) {
        into.extend(self.older.events());
        let mut open = u32::MAX;
        for fence in self.latest.iter().rev() {
            let lanes = fence.event.lanes & open;
            let lanes = if lanes == 0 {
                0
            } else {
                lanes & !unordered(fence.event)
            };
            if lanes != 0 {
                into.push(Event {
                    lanes,
                    ..fence.event
                });
                into.extend(&fence.past);
                open &= !lanes;
            }
        }
    }
}

impl Execution<'_> {
    /// With no space it covers all of them.
    pub fn async_proxy_fence(&mut self, at: At, space: Option<Space>) {
        // In what the lanes release, their own event would hide that they had met each other before.
        let met = self.warp(at).views.joined(at.lanes);
        let (view, event) = (self.release(at), self.event(at));
        let own = met.events().filter(|known| known.agent == event.agent);
        let past = view
            .events()
            .filter(|known| *known != event)
            .chain(own)
            .collect();
        let fence = ProxyFence { event, past };
        for covered in [Space::Shared, Space::Global] {
            if space.is_none_or(|space| space == covered) {
                self.warp_mut(at).proxy_fences.0[log_of(covered)].push(fence.clone());
            }
        }
        if space != Some(Space::Shared) && self.exe.facts.blocks_interact {
            self.pipelines.fenced_blocks.insert(event.agent.block());
        }
    }

    /// What work that a thread starts now comes after, when it reaches a space through the async proxy.
    pub fn view_through_proxy(&self, actor: Actor, space: Space) -> View {
        let (block, lane) = (&self.blocks[actor.at.block], first(actor.at.lanes));
        let viewpoint = block.viewpoint(actor.at.warp);
        let unordered = |event| viewpoint.unordered_for(lane, event, Reach::SharedMemory);
        let cluster = &self.blocks[block.leader..][..self.cluster_size()];
        let mut fenced = Vec::new();
        for warp in cluster.iter().flat_map(|member| &member.warps) {
            warp.proxy_fences.0[log_of(space)].collect(unordered, &mut fenced);
        }
        // Of another cluster's fences, only that there was one is known.
        let needs_no_fence = |agent: Agent| {
            let is_near = cluster.iter().any(|member| member.id == agent.block());
            !agent.is_threads() || !is_near && self.pipelines.fenced_blocks.contains(&agent.block())
        };
        let known = viewpoint.views.joined(actor.at.lanes).join(&block.view);
        known.retain(needs_no_fence).with(fenced)
    }
}
