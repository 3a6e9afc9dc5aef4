//! The comparisons that branches establish for the blocks below them.

use crate::{Alu, Block, Cfg, Function, IntOp, Interval, Relation, Terminator, Value};
use cranelift_entity::SecondaryMap;

/// How far a condition is taken apart into the tests that it joins.
const MAX_DEPTH: u32 = 4;
/// Only the nearest guards are tried, or a value that is tested everywhere would cost quadratic time.
const NEAREST: usize = 16;

/// In `block` and below it, a value stands in `relation` to `other`.
#[derive(Clone)]
pub(super) struct Guard {
    block: Block,
    relation: Relation,
    signed: bool,
    pub other: Value,
}

pub(super) struct Guards {
    /// Sorted by the value that is tested.
    all: Vec<(Value, Guard)>,
    /// Where each value's guards start and end.
    places: SecondaryMap<Value, [u32; 2]>,
}

impl Guards {
    pub fn new(function: &Function) -> Guards {
        let mut guards = Guards {
            all: Vec::new(),
            places: SecondaryMap::new(),
        };
        for block in function.blocks.values() {
            if let Terminator::Branch(condition, [yes, no]) = block.end {
                guards.learn(function, condition, true, yes, MAX_DEPTH);
                guards.learn(function, condition, false, no, MAX_DEPTH);
            }
        }
        guards.all.sort_by_key(|&(value, _)| value);
        let mut start = 0;
        for of_value in guards.all.chunk_by(|a, b| a.0 == b.0) {
            let end = start + of_value.len() as u32;
            guards.places[of_value[0].0] = [start, end];
            start = end;
        }
        guards
    }

    fn learn(
        &mut self,
        function: &Function,
        condition: Value,
        holds: bool,
        block: Block,
        depth: u32,
    ) {
        let implies_both = if holds { IntOp::And } else { IntOp::Or };
        match function.alu(condition) {
            Some((Alu::Compare(relation, ty, _), &[left, right]))
                if !ty.is_float() && (ty.bits() >= 32 || !ty.is_signed()) =>
            {
                let relation = if holds {
                    relation
                } else {
                    relation.negated(ty)
                };
                for (value, relation, other) in
                    [(left, relation, right), (right, relation.swapped(), left)]
                {
                    if function.constant(value).is_none() {
                        let guard = Guard {
                            block,
                            relation,
                            signed: ty.is_signed(),
                            other,
                        };
                        self.all.push((value, guard));
                    }
                }
            }
            Some((Alu::Int(op, _), args)) if op == implies_both && depth > 0 => {
                for &arg in args {
                    self.learn(function, arg, holds, block, depth - 1);
                }
            }
            _ => {}
        }
    }

    #[inline]
    pub fn is_tested(&self, value: Value) -> bool {
        self.places[value][1] > 0
    }

    pub fn holding(&self, cfg: &Cfg, value: Value, block: Block) -> impl Iterator<Item = &Guard> {
        let [start, end] = self.places[value];
        let guards = &self.all[start as usize..end as usize];
        // The list is only roughly in the order of blocks.
        let end = guards
            .len()
            .min(guards.partition_point(|(_, guard)| guard.block <= block) + 4);
        let nearest = &guards[end.saturating_sub(NEAREST)..end];
        nearest
            .iter()
            .map(|(_, guard)| guard)
            .filter(move |guard| cfg.dominates(guard.block, block))
    }
}

impl Guard {
    pub fn narrow(&self, range: Interval, other: Interval) -> Interval {
        let floor = if self.signed { i64::MIN } else { 0 };
        let is_ordered = self.signed || (other.low >= 0 && range.low >= 0);
        range.within(match self.relation {
            Relation::EQ => other,
            Relation::LT if other.low >= floor => {
                Interval::new(floor, other.high.saturating_sub(1))
            }
            Relation::LE if other.low >= floor => Interval::new(floor, other.high),
            Relation::GT if is_ordered => Interval::new(other.low.saturating_add(1), i64::MAX),
            Relation::GE if is_ordered => Interval::new(other.low, i64::MAX),
            Relation::NE if other.single() == Some(range.low) => {
                Interval::new(range.low.saturating_add(1), i64::MAX)
            }
            _ => range,
        })
    }
}
