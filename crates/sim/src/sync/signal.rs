//! How asynchronous work tells an mbarrier that it is done.

use super::mbarrier::Arrival;
use crate::Outcome;
use crate::execution::{Execution, Flow};
use crate::faults::BarrierMisuse;
use crate::memory::{Actor, Place};
use crate::monitors::order::{Agent, Event};
use crate::monitors::pipeline::StageAction;
use crate::sync::MbarrierState;
use crate::tensor::BlankCopy;

/// An mbarrier that has been initialised.
#[derive(Clone, Copy)]
pub(crate) struct Signal {
    /// The resident block that holds it.
    pub block: usize,
    offset: u32,
    /// Does the copies that complete there.
    pub agent: Agent,
}

impl Execution<'_> {
    /// `None`, and a fault, if there is no mbarrier at the address.
    pub fn signal(&mut self, actor: Actor, address: u64) -> Flow<Option<Signal>> {
        let Place::Shared { block, offset, .. } = self.locate(
            Actor {
                object: None,
                ..actor
            },
            address,
            8,
            8,
        )?
        else {
            return self.stop(
                Outcome::MemoryFault,
                actor.site,
                BarrierMisuse::MbarrierOutsideShared,
            );
        };
        let agent = self.blocks[block]
            .shared
            .mbarriers
            .get(&offset)
            .map(|state| state.agent);
        if agent.is_none() {
            self.report_barrier_misuse(
                actor.at,
                actor.site,
                BarrierMisuse::CopyMbarrierUninitialised,
            );
        }
        Ok(agent.map(|agent| Signal {
            block,
            offset,
            agent,
        }))
    }

    fn state_of(&mut self, signal: Signal) -> &mut MbarrierState {
        self.blocks[signal.block]
            .shared
            .mbarriers
            .entry(signal.offset)
            .or_default()
    }

    /// Hands on the thread's past, and what an agent has done for some lanes.
    fn hand_on(
        &mut self,
        actor: Actor,
        signal: Signal,
        (agent, lanes): (Agent, u32),
        action: StageAction,
    ) -> &mut MbarrierState {
        let view = self.release(actor.at).with([Event {
            agent,
            lanes,
            time: self.monitors.time,
        }]);
        let phase = self.state_of(signal).phase;
        self.trace_stage(actor.at, actor.site, action, Some((signal.offset, phase)));
        self.progress += 1;
        let state = self.state_of(signal);
        state.view = state.view.join(&view);
        state
    }

    pub fn complete_bytes(&mut self, actor: Actor, signal: Signal, bytes: u64) {
        let state = self.hand_on(actor, signal, (signal.agent, u32::MAX), StageAction::Load);
        state.bytes -= bytes as i64;
        state.advance();
    }

    /// `tcgen05.commit`
    pub fn commit_to(&mut self, actor: Actor, barrier: u64) -> Flow {
        let Some(signal) = self.signal(actor, barrier)? else {
            return Ok(());
        };
        let arrival = Arrival {
            site: actor.site,
            event: self.event(actor.at),
        };
        let state = self.hand_on(
            actor,
            signal,
            (actor.agent.tensor_core(), actor.at.lanes),
            StageAction::Arrive,
        );
        state.arrivals[0].push(arrival);
        let checked = state.count_down(1);
        state.advance();
        if let Err(misuse) = checked {
            self.report_barrier_misuse(actor.at, actor.site, misuse);
        }
        Ok(())
    }

    pub fn await_blank_copy(&mut self, signal: Signal, copy: BlankCopy) {
        let time = self.monitors.time;
        self.state_of(signal).blank_copies.push((time, copy));
    }

    /// When nothing else can move, the oldest copies through blank maps bring the bytes that their mbarrier expects.
    pub fn land_tensor_copies(&mut self) -> bool {
        let states = self
            .blocks
            .iter_mut()
            .flat_map(|block| block.shared.mbarriers.values_mut());
        let ready = states.filter(|state| state.pending == 0 && !state.blank_copies.is_empty());
        let Some(state) = ready.min_by_key(|state| state.blank_copies[0].0) else {
            return false;
        };
        let mut copies: Vec<BlankCopy> =
            state.blank_copies.drain(..).map(|(_, copy)| copy).collect();
        copies.sort_unstable();
        let bytes = std::mem::take(&mut state.bytes);
        if let Some(survey) = &mut self.pipelines.survey {
            *survey.phases.entry((copies, bytes)).or_default() += 1;
        }
        state.advance();
        true
    }
}
