//! Block barriers. A warp arrives as one, worth 32 threads.

use super::Meeting;

use crate::block::{Strand, Wait, Warp};
use crate::compile::{Detail, Reg};
use crate::execution::{At, Execution, Flow};
use crate::faults::{BarrierMisuse, DivergentBarrier, Occasion, SkippedBarrier, ThreadsAt};
use crate::lanes::{each, first};
use crate::monitors::order::{Event, View};
use crate::simd::Simd;
use crate::{BlockThreads, Outcome, TraceKind};
use smallvec::SmallVec;
use syncwise_ir::{Barrier, BarrierKind, Rule, Scope, Value};

#[derive(Clone)]
pub(super) struct Arrival {
    pub meeting: Meeting,
    pub warp: usize,
    pub lanes: u32,
    pub barrier: Barrier,
}

impl Arrival {
    pub fn whereabouts(&self) -> (Meeting, usize, u32) {
        (self.meeting.clone(), self.warp, self.lanes)
    }
}

#[derive(Default)]
pub(crate) struct BarrierState {
    arrivals: Vec<Arrival>,
    /// A bit for each whole warp that has arrived just as the first did, and is not among the arrivals yet.
    followers: u32,
    warps: u32,
    /// 0 for the whole block.
    pub count: u32,
    votes: u32,
    view: View,
    /// The arrivals of this round and of the last one, where there is a count.
    events: [Vec<Event>; 2],
}

impl BarrierState {
    pub fn arrived(&self) -> u32 {
        32 * self.warps
    }

    /// Takes a whole warp that comes to a plain `__syncthreads()`, if the first arrival is at the same occasion.
    #[inline(always)]
    pub fn follow(
        &mut self,
        simd: Simd,
        warp: &mut Warp,
        number: u32,
        pc: u32,
        counters: &[Reg],
    ) -> bool {
        let Some(Arrival { meeting, .. }) = self.arrivals.first() else {
            return false;
        };
        let (mut others, lanes) = (0, warp.launched);
        for (&counter, &trip) in counters.iter().zip(&meeting.trips) {
            others |= simd.nonzero(&simd.flip(&warp.regs[counter as usize], trip));
        }
        if meeting.pc != pc || self.count != 0 || others & lanes != 0 {
            return false;
        }
        self.warps += 1;
        self.followers |= 1 << number;
        let wait = Wait::Arrived;
        warp.strands.push(Strand { pc, lanes, wait });
        true
    }

    fn list_followers(&mut self, warps: &[Warp]) {
        for warp in each(std::mem::take(&mut self.followers)) {
            self.arrivals.push(Arrival {
                warp,
                lanes: warps[warp].launched,
                ..self.arrivals[0].clone()
            });
        }
    }
}

fn votes(barrier: Barrier) -> bool {
    !matches!(barrier.kind, BarrierKind::Sync | BarrierKind::Arrive)
}

pub(super) fn tally(kind: BarrierKind, ayes: u32, voters: u32) -> u64 {
    match kind {
        BarrierKind::And => (ayes == voters).into(),
        BarrierKind::Or => (ayes > 0).into(),
        _ => ayes.into(),
    }
}

