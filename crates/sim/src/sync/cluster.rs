//! The cluster's barrier, whose arrival and wait are separate instructions.

use super::Meeting;
use crate::block::Wait;
use crate::execution::{At, Execution};
use crate::faults::{BarrierMisuse, SkippedBarrier};
use crate::monitors::order::View;
use syncwise_ir::Scope;

#[derive(Default)]
pub(crate) struct ClusterBarrier {
    /// What this round's arrivals hand on, and what the last round's did. The first block keeps those for the whole cluster.
    views: [View; 2],
    /// The same for the block's own threads, to which a narrower fence can release more.
    own_views: [View; 2],
    /// The round's first arrival that came from a cooperative group's `sync()`.
    strict: Option<Meeting>,
}

impl Execution<'_> {
    pub fn cluster_arrive(&mut self, at: At, pc: u32) {
        let (site, leader) = (self.detail_at(pc).inst, self.blocks[at.block].leader);
        let warp = self.warp_mut(at);
        let again = (warp.cluster_arrived | warp.cluster_released) & at.lanes;
        warp.cluster_arrived |= at.lanes;
        if again != 0 {
            self.report_barrier_misuse(at.only(again), site, BarrierMisuse::SecondClusterArrival);
        }
        if self
            .exe
            .kernel
            .toolkit_scope(self.exe.kernel.function[site].pos)
            .is_some()
        {
            for (meeting, _) in self.meetings(at, pc) {
                let expected = self.blocks[leader]
                    .cluster_barrier
                    .strict
                    .get_or_insert_with(|| meeting.clone())
                    .clone();
                if expected != meeting {
                    self.report_other_block(at.block, Scope::Cluster, &meeting, &expected);
                }
            }
        }
        let view = self.arrival_view(at, self.detail_at(pc).op, Scope::Cluster);
        let all = &mut self.blocks[leader].cluster_barrier.views[0];
        *all = all.join(&view);
        let fenced = self.warp(at).fences.released(at.lanes, Scope::Block);
        let own = &mut self.blocks[at.block].cluster_barrier.own_views[0];
        *own = own.join(&fenced);
        self.try_complete_cluster(leader);
    }

    pub fn try_complete_cluster(&mut self, leader: usize) {
        let members = leader..leader + self.cluster_size();
        let warps = || {
            self.blocks[members.clone()]
                .iter()
                .flat_map(|block| &block.warps)
        };
        if warps().all(|warp| warp.cluster_arrived == 0)
            || warps().any(|warp| warp.live & !warp.cluster_arrived != 0)
        {
            return;
        }
        let missing: u32 = warps()
            .map(|warp| (warp.launched & !warp.cluster_arrived).count_ones())
            .sum();
        if let Some(meeting) = self.blocks[leader]
            .cluster_barrier
            .strict
            .take()
            .filter(|_| missing > 0)
        {
            let site = self.detail_at(meeting.pc).inst;
            self.report(
                site,
                None,
                SkippedBarrier::InCluster {
                    pos: self.pos(site),
                    missing,
                },
            );
        }
        for block in &mut self.blocks[members.clone()] {
            let ClusterBarrier {
                views, own_views, ..
            } = &mut block.cluster_barrier;
            for [this_round, last_round] in [views, own_views] {
                *last_round = std::mem::take(this_round);
            }
        }
        self.progress += 1;
        for block in members {
            for number in 0..self.blocks[block].warps.len() {
                let warp = &mut self.blocks[block].warps[number];
                warp.cluster_released |= std::mem::take(&mut warp.cluster_arrived);
                self.cluster_wait(At {
                    block,
                    warp: number,
                    lanes: 0,
                });
            }
        }
    }

    /// Releases the warp's waiting lanes whose round is complete.
    pub fn cluster_wait(&mut self, at: At) {
        let lanes = self.waiting_lanes(at, Wait::Cluster) & self.warp(at).cluster_released;
        let block = &self.blocks[at.block];
        let view = self.blocks[block.leader].cluster_barrier.views[1]
            .join(&block.cluster_barrier.own_views[1]);
        let warp = self.warp_mut(at);
        warp.cluster_released &= !lanes;
        warp.views.add(lanes, &view);
        self.resume(at.only(lanes));
    }
}
