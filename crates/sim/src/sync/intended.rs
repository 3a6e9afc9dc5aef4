//! Barriers as their author meant them: each waits only for the threads that can still reach it.
//!
//! Once a whole block has stopped, those at the earliest barrier go on, since all others are past it.

use super::Meeting;
use crate::block::{Strand, Wait};
use crate::compile::ZERO;
use crate::execution::{At, Execution};
use crate::{Model, TraceKind};
use syncwise_ir::{BarrierKind, Op};

impl Execution<'_> {
    pub fn is_forgiven(&self, strand: &Strand) -> bool {
        self.options.model == Model::Intended
            && strand.wait == Wait::Gathering
            && self.detail_at(strand.pc).args[1][0] == ZERO
    }

    /// Sorts occasions as one thread would meet them.
    fn program_order(&self, meeting: &Meeting) -> Vec<(u32, u32)> {
        let (kernel, inst) = (self.exe.kernel, self.detail_at(meeting.pc).inst);
        let block = kernel.function[inst].block;
        let headers = kernel
            .cfg
            .loops_around(block)
            .map(|id| kernel.cfg.loops[id].header.0);
        let mut order: Vec<_> = [(block.0, meeting.pc)]
            .into_iter()
            .chain(headers.zip(meeting.trips.clone()))
            .collect();
        order.reverse();
        order
    }

    pub fn release_earliest(&mut self, block: usize) {
        let mut waiting = Vec::new();
        for (warp, state) in self.blocks[block].warps.iter().enumerate() {
            for strand in &state.strands {
                if matches!(strand.wait, Wait::Ready | Wait::Spinning(_)) {
                    return;
                } else if self.is_forgiven(strand) {
                    let at = At {
                        block,
                        warp,
                        lanes: strand.lanes,
                    };
                    waiting.extend(
                        self.meetings(at, strand.pc)
                            .into_iter()
                            .map(|(meeting, lanes)| (meeting, at.only(lanes))),
                    );
                }
            }
        }
        let Some(earliest) = waiting
            .iter()
            .map(|(meeting, _)| meeting.clone())
            .min_by_key(|meeting| self.program_order(meeting))
        else {
            return;
        };
        waiting.retain(|(meeting, _)| *meeting == earliest);
        let detail = self.detail_at(earliest.pc);
        let votes: u32 = waiting
            .iter()
            .map(|&(_, at)| self.ayes(at, earliest.pc))
            .sum();
        let voters: u32 = waiting.iter().map(|(_, at)| at.lanes.count_ones()).sum();
        let kind = if let Op::Barrier(barrier) = detail.op {
            barrier.kind
        } else {
            BarrierKind::Sync
        };
        self.order_whole_block(block);
        self.record(block, TraceKind::Release, |execution| {
            execution.occasions(
                waiting
                    .iter()
                    .map(|(meeting, at)| (meeting.clone(), at.warp, at.lanes)),
            )
        });
        self.progress += 1;
        for (_, at) in waiting {
            self.warp_mut(at).put_result(detail, 0, at.lanes, |_| {
                super::barrier::tally(kind, votes, voters)
            });
            self.resume(at);
        }
    }
}
