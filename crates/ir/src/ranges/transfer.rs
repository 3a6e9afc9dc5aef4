//! The interval of an operation's result, given those of its operands.

use crate::{Alu, IntOp, Interval, Relation, Ty, mask};

/// For an operation that can wrap, its mathematical result.
pub(super) fn unwrapped(alu: Alu, [a, b, _]: [Interval; 3]) -> Option<Interval> {
    match alu {
        Alu::Extract { offset: 0, .. } => Some(a),
        Alu::Int(IntOp::Add, _) => Some(a.plus(b)),
        Alu::Int(IntOp::Sub, _) => Some(a.plus(b.negated())),
        Alu::Int(IntOp::Mul, _) => Some(a.times(b)),
        Alu::Int(IntOp::Shl, _) if is_distance(b) => {
            Some(a.times(Interval::new(1 << b.low, 1 << b.high)))
        }
        _ => None,
    }
}

/// For any other operation, an interval that holds its result.
pub(super) fn bounded(alu: Alu, [a, b, c]: [Interval; 3], all: Interval) -> Option<Interval> {
    match alu {
        Alu::Select => Some(b.hull(c)),
        Alu::ZeroExtend if a.low < 0 => Some(Interval::new(0, all.high)),
        Alu::ZeroExtend => Some(a),
        Alu::SignExtend { from, .. } if from >= 32 || a.high < 1 << (from - 1) => Some(a),
        Alu::Compare(relation, ty, _) if !ty.is_float() => comparison(relation, ty, a, b),
        // A narrow value is read as unsigned here, which a signed operation would not do.
        Alu::Int(op, ty) if ty.bits() >= 32 || !ty.is_signed() => integer(op, ty, a, b),
        _ => None,
    }
}

fn is_distance(range: Interval) -> bool {
    Interval::new(0, 62).covers(range)
}

fn comparison(relation: Relation, ty: Ty, a: Interval, b: Interval) -> Option<Interval> {
    let is_ordered = if ty.is_signed() {
        ty.bits() >= 32
    } else {
        a.low >= 0 && b.low >= 0
    };
    let possible =
        u8::from(a.low < b.high) | u8::from(a.overlaps(b)) << 1 | u8::from(a.high > b.low) << 2;
    let (must_hold, may_hold) = (possible & !relation.0 == 0, possible & relation.0 != 0);
    is_ordered.then(|| Interval::new(must_hold.into(), may_hold.into()))
}

fn integer(op: IntOp, ty: Ty, a: Interval, b: Interval) -> Option<Interval> {
    let are_natural = a.low >= 0 && b.low >= 0;
    let reads_as_signed = ty.is_signed() || are_natural;
    let for_each_end = |apply: fn(i64, i64) -> i64| {
        let by = |end: i64| Interval::new(apply(a.low, end), apply(a.high, end));
        by(b.low).hull(by(b.high))
    };
    Some(match op {
        IntOp::Shr if is_distance(b) && reads_as_signed => for_each_end(|x, by| x >> by),
        IntOp::Shr if is_distance(b) && b.low > 0 => {
            Interval::new(0, (mask(ty.bits()) >> b.low) as i64)
        }
        IntOp::Div if b.low > 0 && reads_as_signed => for_each_end(|x, by| x / by),
        IntOp::Div if b.low > 1 => Interval::new(0, (mask(ty.bits()) / b.low as u64) as i64),
        IntOp::Rem if b.low > 0 && a.low >= 0 => Interval::new(0, a.high.min(b.high - 1)),
        IntOp::Rem if b.low > 0 => {
            Interval::new(if ty.is_signed() { 1 - b.high } else { 0 }, b.high - 1)
        }
        IntOp::Min if reads_as_signed => Interval::new(a.low.min(b.low), a.high.min(b.high)),
        IntOp::Max if reads_as_signed => Interval::new(a.low.max(b.low), a.high.max(b.high)),
        IntOp::And if ty == Ty::Pred => Interval::new(a.low & b.low, a.high & b.high),
        IntOp::Or if ty == Ty::Pred => Interval::new(a.low | b.low, a.high | b.high),
        IntOp::And | IntOp::Min => {
            let natural = [a, b].into_iter().filter(|side| side.low >= 0);
            Interval::new(0, natural.map(|side| side.high).min()?)
        }
        IntOp::Or | IntOp::Xor if are_natural => {
            Interval::new(0, i64::MAX >> ((a.high | b.high | 1).leading_zeros() - 1))
        }
        IntOp::CountOnes | IntOp::LeadingZeros => Interval::new(0, ty.bits().into()),
        _ => return None,
    })
}
