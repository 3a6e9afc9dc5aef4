//! Turns `address & 0xfeffffff` into the `mapa` that it stands for.
//!
//! On a GPU a shared address holds its block's rank from bit 24 on, and code for pairs of blocks clears that bit to name
//! the first block's mbarrier. Here a block's own addresses hold no rank, so the bare mask would change nothing.

use crate::memory::RANK_SHIFT;
use crate::{Alu, Collective, Function, IntOp, Op, Space, Special, Ty, Value};
use rustc_hash::FxHashSet;

/// The bits of an offset that such a mask keeps. It may also align the address.
const OFFSET_BITS: u64 = 0x00ff_ff00;
/// A cluster has at most 16 blocks.
const BEYOND_RANK: u64 = 0xf000_0000;

/// Says whether anything changed. If so, the function must be simplified again.
pub(crate) fn map_masked_addresses(function: &mut Function) -> bool {
    let mut barriers = Vec::new();
    for inst in function.values().map(|value| &function[value]) {
        let operand = matches!(inst.op, Op::Mbarrier(_)).then_some(0);
        barriers.extend(
            operand
                .or(inst.op.signalled_mbarrier())
                .map(|place| inst.args[place]),
        );
    }
    let mut masked = sources(function, barriers);
    masked.retain(|&value| rank_mask(function, value).is_some());
    for &value in &masked {
        rewrite(function, value);
    }
    !masked.is_empty()
}

/// The values that addresses are made of, themselves included.
fn sources(function: &Function, mut open: Vec<Value>) -> Vec<Value> {
    let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
    while let Some(value) = open.pop() {
        if !seen.insert(value) {
            continue;
        }
        found.push(value);
        if matches!(
            function[value].op,
            Op::Phi
                | Op::Result(0)
                | Op::Warp(Collective::Shuffle(_))
                | Op::Alu(
                    Alu::Window(_)
                        | Alu::Select
                        | Alu::ZeroExtend
                        | Alu::SignExtend { .. }
                        | Alu::Extract { offset: 0, .. }
                        | Alu::Int(IntOp::Add | IntOp::And, _)
                )
        ) {
            open.extend(&function[value].args);
        }
    }
    found
}

/// The address and the mask, if a value clears some bits of a rank.
fn rank_mask(function: &Function, value: Value) -> Option<(Value, u64)> {
    let (Alu::Int(IntOp::And, Ty::U32 | Ty::S32), &[address, mask]) = function.alu(value)? else {
        return None;
    };
    let (mask, kept) = (function.constant(mask)?, OFFSET_BITS | BEYOND_RANK);
    (mask & kept == kept && mask >> RANK_SHIFT != 0xff).then_some((address, mask))
}

fn rewrite(function: &mut Function, value: Value) {
    let Some((address, mask)) = rank_mask(function, value) else {
        return;
    };
    let ancestors = sources(function, vec![address]);
    let may_be_mapped = ancestors.iter().any(|&source| {
        function[source].op == Op::MapShared || rank_mask(function, source).is_some()
    });
    let (block, pos, mut added) = (function[value].block, function[value].pos, Vec::new());
    let mut emit = |op: Op, args: &[Value], bits: u8| {
        let new = function.create(block, op, args, bits, pos);
        added.push(new);
        new
    };
    let int = |op| Op::Alu(Alu::Int(op, Ty::U32));
    let mut rank = emit(Op::Special(Special::ClusterRank), &[], 32);
    if may_be_mapped {
        let [zero, one, shift] = [0, 1, RANK_SHIFT].map(|n| emit(Op::Const(n.into()), &[], 32));
        let named = emit(int(IntOp::Shr), &[address, shift], 32);
        let compare = Alu::Compare(crate::Relation::EQ, Ty::U32, false);
        let is_own = emit(Op::Alu(compare), &[named, zero], 1);
        let remote = emit(int(IntOp::Sub), &[named, one], 32);
        rank = emit(Op::Alu(Alu::Select), &[is_own, rank, remote], 32);
    }
    let kept_ranks = emit(Op::Const(mask >> RANK_SHIFT), &[], 32);
    let rank = emit(int(IntOp::And), &[rank, kept_ranks], 32);
    // An mbarrier is aligned already.
    let generic = emit(Op::Alu(Alu::Window(Space::Shared)), &[address], 64);
    let mapped = emit(Op::MapShared, &[generic, rank], 64);
    function[value].op = Op::Alu(Alu::Extract {
        offset: 0,
        bits: 32,
    });
    function[value].args = [mapped].into_iter().collect();
    let insts = &mut function[block].insts;
    let place = insts.iter().position(|&inst| inst == value).unwrap_or(0);
    insts.splice(place..place, added);
}
