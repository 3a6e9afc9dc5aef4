//! Barriers in shared memory, which count arrivals and bytes.

use crate::compile::Detail;
use crate::cost;
use crate::execution::{At, Execution, Flow};
use crate::faults::{BarrierMisuse, Usage};
use crate::lanes::{first, groups};
use crate::memory::{Content, Place};
use crate::monitors::order::{Agent, Event, Reach, View};
use crate::monitors::pipeline::StageAction;
use crate::tensor::BlankCopy;
use smallvec::SmallVec;
use syncwise_ir::{Mbarrier, Queue, Scope, Value};

const MAX_COUNT: u64 = (1 << 20) - 1;

type Checked = Result<(), BarrierMisuse>;

#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub site: Value,
    pub event: Event,
}

#[derive(Default)]
pub(crate) struct MbarrierState {
    pub expected: u64,
    pub pending: u64,
    pub bytes: i64,
    pub phase: u64,
    /// Does the bulk copies that complete here.
    pub agent: Agent,
    /// What this phase has been given, and what the completed ones were.
    pub view: View,
    completed: View,
    /// The arrivals of this phase and of the last.
    pub(super) arrivals: [Vec<Arrival>; 2],
    /// The copies in flight whose size is unknown, each with the time that it started.
    pub(super) blank_copies: Vec<(u32, BlankCopy)>,
}

impl MbarrierState {
    fn is_complete(&self) -> bool {
        self.pending == 0 && self.bytes == 0 && self.blank_copies.is_empty()
    }

    pub fn advance(&mut self) {
        if self.is_complete() {
            (self.phase, self.pending) = (self.phase + 1, self.expected);
            self.completed = self.view.clone();
            self.arrivals = [Vec::new(), std::mem::take(&mut self.arrivals[0])];
        }
    }

    /// Those of the last phase that completed.
    pub fn last_arrivals(&self) -> &[Arrival] {
        &self.arrivals[1]
    }

    /// The lanes of a warp that have arrived in this phase.
    pub fn arrived_lanes(&self, warp: Agent) -> u32 {
        let own = self.arrivals[0]
            .iter()
            .filter(|arrival| arrival.event.agent == warp);
        own.fold(0, |lanes, arrival| lanes | arrival.event.lanes)
    }

    /// All that decides what it does next.
    pub fn counters(&self) -> impl std::hash::Hash {
        (self.expected, self.pending, self.bytes, self.phase)
    }

    /// Arrivals beyond the count spill into later phases, as they would if the lanes came one by one.
    pub(super) fn count_down(&mut self, arrivals: u64) -> Checked {
        let excess = arrivals.saturating_sub(self.pending);
        self.pending -= arrivals - excess;
        if excess == 0 {
            return Ok(());
        }
        if self.bytes == 0 && self.expected > 0 {
            self.advance();
            self.phase += (excess - 1) / self.expected;
            self.pending = self.expected - 1 - (excess - 1) % self.expected;
        }
        Err(BarrierMisuse::MbarrierExcessArrival)
    }
}

/// Lanes that make the same call.
#[derive(Clone, Copy)]
struct Call<'d> {
    at: At,
    detail: &'d Detail,
    /// The count, token, parity or bytes.
    operand: u64,
    /// The bytes that an arrival also expects.
    bytes: u64,
    /// The resident block that holds the mbarrier.
    owner: usize,
    offset: u32,
}

impl Call<'_> {
    fn callers(&self) -> u64 {
        self.at.lanes.count_ones().into()
    }

    /// The scope that holds the callers and those who can wait.
    fn scope(&self) -> Scope {
        if self.owner == self.at.block {
            Scope::Block
        } else {
            Scope::Cluster
        }
    }
}

