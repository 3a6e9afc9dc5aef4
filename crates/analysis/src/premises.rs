//! What the kernel itself checks of its arguments before it synchronises: `assert(n % 64 == 0)`, the same as a
//! `__builtin_assume`, or an early return. A launch that fails such a test reaches no site, so the proof may rely on it.

use crate::conditions::established;
use syncwise_ir::{Alu, Block, IntOp, Kernel, Op, Relation, Special, Value};

/// A parameter is a multiple of something.
pub(crate) struct Premise {
    pub parameter: Value,
    pub divisor: Divisor,
    /// It was tested as an unsigned number.
    pub is_unsigned: bool,
}

pub(crate) enum Divisor {
    Constant(u64),
    BlockWidth(Value),
}

/// The premises that hold in all of some blocks.
pub(crate) fn premises(kernel: &Kernel, blocks: impl Iterator<Item = Block>) -> Vec<Premise> {
    let cfg = &kernel.cfg;
    let common_dominator = blocks.reduce(|mut above, block| {
        while !cfg.dominates(above, block) {
            above = cfg.immediate_dominator(above);
        }
        above
    });
    let conditions = common_dominator.map(|block| established(kernel, Block::ENTRY, block));
    let comparisons = conditions
        .iter()
        .flatten()
        .filter_map(|condition| condition.comparison(kernel));
    let zeros = comparisons.filter(|&(relation, ty, [_, right])| {
        relation == Relation::EQ && !ty.is_float() && kernel.function.constant(right) == Some(0)
    });
    zeros
        .filter_map(|(.., [left, _])| remainder(kernel, left))
        .collect()
}

fn remainder(kernel: &Kernel, value: Value) -> Option<Premise> {
    let function = &kernel.function;
    let (Alu::Int(op, ty), &[parameter, right]) = function.alu(value)? else {
        return None;
    };
    let divisor = match (op, function[right].op) {
        (IntOp::Rem, Op::Const(divisor @ 2..=0xffff)) => Divisor::Constant(divisor),
        (IntOp::And, Op::Const(bits @ 1..=0xffff)) => Divisor::Constant(1 << bits.trailing_ones()),
        (IntOp::Rem, Op::Special(Special::BlockDim(0))) => Divisor::BlockWidth(right),
        _ => return None,
    };
    let is_word = matches!(function[parameter].op, Op::Param { .. }) && ty.bits() >= 32;
    is_word.then_some(Premise {
        parameter,
        divisor,
        is_unsigned: !ty.is_signed(),
    })
}
