//! Asynchronous work that signals an mbarrier. It is counted when it is issued, which tells its issuer nothing.

use super::knowledge::Strength;
use super::lanes::Lanes;
use super::mbarriers::{MAX_COUNT, Use};
use super::state::{Activity, Actor, Place, State, Threads};
use super::{Machine, Stop};
use crate::protocol::Failure;
use crate::protocol::numbers::{Atom, Origin, Range, Term, Terms};
use crate::protocol::plan::{RESPONSE_BYTES, Signal, Step};
use syncwise_ir::{TensorCopy, TensorMode};

/// A box is a whole number of these many bytes.
const BOX_GRANULE: i128 = 16;

/// Only the host knows how many bytes a tensor copy moves. Each phase that has such copies gives an equation.
#[derive(Default)]
pub struct Boxes {
    /// Each is natural.
    equations: Vec<Term>,
}

impl Boxes {
    fn is_box(atom: &Atom) -> bool {
        matches!(atom, Atom::Opaque(Origin::Box(_), ..))
    }

    pub fn are_in(&self, terms: &Terms, bytes: Term) -> bool {
        let mut parts = terms.parts(bytes).iter();
        parts.any(|part| Boxes::is_box(terms.definition(part.0)))
    }
}

impl Machine<'_> {
    pub fn signal(
        &mut self,
        state: &mut State,
        actor: &mut Actor,
        step: &Step,
        signal: Signal,
    ) -> Result<(), Stop> {
        let addresses = self.shared_addresses(state, actor, step.operands[0])?;
        let mask_operand = match signal {
            Signal::Commit => step.operands.get(1),
            Signal::Copy | Signal::Tensor(_) => step.operands.get(2),
            Signal::Bytes(_) | Signal::Cancel { .. } => None,
        };
        let mask = match mask_operand {
            Some(&mask) => self.common_word(state, actor, mask)? & 0xffff,
            None if signal == Signal::Cancel { is_multicast: true } => (1 << self.blocks) - 1,
            None => 0,
        };
        let is_multicast = mask != 0;
        if is_multicast && self.analysis.kernel.required_cluster.is_none() {
            return Err(Failure::unknown_cluster(step.site).into());
        }
        if mask >> self.blocks != 0 {
            return Err(
                Failure::mismatch(step.site, "this names a block outside the cluster").into(),
            );
        }
        let bytes = self.signalled_bytes(state, actor, step, signal)?;
        let response = match signal {
            Signal::Cancel { .. } => Some(self.response(state, actor, step)?),
            _ => None,
        };
        let is_paired = matches!(
            signal,
            Signal::Tensor(TensorCopy {
                is_paired: true,
                ..
            })
        );
        for (threads, (named, offset)) in addresses {
            let ranks = if is_multicast { mask } else { 1 << named };
            for rank in (0..self.blocks).filter(|rank| ranks >> rank & 1 == 1) {
                let signalled = if is_paired {
                    rank & !1 | named & 1
                } else {
                    rank
                };
                let place = self.place(Place::Shared(signalled, offset), step.site)?;
                let this = Use {
                    threads,
                    place,
                    site: step.site,
                };
                if let Some((offset, value)) = response {
                    self.respond(state, this, Place::Shared(rank, offset), value)?;
                }
                self.count_signal(state, this, bytes)?;
                self.try_to_complete(state, Some(actor), this)?;
            }
        }
        Ok(())
    }

    /// With no bytes, it is an arrival.
    fn count_signal(
        &mut self,
        state: &mut State,
        this: Use,
        bytes: Option<Lanes>,
    ) -> Result<(), Failure> {
        let mbarrier = self.current(state, this)?;
        self.note_activity(mbarrier, Activity::Remote);
        let Some(bytes) = bytes else {
            return self.arrive(
                state,
                this,
                this.threads.count().into(),
                Strength::Execution,
            );
        };
        self.deliver(state, this, bytes)
    }

    fn signalled_bytes(
        &mut self,
        state: &mut State,
        actor: &Actor,
        step: &Step,
        signal: Signal,
    ) -> Result<Option<Lanes>, Stop> {
        Ok(Some(match signal {
            Signal::Commit => return Ok(None),
            Signal::Copy => self.bytes(state, actor, step.operands[1])?,
            Signal::Bytes(bytes) => Lanes::Same(self.terms.number(bytes.into())),
            Signal::Cancel { .. } => Lanes::Same(self.terms.number(RESPONSE_BYTES.into())),
            Signal::Tensor(copy) => {
                let map = self.value(actor, step.operands[1])?;
                let rows = if copy.mode == TensorMode::FourRows {
                    4
                } else {
                    1
                };
                self.lane_by_lane(&[map], |this, _, terms| {
                    // Maps that a loop picks are taken to be alike.
                    let (origin, map) = match !this
                        .plan
                        .expressions
                        .facts(step.operands[1])
                        .roots
                        .is_empty()
                    {
                        true => (Origin::Box(Some(step.site)), Term::ZERO),
                        false => (Origin::Box(None), terms[0]),
                    };
                    let size = this.terms.opaque(origin, &[map], Range::new(1, MAX_COUNT));
                    this.terms.times(size, rows * BOX_GRANULE)
                })
            }
        }))
    }

    /// Ends a phase that waits only for tensor copies, once no thread can issue more for it.
    pub fn land(&mut self, state: &mut State, index: usize) -> Result<(), Failure> {
        let (place, site) = state.control.landing.remove(index);
        let this = Use {
            threads: Threads { warp: 0, lanes: 0 },
            place,
            site,
        };
        let Some(mbarrier) = state.control.mbarriers.get_mut(&place) else {
            return this.fail("this mbarrier may be invalidated while copies are on their way");
        };
        let balance = std::mem::replace(&mut mbarrier.bytes, Term::ZERO);
        let mut parts = self.terms.parts(balance).iter();
        if !parts.all(|part| Boxes::is_box(self.terms.definition(part.0))) {
            return this.fail(
                "the proof cannot match these tensor copies with the bytes that are expected",
            );
        }
        let equation = [balance, self.terms.times(balance, -1)];
        let known = &mut self.boxes.equations;
        if !known.contains(&balance) {
            if self.solver.refutes(&mut self.terms, known, &equation) {
                return this.fail(
                    "no sizes of the tensor maps' boxes give each phase the bytes that it expects",
                );
            }
            known.extend(equation);
        }
        self.try_to_complete(state, None, this)
    }
}
