//! Checks what the analysis and the simulator rely on.

use crate::{Alu, Block, Cfg, Function, IntOp, Op, Terminator, Value};

/// Lists each breach of these invariants:
///
/// - predecessors mirror the terminators, and a branch's targets have no other predecessor;
/// - only a latch jumps backwards, to a header whose predecessors are one way in and then that latch;
/// - a loop is a run of blocks that its header dominates;
/// - phis come first, with one argument for each predecessor;
/// - a definition dominates its uses, and operands have the width that the operation reads;
/// - no transient instruction is left.
pub fn verify(function: &Function) -> Vec<String> {
    let cfg = Cfg::new(function);
    let mut errors = Vec::new();
    let mut defined = vec![false; function.insts.len()];
    for block in function.block_ids() {
        let mut check = |holds: bool, what: &str| {
            errors.extend((!holds).then(|| format!("b{}: {what}", block.0)))
        };
        let data = &function[block];
        check(
            data.preds
                .iter()
                .all(|&pred| function[pred].end.successors().contains(&block)),
            "a predecessor does not lead here",
        );
        check(
            data.end
                .successors()
                .iter()
                .all(|&next| function[next].preds.contains(&block)),
            "a successor does not list it",
        );
        check(
            (block == Block::ENTRY) == data.preds.is_empty(),
            "only the entry has no predecessor",
        );
        check(
            cfg.loop_of(block)
                .is_none_or(|id| cfg.dominates(cfg.loops[id].header, block)),
            "its loop has a second entry",
        );
        if let Terminator::Branch(condition, targets) = data.end {
            check(
                targets.iter().all(|&next| function[next].preds.len() == 1),
                "a critical edge",
            );
            check(
                function[condition].bits == 1,
                "the condition is no predicate",
            );
        }
        if let Some(id) = cfg.loop_headed_by(block) {
            check(
                matches!(*data.preds, [outside, latch] if outside < block && latch == cfg.loops[id].latch),
                "a misshapen loop",
            );
        }
        let phis = function.phis(block).count();
        for (place, &value) in data.insts.iter().enumerate() {
            let inst = &function[value];
            let mut check =
                |holds: bool, what: &str| check(holds, &format!("v{}: {what}", value.0));
            let reaches = |arg: Value, user: Block| cfg.dominates(function[arg].block, user);
            check(
                inst.block == block && !matches!(inst.op, Op::Transient(_)),
                "it does not belong here",
            );
            if inst.op == Op::Phi {
                check(
                    place < phis && inst.args.len() == data.preds.len(),
                    "a misplaced phi",
                );
                check(
                    inst.args
                        .iter()
                        .zip(&data.preds)
                        .all(|(&arg, &pred)| reaches(arg, pred)),
                    "an argument does not dominate its edge",
                );
            } else {
                check(
                    inst.args
                        .iter()
                        .all(|&arg| defined[arg.index()] && reaches(arg, block)),
                    "an argument does not dominate it",
                );
            }
            check(
                is_well_typed(function, value),
                "an operand has the wrong width",
            );
            defined[value.index()] = true;
        }
    }
    errors
}

fn is_well_typed(function: &Function, value: Value) -> bool {
    let inst = &function[value];
    let widths: Vec<u8> = inst.args.iter().map(|&arg| function[arg].bits).collect();
    match inst.op {
        Op::Phi => widths.iter().all(|&bits| bits == inst.bits),
        Op::Load(access) => widths == [64] && inst.bits == access.bytes * 8,
        Op::Store(access) => widths[0] == 64 && widths[1].div_ceil(8) == access.bytes,
        Op::Alu(Alu::Select) => widths == [1, inst.bits, inst.bits],
        Op::Alu(Alu::Int(IntOp::Shl | IntOp::Shr, ty)) => widths == [ty.bits(), 32],
        Op::Alu(Alu::Int(IntOp::FieldExtract | IntOp::FieldInsert, ty)) => widths[0] == ty.bits(),
        Op::Alu(Alu::Int(_, ty) | Alu::Float(_, ty, _) | Alu::Compare(_, ty, _)) => {
            widths.iter().all(|&bits| bits == ty.bits())
        }
        Op::Alu(Alu::Extract { offset, bits }) => bits == inst.bits && offset + bits <= widths[0],
        Op::Alu(Alu::Concat { low_bits }) => widths == [low_bits, inst.bits - low_bits],
        _ => true,
    }
}
