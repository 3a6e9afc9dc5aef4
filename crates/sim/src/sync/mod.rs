//! The instructions by which threads wait for each other and order memory.

mod atomic;
mod barrier;
mod bulk;
mod cluster;
mod collective;
mod copies;
mod exchange;
mod fences;
mod gather;
mod intended;
mod mbarrier;
mod proxy;
mod registers;
mod signal;
mod worker;

pub(crate) use barrier::BarrierState;
pub(crate) use bulk::{Landing, multicast};
pub(crate) use cluster::ClusterBarrier;
pub(crate) use copies::{Groups, in_block};
pub(crate) use fences::{Fences, Published};
pub(crate) use mbarrier::MbarrierState;
pub(crate) use proxy::ProxyFences;
pub(crate) use signal::Signal;
pub(crate) use worker::{CHUNK, Chunk, Worker};

use crate::ThreadSet;
use crate::block::{Strand, Wait};
use crate::execution::{At, Execution};
use crate::faults::Occasion;
use crate::lanes::groups;
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// One occasion of an instruction: its step, and the trip of each loop around it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Meeting {
    pub pc: u32,
    pub trips: SmallVec<[u32; 4]>,
}

impl Clone for Meeting {
    /// The derived form copies one trip at a time.
    #[inline]
    fn clone(&self) -> Meeting {
        Meeting {
            pc: self.pc,
            trips: SmallVec::from_slice(&self.trips),
        }
    }
}

impl Execution<'_> {
    /// The occasion that lanes at one step are on, if it is the same for all.
    #[inline]
    fn sole_meeting(&self, at: At, pc: u32) -> Option<Meeting> {
        let (regs, mut trips) = (&self.warp(at).regs, SmallVec::new());
        for &counter in &self.detail_at(pc).trips {
            trips.push(regs[counter as usize].shared_by(at.lanes)?);
        }
        Some(Meeting { pc, trips })
    }

    /// Splits lanes at one step by the occasion that they are on.
    pub fn meetings(&self, at: At, pc: u32) -> SmallVec<[(Meeting, u32); 1]> {
        if let Some(meeting) = self.sole_meeting(at, pc) {
            return smallvec::smallvec![(meeting, at.lanes)];
        }
        let (regs, counters) = (&self.warp(at).regs, &self.detail_at(pc).trips);
        groups(at.lanes, |lane| Meeting {
            pc,
            trips: counters
                .iter()
                .map(|&reg| regs[reg as usize].0[lane])
                .collect(),
        })
        .collect()
    }

    /// Gathers the lanes of warps by the occasion that they are on, in order.
    pub fn occasions(
        &self,
        arrivals: impl IntoIterator<Item = (Meeting, usize, u32)>,
    ) -> Vec<Occasion> {
        let mut gathered = BTreeMap::<Meeting, ThreadSet>::new();
        for (meeting, warp, lanes) in arrivals {
            gathered.entry(meeting).or_default().add(warp, lanes);
        }
        let describe = |(meeting, threads): (Meeting, ThreadSet)| Occasion {
            trips: meeting.trips.to_vec(),
            ..self.occasion(self.detail_at(meeting.pc).inst, threads)
        };
        gathered.into_iter().map(describe).collect()
    }

    /// Lets the waiting strands among these lanes go on past their step.
    pub fn resume(&mut self, at: At) {
        let strands = &mut self.warp_mut(at).strands;
        for place in 0..strands.len() {
            let strand = strands[place];
            if strand.lanes & at.lanes != 0 {
                strands[place] = Strand {
                    pc: strand.pc + 1,
                    lanes: strand.lanes & at.lanes,
                    wait: Wait::Ready,
                };
                if strand.lanes & !at.lanes != 0 {
                    strands.push(Strand {
                        lanes: strand.lanes & !at.lanes,
                        ..strand
                    });
                }
            }
        }
    }

    #[inline(always)]
    pub fn waiting_lanes(&self, at: At, wait: Wait) -> u32 {
        self.warp(at)
            .strands
            .iter()
            .filter(|strand| strand.wait == wait)
            .fold(0, |lanes, strand| lanes | strand.lanes)
    }

    pub fn set_wait(&mut self, at: At, wait: Wait) {
        self.warp_mut(at)
            .strands
            .iter_mut()
            .filter(|strand| strand.lanes & at.lanes != 0)
            .for_each(|strand| strand.wait = wait);
    }
}
