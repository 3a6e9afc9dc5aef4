//! Warp collectives whose mask an earlier collective made.
//!
//! Such a mask names lanes that were together there. They stay together as long as each test on the way,
//! and each test of every loop on the way, depends only on what they have in common.

use super::Doubt;
use crate::conditions::established;
use crate::uniformity::Uniformity;
use rustc_hash::FxHashSet;
use syncwise_ir::{Alu, Block, Collective, IntOp, Op, Shuffle, Value};

/// How far a test is followed back.
const MAX_DEPTH: u32 = 6;

/// The lanes that a mask names.
#[derive(Clone, Copy)]
struct LaneGroup {
    mask: Value,
    /// What they were picked for having in common.
    key: Option<Value>,
}

impl Uniformity<'_> {
    pub(super) fn derived_mask(
        &mut self,
        site: Value,
        shuffle: Option<Shuffle>,
    ) -> Result<(), Doubt> {
        let (function, cfg) = (&self.kernel.function, &self.kernel.cfg);
        let (inst, mask) = (&function[site], function[site].args[0]);
        let maker = &function[function.producer(mask)];
        let key = match maker.op {
            Op::ActiveMask => None,
            Op::Warp(Collective::Ballot) if self.holds_at(maker.args[1], inst.block) => {
                Some(maker.args[1])
            }
            Op::Warp(Collective::MatchAny) => Some(maker.args[1]),
            _ => return Err(Doubt::warp_mask(site, "the mask cannot be worked out")),
        };
        if let Some(branch) =
            self.branch_that_splits(LaneGroup { mask, key }, maker.block, inst.block)
        {
            let doubt = Doubt::warp_mask(site, "a lane in the mask may stay away from this call");
            return Err(Doubt {
                branch: Some(branch),
                steps: self.branch_causes(branch, self.threads.warp),
                ..doubt
            });
        }
        if cfg
            .loop_of(maker.block)
            .is_some_and(|id| !cfg.loops[id].contains(inst.block))
        {
            return Err(Doubt::warp_mask(
                site,
                "the mask was made in a loop that lanes may have left at different times",
            ));
        }
        let reads_member = |kind| {
            kind == Shuffle::Index
                && self.form(inst.args[3]).as_constant() == Some(31)
                && self.picks_member(inst.args[2], mask)
        };
        if !shuffle.is_none_or(reads_member) {
            return Err(Doubt::warp_mask(
                site,
                "the lane that is read may not be in the mask",
            ));
        }
        Ok(())
    }

    /// A branch after `start` that decides whether or how often `block` runs, and on which a group may disagree.
    fn branch_that_splits(
        &mut self,
        group: LaneGroup,
        start: Block,
        block: Block,
    ) -> Option<Block> {
        let cfg = &self.kernel.cfg;
        let mut work = vec![block];
        let mut seen = FxHashSet::default();
        while let Some(block) = work.pop() {
            let mut deciders = self.analysis.control.deciders[block].to_vec();
            deciders.retain(|&decider| cfg.dominates(start, decider));
            let around = cfg.loops_around(block).map(|id| &cfg.loops[id]);
            for entered in around.take_while(|this| !this.contains(start)) {
                deciders.extend([entered.latch, entered.header]);
            }
            for decider in deciders.into_iter().filter(|&decider| seen.insert(decider)) {
                let condition = self.kernel.function[decider].end.condition();
                if condition.is_some_and(|condition| {
                    !self.is_shared_by(group, condition, decider, MAX_DEPTH)
                }) {
                    return Some(decider);
                }
                work.push(decider);
            }
        }
        None
    }

    /// Whether the branches on the way to a block have established a predicate.
    fn holds_at(&self, predicate: Value, block: Block) -> bool {
        let conditions = established(self.kernel, Block::ENTRY, block);
        self.kernel.function.constant(predicate) == Some(1)
            || conditions.iter().any(|known| {
                if known.holds {
                    known.predicate == predicate
                } else {
                    self.is_opposite(known.predicate, predicate)
                }
            })
    }

    fn is_opposite(&self, a: Value, b: Value) -> bool {
        let function = &self.kernel.function;
        match (function.alu(a), function.alu(b)) {
            (_, Some((Alu::Int(IntOp::Xor, _), &[inner, flip]))) => {
                inner == a && function[a].bits == 1 && function.constant(flip) == Some(1)
            }
            (Some((Alu::Compare(first, ty, flush), left)), Some((second, right))) => {
                second == Alu::Compare(first.negated(ty), ty, flush) && left == right
            }
            _ => false,
        }
    }

    fn is_shared_by(&mut self, group: LaneGroup, value: Value, at: Block, depth: u32) -> bool {
        let (function, cfg) = (&self.kernel.function, &self.kernel.cfg);
        let is_key = group
            .key
            .is_some_and(|key| key == value || self.is_opposite(value, key));
        let agreement = self.agreement(value, at);
        if value == group.mask || is_key || self.threads.satisfies(agreement, self.threads.warp) {
            return true;
        }
        let inst = &function[function.producer(value)];
        let has_left_its_loop = cfg
            .loop_of(inst.block)
            .is_some_and(|id| !cfg.loops[id].contains(at));
        match inst.op {
            _ if depth == 0 || has_left_its_loop => false,
            Op::Alu(_) => inst
                .args
                .iter()
                .all(|&arg| self.is_shared_by(group, arg, at, depth - 1)),
            Op::Warp(
                Collective::All | Collective::Any | Collective::Ballot | Collective::Reduce(..),
            ) => inst.args[0] == group.mask,
            _ => false,
        }
    }

    /// Whether a lane number is the position of the lowest or highest bit of a mask.
    fn picks_member(&self, lane: Value, mask: Value) -> bool {
        let function = &self.kernel.function;
        let applies_to_mask = |op: IntOp, value: Value| matches!(function.alu(value), Some((Alu::Int(found, _), &[inner])) if found == op && inner == mask);
        match function.alu(lane) {
            Some((Alu::Int(IntOp::FindShift | IntOp::LeadingZeros, ty), &[inner])) => {
                !ty.is_signed() && applies_to_mask(IntOp::Reverse, inner)
            }
            Some((Alu::Int(IntOp::FindHighest, ty), &[inner])) => !ty.is_signed() && inner == mask,
            Some((Alu::Int(IntOp::Sub, _), &[top, zeros])) => {
                function.constant(top) == Some(31) && applies_to_mask(IntOp::LeadingZeros, zeros)
            }
            _ => false,
        }
    }
}
