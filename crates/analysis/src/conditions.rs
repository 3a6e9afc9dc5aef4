//! The tests that a thread must have passed to come to a block.

use syncwise_ir::{Alu, Block, IntOp, Kernel, Op, Relation, Terminator, Ty, Value};

/// How far a condition is taken apart.
const MAX_DEPTH: u32 = 6;

/// A predicate, and the truth value that it had.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Condition {
    pub predicate: Value,
    pub holds: bool,
    /// The side of the branch that establishes it.
    pub side: Block,
}

impl Condition {
    /// The comparison that is true, if the predicate is one.
    pub fn comparison(self, kernel: &Kernel) -> Option<(Relation, Ty, [Value; 2])> {
        let (Alu::Compare(relation, ty, _), &[left, right]) =
            kernel.function.alu(self.predicate)?
        else {
            return None;
        };
        Some((
            if self.holds {
                relation
            } else {
                relation.negated(ty)
            },
            ty,
            [left, right],
        ))
    }
}

/// What the branches between a block and `top`, which dominates it, have established.
pub(crate) fn established(kernel: &Kernel, top: Block, block: Block) -> Vec<Condition> {
    let mut found = Vec::new();
    on_the_way(kernel, top, block, MAX_DEPTH, &mut found);
    found
}

fn on_the_way(
    kernel: &Kernel,
    top: Block,
    mut side: Block,
    depth: u32,
    found: &mut Vec<Condition>,
) {
    let function = &kernel.function;
    while side > top {
        if let Terminator::Branch(predicate, [yes, _]) = function[function[side].preds[0]].end {
            take_apart(
                kernel,
                Condition {
                    predicate,
                    holds: side == yes,
                    side,
                },
                depth,
                found,
            );
        }
        side = kernel.cfg.immediate_dominator(side);
    }
}

fn take_apart(kernel: &Kernel, condition: Condition, depth: u32, found: &mut Vec<Condition>) {
    found.push(condition);
    if depth == 0 {
        return;
    }
    let (function, holds) = (&kernel.function, condition.holds);
    let inst = &function[condition.predicate];
    let mut implies = |predicate, holds| {
        take_apart(
            kernel,
            Condition {
                predicate,
                holds,
                ..condition
            },
            depth - 1,
            found,
        )
    };
    match inst.op {
        Op::Alu(Alu::Int(op, _)) if op == if holds { IntOp::And } else { IntOp::Or } => {
            implies(inst.args[0], holds);
            implies(inst.args[1], holds);
        }
        Op::Alu(Alu::Int(IntOp::Xor, _)) if function.constant(inst.args[1]) == Some(1) => {
            implies(inst.args[0], !holds)
        }
        // `a && b` with a branch in it: only one way brings this truth value.
        Op::Phi if kernel.cfg.loop_headed_by(inst.block).is_none() => {
            let ways = inst.args.iter().zip(&function[inst.block].preds);
            let mut possible =
                ways.filter(|(arg, _)| function.constant(**arg) != Some((!holds).into()));
            if let (Some((&arg, &pred)), None) = (possible.next(), possible.next()) {
                implies(arg, holds);
                on_the_way(
                    kernel,
                    kernel.cfg.immediate_dominator(inst.block),
                    pred,
                    depth - 1,
                    found,
                );
            }
        }
        _ => {}
    }
}