impl Execution<'_> {
    pub fn mbarrier(&mut self, at: At, detail: &Detail, op: Mbarrier) -> Flow {
        self.use_operands(at, detail, Usage::Mbarrier)?;
        let warp = self.warp(at);
        let operands = |lane| {
            [0, 1, 2].map(|place| {
                detail
                    .args
                    .get(place)
                    .map_or(0, |&pair| warp.get(pair, lane))
            })
        };
        let calls: SmallVec<[_; 2]> = groups(at.lanes, operands).collect();
        self.steps += cost::MBARRIER_CALL * calls.len() as u64;
        for ([address, operand, bytes], lanes) in calls {
            let (at, actor) = (at.only(lanes), self.actor(at, first(lanes), detail));
            let place = self.locate(actor, address, 8, 8)?;
            let checked = match place {
                Place::Shared { block, offset, .. } if op == Mbarrier::Init => {
                    self.write(actor, place, Content::of(0))?;
                    self.initialise_mbarrier(block, offset, operand)
                }
                Place::Shared { block, offset, .. } => {
                    self.watch(actor, place, (op == Mbarrier::Invalidate).then_some(0));
                    self.operate(
                        Call {
                            at,
                            detail,
                            operand,
                            bytes,
                            owner: block,
                            offset,
                        },
                        op,
                    )
                }
                _ => Err(BarrierMisuse::MbarrierOutsideShared),
            };
            if let Err(misuse) = checked {
                self.report_barrier_misuse(at, detail.inst, misuse);
            }
        }
        Ok(())
    }

    fn initialise_mbarrier(&mut self, block: usize, offset: u32, count: u64) -> Checked {
        self.pipelines.usage.mbarriers.insert(offset);
        let block = &mut self.blocks[block];
        let known = &mut block.shared.mbarriers;
        let fresh = Agent::mbarrier(block.id, known.len());
        let agent = known.get(&offset).map_or(fresh, |state| state.agent);
        known.insert(
            offset,
            MbarrierState {
                expected: count,
                pending: count,
                agent,
                ..MbarrierState::default()
            },
        );
        self.progress += 1;
        if (1..=MAX_COUNT).contains(&count) {
            Ok(())
        } else {
            Err(BarrierMisuse::MbarrierBadCount)
        }
    }

    fn operate(&mut self, call: Call, op: Mbarrier) -> Checked {
        self.warp_mut(call.at)
            .put_result(call.detail, 0, call.at.lanes, |_| 0);
        let known = self.blocks[call.owner]
            .shared
            .mbarriers
            .remove(&call.offset);
        let mut state = known.ok_or(BarrierMisuse::MbarrierUninitialised)?;
        let mut checked = Ok(());
        match op {
            Mbarrier::Invalidate | Mbarrier::Init => return Ok(()),
            Mbarrier::Test { parity, .. } => self.test_phase(call, &state, parity),
            Mbarrier::Expect => state.bytes += (call.callers() * call.operand) as i64,
            Mbarrier::Complete => state.bytes -= (call.callers() * call.operand) as i64,
            Mbarrier::ArriveAfterCopies { counted } => {
                let (view, event) = (self.release(call.at), self.event(call.at));
                let copies = Event {
                    agent: event.agent.queue(Queue::Copy),
                    ..event
                };
                state.view = state.view.join(&view.with([copies]));
                if counted {
                    checked = state.count_down(call.callers());
                }
            }
            Mbarrier::Arrive {
                drops,
                may_complete,
                ..
            } => checked = self.arrive_at_mbarrier(call, &mut state, drops, may_complete),
        }
        if !matches!(op, Mbarrier::Test { .. }) {
            state.advance();
            self.progress += 1;
        }
        self.blocks[call.owner]
            .shared
            .mbarriers
            .insert(call.offset, state);
        checked
    }

    fn test_phase(&mut self, call: Call, state: &MbarrierState, by_parity: bool) {
        let is_complete = if by_parity {
            state.phase & 1 != call.operand & 1
        } else {
            state.phase != call.operand
        };
        self.note_test(
            call.at,
            call.detail.inst,
            (call.offset, state.phase),
            is_complete,
        );
        let (time, lanes) = (self.monitors.time, call.at.lanes);
        let warp = self.warp_mut(call.at);
        warp.put_result(call.detail, 0, lanes, |_| is_complete.into());
        if !is_complete {
            return;
        }
        if call.detail.op.effects().orders.is_some() {
            warp.views.add(lanes, &state.completed);
        } else {
            warp.views
                .add(lanes, &state.completed.restricted_to(Reach::ExecutionOnly));
            warp.fences
                .observe(lanes, Scope::Block, &state.completed, time);
        }
    }

    fn arrive_at_mbarrier(
        &mut self,
        call: Call,
        state: &mut MbarrierState,
        drops: bool,
        may_complete: bool,
    ) -> Checked {
        let (at, op) = (call.at, call.detail.op);
        let viewpoint = self.blocks[at.block].viewpoint(at.warp);
        let is_early = state
            .last_arrivals()
            .iter()
            .any(|arrival| viewpoint.may_precede(first(at.lanes), arrival.event));
        let site = call.detail.inst;
        state.arrivals[0].push(Arrival {
            site,
            event: self.event(at),
        });
        self.trace_stage(
            at,
            site,
            StageAction::Arrive,
            Some((call.offset, state.phase)),
        );
        state.view = state.view.join(&self.arrival_view(at, op, call.scope()));
        state.bytes += (call.callers() * call.bytes) as i64;
        let arrivals = call.callers() * call.operand;
        if drops {
            state.expected -= arrivals.min(state.expected);
        }
        self.warp_mut(at)
            .put_result(call.detail, 0, at.lanes, |_| state.phase);
        state.count_down(arrivals)?;
        if is_early {
            Err(BarrierMisuse::MbarrierEarlyArrival)
        } else if !may_complete && state.is_complete() {
            Err(BarrierMisuse::MbarrierCompletedByNoComplete)
        } else {
            Ok(())
        }
    }
}
