//! The interval of each integer value, narrowed by the branches that guard its use.
//!
//! Words of 32 and 64 bits are read as signed, narrower ones as unsigned. A small step is assumed not to overflow.

use crate::{
    Alu, Block, Cfg, Function, IntOp, Op, Relation, Special, Terminator, Ty, Value, mask, signed,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const SMALL_STEP: i64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Interval {
    pub low: i64,
    pub high: i64,
}

impl Interval {
    pub const fn new(low: i64, high: i64) -> Interval {
        Interval { low, high }
    }

    pub const fn exactly(value: i64) -> Interval {
        Interval::new(value, value)
    }

    pub const fn all(bits: u8) -> Interval {
        match bits {
            0 => Interval::exactly(0),
            1..32 => Interval::new(0, mask(bits) as i64),
            _ => Interval::new(i64::MIN >> (64 - bits), i64::MAX >> (64 - bits)),
        }
    }

    pub fn single(self) -> Option<i64> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn hull(self, other: Interval) -> Interval {
        Interval::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// An empty overlap means dead code, where either answer will do.
    pub fn within(self, other: Interval) -> Interval {
        if self.overlaps(other) {
            Interval::new(self.low.max(other.low), self.high.min(other.high))
        } else {
            self
        }
    }

    pub fn overlaps(self, other: Interval) -> bool {
        self.low <= other.high && other.low <= self.high
    }

    pub fn covers(self, other: Interval) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    pub fn plus(self, other: Interval) -> Interval {
        Interval::new(
            self.low.saturating_add(other.low),
            self.high.saturating_add(other.high),
        )
    }

    pub fn times(self, other: Interval) -> Interval {
        let corners = [self.low, self.high]
            .map(|x| [other.low, other.high].map(|y| Interval::exactly(x.saturating_mul(y))));
        corners
            .into_iter()
            .flatten()
            .reduce(Interval::hull)
            .unwrap_or(self)
    }

    pub fn negated(self) -> Interval {
        self.times(Interval::exactly(-1))
    }

    fn is_small(self) -> bool {
        Interval::new(-SMALL_STEP, SMALL_STEP).covers(self)
    }
}

/// In `block` and below it, a value stands in `relation` to `other`.
struct Guard {
    block: Block,
    relation: Relation,
    signed: bool,
    other: Value,
}

pub struct Ranges {
    intervals: Vec<Interval>,
    guards: FxHashMap<Value, SmallVec<[Guard; 2]>>,
}

fn hardware_limit(special: Special) -> Option<Interval> {
    use Special::*;
    let (low, high) = match special {
        ThreadIdx(axis) => (0, if axis == 2 { 63 } else { 1023 }),
        BlockDim(axis) => (1, if axis == 2 { 64 } else { 1024 }),
        BlockIdx(axis) | ClusterIdx(axis) => (0, if axis == 0 { i32::MAX - 1 } else { 65534 }),
        GridDim(axis) | ClusterCount(axis) => (1, if axis == 0 { i32::MAX } else { 65535 }),
        BlockInCluster(_) | ClusterRank => (0, 15),
        ClusterDim(_) | ClusterSize => (1, 16),
        Lane => (0, 31),
        Warp => (0, 63),
        _ => return None,
    };
    Some(Interval::new(low.into(), high.into()))
}

impl Ranges {
    /// Works out `values`, which are in layout order and include their own operands.
    /// `given` may bound a special register or a parameter.
    pub fn new(
        function: &Function,
        cfg: &Cfg,
        values: &[Value],
        given: &dyn Fn(Op) -> Option<Interval>,
    ) -> Ranges {
        let mut ranges = Ranges {
            intervals: function
                .insts
                .values()
                .map(|inst| Interval::all(inst.bits))
                .collect(),
            guards: FxHashMap::default(),
        };
        for block in function.blocks.values() {
            if let Terminator::Branch(condition, [yes, no]) = block.end {
                ranges.learn(function, condition, true, yes, 4);
                ranges.learn(function, condition, false, no, 4);
            }
        }
        let mut pass = 0;
        while ranges.sweep(function, cfg, values, given, Some(pass)) {
            pass += 1;
        }
        ranges.sweep(function, cfg, values, given, None);
        ranges
    }

    fn learn(
        &mut self,
        function: &Function,
        condition: Value,
        holds: bool,
        block: Block,
        depth: u32,
    ) {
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
                        self.guards.entry(value).or_default().push(Guard {
                            block,
                            relation,
                            signed: ty.is_signed(),
                            other,
                        });
                    }
                }
            }
            Some((Alu::Int(op, _), args))
                if depth > 0 && op == if holds { IntOp::And } else { IntOp::Or } =>
            {
                args.iter()
                    .for_each(|&arg| self.learn(function, arg, holds, block, depth - 1));
            }
            _ => {}
        }
    }

    pub fn of(&self, value: Value) -> Interval {
        self.intervals[value.index()]
    }

    pub fn at(&self, cfg: &Cfg, value: Value, block: Block) -> Interval {
        let guards = self.guards.get(&value).into_iter().flat_map(|guards| {
            // Only the nearest few, or a value that is tested everywhere would cost quadratic time.
            let before = guards
                .len()
                .min(guards.partition_point(|guard| guard.block <= block) + 4);
            &guards[before.saturating_sub(16)..before]
        });
        guards
            .filter(|guard| cfg.dominates(guard.block, block))
            .fold(self.of(value), |range, guard| {
                let other = self.of(guard.other);
                let floor = if guard.signed { i64::MIN } else { 0 };
                let is_ordered = guard.signed || (other.low >= 0 && range.low >= 0);
                range.within(match guard.relation {
                    Relation::EQ => other,
                    Relation::LT if other.low >= floor => {
                        Interval::new(floor, other.high.saturating_sub(1))
                    }
                    Relation::LE if other.low >= floor => Interval::new(floor, other.high),
                    Relation::GT if is_ordered => {
                        Interval::new(other.low.saturating_add(1), i64::MAX)
                    }
                    Relation::GE if is_ordered => Interval::new(other.low, i64::MAX),
                    Relation::NE if other.single() == Some(range.low) => {
                        Interval::new(range.low.saturating_add(1), i64::MAX)
                    }
                    _ => range,
                })
            })
    }

    /// Widens a loop's phis on each pass, and narrows them once when there is no pass number. Says whether to go on.
    fn sweep(
        &mut self,
        function: &Function,
        cfg: &Cfg,
        values: &[Value],
        given: &dyn Fn(Op) -> Option<Interval>,
        pass: Option<u32>,
    ) -> bool {
        let mut again = false;
        for &value in values {
            let inst = &function[value];
            let all = Interval::all(inst.bits);
            let range = match inst.op {
                Op::Const(bits) => Interval::exactly(if inst.bits < 32 {
                    bits as i64
                } else {
                    signed(bits, inst.bits)
                }),
                Op::Special(special) => given(inst.op).or(hardware_limit(special)).unwrap_or(all),
                Op::Param { .. } => given(inst.op).map_or(all, |bounds| all.within(bounds)),
                Op::Alu(alu) => {
                    let mut args = [all; 4];
                    args.iter_mut()
                        .zip(&inst.args)
                        .for_each(|(range, &arg)| *range = self.at(cfg, arg, inst.block));
                    transfer(alu, args, all)
                        .filter(|&range| all.covers(range))
                        .unwrap_or(all)
                }
                Op::Phi => {
                    let is_header = cfg.loop_headed_by(inst.block).is_some();
                    let known = if is_header && pass == Some(0) {
                        1
                    } else {
                        inst.args.len()
                    };
                    let incoming = inst.args[..known]
                        .iter()
                        .zip(&function[inst.block].preds)
                        .map(|(&arg, &pred)| self.at(cfg, arg, pred));
                    let (new, old) = (
                        incoming.reduce(Interval::hull).unwrap_or(all),
                        self.of(value),
                    );
                    match pass {
                        Some(0) if is_header => {
                            again = true;
                            new
                        }
                        Some(pass) if is_header => {
                            again |= !old.covers(new);
                            let low = if new.low >= old.low {
                                old.low
                            } else if new.low >= 0 {
                                0
                            } else {
                                all.low
                            };
                            if pass > 16 {
                                all
                            } else {
                                Interval::new(
                                    low,
                                    if new.high > old.high {
                                        all.high
                                    } else {
                                        old.high
                                    },
                                )
                            }
                        }
                        _ => new,
                    }
                }
                _ => all,
            };
            self.intervals[value.index()] = range;
        }
        again
    }
}

