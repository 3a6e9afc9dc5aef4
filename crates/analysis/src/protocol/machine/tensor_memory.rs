//! Tensor memory. A block may allocate it once, and must free what it allocated.

use super::knowledge::Event;
use super::state::{Actor, Allocation, Place, State};
use super::{Machine, Stop};
use crate::protocol::Failure;
use crate::protocol::plan::Step;
use syncwise_ir::TensorMemory;

const COLUMNS: std::ops::RangeInclusive<u32> = 32..=512;

impl Machine<'_> {
    pub fn tensor_memory(
        &mut self,
        state: &mut State,
        actor: &mut Actor,
        step: &Step,
        op: TensorMemory,
    ) -> Result<(), Stop> {
        let fail = |reason: &str| Err(Failure::mismatch(step.site, reason).into());
        self.check_whole_warp(actor)?;
        let rank = self.rank(actor.threads.warp);
        let held = state.control.allocations.get(&rank).copied();
        let is_known =
            held.is_some() && state.knowledge.knows(actor.threads, Event::Allocated(rank));
        let (TensorMemory::Allocate { is_paired } | TensorMemory::Deallocate { is_paired }) = op
        else {
            return match is_known {
                true => Ok(()),
                false => {
                    fail("the right to allocate tensor memory may be given up before it is used")
                }
            };
        };
        let columns = self.common_word(state, actor, step.operands[1])?;
        let [slot] = self.uses(state, actor, step)?[..] else {
            return fail("lanes of one warp give this instruction different operands");
        };
        let allocation = match (op, held) {
            (TensorMemory::Allocate { .. }, None)
                if columns.is_power_of_two() && COLUMNS.contains(&columns) =>
            {
                state.knowledge.note(Event::Allocated(rank), actor.threads);
                Allocation {
                    slot: slot.place,
                    columns,
                    is_paired,
                    is_freed: false,
                    site: step.site,
                }
            }
            (TensorMemory::Allocate { .. }, _) => {
                return fail(
                    "only one allocation of tensor memory is proved, of a power of two from 32 to 512 columns",
                );
            }
            (_, Some(held))
                if is_known
                    && !held.is_freed
                    && (held.slot, held.columns, held.is_paired)
                        == (slot.place, columns, is_paired) =>
            {
                Allocation {
                    is_freed: true,
                    ..held
                }
            }
            _ => return fail("this may free tensor memory that is not allocated"),
        };
        state.control.allocations.insert(rank, allocation);
        if is_paired {
            self.meet_peer(state, actor, step, allocation)?;
        }
        Ok(())
    }

    /// The warp may have to wait for its like in the other block of the pair. That orders nothing for sure.
    fn meet_peer(
        &mut self,
        state: &mut State,
        actor: &mut Actor,
        step: &Step,
        own: Allocation,
    ) -> Result<(), Failure> {
        if self.analysis.kernel.required_cluster.is_none() {
            return Err(Failure::unknown_cluster(step.site));
        }
        let rank = self.rank(actor.threads.warp);
        let place = self.place(Place::Pair(rank & !1), step.site)?;
        let mut actors = state.control.actors.iter_mut();
        let Some(peer) = actors.find(|other| other.parked_at == Some(place)) else {
            actor.parked_at = Some(place);
            return Ok(());
        };
        let theirs = state.control.allocations.get(&(rank ^ 1));
        let is_alike =
            |theirs: &Allocation| (theirs.columns, theirs.is_freed) == (own.columns, own.is_freed);
        if self.rank(peer.threads.warp) == rank || !theirs.is_some_and(is_alike) {
            return Err(Failure::mismatch(
                step.site,
                "the blocks of a pair may differ in their tensor memory",
            ));
        }
        (peer.parked_at, peer.step) = (None, peer.step + 1);
        Ok(())
    }
}
