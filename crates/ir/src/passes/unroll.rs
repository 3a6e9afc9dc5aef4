//! Finds short loops that only move data about on the stack. Unrolled, their addresses become constants,
//! and the structs that they copy can be promoted. The compiler writes every large struct copy as such a loop.

use crate::eval::eval;
use crate::{Alu, Block, Function, IntOp, Op, Space, Terminator, Value};

const MAX_INSTRUCTIONS: usize = 16_384;
/// A loop that the source wrote is unrolled only if it is this short.
const MAX_WRITTEN_TRIPS: usize = 4;

/// For a loop of just a header and a latch: its latch, and how many times that runs.
pub(crate) fn trips(function: &Function, header: Block) -> Option<(Block, usize)> {
    let (Terminator::Branch(condition, targets), &[_, latch]) =
        (function[header].end, &function[header].preds[..])
    else {
        return None;
    };
    let stays_if = targets
        .iter()
        .position(|&target| target == latch && latch > header)?
        == 0;
    let ops = || {
        [header, latch]
            .into_iter()
            .flat_map(|block| &function[block].insts)
            .map(|&value| function[value].op)
    };
    let is_on_stack = |op: Op| matches!(op, Op::Load(access) | Op::Store(access) if matches!(access.space, Some(Space::Local | Space::Param)));
    (ops().any(is_on_stack) && ops().all(|op| op == Op::Phi || op.is_pure() || is_on_stack(op)))
        .then_some(())?;

    let (test @ Alu::Compare(..), &[tested, bound]) = function.alu(condition)? else {
        return None;
    };
    let counter: Value = function
        .phis(header)
        .find(|&phi| phi == tested || function[phi].args[1] == tested)?;
    let (add @ Alu::Int(IntOp::Add, _), &[base, step]) = function
        .alu(function[counter].args[1])
        .filter(|(_, args)| args[0] == counter)?
    else {
        return None;
    };
    let (step, bound) = (function.constant(step)?, function.constant(bound)?);
    let counts = std::iter::successors(function.constant(function[base].args[0]), |&count| {
        Some(eval(add, [count, step, 0, 0]))
    });
    let most = if function[latch].insts.is_empty() {
        MAX_INSTRUCTIONS / ops().count()
    } else {
        MAX_WRITTEN_TRIPS + 1
    };
    let trips = counts
        .skip(usize::from(tested != counter))
        .take(most)
        .position(|count| (eval(test, [count, bound, 0, 0]) == 1) != stays_if)?;
    Some((latch, trips))
}
