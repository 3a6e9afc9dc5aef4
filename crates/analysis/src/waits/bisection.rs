//! Binary searches. Whatever they read, each iteration narrows their interval.

use super::Subject;
use syncwise_ir::{Alu, Function, IntOp, Op, Relation, Value, signed};

/// Where one end of the interval goes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Stays,
    /// To this distance from the midpoint.
    Middle(i64),
}

struct Search<'f> {
    function: &'f Function,
    low: Value,
    high: Value,
}

impl Subject<'_> {
    pub(super) fn bisects(&self) -> bool {
        let function = &self.kernel.function;
        let is_carried = |value: Value| {
            function[value].op == Op::Phi && function[value].block == self.this.header
        };
        self.staying_comparisons().any(|(low, relation, high, ty)| {
            let may_be_single = relation == Relation::LE && ty.is_signed();
            if !(relation == Relation::LT || may_be_single)
                || ty.is_float()
                || !is_carried(low)
                || !is_carried(high)
            {
                return false;
            }
            let search = Search {
                function,
                low,
                high,
            };
            let ways = search.ways(function[low].args[1], function[high].args[1]);
            ways.into_iter().all(|(next_low, next_high)| {
                match (search.end(next_low, low), search.end(next_high, high)) {
                    (Some(End::Middle(1)), Some(End::Stays))
                    | (Some(End::Stays), Some(End::Middle(-1))) => true,
                    // The midpoint is rounded down, so it lies below `high` unless the ends are equal.
                    (Some(End::Stays), Some(End::Middle(0))) => !may_be_single,
                    _ => false,
                }
            })
        })
    }
}

impl Search<'_> {
    /// The pairs of values that the two ends can take together.
    fn ways(&self, low: Value, high: Value) -> Vec<(Value, Value)> {
        let (a, b) = (&self.function[low], &self.function[high]);
        let skipped = match a.op {
            Op::Alu(Alu::Select) if a.op == b.op && a.args[0] == b.args[0] => 1,
            Op::Phi
                if a.op == b.op
                    && a.block == b.block
                    && a.args.iter().all(|&arg| arg < low)
                    && low != self.low =>
            {
                0
            }
            _ => return vec![(low, high)],
        };
        let pairs = a.args.iter().zip(&b.args).skip(skipped);
        pairs
            .flat_map(|(&low, &high)| self.ways(low, high))
            .collect()
    }

    fn end(&self, next: Value, current: Value) -> Option<End> {
        if next == current {
            return Some(End::Stays);
        }
        if self.is_midpoint(next) {
            return Some(End::Middle(0));
        }
        let (Alu::Int(IntOp::Add, ty), &[base, by]) = self.function.alu(next)? else {
            return None;
        };
        self.is_midpoint(base)
            .then_some(End::Middle(signed(self.function.constant(by)?, ty.bits())))
    }

    /// `(low + high) / 2` or `low + (high - low) / 2`.
    fn is_midpoint(&self, value: Value) -> bool {
        let is_half_of = |half: Value, op: IntOp, operands: [Value; 2]| {
            self.halved(half)
                .is_some_and(|whole| self.operands(whole, op) == Some(operands))
        };
        let is_half_span = |half: Value| is_half_of(half, IntOp::Sub, [self.high, self.low]);
        match self.operands(value, IntOp::Add) {
            Some([a, b]) => {
                (a == self.low && is_half_span(b)) || (b == self.low && is_half_span(a))
            }
            None => {
                is_half_of(value, IntOp::Add, [self.low, self.high])
                    || is_half_of(value, IntOp::Add, [self.high, self.low])
            }
        }
    }

    fn halved(&self, value: Value) -> Option<Value> {
        let by = |op: IntOp, constant: u64| {
            self.operands(value, op)
                .filter(|&[_, by]| self.function.constant(by) == Some(constant))
        };
        by(IntOp::Shr, 1)
            .or(by(IntOp::Div, 2))
            .map(|[whole, _]| whole)
    }

    fn operands(&self, value: Value, op: IntOp) -> Option<[Value; 2]> {
        match self.function.alu(value)? {
            (Alu::Int(found, _), &[a, b]) if found == op => Some([a, b]),
            _ => None,
        }
    }
}