impl Execution<'_> {
    pub(super) fn illegal(&mut self, at: At, pc: u32, misuse: BarrierMisuse) -> Flow {
        let site = self.detail_at(pc).inst;
        self.report_barrier_misuse(at, site, misuse);
        self.stop(Outcome::IllegalInstruction, site, misuse)
    }

    pub fn report_divergence(&mut self, block: usize, arrivals: Vec<(Meeting, usize, u32)>) {
        let Some(pc) = arrivals.iter().map(|(meeting, ..)| meeting.pc).min() else {
            return;
        };
        self.blocks[block].has_diverged = true;
        let site = self.detail_at(pc).inst;
        if !self
            .monitors
            .log
            .contains((Rule::DivergentBarrier, site, None))
        {
            let (block, occasions) = (self.block_index(block), self.occasions(arrivals));
            self.report(site, None, DivergentBarrier::InBlock { block, occasions });
        }
    }

    pub(super) fn arrive(&mut self, at: At, id: u32, count: u32, arrivals: &[Arrival]) -> Flow {
        self.check_arrival(at, id, count, &arrivals[0])?;
        let (slot, block) = (id as usize % 16, &mut self.blocks[at.block]);
        block.barriers[slot].list_followers(&block.warps);
        if count != 0 {
            self.order_counted_arrival(at, id, self.detail_at(arrivals[0].meeting.pc).inst);
        }
        let ayes: u32 = arrivals
            .iter()
            .map(|arrival| self.ayes(at.only(arrival.lanes), arrival.meeting.pc))
            .sum();
        let state = &mut self.blocks[at.block].barriers[slot];
        state.count = count;
        state.warps += 1;
        state.votes += ayes;
        state.arrivals.extend_from_slice(arrivals);
        if arrivals[0].barrier.kind == BarrierKind::Arrive {
            self.resume(at)
        } else {
            self.set_wait(at, Wait::Arrived)
        }
        self.try_complete(at.block, slot);
        Ok(())
    }

    /// The usual case in short: a converged warp arrives at a plain `__syncthreads()`. Says whether it was that case.
    #[inline(always)]
    pub fn arrive_converged(&mut self, at: At, pc: u32, detail: &Detail, barrier: Barrier) -> bool {
        let block = &mut self.blocks[at.block];
        let state = &mut block.barriers[0];
        if state.count != 0
            || state
                .arrivals
                .first()
                .is_some_and(|first| votes(first.barrier))
        {
            return false;
        }
        state.warps += 1;
        state.list_followers(&block.warps);
        let (regs, mut trips) = (&block.warps[at.warp].regs, SmallVec::new());
        for &counter in &detail.trips {
            trips.push(regs[counter as usize].0[first(at.lanes)]);
        }
        state.arrivals.push(Arrival {
            meeting: Meeting { pc, trips },
            warp: at.warp,
            lanes: at.lanes,
            barrier,
        });
        block.warps[at.warp].strands.push(Strand {
            pc,
            lanes: at.lanes,
            wait: Wait::Arrived,
        });
        self.try_complete(at.block, 0);
        true
    }

    /// How many of the lanes vote yes, if the barrier takes a vote.
    #[inline]
    pub(super) fn ayes(&self, at: At, pc: u32) -> u32 {
        let Some(&vote) = self.detail_at(pc).args.get(2) else {
            return 0;
        };
        (self.warp(at).word(vote).mask_where(|word| word != 0) & at.lanes).count_ones()
    }

    /// Ends the run where the hardware would refuse the arrival.
    #[inline]
    fn check_arrival(&mut self, at: At, id: u32, count: u32, arrival: &Arrival) -> Flow {
        let (pc, barrier) = (arrival.meeting.pc, arrival.barrier);
        if id > 15 {
            self.report_barrier_misuse(at, self.detail_at(pc).inst, BarrierMisuse::NoSuchId { id });
        }
        if !count.is_multiple_of(32) || (count == 0 && barrier.kind == BarrierKind::Arrive) {
            return self.illegal(at, pc, BarrierMisuse::BadCount { count });
        }
        let block = &self.blocks[at.block];
        let state = &block.barriers[id as usize % 16];
        let Some(first) = state.arrivals.first() else {
            return Ok(());
        };
        let whole = 32 * block.warps.len() as u32;
        let counts = [state.count, count].map(|count| if count == 0 { whole } else { count });
        if counts[0] != counts[1] {
            self.illegal(at, pc, BarrierMisuse::CountsDiffer { id, counts })
        } else if votes(first.barrier) == votes(barrier) {
            Ok(())
        } else if count != 0 {
            self.illegal(at, pc, BarrierMisuse::VoteMeetsPlain)
        } else {
            self.report_divergence(at.block, vec![first.whereabouts(), arrival.whereabouts()]);
            self.stop(
                Outcome::IllegalInstruction,
                self.detail_at(pc).inst,
                BarrierMisuse::VoteMeetsPlain,
            )
        }
    }

    /// A barrier with a count orders only the warps that arrive, and each must come after its last round.
    fn order_counted_arrival(&mut self, at: At, id: u32, site: Value) {
        let block = &self.blocks[at.block];
        let (state, viewpoint) = (&block.barriers[id as usize % 16], block.viewpoint(at.warp));
        let is_lapping = state.arrivals.iter().any(|arrival| arrival.warp == at.warp);
        let is_early = state.events[1]
            .iter()
            .any(|&event| viewpoint.may_precede(first(at.lanes), event));
        if is_lapping || is_early {
            self.report_barrier_misuse(at, site, BarrierMisuse::EarlyArrival { id });
        }
        let (event, view) = (self.event(at), self.release(at));
        let state = &mut self.blocks[at.block].barriers[id as usize % 16];
        state.events[0].push(event);
        state.view = state.view.join(&view);
    }

    /// A barrier without a count stops waiting for warps that exit. One with a count does not.
    #[inline(always)]
    pub fn try_complete(&mut self, index: usize, id: usize) {
        let block = &self.blocks[index];
        let state = &block.barriers[id];
        let needed = if state.count == 0 {
            block.live_warps
        } else {
            state.count / 32
        };
        if state.warps > 0 && state.warps >= needed && !self.complete_united(index, id) {
            self.complete(index, id);
        }
    }

    /// The usual case in short: all threads of the block have come to one occasion. Says whether it was that case.
    #[inline(never)]
    fn complete_united(&mut self, index: usize, id: usize) -> bool {
        let block = &mut self.blocks[index];
        let state = &mut block.barriers[id];
        let [leader] = &state.arrivals[..] else {
            return false;
        };
        let is_united = state.followers != 0
            && state.followers.count_ones() as usize + 1 == block.warps.len()
            && leader.lanes == block.warps[leader.warp].launched
            && leader.barrier.scope != Scope::Grid
            && block.warps.iter().all(|warp| warp.strands.len() == 1);
        if !is_united || self.options.traces {
            return false;
        }
        self.progress += u64::from(leader.meeting.trips.is_empty());
        for warp in &mut block.warps {
            let strand = &mut warp.strands[0];
            (strand.pc, strand.wait) = (strand.pc + 1, Wait::Ready);
        }
        (state.warps, state.followers) = (0, 0);
        state.arrivals.clear();
        state.events[1].clear();
        self.order_whole_block(index);
        true
    }

    #[inline(never)]
    fn complete(&mut self, index: usize, id: usize) {
        let mut state = std::mem::take(&mut self.blocks[index].barriers[id]);
        state.list_followers(&self.blocks[index].warps);
        if state.count == 0 {
            self.judge(index, &state.arrivals);
        }
        let waits = |arrival: &Arrival| arrival.barrier.kind != BarrierKind::Arrive;
        let is_everyone =
            state.warps == self.blocks[index].live_warps && state.arrivals.iter().all(waits);
        if is_everyone {
            self.order_whole_block(index);
        }
        self.record(index, TraceKind::Release, |execution| {
            let mut occasions =
                execution.occasions(state.arrivals.iter().map(Arrival::whereabouts));
            occasions.truncate(Occasion::SHOWN);
            occasions
        });
        let voters: u32 = state
            .arrivals
            .iter()
            .map(|arrival| arrival.lanes.count_ones())
            .sum();
        for arrival in state.arrivals.drain(..).filter(waits) {
            let at = At {
                block: index,
                warp: arrival.warp,
                lanes: arrival.lanes,
            };
            let (detail, result) = (
                self.detail_at(arrival.meeting.pc),
                tally(arrival.barrier.kind, state.votes, voters),
            );
            self.warp_mut(at)
                .put_result(detail, 0, at.lanes, |_| result);
            if !is_everyone {
                self.warp_mut(at).views.add(at.lanes, &state.view);
            }
            self.progress += u64::from(arrival.meeting.trips.is_empty());
            self.resume(at);
        }
        let [this_round, _] = state.events;
        self.blocks[index].barriers[id] = BarrierState {
            arrivals: state.arrivals,
            events: [Vec::new(), this_round],
            ..BarrierState::default()
        };
    }

    pub(super) fn order_whole_block(&mut self, index: usize) {
        self.monitors.time += 1;
        self.pass_sequential_fences(index);
        if self.exe.facts.can_publish {
            self.relay_in_block(index);
        }
        let (block, facts) = (&mut self.blocks[index], &self.exe.facts);
        // Otherwise a view holds only the block's own warps, which the new floor covers.
        let sees_others =
            !facts.is_shared_simple || facts.blocks_interact || facts.has_cluster_barrier;
        for warp in block.warps.iter_mut().filter(|warp| !warp.views.is_empty()) {
            let views = std::mem::take(&mut warp.views);
            if sees_others {
                block.view = block.view.join(&views.joined(u32::MAX));
            }
        }
        if sees_others {
            block.view = block.view.without_warps_of(block.id);
        }
        block.floor = self.monitors.time;
        block.shared.pass_barrier(self.monitors.time);
    }

    /// Checks that a whole-block barrier got every thread, on the same occasion.
    fn judge(&mut self, index: usize, arrivals: &[Arrival]) {
        let (leader, block) = (&arrivals[0], &self.blocks[index]);
        let site = self.detail_at(leader.meeting.pc).inst;
        if arrivals
            .iter()
            .any(|arrival| arrival.meeting != leader.meeting)
            && arrivals.iter().any(|arrival| arrival.barrier.is_strict())
        {
            self.report_divergence(index, arrivals.iter().map(Arrival::whereabouts).collect());
        } else if !block.has_diverged && block.warps.iter().any(|warp| warp.live != warp.launched) {
            let threads = BlockThreads {
                block: self.block_index(index),
                set: block.threads(|warp| warp.live),
            };
            let present = ThreadsAt {
                pos: self.pos(site),
                threads,
            };
            let finished = block.threads(|warp| warp.launched & !warp.live);
            self.report(site, None, SkippedBarrier::InBlock { present, finished });
        }
        if leader.barrier.scope == Scope::Grid {
            let turn = self.blocks[index].grid_syncs;
            self.blocks[index].grid_syncs += 1;
            match self.monitors.grid_trail.get(turn).cloned() {
                None => self.monitors.grid_trail.push(leader.meeting.clone()),
                Some(other) if other == leader.meeting => {}
                Some(other) => self.report_other_block(index, Scope::Grid, &leader.meeting, &other),
            }
        }
    }

    pub(super) fn report_other_block(
        &mut self,
        index: usize,
        group: Scope,
        mine: &Meeting,
        theirs: &Meeting,
    ) {
        let [own, others] = [mine, theirs].map(|meeting| {
            let site = self.detail_at(meeting.pc).inst;
            (site, self.pos(site))
        });
        let block = self.block_index(index);
        let kind = DivergentBarrier::AcrossBlocks {
            group,
            block,
            own,
            others,
        };
        self.report(own.0.min(others.0), None, kind);
    }
}
