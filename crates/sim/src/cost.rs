//! What counts against a run's budget.
//!
//! Costs are stated on the IR, and never on how the interpreter happens to run it, so tuning the interpreter changes
//! no verdict. Most instructions cost one step for a warp. The others cost about as much more as they take longer.

use syncwise_ir::{
    Alu, Block, Collective, FloatOp, Function, IntOp, Matrix, Op, Space, Special, Terminator, Ty,
};

pub(crate) const STRONG_ACCESS_LANE: u64 = 4;
pub(crate) const ATOMIC_LANE: u64 = 8;
pub(crate) const FENCE_LANE: u64 = 16;
/// For each set of operands that the lanes give.
pub(crate) const MBARRIER_CALL: u64 = 32;
pub(crate) const COPIED_BYTE: u64 = 2;
pub(crate) const BULK_BYTES_PER_STEP: u64 = 16;
pub(crate) const TENSOR_WORDS_PER_STEP: usize = 32;
pub(crate) const PRINTED_BYTE: u64 = 4;

/// What a warp pays to run a block, besides what depends on its lanes and operands.
pub(crate) fn of_block(function: &Function, block: Block) -> u32 {
    let end = match function[block].end {
        Terminator::Jump(target) if target > block => 0,
        _ => 1,
    };
    let costs = function[block]
        .insts
        .iter()
        .map(|&value| of_op(function[value].op));
    costs.fold(end, u32::saturating_add)
}

fn of_op(op: Op) -> u32 {
    match op {
        Op::Special(Special::Clock) => 8,
        Op::Const(_)
        | Op::Address(_)
        | Op::Param { .. }
        | Op::Special(_)
        | Op::Phi
        | Op::Result(_) => 0,
        Op::Alu(alu) => of_arithmetic(alu),
        Op::Load(access) | Op::Store(access) => match access.space {
            Some(Space::Shared) => 1,
            Some(_) => 5,
            None => 16,
        },
        Op::Warp(Collective::Sync)
        | Op::Matrix(Matrix::GroupControl | Matrix::SetRegisters { .. }) => 8,
        Op::Warp(Collective::Shuffle(_)) => 40,
        Op::Warp(_) => 72,
        Op::Matrix(_) => 512,
        Op::Async(_) => 32,
        _ => 8,
    }
}

fn of_arithmetic(alu: Alu) -> u32 {
    use FloatOp::*;
    match alu {
        // These only rename bits.
        Alu::ZeroExtend
        | Alu::Window(_)
        | Alu::Extract {
            offset: 0 | 32,
            bits: 32,
        }
        | Alu::Concat { low_bits: 32 } => 0,
        Alu::Int(IntOp::Div | IntOp::Rem, Ty::U64 | Ty::S64) => 16,
        Alu::Float(Add | Sub | Mul | Fma | Div | Min | Max, Ty::F32, _) => 1,
        Alu::Float(..) | Alu::Convert { .. } => 16,
        _ => 1,
    }
}
