//! The analysis as a person asks for it: a level for every value, block and loop, with causes.

use crate::cause::Step;
use crate::proof::{Analysis, Proof};
use crate::threads::{Agreement, Level};
use crate::uniformity::Uniformity;
use syncwise_ir::{Block, LoopId, Op, Pos, Value};

pub struct Explanation<'a>(Uniformity<'a>);

pub struct LoopFacts {
    /// The loop's test, or else its start.
    pub pos: Pos,
    pub trip_count: Level,
    pub has_barrier: bool,
    /// Why unrolling would spread threads over copies of a barrier or collective. Empty if it would not.
    pub objection: Vec<Step>,
    pub is_safe_to_unroll: bool,
}

impl<'k> Analysis<'k> {
    /// Works everything out under the shapes that a proof, or its best attempt, assumed.
    pub fn explain<'a>(&'a self, proof: &Proof, block: Option<[u32; 3]>) -> Explanation<'a> {
        let family = block.map_or(proof.requires.0[0], |block| {
            crate::shape::Family::of(crate::shape::Layout::Exact(block))
        });
        Explanation(Uniformity::solve(
            self,
            family,
            &self.kernel.function.values().collect::<Vec<_>>(),
        ))
    }
}

impl Explanation<'_> {
    /// Whether any thread runs the block, other than on its way to a trap.
    pub fn is_live(&self, block: Block) -> bool {
        !self.0.reach[block].is_empty() && !self.0.analysis.control.doomed[block]
    }

    /// Who agrees on a value where a block uses it.
    pub fn value_level(&mut self, value: Value, user: Block) -> Level {
        let agreement = self.0.agreement(value, user);
        self.0.threads.level(agreement)
    }

    /// Who runs the block together.
    pub fn block_level(&mut self, block: Block) -> Level {
        self.0.threads.level(self.0.together[block])
    }

    /// Who takes the block's branch the same way.
    pub fn branch_level(&mut self, block: Block) -> Level {
        self.0.threads.level(self.0.decisions[block])
    }

    /// The agreement that a level falls just short of.
    fn above(&self, level: Level) -> Agreement {
        if level >= Level::Warp {
            Agreement::BLOCK
        } else {
            Agreement::GRID
        }
    }

    pub fn value_causes(&mut self, value: Value, user: Block) -> Vec<Step> {
        let level = self.value_level(value, user);
        self.0.causes(value, user, self.above(level))
    }

    pub fn block_causes(&mut self, block: Block) -> Vec<Step> {
        let level = self.block_level(block);
        let needed = self.above(level);
        self.0
            .splitting_branch(block, needed, true)
            .map(|branch| self.0.branch_causes(branch, needed))
            .unwrap_or_default()
    }

    pub fn loops(&mut self) -> Vec<LoopFacts> {
        let doubts = self.0.doubts();
        let (function, cfg) = (&self.0.kernel.function, &self.0.kernel.cfg);
        let facts = |id: LoopId| {
            let this = &cfg.loops[id];
            let inside = |site: &Value| {
                this.contains(function[*site].block)
                    && function[*site].op.is_sync()
                    && !matches!(function[*site].op, Op::Mbarrier(_))
            };
            let sites: Vec<Value> = self
                .0
                .analysis
                .sites()
                .iter()
                .copied()
                .filter(inside)
                .collect();
            // A doubt about a mask or an id that no branch causes is not made worse by unrolling.
            let objection = doubts.iter().find(|doubt| {
                sites.contains(&doubt.site)
                    && (doubt.branch.is_some()
                        || self.0.together[function[doubt.site].block] > Agreement::BLOCK)
            });
            let test = this.blocks().find(|&block| {
                cfg.loop_of(block) == Some(id)
                    && function[block]
                        .end
                        .successors()
                        .iter()
                        .any(|&next| !this.contains(next))
            });
            LoopFacts {
                pos: function[test
                    .filter(|&test| test == this.header)
                    .unwrap_or(function[this.header].preds[0])]
                .end_pos,
                trip_count: self.0.threads.level(self.0.leaving[id]),
                has_barrier: !sites.is_empty(),
                objection: objection
                    .map(|doubt| doubt.steps.clone())
                    .unwrap_or_default(),
                is_safe_to_unroll: objection.is_none(),
            }
        };
        (0..cfg.loops.len()).map(facts).collect()
    }
}
