//! The interval of each integer value, narrowed by the branches that guard its use.
//!
//! Words of 32 and 64 bits are read as signed, narrower ones as unsigned. All arithmetic may wrap, except on [`indices`].

mod guards;
mod indices;
mod transfer;

use crate::{Alu, Block, Cfg, Function, Interval, Op, Special, Value, signed};
use cranelift_entity::{PrimaryMap, SecondaryMap};
use guards::Guards;
use indices::Indices;

/// After this many passes, a loop's phi that still grows is given every value.
const MAX_WIDENINGS: u32 = 16;

pub struct Ranges {
    intervals: PrimaryMap<Value, Interval>,
    cannot_wrap: SecondaryMap<Value, bool>,
    guards: Guards,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    /// A loop's phis have their starting values.
    First,
    Widening(u32),
    Narrowing,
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
        DynamicSharedBytes | ReservedShared | GridWorkspace { .. } | Clock => return None,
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
        given: &dyn Fn(Value) -> Option<Interval>,
    ) -> Ranges {
        let guards = Guards::new(function);
        let mut solver = Solver {
            function,
            cfg,
            given,
            indices: Indices::new(function, cfg, values, &guards),
            ranges: Ranges {
                intervals: function
                    .insts
                    .values()
                    .map(|inst| Interval::all(inst.bits))
                    .collect(),
                cannot_wrap: SecondaryMap::with_capacity(function.insts.len()),
                guards,
            },
            is_growing: false,
        };
        solver.sweep(values, Pass::First);
        if !solver.is_growing {
            return solver.ranges;
        }
        let mut count = 0;
        while std::mem::take(&mut solver.is_growing) {
            count += 1;
            solver.sweep(values, Pass::Widening(count));
        }
        solver.sweep(values, Pass::Narrowing);
        solver.ranges
    }

    #[inline]
    pub fn of(&self, value: Value) -> Interval {
        self.intervals[value]
    }

    #[inline]
    pub fn at(&self, cfg: &Cfg, value: Value, block: Block) -> Interval {
        match self.guards.is_tested(value) {
            true => self.narrowed(cfg, value, block),
            false => self.of(value),
        }
    }

    fn narrowed(&self, cfg: &Cfg, value: Value, block: Block) -> Interval {
        let mut range = self.of(value);
        for guard in self.guards.holding(cfg, value, block) {
            range = guard.narrow(range, self.of(guard.other));
        }
        range
    }

    /// Whether a sum, product, left shift or truncation gives the mathematical result on its operands.
    #[inline]
    pub fn cannot_wrap(&self, value: Value) -> bool {
        self.cannot_wrap[value]
    }
}

struct Solver<'f> {
    function: &'f Function,
    cfg: &'f Cfg,
    given: &'f dyn Fn(Value) -> Option<Interval>,
    indices: Indices,
    ranges: Ranges,
    is_growing: bool,
}

impl Solver<'_> {
    fn sweep(&mut self, values: &[Value], pass: Pass) {
        for &value in values {
            let inst = &self.function[value];
            let all = Interval::all(inst.bits);
            self.ranges.intervals[value] = match inst.op {
                Op::Const(bits) if inst.bits < 32 => Interval::exactly(bits as i64),
                Op::Const(bits) => Interval::exactly(signed(bits, inst.bits)),
                Op::Special(special) => (self.given)(value)
                    .or(hardware_limit(special))
                    .unwrap_or(all),
                Op::Param { .. } => (self.given)(value).map_or(all, |bounds| all.within(bounds)),
                Op::Alu(alu) => self.computed(value, alu),
                Op::Phi if self.cfg.loop_headed_by(inst.block).is_some() => {
                    self.carried(value, pass)
                }
                Op::Phi => self.incoming(value, inst.args.len()),
                _ => all,
            };
        }
    }

    fn computed(&mut self, value: Value, alu: Alu) -> Interval {
        let inst = &self.function[value];
        let all = Interval::all(inst.bits);
        let mut args = [all; 3];
        for (range, &arg) in args.iter_mut().zip(&inst.args) {
            *range = self.ranges.at(self.cfg, arg, inst.block);
        }
        let Some(exact) = transfer::unwrapped(alu, args) else {
            self.ranges.cannot_wrap[value] = false;
            return transfer::bounded(alu, args, all)
                .filter(|&range| all.covers(range))
                .unwrap_or(all);
        };
        let cannot_wrap = exact.fits(inst.bits) || self.indices.contains(value);
        self.ranges.cannot_wrap[value] = cannot_wrap;
        if cannot_wrap { all.within(exact) } else { all }
    }

    /// What the first `count` predecessors bring to a phi.
    fn incoming(&self, phi: Value, count: usize) -> Interval {
        let inst = &self.function[phi];
        let ways = inst.args[..count]
            .iter()
            .zip(&self.function[inst.block].preds);
        let ranges = ways.map(|(&arg, &pred)| self.ranges.at(self.cfg, arg, pred));
        ranges
            .reduce(Interval::hull)
            .unwrap_or(Interval::all(inst.bits))
    }

    fn carried(&mut self, phi: Value, pass: Pass) -> Interval {
        let inst = &self.function[phi];
        let count = match pass {
            Pass::First => {
                self.is_growing = true;
                return self.incoming(phi, 1);
            }
            Pass::Narrowing => return self.incoming(phi, inst.args.len()),
            Pass::Widening(count) => count,
        };
        let (old, new) = (self.ranges.of(phi), self.incoming(phi, inst.args.len()));
        let all = Interval::all(inst.bits);
        self.is_growing |= !old.covers(new);
        if count > MAX_WIDENINGS {
            return all;
        }
        let low = match new.low {
            low if low >= old.low => old.low,
            0.. => 0,
            -1 => -1,
            _ => all.low,
        };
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
