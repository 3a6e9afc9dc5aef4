//! Barriers in shared memory, which count arrivals and bytes.

use crate::compile::Detail;
use crate::cost;
use crate::execution::{At, Execution, Flow};
use crate::faults::{BarrierMisuse, Usage};
use crate::lanes::{first, groups};
use crate::memory::{Content, Place};
use crate::monitors::order::{Agent, Event, View};
use smallvec::SmallVec;
use syncwise_ir::{Mbarrier, Queue};

const MAX_COUNT: u64 = (1 << 20) - 1;

#[derive(Default)]
pub(crate) struct MbarrierState {
    expected: u64,
    pending: u64,
    pub bytes: i64,
    phase: u64,
    /// Does the bulk copies that complete here.
    pub agent: Agent,
    /// What this phase has been given, and what the completed ones were.
    pub view: View,
    completed: View,
    /// The arrivals of this phase and of the last.
    events: [Vec<Event>; 2],
    /// A tensor copy of unknown size is in flight.
    pub awaits_tensor: bool,
}

impl MbarrierState {
    pub fn advance(&mut self) {
        if self.pending == 0 && self.bytes == 0 && !self.awaits_tensor {
            (self.phase, self.pending, self.completed) =
                (self.phase + 1, self.expected, self.view.clone());
            self.events = [Vec::new(), std::mem::take(&mut self.events[0])];
        }
    }
}

impl Execution<'_> {
    pub fn mbarrier(&mut self, at: At, detail: &Detail, op: Mbarrier) -> Flow {
        (0..detail.args.len())
            .try_for_each(|place| self.use_operand(at, detail, place, Usage::Mbarrier))?;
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
            let problem = match place {
                Place::Shared { block, offset, .. } if op == Mbarrier::Init => {
                    self.write(actor, place, Content::of(0))?;
                    let known = &mut self.blocks[block].shared.mbarriers;
                    let number = known.len();
                    let agent = known.get(&offset).map(|state| state.agent);
                    let agent = agent.unwrap_or(Agent::mbarrier(self.blocks[block].id, number));
                    self.blocks[block].shared.mbarriers.insert(
                        offset,
                        MbarrierState {
                            expected: operand,
                            pending: operand,
                            agent,
                            ..MbarrierState::default()
                        },
                    );
                    self.progress += 1;
                    (!(1..=MAX_COUNT).contains(&operand)).then_some(BarrierMisuse::MbarrierBadCount)
                }
                Place::Shared { block, offset, .. } => {
                    self.watch(actor, place, (op == Mbarrier::Invalidate).then_some(0));
                    self.operate(at, detail, op, (block, offset), [operand, bytes])
                }
                _ => Some(BarrierMisuse::MbarrierOutsideShared),
            };
            if let Some(problem) = problem {
                self.report_barrier_misuse(at, detail.inst, problem);
            }
        }
        Ok(())
    }

    /// Gives what was wrong, if anything.
    fn operate(
        &mut self,
        at: At,
        detail: &Detail,
        op: Mbarrier,
        (block, offset): (usize, u32),
        [operand, bytes]: [u64; 2],
    ) -> Option<BarrierMisuse> {
        self.warp_mut(at).put_result(detail, 0, at.lanes, |_| 0);
        let Some(mut state) = self.blocks[block].shared.mbarriers.remove(&offset) else {
            return Some(BarrierMisuse::MbarrierUninitialised);
        };
        let (callers, mut problem) = (u64::from(at.lanes.count_ones()), None);
        match op {
            Mbarrier::Test { parity, acquires } => {
                let is_complete = if parity {
                    state.phase & 1 != operand & 1
                } else {
                    state.phase != operand
                };
                self.warp_mut(at)
                    .put_result(detail, 0, at.lanes, |_| is_complete.into());
                if is_complete && acquires {
                    self.warp_mut(at).views.add(at.lanes, &state.completed);
                }
            }
            Mbarrier::Invalidate | Mbarrier::Init => return None,
            Mbarrier::Expect => state.bytes += (callers * operand) as i64,
            Mbarrier::Complete => state.bytes -= (callers * operand) as i64,
            Mbarrier::ArriveAfterCopies { counted } => {
                self.monitors.time += 1;
                let event = self.event(at);
                state.view = state.view.with([Event {
                    agent: event.agent.queue(Queue::Copy),
                    ..event
                }]);
                problem = counted.then(|| count_down(&mut state, callers)).flatten();
            }
            Mbarrier::Arrive {
                drops,
                releases,
                may_complete,
            } => {
                let (viewpoint, phase) = (self.blocks[at.block].viewpoint(at.warp), state.phase);
                let is_early = state.events[1].iter().any(|&event| {
                    event.agent != viewpoint.agent
                        && viewpoint.unordered(first(at.lanes), event) != 0
                });
                if releases {
                    state.events[0].push(self.event(at));
                }
                let view = if releases {
                    self.release(at)
                } else {
                    self.warp(at).fences.released_widely(at.lanes)
                };
                state.view = state.view.join(&view);
                state.bytes += (callers * bytes) as i64;
                state.expected -= if drops {
                    (callers * operand).min(state.expected)
                } else {
                    0
                };
                self.warp_mut(at).put_result(detail, 0, at.lanes, |_| phase);
                problem = count_down(&mut state, callers * operand)
                    .or(is_early.then_some(BarrierMisuse::MbarrierEarlyArrival))
                    .or((!may_complete && state.pending == 0)
                        .then_some(BarrierMisuse::MbarrierCompletedByNoComplete));
            }
        }
        if !matches!(op, Mbarrier::Test { .. }) {
            state.advance();
            self.progress += 1;
        }
        self.blocks[block].shared.mbarriers.insert(offset, state);
        problem
    }

    /// When nothing else can move, each tensor copy has delivered the bytes that its mbarrier expects.
    pub fn land_tensor_copies(&mut self) -> bool {
        let mut landed = false;
        for state in self
            .blocks
            .iter_mut()
            .flat_map(|block| block.shared.mbarriers.values_mut())
            .filter(|state| state.awaits_tensor && state.pending == 0)
        {
            (state.bytes, state.awaits_tensor, landed) = (0, false, true);
            state.advance();
        }
        landed
    }
}

/// Arrivals beyond the count spill into later phases, as they would if the lanes came one by one.
fn count_down(state: &mut MbarrierState, arrivals: u64) -> Option<BarrierMisuse> {
    let excess = arrivals.saturating_sub(state.pending);
    state.pending -= arrivals - excess;
    if excess > 0 && state.bytes == 0 && state.expected > 0 {
        state.advance();
        state.phase += (excess - 1) / state.expected;
        state.pending = state.expected - 1 - (excess - 1) % state.expected;
    }
    (excess > 0).then_some(BarrierMisuse::MbarrierExcessArrival)
}
