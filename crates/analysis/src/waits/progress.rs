//! The loops that come to an end whatever other threads write.

use super::Subject;
use crate::memory::Sources;
use syncwise_ir::{Alu, AtomicOp, IntOp, Op, Relation, Special, Ty, Value, signed};

/// How far an expression is followed.
const MAX_DEPTH: u32 = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Up,
    Down,
}

/// The way that a value must move to stop standing in a relation to a bound.
fn way_out(relation: Relation, ty: Ty) -> Option<Direction> {
    // An unsigned `i <= n` can hold for every `i`, and then wrapping is no error.
    match relation {
        _ if ty.is_float() => None,
        Relation::LT => Some(Direction::Up),
        Relation::GT => Some(Direction::Down),
        Relation::LE if ty.is_signed() => Some(Direction::Up),
        Relation::GE if ty.is_signed() => Some(Direction::Down),
        _ => None,
    }
}

impl Subject<'_> {
    /// Each comparison that holds when the loop repeats, read from both sides.
    pub(super) fn staying_comparisons(&self) -> impl Iterator<Item = (Value, Relation, Value, Ty)> {
        let comparisons = self
            .staying
            .iter()
            .filter_map(|condition| condition.comparison(self.kernel));
        comparisons.flat_map(|(relation, ty, [left, right])| {
            [
                (left, relation, right, ty),
                (right, relation.swapped(), left, ty),
            ]
        })
    }

    /// Whether each iteration moves a counter towards a fixed bound.
    pub(super) fn counts_to_an_end(&self) -> bool {
        self.staying_comparisons()
            .any(|(tested, relation, bound, ty)| {
                let Some(counter) = self.counter_behind(tested, MAX_DEPTH) else {
                    return false;
                };
                let next = self.kernel.function[counter].args[1];
                let ends = match way_out(relation, ty) {
                    Some(direction) => {
                        self.moves(next, counter, direction, MAX_DEPTH)
                            || self.halves(next, counter, relation, bound)
                    }
                    // Steps of one come to every value.
                    None => {
                        relation == Relation::NE
                            && !ty.is_float()
                            && self.is_unit_step(next, counter)
                    }
                };
                ends && self.is_fixed(bound)
            })
    }

    /// The loop's phi of which a value is a fixed distance.
    fn counter_behind(&self, value: Value, depth: u32) -> Option<Value> {
        let inst = &self.kernel.function[value];
        match inst.op {
            Op::Phi if inst.block == self.this.header => Some(value),
            _ if depth == 0 => None,
            Op::Alu(Alu::SignExtend { from: 32, .. }) => {
                self.counter_behind(inst.args[0], depth - 1)
            }
            Op::Alu(Alu::Int(IntOp::Add, _)) => {
                let fixed = inst
                    .args
                    .iter()
                    .position(|&arg| self.is_invariant(arg, depth))?;
                self.counter_behind(inst.args[1 - fixed], depth - 1)
            }
            _ => None,
        }
    }

    /// Whether a value lies strictly beyond the counter, on every path.
    fn moves(&self, value: Value, counter: Value, direction: Direction, depth: u32) -> bool {
        let inst = &self.kernel.function[value];
        let moves = |arg: &Value| self.moves(*arg, counter, direction, depth - 1);
        let steps_from = |base: Value, step: Value, sign: Direction| {
            self.sign(step, depth) == Some(sign) && (base == counter || moves(&base))
        };
        let opposite = if direction == Direction::Up {
            Direction::Down
        } else {
            Direction::Up
        };
        match (inst.op, &inst.args[..]) {
            _ if depth == 0 => false,
            (Op::Alu(Alu::Int(IntOp::Add, _)), &[a, b]) => {
                steps_from(a, b, direction) || steps_from(b, a, direction)
            }
            (Op::Alu(Alu::Int(IntOp::Sub, _)), &[base, step]) => steps_from(base, step, opposite),
            (Op::Alu(Alu::Select), [_, options @ ..]) => options.iter().all(moves),
            (Op::Phi, options) => {
                self.kernel.cfg.loop_headed_by(inst.block).is_none() && options.iter().all(moves)
            }
            _ => false,
        }
    }

    /// Whether the counter shrinks towards 0 while it is above a bound that is not negative.
    fn halves(&self, next: Value, counter: Value, relation: Relation, bound: Value) -> bool {
        let function = &self.kernel.function;
        let shrinks = match function.alu(next) {
            Some((Alu::Int(IntOp::Shr, _), &[base, by])) => {
                base == counter && function.constant(by) >= Some(1)
            }
            Some((Alu::Int(IntOp::Div, _), &[base, by])) => {
                base == counter && self.signed_constant(by) >= Some(2)
            }
            _ => false,
        };
        let least_bound = if relation == Relation::GT { 0 } else { 1 };
        let is_tested = self
            .staying_comparisons()
            .any(|(tested, _, other, _)| other == bound && (tested == counter || tested == next));
        shrinks
            && is_tested
            && matches!(relation, Relation::GT | Relation::GE)
            && self.signed_constant(bound) >= Some(least_bound)
    }

    fn is_unit_step(&self, next: Value, counter: Value) -> bool {
        let Some((Alu::Int(IntOp::Add, _), &[base, step])) = self.kernel.function.alu(next) else {
            return false;
        };
        base == counter && matches!(self.signed_constant(step), Some(1 | -1))
    }

    fn signed_constant(&self, value: Value) -> Option<i64> {
        let function = &self.kernel.function;
        function
            .constant(value)
            .map(|bits| signed(bits, function[value].bits))
    }

    /// The sign of a step that is never 0: a constant, or a product of the launch's extents.
    fn sign(&self, step: Value, depth: u32) -> Option<Direction> {
        let inst = &self.kernel.function[step];
        let is_positive =
            |arg: &Value| depth > 0 && self.sign(*arg, depth - 1) == Some(Direction::Up);
        match inst.op {
            Op::Const(_) => match self.signed_constant(step)? {
                1..=0xff_ffff => Some(Direction::Up),
                -0xff_ffff..=-1 => Some(Direction::Down),
                _ => None,
            },
            Op::Special(Special::BlockDim(_) | Special::GridDim(_)) => Some(Direction::Up),
            Op::Alu(
                Alu::ZeroExtend
                | Alu::SignExtend { .. }
                | Alu::Int(IntOp::Add | IntOp::Mul | IntOp::Shl, _),
            ) => inst.args.iter().all(is_positive).then_some(Direction::Up),
            _ => None,
        }
    }

    /// Whether a value is the same in every iteration.
    pub(super) fn is_fixed(&self, value: Value) -> bool {
        self.is_invariant(value, MAX_DEPTH)
    }

    fn is_invariant(&self, value: Value, depth: u32) -> bool {
        let inst = &self.kernel.function[value];
        let is_repeatable = || match inst.op {
            Op::Load(_) => {
                let is_written_here = self
                    .memory
                    .writers(value)
                    .into_iter()
                    .any(|writer| self.contains(writer));
                !is_written_here && !matches!(self.memory.sources(value), Sources::Changing(_))
            }
            op => op.is_pure(),
        };
        !self.contains(value)
            || (depth > 0
                && is_repeatable()
                && inst
                    .args
                    .iter()
                    .all(|&arg| self.is_invariant(arg, depth - 1)))
    }

    /// Whether the loop repeats only when a compare-and-swap finds that memory has changed since the thread last looked.
    /// Then some other thread has got on. Floats do not show that, as a NaN differs from itself.
    pub(super) fn retries_a_swap(&self) -> bool {
        let function = &self.kernel.function;
        self.staying_comparisons()
            .any(|(swap, relation, expected, ty)| {
                let inst = &function[swap];
                let has_failed = matches!(inst.op, Op::Atomic(_, AtomicOp::CompareSwap, _))
                    && relation == Relation::NE
                    && !ty.is_float()
                    && inst.args[1] == expected;
                // A thread that changes the word in some other way would defeat its own swap.
                let is_only_writer = || {
                    self.memory
                        .writers(swap)
                        .into_iter()
                        .all(|writer| writer == swap || !self.contains(writer))
                };
                has_failed
                    && is_only_writer()
                    && self.is_fixed(inst.args[0])
                    && self.was_last_seen(expected, swap)
            })
    }

    fn was_last_seen(&self, expected: Value, swap: Value) -> bool {
        let function = &self.kernel.function;
        let reads_there = |read: Value| {
            let inst = &function[read];
            self.contains(read)
                && inst.op.access().is_some()
                && inst.args[0] == function[swap].args[0]
        };
        match &function[expected] {
            phi if phi.op == Op::Phi && phi.block == self.this.header => reads_there(phi.args[1]),
            _ => expected != swap && reads_there(expected),
        }
    }

    /// Whether an atomic draws from a counter that others only move the same way. They can hurry the loop, but it never needs them.
    pub(super) fn is_ticket(&self, atomic: Value) -> bool {
        let function = &self.kernel.function;
        let inst = &function[atomic];
        let Op::Atomic(_, op @ (AtomicOp::Add | AtomicOp::Inc), ty) = inst.op else {
            return false;
        };
        let direction = match op {
            AtomicOp::Add => self.sign(inst.args[1], MAX_DEPTH),
            _ => {
                (function.constant(inst.args[1]) >= Some(i32::MAX as u64)).then_some(Direction::Up)
            }
        };
        let mut tests = self
            .staying_comparisons()
            .filter(|&(tested, ..)| tested == atomic);
        let heads_out = match tests.next() {
            Some((_, relation, _, ty)) => direction.is_some() && way_out(relation, ty) == direction,
            None => direction == Some(Direction::Up),
        };
        let is_harmless = |writer: Value| {
            let write = &function[writer];
            let draws_alike = write.op == inst.op && write.args[1] == inst.args[1];
            let starts_it =
                write.block < self.this.header && !self.memory.may_coincide(writer, atomic);
            draws_alike || starts_it
        };
        heads_out && !ty.is_float() && self.memory.writers(atomic).into_iter().all(is_harmless)
    }
}
