//! Where the result of a computation points.

use super::solver::Solver;
use super::{NOTHING, NUMBER, Pointer, Target, UNKNOWN};
use crate::{Alu, IntOp, Interval, ObjectId, Space, Value, signed};

impl Solver<'_> {
    pub(super) fn computed(&mut self, alu: Alu, value: Value) -> Pointer {
        let inst = &self.function[value];
        let last = inst.args[inst.args.len() - 1];
        let (a, b) = (self.of(inst.args[0]), self.of(last));
        let constant = self
            .function
            .constant(last)
            .map(|bits| signed(bits, inst.bits));
        let keeps_offset = matches!(
            alu,
            Alu::Window(_)
                | Alu::ZeroExtend
                | Alu::SignExtend { from: 32, .. }
                | Alu::Extract {
                    offset: 0,
                    bits: 32
                }
        );
        match (alu, constant) {
            (Alu::Compare(..) | Alu::InSpace(_), _) => NUMBER,
            (Alu::Select, _) => self.join(self.of(inst.args[1]), b),
            _ if keeps_offset && (self.has_object(a) || self.is_unseen(inst.args[0])) => a,
            (Alu::Window(Space::Shared), _) => self.anywhere_in_shared_memory(),
            (Alu::Int(IntOp::Add, _), _) => self.sum(value),
            (Alu::Int(IntOp::Sub, _), _) => self.difference(value),
            // The compiler writes `or` for an addition to an aligned address.
            (Alu::Int(IntOp::Or, _), Some(bits)) if self.is_clear(a, bits) => {
                moved(a, Interval::exactly(bits))
            }
            (Alu::Int(IntOp::And, _), Some(bits @ ..0)) => moved(a, Interval::new(bits, 0)),
            _ => self.opaque(alu, value),
        }
    }

    /// Whether a value may still turn out to be a pointer.
    fn is_unseen(&self, value: Value) -> bool {
        self.is_first_pass && self.of(value) == NOTHING && self.function.constant(value).is_none()
    }

    fn operand_range(&self, value: Value, place: usize) -> Interval {
        let inst = &self.function[value];
        self.ranges.at(self.cfg, inst.args[place], inst.block)
    }

    fn sum(&mut self, value: Value) -> Pointer {
        let args = &self.function[value].args;
        let (a, b) = (self.of(args[0]), self.of(args[1]));
        let is_number =
            |pointer: Pointer| matches!(pointer.target, Target::Nothing | Target::Number);
        let base = match (self.has_object(a), self.has_object(b)) {
            (true, true) => {
                self.escape(a);
                return self.escape(b);
            }
            (true, false) => 0,
            (false, true) => 1,
            _ if self.is_unseen(args[0]) || self.is_unseen(args[1]) => return NOTHING,
            _ if is_number(a) && is_number(b) => return NUMBER,
            _ if is_number(b) => 0,
            _ if is_number(a) => 1,
            // PTX does not say which of two 64-bit arguments is the pointer, and which the offset.
            _ => return moved(self.join(a, b), Interval::UNBOUNDED),
        };
        moved(self.of(args[base]), self.operand_range(value, 1 - base))
    }

    fn difference(&mut self, value: Value) -> Pointer {
        let args = &self.function[value].args;
        let (a, b) = (self.of(args[0]), self.of(args[1]));
        match a.target {
            Target::Object(_) if a.target == b.target => NUMBER,
            _ if self.has_object(b) => {
                self.escape(a);
                self.escape(b)
            }
            Target::Nothing if !self.is_unseen(args[0]) => NUMBER,
            _ => moved(a, self.operand_range(value, 1).negated()),
        }
    }

    /// A computation that is no step within a target. Its result is a number, unless it can rebuild an address.
    fn opaque(&mut self, alu: Alu, value: Value) -> Pointer {
        let inst = &self.function[value];
        let mut carries_address = false;
        for &arg in &inst.args {
            carries_address |= !matches!(self.of(arg).target, Target::Nothing | Target::Number);
            self.escape(self.of(arg));
        }
        let may_be_address = match alu {
            Alu::Window(_) | Alu::Concat { .. } => true,
            Alu::Int(IntOp::And, _) if self.function.constant(inst.args[1]).is_some() => false,
            Alu::Int(
                IntOp::And | IntOp::Or | IntOp::Xor | IntOp::Min | IntOp::Max | IntOp::FieldInsert,
                _,
            ) => carries_address,
            // The high half of a pointer that was taken apart.
            Alu::Int(IntOp::Shl, _) if self.function.constant(inst.args[1]) == Some(32) => true,
            Alu::Int(IntOp::Mul | IntOp::Shl, _) => self.rounds_address(value),
            _ => false,
        };
        if may_be_address && inst.bits == 64 {
            UNKNOWN
        } else {
            NUMBER
        }
    }

    /// Whether a product undoes a division of what may be an address, as in `address / 16 * 16`.
    fn rounds_address(&self, product: Value) -> bool {
        let function = self.function;
        let mut quotient = function[product].args[0];
        if let Some((Alu::Int(IntOp::Add, _), &[base, _])) = function.alu(quotient) {
            quotient = base;
        }
        let Some((Alu::Int(IntOp::Div | IntOp::Shr, _), &[dividend, _])) = function.alu(quotient)
        else {
            return false;
        };
        let scale = |value: Value| match function.alu(value) {
            Some((Alu::Int(IntOp::Shl | IntOp::Shr, _), &[_, by])) => {
                function.constant(by).map(|by| 1 << by.min(63))
            }
            _ => function.constant(function[value].args[1]),
        };
        scale(product) == scale(quotient)
            && !matches!(self.of(dividend).target, Target::Nothing | Target::Number)
    }

    /// A shared address that was made from an integer can name any shared variable.
    fn anywhere_in_shared_memory(&mut self) -> Pointer {
        if !std::mem::replace(&mut self.exposes_shared_memory, true) {
            for (id, object) in (0..).zip(self.objects) {
                if object.space == Space::Shared {
                    self.escape_object(ObjectId(id));
                }
            }
        }
        UNKNOWN
    }

    fn is_clear(&self, pointer: Pointer, bits: i64) -> bool {
        let Target::Object(object) = pointer.target else {
            return false;
        };
        let is_below_alignment = (0..self.objects[object.index()].align.into()).contains(&bits);
        is_below_alignment
            && pointer
                .offset
                .single()
                .is_some_and(|offset| offset & bits == 0)
    }
}

fn moved(base: Pointer, by: Interval) -> Pointer {
    match base.target {
        Target::Nothing => base,
        _ => Pointer {
            offset: base.offset.plus(by),
            ..base
        },
    }
}
