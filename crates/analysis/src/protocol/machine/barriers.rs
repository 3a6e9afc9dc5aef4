//! Named barriers, and the cluster's. A warp comes to them whole.

use super::knowledge::{Event, Strength};
use super::state::{Activity, Actor, ClusterStage, Place, PlaceId, Round, State};
use super::{Machine, Stop};
use crate::protocol::Failure;
use crate::protocol::plan::Step;
use syncwise_ir::BarrierKind;

impl Machine<'_> {
    pub fn check_whole_warp(&self, actor: &Actor) -> Result<(), Failure> {
        if actor.threads == self.whole_warp(actor) {
            return Ok(());
        }
        let reason = "only part of a warp may come here";
        Err(Failure::mismatch(self.site_of(actor), reason))
    }

    pub fn named_barrier(
        &mut self,
        state: &mut State,
        actor: &mut Actor,
        step: &Step,
        kind: BarrierKind,
    ) -> Result<(), Stop> {
        let fail = |reason: String| Err(Failure::mismatch(step.site, reason).into());
        self.check_whole_warp(actor)?;
        let id = self.common_word(state, actor, step.operands[0])?;
        let count = self.common_word(state, actor, step.operands[1])?;
        let (rank, warps) = (self.rank(actor.threads.warp), self.warps_per_block as u32);
        let needed = if count == 0 { warps } else { count / 32 };
        if id > 15 || count % 32 != 0 || (count == 0 && kind == BarrierKind::Arrive) {
            return fail(format!("there is no barrier {id} for {count} threads"));
        }
        let place = self.place(Place::Named(rank, id), step.site)?;
        if !state.knowledge.knows(actor.threads, Event::Begun(place)) {
            return fail(format!(
                "nothing makes this arrival wait until barrier {id} has completed its last round"
            ));
        }
        let votes = !matches!(kind, BarrierKind::Sync | BarrierKind::Arrive);
        let empty = Round {
            count,
            arrived: 0,
            votes,
        };
        let round = state.control.rounds.entry(place).or_insert(empty);
        let this_warp = 1 << (actor.threads.warp % self.warps_per_block);
        if (round.count, round.votes) != (count, votes) {
            return fail(format!("warps may use barrier {id} in different ways"));
        }
        if round.arrived & this_warp != 0 {
            return fail(format!(
                "a warp may arrive twice in a round of barrier {id}"
            ));
        }
        round.arrived |= this_warp;
        let is_complete = round.arrived.count_ones() == needed;
        state
            .knowledge
            .release(actor.threads, place, Strength::Memory, &[]);
        actor.parked_at = (kind != BarrierKind::Arrive).then_some(place);
        if is_complete {
            self.end_round(state, actor, place, count == 0);
        }
        Ok(())
    }

    /// `last` is the actor that completes it, which is not in the state.
    fn end_round(
        &mut self,
        state: &mut State,
        last: &mut Actor,
        place: PlaceId,
        has_no_count: bool,
    ) {
        state.control.rounds.remove(&place);
        state.knowledge.end_phase(place);
        let mut waited = 0;
        for other in &mut state.control.actors {
            if other.parked_at.take_if(|at| *at == place).is_some() {
                state
                    .knowledge
                    .acquire(other.threads, place, Strength::Memory);
                other.step += 1;
                waited += 1;
            }
        }
        if last.parked_at.take().is_some() {
            state
                .knowledge
                .acquire(last.threads, place, Strength::Memory);
            waited += 1;
        }
        let rank = self.rank(last.threads.warp);
        if has_no_count || waited == self.warps_per_block {
            let epoch = self.fresh_variable();
            if let Some(own) = state.control.epochs.get_mut(rank as usize) {
                *own = epoch;
            }
        }
        if waited == self.warps_per_block {
            let everyone: Vec<_> = (0..self.warps())
                .map(|warp| self.threads_of(warp))
                .collect();
            state.knowledge.forget_touches(&everyone);
            for (&place, mbarrier) in &mut state.control.mbarriers {
                let is_own = matches!(self.places[place], Place::Shared(own, _) if own == rank);
                if is_own && mbarrier.activity == Activity::Local {
                    mbarrier.activity = Activity::Settled;
                }
            }
        }
    }

    pub fn cluster_arrive(
        &mut self,
        state: &mut State,
        actor: &Actor,
        releases: bool,
    ) -> Result<(), Stop> {
        self.check_whole_warp(actor)?;
        let (site, stages) = (self.site_of(actor), &mut state.control.cluster);
        if stages
            .insert(actor.threads.warp, ClusterStage::Arrived)
            .is_some()
        {
            let reason = "cluster arrivals and waits may not alternate";
            return Err(Failure::mismatch(site, reason).into());
        }
        let place = self.place(Place::Cluster, site)?;
        state
            .knowledge
            .release(actor.threads, place, Strength::of(releases), &[]);
        let arrived = stages
            .values()
            .filter(|&&stage| stage == ClusterStage::Arrived);
        if arrived.count() == self.warps() {
            stages
                .values_mut()
                .for_each(|stage| *stage = ClusterStage::Released);
            state.knowledge.end_phase(place);
        }
        Ok(())
    }

    pub fn cluster_wait(&mut self, state: &mut State, actor: &Actor) -> Result<(), Stop> {
        self.check_whole_warp(actor)?;
        if state.control.cluster.get(&actor.threads.warp) != Some(&ClusterStage::Released) {
            return Err(Stop::Blocked);
        }
        state.control.cluster.remove(&actor.threads.warp);
        let place = self.place(Place::Cluster, self.site_of(actor))?;
        state
            .knowledge
            .acquire(actor.threads, place, Strength::Memory);
        Ok(())
    }
}
