//! Explores every case of the tests that steer the protocol.
//!
//! All actors run as far as the facts so far take them, and only then is one test split. So no role gets further ahead of
//! the others than the ring forces, and few states are needed.

use super::state::{Place, PlaceId, State, Threads};
use super::widen::{Version, Visited};
use super::{Machine, Stop};
use crate::protocol::Failure;
use crate::protocol::numbers::Term;
use crate::protocol::plan::Action;
use std::cmp::Reverse;
use syncwise_ir::{Block, Terminator};

/// In steps of one actor. A few seconds.
const BUDGET: u64 = 8_000_000;
const RACE_BUDGET: u64 = 3_000_000;
const MAX_STATES: usize = 12_000;

/// A test that an actor needs settled.
#[derive(Clone, Copy)]
struct Question {
    asker: Threads,
    truth: Term,
    /// If it ends a loop, that loop's depth, and the answer on which the loop goes on.
    repeats: Option<(usize, bool)>,
}

struct Case {
    state: State,
    /// Who needed the split, and may need more before it can move.
    asker: Option<Threads>,
    /// The summary that it is a case of. Once that has been widened, the case is part of a later one.
    origin: Option<Version>,
}

impl Machine<'_> {
    pub fn explore(&mut self) -> Result<(), Failure> {
        let mut visited = Visited::default();
        let mut cases = vec![Case {
            state: self.initial_state(),
            asker: None,
            origin: None,
        }];
        while let Some(Case {
            mut state,
            asker,
            mut origin,
        }) = cases.pop()
        {
            if origin.is_some_and(|version| !visited.is_current(version)) {
                continue;
            }
            if visited.len() > MAX_STATES {
                return Err(Failure::too_large(self.first_site));
            }
            let question = match self.follow_up(&mut state, asker)? {
                Some(question) => Some(question),
                None if self.run(&mut state)?.is_none() => None,
                None => {
                    origin = self.widen(&mut visited, &mut state)?;
                    origin.map(|_| self.run(&mut state)).transpose()?.flatten()
                }
            };
            let Some(Question {
                asker,
                truth,
                repeats,
            }) = question
            else {
                continue;
            };
            // A loop is followed round before it is left, so that what follows it starts from its general states.
            let first = repeats.is_none_or(|(_, goes_on)| goes_on);
            let settled = self.solver.decide(&mut self.terms, &state.facts, truth);
            state.implied = 0;
            for (holds, mut state) in [(!first, state.clone()), (first, state)] {
                if settled == Some(!holds) {
                    continue;
                }
                self.assume(&mut state.facts, truth, holds);
                cases.push(Case {
                    state,
                    asker: Some(asker),
                    origin,
                });
            }
        }
        match self.has_ended {
            true => Ok(()),
            false => Err(Failure::deadlock(
                self.first_site,
                "no launch of this shape gets to its end",
            )),
        }
    }

    /// Moves the actor that asked on by a step, unless it has another question.
    fn follow_up(
        &mut self,
        state: &mut State,
        asker: Option<Threads>,
    ) -> Result<Option<Question>, Failure> {
        self.check_budget()?;
        let mut actors = state.control.actors.iter();
        let Some(index) = actors.position(|actor| Some(actor.threads) == asker) else {
            return Ok(None);
        };
        match self.advance(state, index) {
            Err(Stop::Split(truth)) => Ok(Some(self.question(state, index, truth))),
            Err(Stop::Failed(failure)) => Err(failure),
            Ok(()) | Err(Stop::Blocked | Stop::Trap) => Ok(None),
        }
    }

    fn check_budget(&self) -> Result<(), Failure> {
        let budget = if self.plan.has_accesses {
            RACE_BUDGET
        } else {
            BUDGET
        };
        match self.work + self.solver.work < budget {
            true => Ok(()),
            false => Err(Failure::too_large(self.first_site)),
        }
    }

    /// Runs until nothing can move without a split. With no question, the launch has ended.
    fn run(&mut self, state: &mut State) -> Result<Option<Question>, Failure> {
        let mut questions: Vec<Question> = Vec::new();
        loop {
            let (mut index, mut has_moved) = (0, false);
            while let Some(actor) = state.control.actors.get(index) {
                self.check_budget()?;
                let has_asked = questions.iter().any(|asked| asked.asker == actor.threads);
                match if has_asked {
                    Err(Stop::Blocked)
                } else {
                    self.advance(state, index)
                } {
                    Ok(()) => has_moved = true,
                    Err(Stop::Blocked) => index += 1,
                    Err(Stop::Split(truth)) => questions.push(self.question(state, index, truth)),
                    Err(Stop::Trap) => return Ok(None),
                    Err(Stop::Failed(failure)) => return Err(failure),
                }
            }
            if has_moved {
                continue;
            }
            // Inner loops end before outer ones go on, and copies land before the next trip issues more.
            let actors = &state.control.actors;
            questions.retain(|asked| actors.iter().any(|actor| actor.threads == asked.asker));
            let urgency = |asked: &&Question| asked.repeats.map(|(depth, _)| Reverse(depth));
            let next = questions
                .iter()
                .min_by_key(|asked| (urgency(asked), asked.asker))
                .copied();
            let issuer = next
                .filter(|asked| asked.repeats.is_none())
                .map(|asked| asked.asker);
            let mut landing = state.control.landing.iter();
            match (
                landing.position(|&(place, _)| !self.may_copy_to(issuer, place)),
                next,
            ) {
                (Some(index), _) => self.land(state, index)?,
                (None, Some(asked)) => return Ok(Some(asked)),
                (None, None) => {
                    self.has_ended = true;
                    return self.check_end(state).map(|()| None);
                }
            }
        }
    }

    /// Whether threads may still issue tensor copies that signal an mbarrier.
    fn may_copy_to(&self, issuer: Option<Threads>, place: PlaceId) -> bool {
        let is_own = |threads: Threads| matches!(self.places[place], Place::Shared(rank, _) if rank == self.rank(threads.warp));
        issuer.is_some_and(|threads| self.shares_tensors || is_own(threads))
    }

    fn question(&self, state: &State, index: usize, truth: Term) -> Question {
        let actor = &state.control.actors[index];
        let is_at_end = actor.step == self.plan.passages[&actor.block].steps.len();
        Question {
            asker: actor.threads,
            truth,
            repeats: self.loop_test(actor.block).filter(|_| is_at_end),
        }
    }

    fn loop_test(&self, block: Block) -> Option<(usize, bool)> {
        let (function, cfg) = (&self.analysis.kernel.function, &self.analysis.kernel.cfg);
        let Terminator::Branch(_, targets) = function[block].end else {
            return None;
        };
        let stays = targets.map(|target| {
            cfg.loop_of(block)
                .is_some_and(|id| cfg.loops[id].contains(target))
        });
        (stays[0] != stays[1]).then(|| (cfg.loops_around(block).count(), stays[0]))
    }

    fn check_end(&self, state: &State) -> Result<(), Failure> {
        let waiting = state.control.actors.iter().filter_map(|actor| {
            let step = self.plan.passages[&actor.block].steps.get(actor.step)?;
            let is_waiting = actor.parked_at.is_some()
                || matches!(step.action, Action::Wait { .. } | Action::ClusterWait);
            Some((!is_waiting, actor.parked_at.is_some(), step.site))
        });
        if !state.control.actors.is_empty() {
            let site = waiting.min().map_or(self.first_site, |(.., site)| site);
            return Err(Failure::deadlock(
                site,
                "threads may wait here for arrivals or bytes that never come",
            ));
        }
        let mut mbarriers = state.control.mbarriers.values();
        if mbarriers.any(|mbarrier| mbarrier.pending == 0 && mbarrier.bytes != Term::ZERO) {
            let reason = "an mbarrier may be left with other bytes than it expects";
            return Err(Failure::mismatch(self.first_site, reason));
        }
        match state
            .control
            .allocations
            .values()
            .find(|held| !held.is_freed)
        {
            Some(held) => Err(Failure::mismatch(
                held.site,
                "this tensor memory may never be freed",
            )),
            None => Ok(()),
        }
    }
}
