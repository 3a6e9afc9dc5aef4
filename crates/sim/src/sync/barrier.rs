//! Block barriers. A warp first gathers its live lanes, then arrives once, worth 32 threads.

use super::Meeting;

use crate::block::{Strand, Wait};
use crate::compile::{Detail, ZERO};
use crate::execution::{At, Execution, Flow};
use crate::faults::{BarrierMisuse, DivergentBarrier, Occasion, SkippedBarrier, ThreadsAt};
use crate::lanes::first;
use crate::monitors::order::{Event, View};
use crate::{BlockThreads, Outcome, TraceKind};
use smallvec::SmallVec;
use syncwise_ir::{Barrier, BarrierKind, Op, Rule, Scope};

/// The optimiser unrolls a loop this many times, so lanes whose trips differ beyond it wait at different copies.
const UNROLLED_TRIPS: u32 = 4;

#[derive(Clone)]
struct Arrival {
    meeting: Meeting,
    warp: usize,
    lanes: u32,
    barrier: Barrier,
}

impl Arrival {
    fn whereabouts(&self) -> (Meeting, usize, u32) {
        (self.meeting.clone(), self.warp, self.lanes)
    }
}

#[derive(Default)]
pub(crate) struct BarrierState {
    arrivals: Vec<Arrival>,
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
    fn illegal(&mut self, at: At, pc: u32, misuse: BarrierMisuse) -> Flow {
        let site = self.detail_at(pc).inst;
        self.report_barrier_misuse(at, site, misuse);
        self.stop(Outcome::IllegalInstruction, site, misuse)
    }

    /// The usual case: the warp is one strand on one occasion, and agrees on the id and the count.
    #[inline]
    fn united_arrival(&self, at: At) -> Option<(Arrival, [u32; 2])> {
        let warp = self.warp(at);
        let [
            strand @ Strand {
                pc,
                lanes,
                wait: Wait::Gathering,
            },
        ] = warp.strands[..]
        else {
            return None;
        };
        let detail @ &Detail {
            op: Op::Barrier(barrier),
            ..
        } = self.detail_at(pc)
        else {
            return None;
        };
        (lanes == warp.live && !self.is_forgiven(&strand)).then_some(())?;
        let operand = |place: usize| match detail.args[place] {
            [ZERO, _] => Some(0),
            pair => warp.word(pair).shared_by(lanes),
        };
        let meeting = self.sole_meeting(at.only(lanes), pc)?;
        Some((
            Arrival {
                meeting,
                warp: at.warp,
                lanes,
                barrier,
            },
            [operand(0)?, operand(1)?],
        ))
    }

    /// Lets the warp arrive, if all its live lanes have come to a barrier.
    pub fn gather(&mut self, at: At) -> Flow {
        if let Some((arrival, [id, count])) = self.united_arrival(at) {
            return self.arrive(at.only(arrival.lanes), id, count, &[arrival]);
        }
        let gathered = self.waiting_lanes(at, Wait::Gathering);
        let is_lockstep = self.options.model.is_lockstep();
        if gathered == 0
            || (gathered != self.warp(at).live && !is_lockstep)
            || self
                .warp(at)
                .strands
                .iter()
                .any(|strand| self.is_forgiven(strand))
        {
            return Ok(());
        }
        let mut arrivals: SmallVec<[Arrival; 2]> = SmallVec::new();
        for strand in self
            .warp(at)
            .strands
            .iter()
            .filter(|strand| strand.wait == Wait::Gathering)
        {
            let Op::Barrier(barrier) = self.detail_at(strand.pc).op else {
                continue;
            };
            arrivals.extend(
                self.meetings(at.only(strand.lanes), strand.pc)
                    .into_iter()
                    .map(|(meeting, lanes)| Arrival {
                        meeting,
                        warp: at.warp,
                        lanes,
                        barrier,
                    }),
            );
        }
        if arrivals
            .iter()
            .any(|arrival| arrival.meeting != arrivals[0].meeting)
        {
            arrivals.sort_by(|a, b| a.meeting.cmp(&b.meeting));
            if !self.split_warp(at, &mut arrivals) {
                self.set_wait(at.only(gathered), Wait::Stuck);
                return Ok(());
            }
        }
        let (lanes, pc) = (
            arrivals
                .iter()
                .fold(0, |lanes, arrival| lanes | arrival.lanes),
            arrivals[0].meeting.pc,
        );
        let operand = |arrival: &Arrival, place: usize| {
            self.warp(at)
                .word(self.detail_at(arrival.meeting.pc).args[place])
                .shared_by(arrival.lanes)
        };
        let agreed = |place| {
            operand(&arrivals[0], place).filter(|&word| {
                arrivals[1..]
                    .iter()
                    .all(|arrival| operand(arrival, place) == Some(word))
            })
        };
        match (agreed(0), agreed(1)) {
            (Some(id), Some(count)) => self.arrive(at.only(lanes), id, count, &arrivals),
            (None, _) => self.illegal(at.only(lanes), pc, BarrierMisuse::IdsDifferInWarp),
            (_, None) => self.illegal(at.only(lanes), pc, BarrierMisuse::CountsDifferInWarp),
        }
    }

