//! A warp gathers its live lanes at a block barrier, and then arrives once for all of them.

use super::barrier::Arrival;
use crate::block::{Strand, Wait};
use crate::compile::{Detail, ZERO};
use crate::execution::{At, Execution, Flow};
use crate::faults::BarrierMisuse;
use smallvec::SmallVec;
use syncwise_ir::Op;

/// The optimiser unrolls a loop this many times, so lanes whose trips differ beyond it wait at different copies.
const UNROLLED_TRIPS: u32 = 4;

type Arrivals = SmallVec<[Arrival; 2]>;

/// Whether the compiler makes each group of a split warp wait for the others, for ever. It does so inside loops.
fn waits_for_itself(arrivals: &[Arrival], is_one_site: bool) -> bool {
    let first = &arrivals[0].meeting.trips;
    let mut trips = arrivals.iter().map(|arrival| &arrival.meeting.trips);
    if !is_one_site {
        return trips.any(|other| other.len() != first.len());
    }
    let innermost = |trips: &SmallVec<[u32; 4]>| trips.first().copied().unwrap_or(0);
    let differ = trips
        .clone()
        .any(|other| innermost(other) != innermost(first));
    differ && trips.any(|other| innermost(other) + 1 >= UNROLLED_TRIPS)
}

/// Keeps the lanes at the barrier that a thread would come to first.
fn keep_earliest(arrivals: &mut Arrivals) {
    let program_order = |arrival: &&Arrival| {
        let outermost_first: Vec<u32> = arrival.meeting.trips.iter().rev().copied().collect();
        (outermost_first, arrival.meeting.pc)
    };
    let earliest = arrivals
        .iter()
        .min_by_key(program_order)
        .map(|arrival| arrival.meeting.pc);
    arrivals.retain(|arrival| Some(arrival.meeting.pc) == earliest);
}

impl Execution<'_> {
    /// Lets the warp arrive, if all its live lanes have come to a barrier.
    pub fn gather(&mut self, at: At) -> Flow {
        if let Some((arrival, [id, count])) = self.united_arrival(at) {
            return self.arrive(at.only(arrival.lanes), id, count, &[arrival]);
        }
        let (warp, gathered) = (self.warp(at), self.waiting_lanes(at, Wait::Gathering));
        let is_complete = gathered == warp.live || self.options.model.is_lockstep();
        if gathered == 0
            || !is_complete
            || warp.strands.iter().any(|strand| self.is_forgiven(strand))
        {
            return Ok(());
        }
        let mut arrivals = self.gathered_arrivals(at);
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
        let at = at.only(
            arrivals
                .iter()
                .fold(0, |lanes, arrival| lanes | arrival.lanes),
        );
        let pc = arrivals[0].meeting.pc;
        match [0, 1].map(|place| self.agreed_operand(at, &arrivals, place)) {
            [Some(id), Some(count)] => self.arrive(at, id, count, &arrivals),
            [None, _] => self.illegal(at, pc, BarrierMisuse::IdsDifferInWarp),
            [_, None] => self.illegal(at, pc, BarrierMisuse::CountsDifferInWarp),
        }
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

    fn gathered_arrivals(&self, at: At) -> Arrivals {
        let mut arrivals = Arrivals::new();
        for strand in &self.warp(at).strands {
            if strand.wait == Wait::Gathering
                && let Op::Barrier(barrier) = self.detail_at(strand.pc).op
            {
                for (meeting, lanes) in self.meetings(at.only(strand.lanes), strand.pc) {
                    arrivals.push(Arrival {
                        meeting,
                        warp: at.warp,
                        lanes,
                        barrier,
                    });
                }
            }
        }
        arrivals
    }

    /// The word that all the lanes give for an operand, if they give the same.
    fn agreed_operand(&self, at: At, arrivals: &[Arrival], place: usize) -> Option<u32> {
        let mut words = arrivals.iter().map(|arrival| {
            let operand = self.detail_at(arrival.meeting.pc).args[place];
            self.warp(at).word(operand).shared_by(arrival.lanes)
        });
        let first = words.next()??;
        words.all(|word| word == Some(first)).then_some(first)
    }

    /// Follows the H100 where a warp's lanes are at different barriers, and says whether they go on.
    ///
    /// Outside loops the compiler predicates the first barrier, whose lanes then arrive for the whole warp.
    fn split_warp(&mut self, at: At, arrivals: &mut Arrivals) -> bool {
        let is_aligned = arrivals.iter().any(|arrival| arrival.barrier.aligned);
        let is_one_site = arrivals
            .iter()
            .all(|arrival| arrival.meeting.pc == arrivals[0].meeting.pc);
        if is_aligned && waits_for_itself(arrivals, is_one_site) {
            // The report waits for the stall, when the other warps have come as far as they can.
            return false;
        }
        if arrivals.iter().any(|arrival| arrival.barrier.is_strict()) {
            self.report_divergence(
                at.block,
                arrivals.iter().map(Arrival::whereabouts).collect(),
            );
        }
        if is_aligned && !is_one_site {
            keep_earliest(arrivals);
        }
        true
    }
}
