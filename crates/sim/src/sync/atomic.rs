//! Atomic updates.

use crate::block::Warp;
use crate::compile::Detail;
use crate::cost;
use crate::execution::{At, Execution, Flow};
use crate::faults::Usage;
use crate::lanes::each;
use crate::memory::{Actor, Content, Place};
use crate::vector::narrow::{Brain, Half, Narrow};
use syncwise_ir::eval::combine;
use syncwise_ir::{Access, AtomicOp, Ty, mask};

/// A sum of the usual types, unless it takes the rules for NaN or for subnormal numbers.
#[inline(always)]
fn usual_sum(ty: Ty, a: u64, b: u64) -> Option<u64> {
    match ty {
        _ if !ty.is_float() => Some(a.wrapping_add(b) & mask(ty.bits())),
        Ty::F32 => {
            let (a, b) = (f32::from_bits(a as u32), f32::from_bits(b as u32));
            let is_usual = !a.is_subnormal() && !b.is_subnormal() && (a + b).is_normal();
            is_usual.then_some((a + b).to_bits().into())
        }
        Ty::F16 => Some(Half::narrow(Half::widen(a as u32) + Half::widen(b as u32)).into()),
        Ty::Bf16 => Some(Brain::narrow(Brain::widen(a as u32) + Brain::widen(b as u32)).into()),
        _ => None,
    }
}

impl Warp {
    /// Takes what a lane's atomic found, and gives what it leaves.
    #[inline(always)]
    pub fn update(
        &mut self,
        detail: &Detail,
        lane: usize,
        (op, ty): (AtomicOp, Ty),
        flushes: bool,
        old: Content,
    ) -> Content {
        let operand = self.content(detail.args[1], lane);
        let replacement = self.content(detail.args[detail.args.len() - 1], lane);
        let sum = (op == AtomicOp::Add).then(|| usual_sum(ty, old.value, operand.value));
        let value = sum.flatten().unwrap_or_else(|| {
            combine(
                op,
                ty,
                flushes,
                [old.value, operand.value, replacement.value],
            )
        });
        let kept = old.undefined.filter(|_| op != AtomicOp::Exchange);
        let undefined = operand
            .undefined
            .or(replacement.undefined)
            .or(kept)
            .map(|(_, origin)| (u64::MAX, origin));
        self.set_content(detail.results[0], lane, old);
        Content { value, undefined }
    }
}

impl Execution<'_> {
    /// Lets each lane in turn make its update, as one step of a release sequence.
    fn update_each(
        &mut self,
        at: At,
        detail: &Detail,
        access: Access,
        mut update: impl FnMut(&mut Self, Actor, usize, Place) -> Flow,
    ) -> Flow {
        self.use_operand(at, detail, 0, Usage::Address)?;
        self.charge_lanes(at, cost::ATOMIC_LANE);
        for lane in each(at.lanes) {
            let (actor, address) = (
                self.actor(at, lane, detail),
                self.warp(at).get(detail.args[0], lane),
            );
            let place = self.locate(actor, address, access.bytes.into(), access.align.into())?;
            if !access.is_reduction {
                self.observe(actor.at, place, detail.op);
            }
            update(self, actor, lane, place)?;
            self.publish(actor.at, place, detail.op);
        }
        Ok(())
    }

    pub fn atomic(
        &mut self,
        at: At,
        detail: &Detail,
        access: Access,
        op: AtomicOp,
        ty: Ty,
    ) -> Flow {
        if self.update_cells(at, detail, access, op, ty)? {
            return Ok(());
        }
        let at = at.only(self.update_unwatched(at, detail, access, op, ty));
        self.update_each(at, detail, access, |execution, actor, lane, place| {
            let (old, flushes) = (
                execution.peek(actor, place),
                matches!(place, Place::Global { .. }),
            );
            let new = execution
                .warp_mut(at)
                .update(detail, lane, (op, ty), flushes, old);
            execution.write(actor, place, new)
        })
    }

    pub fn wide_atomic(&mut self, at: At, detail: &Detail, access: Access, op: AtomicOp) -> Flow {
        self.update_each(at, detail, access, |execution, actor, lane, place| {
            let halves = [place.part(0, 8), place.part(8, 8)];
            let old = halves.map(|half| execution.peek(actor, half));
            let operand = |first: usize| {
                [first, first + 1].map(|place| execution.content(at, detail.args[place], lane))
            };
            let values = |halves: [Content; 2]| halves.map(|half| half.value);
            let new = match op {
                AtomicOp::CompareSwap if values(old) == values(operand(1)) => operand(3),
                AtomicOp::CompareSwap => old,
                _ => operand(1),
            };
            for (&pair, half) in detail.results.iter().zip(old) {
                execution.set_content(at, pair, lane, half);
            }
            execution.write(actor, halves[0], new[0])?;
            execution.write(actor, halves[1], new[1])
        })
    }
}

#[test]
fn a_usual_sum_is_what_the_general_rule_gives() {
    let mut random = fastrand::Rng::with_seed(1);
    for ty in [Ty::U32, Ty::S64, Ty::F16, Ty::Bf16, Ty::F32] {
        for _ in 0..20_000 {
            // Operands that differ only in their low bits often cancel.
            let a = random.u64(..) >> random.u32(..48) & mask(ty.bits());
            let b = (a ^ random.u64(..) >> random.u32(..64) ^ random.u64(..2) << (ty.bits() - 1))
                & mask(ty.bits());
            for flushes in [false, true] {
                let expected = combine(AtomicOp::Add, ty, flushes, [a, b, 0]);
                assert!(
                    usual_sum(ty, a, b).is_none_or(|sum| sum == expected),
                    "{ty:?} {a:#x} {b:#x}"
                );
            }
        }
    }
}