fn transfer(alu: Alu, [a, b, c, _]: [Interval; 4], all: Interval) -> Option<Interval> {
    let stepped = |sum: Interval| {
        if all.low < 0 && (a.is_small() || b.is_small()) {
            sum.within(all)
        } else {
            sum
        }
    };
    let exact = |range: Interval| (range.low > i64::MIN && range.high < i64::MAX).then_some(range);
    match alu {
        Alu::Select => Some(b.hull(c)),
        Alu::ZeroExtend if a.low < 0 => Some(Interval::new(0, all.high)),
        Alu::ZeroExtend | Alu::Extract { offset: 0, .. } => Some(a),
        Alu::SignExtend { from, .. } if from >= 32 || a.high < 1 << (from - 1) => Some(a),
        Alu::Compare(relation, ty, _) if !ty.is_float() => {
            let is_ordered = if ty.is_signed() {
                ty.bits() >= 32
            } else {
                a.low >= 0 && b.low >= 0
            };
            let possible = u8::from(a.low < b.high)
                | u8::from(a.overlaps(b)) << 1
                | u8::from(a.high > b.low) << 2;
            is_ordered.then(|| {
                Interval::new(
                    (possible & !relation.0 == 0).into(),
                    (possible & relation.0 != 0).into(),
                )
            })
        }
        Alu::Int(op, ty) if ty.bits() >= 32 || !ty.is_signed() => {
            let natural = a.low >= 0 && b.low >= 0;
            let shift = || Interval::new(0, 62).covers(b).then_some(b);
            match op {
                IntOp::Add if a.is_small() || b.is_small() => Some(stepped(a.plus(b))),
                IntOp::Add => exact(a.plus(b)),
                IntOp::Sub if b.is_small() => Some(stepped(a.plus(b.negated()))),
                IntOp::Sub => exact(a.plus(b.negated())),
                IntOp::Mul => exact(a.times(b)),
                IntOp::Shl => {
                    shift().and_then(|by| exact(a.times(Interval::new(1 << by.low, 1 << by.high))))
                }
                IntOp::Shr if ty.is_signed() || a.low >= 0 => shift().map(|by| {
                    Interval::new(a.low >> by.low, a.high >> by.low)
                        .hull(Interval::new(a.low >> by.high, a.high >> by.high))
                }),
                IntOp::Shr => shift()
                    .filter(|by| by.low > 0)
                    .map(|by| Interval::new(0, (mask(ty.bits()) >> by.low) as i64)),
                IntOp::Div if b.low > 0 && (ty.is_signed() || natural) => Some(
                    Interval::new(a.low / b.low, a.high / b.low)
                        .hull(Interval::new(a.low / b.high, a.high / b.high)),
                ),
                IntOp::Rem if b.low > 0 && a.low >= 0 => {
                    Some(Interval::new(0, a.high.min(b.high - 1)))
                }
                IntOp::Rem if b.low > 0 => Some(Interval::new(
                    if ty.is_signed() { 1 - b.high } else { 0 },
                    b.high - 1,
                )),
                IntOp::Min if ty.is_signed() || natural => {
                    Some(Interval::new(a.low.min(b.low), a.high.min(b.high)))
                }
                IntOp::Max if ty.is_signed() || natural => {
                    Some(Interval::new(a.low.max(b.low), a.high.max(b.high)))
                }
                IntOp::And if ty == Ty::Pred => Some(Interval::new(a.low & b.low, a.high & b.high)),
                IntOp::Or if ty == Ty::Pred => Some(Interval::new(a.low | b.low, a.high | b.high)),
                IntOp::And | IntOp::Min => [a, b]
                    .iter()
                    .filter(|side| side.low >= 0)
                    .map(|side| side.high)
                    .min()
                    .map(|high| Interval::new(0, high)),
                IntOp::Or | IntOp::Xor if natural => Some(Interval::new(
                    0,
                    i64::MAX >> ((a.high | b.high | 1).leading_zeros() - 1),
                )),
                IntOp::CountOnes | IntOp::LeadingZeros => Some(Interval::new(0, ty.bits().into())),
                _ => None,
            }
        }
        _ => None,
    }
}
