//! `wgmma`. A warp that has waited for a multiply knows that the other three have started it, so pipelines let one thread
//! free a stage for its whole warpgroup.

use super::Machine;
use super::knowledge::Strength;
use super::state::{Actor, Place, PlaceId, State};
use crate::protocol::Failure;
use crate::protocol::plan::Step;

const WARPS: usize = 4;
/// A wait that leaves this many groups pending is taken to order nothing.
const REMEMBERED: u8 = 3;

impl Machine<'_> {
    fn multiplies(&mut self, actor: &Actor, step: &Step, age: u8) -> Result<PlaceId, Failure> {
        self.check_whole_warp(actor)?;
        let warp = actor.threads.warp;
        let first = warp - warp % self.warps_per_block % WARPS;
        self.place(Place::Multiplies(first, age), step.site)
    }

    pub fn start_multiply(
        &mut self,
        state: &mut State,
        actor: &Actor,
        step: &Step,
    ) -> Result<(), Failure> {
        let place = self.multiplies(actor, step, 0)?;
        state
            .knowledge
            .release(actor.threads, place, Strength::Execution, &[]);
        Ok(())
    }

    /// The warps commit together here, so that the group has the parts of all four. That by itself orders nothing.
    pub fn commit_multiplies(
        &mut self,
        state: &mut State,
        actor: &mut Actor,
        step: &Step,
    ) -> Result<(), Failure> {
        let queue = (0..REMEMBERED).map(|age| self.multiplies(actor, step, age));
        let queue: Vec<PlaceId> = queue.collect::<Result<_, _>>()?;
        let actors = state.control.actors.iter_mut();
        let others: Vec<&mut Actor> = actors
            .filter(|other| other.parked_at == Some(queue[0]))
            .collect();
        if others.len() + 1 < WARPS {
            actor.parked_at = Some(queue[0]);
            return Ok(());
        }
        for other in others {
            (other.parked_at, other.step) = (None, other.step + 1);
        }
        state.knowledge.shift(&queue);
        Ok(())
    }

    pub fn wait_for_multiplies(
        &mut self,
        state: &mut State,
        actor: &Actor,
        step: &Step,
        pending: u8,
    ) -> Result<(), Failure> {
        if pending < REMEMBERED {
            let place = self.multiplies(actor, step, pending)?;
            state
                .knowledge
                .acquire(actor.threads, place, Strength::Execution);
        }
        Ok(())
    }
}
