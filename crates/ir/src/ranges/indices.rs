//! Index arithmetic over the launch's own registers: the only values that are assumed to fit a signed word.
//!
//! An index is made of thread and block indices, extents and constants, or counts a loop from one index in steps of another.
//! It must also be small on a small launch. One that is not, such as a hash of `blockIdx.x`, wraps on purpose.

use super::guards::Guards;
use crate::{Alu, Cfg, Function, IntOp, Op, Special, Value, signed};
use cranelift_entity::SecondaryMap;

/// No index is this large on a small launch.
const LIMIT: u64 = 1 << 24;
/// The blocks along an axis of a small grid, and the iterations of a short loop.
const FEW: u64 = 4;
const SMALL_BLOCK: [u64; 3] = [128, 4, 2];
/// How far a loop's step is followed, since it is computed after the counter that it moves.
const STEP_DEPTH: u32 = 6;

#[derive(Clone, Copy)]
struct Index {
    /// About how large it is on a small launch.
    size: u64,
    /// Read as unsigned, it would then be huge.
    may_be_negative: bool,
}

impl Index {
    const fn natural(size: u64) -> Index {
        Index {
            size,
            may_be_negative: false,
        }
    }

    fn with(self, other: Index, size: u64) -> Index {
        Index {
            size,
            may_be_negative: self.may_be_negative || other.may_be_negative,
        }
    }

    fn or(self, other: Index) -> Index {
        self.with(other, self.size.max(other.size))
    }
}

pub(super) struct Indices(SecondaryMap<Value, Option<Index>>);

impl Indices {
    pub fn new(function: &Function, cfg: &Cfg, values: &[Value], guards: &Guards) -> Indices {
        let mut indices = Indices(SecondaryMap::with_capacity(function.insts.len()));
        for &value in values {
            let inst = &function[value];
            let index = if inst.op == Op::Phi && cfg.loop_headed_by(inst.block).is_some() {
                indices.counter(function, value, guards)
            } else {
                computed(function, value, &|arg| indices.0[arg])
            };
            indices.0[value] = index.filter(|index| index.size < LIMIT);
        }
        indices
    }

    pub fn contains(&self, value: Value) -> bool {
        self.0[value].is_some()
    }

    /// A sum that no branch tests counts nothing, and may be meant to wrap.
    fn counter(&self, function: &Function, phi: Value, guards: &Guards) -> Option<Index> {
        let &[start, next] = &function[phi].args[..] else {
            return None;
        };
        let (step, subtracts) = match function.alu(next)? {
            (Alu::Int(op @ (IntOp::Add | IntOp::Sub), _), &[base, step]) if base == phi => {
                (step, op == IntOp::Sub)
            }
            (Alu::Int(IntOp::Add, _), &[step, base]) if base == phi => (step, false),
            _ => return None,
        };
        (guards.is_tested(phi) || guards.is_tested(next)).then_some(())?;
        let (start, mut step) = (self.0[start]?, self.step(function, step, STEP_DEPTH)?);
        step.may_be_negative |= subtracts;
        Some(start.with(step, start.size + FEW * step.size))
    }

    fn step(&self, function: &Function, step: Value, depth: u32) -> Option<Index> {
        if self.contains(step) || depth == 0 || function[step].op == Op::Phi {
            return self.0[step];
        }
        computed(function, step, &|arg| self.step(function, arg, depth - 1))
            .filter(|index| index.size < LIMIT)
    }
}

/// An instruction's result if it is index arithmetic, given the indices among its operands.
fn computed(
    function: &Function,
    value: Value,
    index_of: &dyn Fn(Value) -> Option<Index>,
) -> Option<Index> {
    let inst = &function[value];
    let arg = |place: usize| index_of(inst.args[place]);
    let any_of = |args: &[Value]| {
        args.iter()
            .try_fold(Index::natural(0), |all, &arg| Some(all.or(index_of(arg)?)))
    };
    if inst.bits < 32 {
        return None;
    }
    match inst.op {
        Op::Const(bits) => {
            let number = signed(bits, inst.bits);
            Some(Index {
                size: number.unsigned_abs(),
                may_be_negative: number < 0,
            })
        }
        Op::Special(Special::ThreadIdx(axis) | Special::BlockDim(axis)) => {
            Some(Index::natural(SMALL_BLOCK[usize::from(axis)]))
        }
        Op::Special(Special::Lane | Special::Warp) => Some(Index::natural(32)),
        Op::Special(special) => super::hardware_limit(special).map(|_| Index::natural(FEW)),
        Op::Phi => any_of(&inst.args),
        Op::Alu(Alu::Select) => any_of(&inst.args[1..]),
        Op::Alu(Alu::SignExtend { .. } | Alu::Extract { offset: 0, .. }) => arg(0),
        Op::Alu(Alu::ZeroExtend) => arg(0).filter(|index| !index.may_be_negative),
        Op::Alu(Alu::Int(IntOp::Shl, _)) => {
            let (index, distance) = (arg(0)?, function.constant(inst.args[1])?);
            Some(Index {
                size: index.size.max(1) << distance.min(32),
                ..index
            })
        }
        Op::Alu(Alu::Int(op, ty)) if inst.args.len() == 2 => {
            binary(op, ty.is_signed(), arg(0)?, arg(1)?)
        }
        _ => None,
    }
}

fn binary(op: IntOp, signed: bool, a: Index, b: Index) -> Option<Index> {
    let either = a.or(b);
    match op {
        IntOp::Add => Some(a.with(b, a.size + b.size)),
        IntOp::Sub => Some(Index {
            size: a.size + b.size,
            may_be_negative: true,
        }),
        IntOp::Mul => Some(a.with(b, a.size * b.size)),
        IntOp::And => Some(Index {
            may_be_negative: a.may_be_negative && b.may_be_negative,
            ..either
        }),
        IntOp::Or => Some(either),
        IntOp::Div | IntOp::Rem | IntOp::Shr | IntOp::Min | IntOp::Max => {
            (signed || !either.may_be_negative).then_some(either)
        }
        _ => None,
    }
}
