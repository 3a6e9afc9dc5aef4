//! What decides when each loop ends. A loop that only watches memory is waiting for another thread.

use crate::{AtomicOp, Block, Cfg, Function, Loop, Mbarrier, Op, Order, Space, Special, Value};
use rustc_hash::FxHashSet;

#[derive(Debug, Clone, Default)]
pub struct LoopExit {
    /// The header's phis that the decision depends on.
    pub carried: Vec<Value>,
    /// The loads, atomics and mbarrier tests in the loop that it depends on.
    pub reads: Vec<Value>,
    /// It depends on something that changes unseen, such as the clock.
    pub has_hidden_state: bool,
    /// It depends on a voting barrier, so the block works towards it together.
    pub is_voted: bool,
}

impl LoopExit {
    /// The reads by which the loop waits for another thread.
    pub fn polls<'f>(&'f self, function: &'f Function) -> impl Iterator<Item = Value> {
        self.reads.iter().copied().filter(|&read| {
            let inst = &function[read];
            match inst.op {
                Op::Load(access) => {
                    access.order != Order::Plain
                        || (self.carried.is_empty() && !self.has_hidden_state && !self.is_voted)
                }
                // A retry with the value just seen fails only when another thread got on.
                Op::Atomic(_, AtomicOp::CompareSwap, _) => {
                    function.constant(inst.args[1]).is_some()
                        || self.carried.is_empty() && !self.rereads(function, read)
                }
                Op::Atomic(_, AtomicOp::Add, _) => function.constant(inst.args[1]) == Some(0),
                Op::Atomic(_, AtomicOp::Inc | AtomicOp::Dec, _) => false,
                _ => true,
            }
        })
    }

    fn rereads(&self, function: &Function, swap: Value) -> bool {
        self.reads.contains(&function[swap].args[1])
    }
}

/// One entry for each loop of the graph.
pub fn loop_exits(function: &Function, cfg: &Cfg) -> Vec<LoopExit> {
    cfg.loops
        .iter()
        .map(|this| slice(function, cfg, this))
        .collect()
}

/// Follows the exit tests backwards, through data and through the branches that lead to them.
fn slice(function: &Function, cfg: &Cfg, this: &Loop) -> LoopExit {
    let mut exit = LoopExit::default();
    let (mut seen_values, mut seen_blocks) = (FxHashSet::default(), FxHashSet::default());
    let mut blocks: Vec<Block> = this.exits.clone();
    let mut values: Vec<Value> = Vec::new();
    loop {
        if let Some(block) = blocks.pop() {
            // Whether a block runs is settled by the branch above it, and at a join by those above its arms.
            let skips =
                this.contains(block) && block != this.header && is_whole_join(function, cfg, block);
            let dominator = [cfg.immediate_dominator(block)];
            for &pred in if skips {
                &dominator[..]
            } else {
                &function[block].preds
            } {
                values.extend(
                    function[pred]
                        .end
                        .condition()
                        .filter(|_| !skips && this.contains(pred)),
                );
                blocks.extend(Some(pred).filter(|&pred| {
                    this.contains(pred) && pred != this.header && seen_blocks.insert(pred)
                }));
            }
            continue;
        }
        let Some(value) = values.pop() else {
            return exit;
        };
        let inst = &function[value];
        if !this.contains(inst.block) || !seen_values.insert(value) {
            continue;
        }
        values.extend(&inst.args);
        match inst.op {
            Op::Phi if inst.block == this.header => exit.carried.push(value),
            Op::Phi => {
                blocks.extend(&function[inst.block].preds);
                blocks.extend(
                    cfg.loop_headed_by(inst.block)
                        .iter()
                        .flat_map(|&inner| &cfg.loops[inner].exits),
                );
            }
            Op::Load(access) if matches!(access.space, Some(Space::Param | Space::Const)) => {}
            Op::Load(access) if access.space == Some(Space::Local) => exit.has_hidden_state = true,
            Op::Load(_)
            | Op::Atomic(..)
            | Op::WideAtomic(..)
            | Op::Mbarrier(Mbarrier::Test { .. }) => exit.reads.push(value),
            Op::Barrier(_) => exit.is_voted = true,
            Op::Special(Special::Clock) | Op::Unmodelled { .. } | Op::Mbarrier(_) => {
                exit.has_hidden_state = true
            }
            _ => {}
        }
    }
}

/// Whether every path from the block's dominator comes to it.
fn is_whole_join(function: &Function, cfg: &Cfg, block: Block) -> bool {
    let start = cfg.immediate_dominator(block);
    let stays = |between: Block| {
        function[between]
            .end
            .successors()
            .iter()
            .all(|next| (start..=block).contains(next))
    };
    function[block].preds.len() > 1 && (start.0..block.0).map(Block).all(stays)
}
