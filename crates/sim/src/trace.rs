//! A record of who met whom, for showing a run to a person.

use crate::fault::Crowd;
use crate::machine::Machine;
use crate::sync::Meeting;
use syncwise_ir::{Pos, Value};

/// Barriers past this many are left out. Faults and hangs never are.
const MAX_EVENTS: usize = 20_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Happening {
    /// A barrier lets its threads go on.
    Release,
    /// Nothing can go on.
    Hang,
    /// The fault with this number shows for the first time.
    Fault(usize),
}

#[derive(Debug, Clone)]
pub struct Moment {
    pub block: u32,
    pub happening: Happening,
    pub parties: Vec<Party>,
}

#[derive(Debug, Clone)]
pub struct Party {
    pub pos: Pos,
    /// The iteration of each loop around it, innermost first.
    pub trips: Vec<u32>,
    pub threads: Crowd,
}

impl Machine<'_> {
    pub fn party(&self, site: Value, threads: Crowd) -> Party {
        Party {
            pos: self.exe.kernel.function[site].pos,
            trips: Vec::new(),
            threads,
        }
    }

    pub fn meeting_party(&self, meeting: &Meeting, threads: Crowd) -> Party {
        Party {
            trips: meeting.trips.to_vec(),
            ..self.party(self.detail_at(meeting.pc).inst, threads)
        }
    }

    #[inline]
    pub fn record(
        &mut self,
        block: usize,
        happening: Happening,
        parties: impl FnOnce(&Self) -> Vec<Party>,
    ) {
        if self.options.traces && (happening != Happening::Release || self.trace.len() < MAX_EVENTS)
        {
            self.trace.push(Moment {
                block: self.blocks[block].id,
                happening,
                parties: parties(self),
            });
        }
    }

    /// Says who is involved in the fault that was just reported, if it was a new one.
    pub fn record_culprits(
        &mut self,
        known_faults: usize,
        block: usize,
        parties: impl FnOnce(&Self) -> Vec<Party>,
    ) {
        if self.options.traces && self.faults.len() > known_faults {
            self.trace.pop();
            self.record(block, Happening::Fault(known_faults), parties);
        }
    }
}