    /// Follows the H100 where a warp's lanes are at different barriers, and says whether they go on.
    ///
    /// Outside loops the compiler predicates the first barrier, whose lanes then arrive for the whole warp.
    /// Inside one it makes each group wait for the rest of the warp, for ever.
    fn split_warp(&mut self, at: At, arrivals: &mut SmallVec<[Arrival; 2]>) -> bool {
        let is_aligned = arrivals.iter().any(|arrival| arrival.barrier.aligned);
        let leader = arrivals[0].meeting.clone();
        let is_one_site = arrivals
            .iter()
            .all(|arrival| arrival.meeting.pc == leader.pc);
        let innermost = |arrival: &Arrival| arrival.meeting.trips.first().copied().unwrap_or(0);
        let hangs = is_aligned
            && match is_one_site {
                true => {
                    arrivals
                        .iter()
                        .any(|arrival| innermost(arrival) != innermost(&arrivals[0]))
                        && arrivals
                            .iter()
                            .any(|arrival| innermost(arrival) + 1 >= UNROLLED_TRIPS)
                }
                false => arrivals
                    .iter()
                    .any(|arrival| arrival.meeting.trips.len() != leader.trips.len()),
            };
        if arrivals.iter().any(|arrival| arrival.barrier.is_strict()) {
            if hangs {
                // The report waits for the stall, when the other warps have come as far as they can.
                return false;
            }
            self.report_divergence(
                at.block,
                arrivals.iter().map(Arrival::whereabouts).collect(),
            );
        }
        if is_aligned && !is_one_site {
            let earliest = arrivals.iter().min_by_key(|arrival| {
                (
                    arrival
                        .meeting
                        .trips
                        .iter()
                        .rev()
                        .copied()
                        .collect::<Vec<_>>(),
                    arrival.meeting.pc,
                )
            });
            let pc = earliest.map_or(leader.pc, |arrival| arrival.meeting.pc);
            arrivals.retain(|arrival| arrival.meeting.pc == pc);
        }
        true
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

    fn arrive(&mut self, at: At, id: u32, count: u32, arrivals: &[Arrival]) -> Flow {
        let (pc, barrier) = (arrivals[0].meeting.pc, arrivals[0].barrier);
        let (site, whole) = (
            self.detail_at(pc).inst,
            32 * self.blocks[at.block].warps.len() as u32,
        );
        if id > 15 {
            self.report_barrier_misuse(at, site, BarrierMisuse::NoSuchId { id });
        }
        let state = &self.blocks[at.block].barriers[id as usize % 16];
        let effective = |count| if count == 0 { whole } else { count };
        if !count.is_multiple_of(32) || (count == 0 && barrier.kind == BarrierKind::Arrive) {
            return self.illegal(at, pc, BarrierMisuse::BadCount { count });
        } else if state.warps > 0 && effective(state.count) != effective(count) {
            return self.illegal(
                at,
                pc,
                BarrierMisuse::CountsDiffer {
                    id,
                    counts: [state.count, count].map(effective),
                },
            );
        } else if let Some(other) = state
            .arrivals
            .first()
            .filter(|other| votes(other.barrier) != votes(barrier))
        {
            if count == 0 {
                self.report_divergence(
                    at.block,
                    [other, &arrivals[0]].map(Arrival::whereabouts).into(),
                );
                return self.stop(
                    Outcome::IllegalInstruction,
                    site,
                    BarrierMisuse::VoteMeetsPlain,
                );
            }
            return self.illegal(at, pc, BarrierMisuse::VoteMeetsPlain);
        }
        let mut view = View::default();
        if count != 0 {
            let viewpoint = self.blocks[at.block].viewpoint(at.warp);
            let is_lapping = state.arrivals.iter().any(|arrival| arrival.warp == at.warp);
            let is_early = state.events[1]
                .iter()
                .any(|&event| viewpoint.may_precede(first(at.lanes), event));
            if is_lapping || is_early {
                self.report_barrier_misuse(at, site, BarrierMisuse::EarlyArrival { id });
            }
            let event = self.event(at);
            self.blocks[at.block].barriers[id as usize % 16].events[0].push(event);
            view = self.release(at);
        }
        let vote = |arrival: &Arrival| {
            self.detail_at(arrival.meeting.pc)
                .args
                .get(2)
                .map_or(0, |&vote| {
                    self.warp(at).word(vote).mask_where(|word| word != 0) & arrival.lanes
                })
        };
        let ayes = arrivals
            .iter()
            .map(vote)
            .fold(0, |all, lanes| all | lanes)
            .count_ones();
        let state = &mut self.blocks[at.block].barriers[id as usize % 16];
        (state.count, state.warps, state.votes, state.view) = (
            count,
            state.warps + 1,
            state.votes + ayes,
            state.view.join(&view),
        );
        state.arrivals.extend_from_slice(arrivals);
        if barrier.kind == BarrierKind::Arrive {
            self.resume(at)
        } else {
            self.set_wait(at, Wait::Arrived)
        }
        self.try_complete(at.block, id as usize % 16);
        Ok(())
    }

    /// A barrier without a count stops waiting for warps that exit. One with a count does not.
    pub fn try_complete(&mut self, index: usize, id: usize) {
        let block = &mut self.blocks[index];
        let (state, live) = (&block.barriers[id], block.live_warps);
        if state.warps == 0
            || state.warps
                < if state.count == 0 {
                    live
                } else {
                    state.count / 32
                }
        {
            return;
        }
        let mut state = std::mem::take(&mut block.barriers[id]);
        if state.count == 0 {
            self.judge(index, &state.arrivals);
        }
        let is_everyone = state.warps == live
            && state
                .arrivals
                .iter()
                .all(|arrival| arrival.barrier.kind != BarrierKind::Arrive);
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
        for arrival in state
            .arrivals
            .drain(..)
            .filter(|arrival| arrival.barrier.kind != BarrierKind::Arrive)
        {
            let (at, detail) = (
                At {
                    block: index,
                    warp: arrival.warp,
                    lanes: arrival.lanes,
                },
                self.detail_at(arrival.meeting.pc),
            );
            let result = tally(arrival.barrier.kind, state.votes, voters);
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
        let block = &mut self.blocks[index];
        if !self.exe.facts.is_shared_simple
            || self.exe.facts.blocks_interact
            || self.exe.facts.has_cluster_barrier
        {
            block.view = block
                .warps
                .iter()
                .fold(block.view.clone(), |all, warp| {
                    all.join(&warp.views.joined(u32::MAX))
                })
                .without_warps_of(block.id);
        }
        block
            .warps
            .iter_mut()
            .for_each(|warp| warp.views.set(u32::MAX, View::default()));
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
