//! Moves one actor on by one step or branch. Lanes that have parted wait for each other where their paths join.

use super::knowledge::Strength;
use super::lanes::Lanes;
use super::state::{Actor, State};
use super::{Machine, Stop};
use crate::protocol::Failure;
use crate::protocol::numbers::{Atom, Term, Token};
use crate::protocol::plan::{Action, Edge, End, Expr, Step};
use syncwise_ir::{Block, Value};

impl Machine<'_> {
    /// The instruction to blame for what an actor does next.
    pub fn site_of(&self, actor: &Actor) -> Value {
        let passage = &self.plan.passages[&actor.block];
        let test = self.analysis.kernel.function[actor.block].end.condition();
        let step = passage.steps.get(actor.step);
        step.map(|step| step.site)
            .or(test)
            .unwrap_or(self.first_site)
    }

    /// Takes the actor out of the state, and puts back whatever becomes of it.
    pub fn advance(&mut self, state: &mut State, index: usize) -> Result<(), Stop> {
        if state.control.actors[index].parked_at.is_some() || self.is_held(state, index) {
            return Err(Stop::Blocked);
        }
        self.work += 1;
        let mut actor = state.control.actors.remove(index);
        let passage = &self.plan.passages[&actor.block];
        let Some(step) = passage.steps.get(actor.step) else {
            let left = self.leave(state, &actor, &passage.end);
            return left.inspect_err(|_| state.control.actors.insert(index, actor));
        };
        let performed = self.perform(state, &mut actor, step);
        if performed.is_ok() && actor.parked_at.is_none() {
            actor.step += 1;
        }
        state.control.actors.insert(index, actor);
        performed
    }

    /// A step that stops must leave the barriers as they were.
    fn perform(&mut self, state: &mut State, actor: &mut Actor, step: &Step) -> Result<(), Stop> {
        self.reached.insert(actor.block);
        if !matches!(step.action, Action::Wait { .. }) {
            self.work += state.knowledge.len() as u64 / 32;
        }
        match step.action {
            Action::Meet {
                lanes,
                orders_memory,
            } => {
                let strength = Strength::of(orders_memory);
                state.knowledge.meet(actor.threads.only(lanes), strength);
                Ok(())
            }
            Action::Named(kind) => self.named_barrier(state, actor, step, kind),
            Action::ClusterArrive { releases } => self.cluster_arrive(state, actor, releases),
            Action::ClusterWait => self.cluster_wait(state, actor),
            Action::Mbarrier(op) => self.mbarrier(state, actor, step, op),
            Action::Wait {
                by_parity,
                acquires,
            } => self.wait(state, actor, step, by_parity, Strength::of(acquires)),
            Action::Signal(signal) => self.signal(state, actor, step, signal),
            Action::TensorMemory(op) => self.tensor_memory(state, actor, step, op),
            Action::Collect { lanes } => {
                if actor.threads.lanes != lanes || lanes & !self.whole_warp(actor).lanes != 0 {
                    let reason =
                        "a collective steers the protocol, and some of its lanes may be away";
                    return Err(Failure::deadlock(step.site, reason).into());
                }
                let value = self.value(actor, step.operands[0])?;
                self.give(actor, step, value);
                Ok(())
            }
            Action::Read(source) => self.read(state, actor, step, source),
            Action::StartMultiply => Ok(self.start_multiply(state, actor, step)?),
            Action::CommitMultiplies => Ok(self.commit_multiplies(state, actor, step)?),
            Action::WaitForMultiplies(pending) => {
                Ok(self.wait_for_multiplies(state, actor, step, pending)?)
            }
            Action::InvalidateLast => self.invalidate_last(state, actor, step),
            Action::Post => self.post(state, actor, step),
            Action::Access(access) => self.access(state, actor, step, access),
            Action::ProxyFence => {
                state.knowledge.fence(actor.threads);
                Ok(())
            }
            Action::CommitGroup(queue) => {
                self.commit_group(state, actor.threads, queue);
                Ok(())
            }
            Action::WaitForGroups(queue, pending) => {
                self.wait_for_groups(state, actor.threads, queue, pending);
                Ok(())
            }
        }
    }

    pub fn give(&mut self, actor: &mut Actor, step: &Step, value: Lanes) {
        if let Some(root) = step.result {
            actor.set(root, self.lanes.within(value, actor.threads.lanes));
        }
    }

    /// Whether other lanes of its warp may still come to where an actor is.
    fn is_held(&mut self, state: &State, index: usize) -> bool {
        let actor = &state.control.actors[index];
        let is_behind =
            |other: &&Actor| other.threads.warp == actor.threads.warp && other.block < actor.block;
        let mut behind = state.control.actors.iter().filter(is_behind);
        actor.step == 0 && behind.any(|other| self.leads_to(other.block, actor.block))
    }

    fn leads_to(&mut self, from: Block, to: Block) -> bool {
        let control = &self.analysis.control;
        let known = self.paths.entry((from, to));
        *known.or_insert_with(|| control.leads_to(from, to))
    }

    fn leave(&mut self, state: &mut State, actor: &Actor, end: &End) -> Result<(), Stop> {
        match end {
            End::Trap => Err(Stop::Trap),
            End::Jump(edge) => self.take(state, actor.clone(), edge),
            &End::Assert(test, holds, ref edge) => {
                if let Lanes::Same(truth) = self.value(actor, test)? {
                    if self.solver.decide(&mut self.terms, &state.facts, truth) == Some(!holds) {
                        return Err(Stop::Trap);
                    }
                    self.assume(&mut state.facts, truth, holds);
                    let value = self.terms.number(holds.into());
                    self.record(state, actor, test, actor.threads.lanes, value)?;
                }
                self.take(state, actor.clone(), edge)
            }
            &End::Branch(test, ref edges) => self.branch(state, actor, test, edges),
        }
    }

    fn branch(
        &mut self,
        state: &mut State,
        actor: &Actor,
        test: Expr,
        edges: &[Edge; 2],
    ) -> Result<(), Stop> {
        if let Lanes::Same(truth) = self.raw_value(actor, test)?
            && let Some(token) = self.tested_token(truth)
        {
            // A test that succeeded is as good as the wait that follows one that failed.
            let on_failure = usize::from(self.terms.offset(truth) == 0);
            if self
                .plan
                .only_adds_a_wait(&edges[on_failure], &edges[1 - on_failure])
            {
                let owes = Some(token);
                return self.take(
                    state,
                    Actor {
                        owes,
                        ..actor.clone()
                    },
                    &edges[on_failure],
                );
            }
        }
        let holding = self.test(state, actor, test)?;
        for (edge, lanes) in edges.iter().zip([holding, !holding]) {
            let threads = actor.threads.only(lanes);
            if threads.lanes != 0 {
                self.take(
                    state,
                    Actor {
                        threads,
                        ..actor.clone()
                    },
                    edge,
                )?;
            }
        }
        Ok(())
    }

    pub fn tested_token(&self, term: Term) -> Option<Token> {
        match self.terms.only_part(term)? {
            (&Atom::Token(token), _) if token.is_from_test => Some(token),
            _ => None,
        }
    }

    fn take(&mut self, state: &mut State, mut actor: Actor, edge: &Edge) -> Result<(), Stop> {
        let Some(target) = edge.target else {
            return Ok(());
        };
        let mut roots = Vec::new();
        for &root in &self.plan.passages[&target].live {
            let value = match edge.assignments.iter().find(|given| given.0 == root) {
                Some(&(_, expr)) => Some(self.raw_value(&actor, expr)?),
                None => actor.root(root),
            };
            let lanes = actor.threads.lanes;
            roots.extend(value.map(|value| (root, self.lanes.within(value, lanes))));
        }
        (actor.block, actor.step, actor.roots) = (target, 0, roots);
        let actors = &mut state.control.actors;
        let is_there = |other: &Actor| {
            (other.threads.warp, other.block, other.step) == (actor.threads.warp, target, 0)
                && other.owes == actor.owes
                && other.roots.len() == actor.roots.len()
        };
        if let Some(place) = actors.iter().position(is_there) {
            self.merge(&mut actor, &actors.remove(place));
        }
        let place = actors.partition_point(|other| other.threads < actor.threads);
        actors.insert(place, actor);
        Ok(())
    }

    fn merge(&mut self, actor: &mut Actor, other: &Actor) {
        actor.threads.lanes |= other.threads.lanes;
        actor.roots.retain_mut(|(root, value)| {
            let Some(theirs) = other.root(*root) else {
                return false;
            };
            let both = self.lanes.blend(other.threads.lanes, theirs, *value);
            *value = self.lanes.within(both, actor.threads.lanes);
            true
        });
    }
}
