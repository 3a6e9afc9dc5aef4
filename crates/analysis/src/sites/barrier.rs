//! Barriers that every thread of a block, cluster or grid must reach.

use super::Doubt;
use crate::cause::{Step, StepKind};
use crate::phases::is_block_barrier;
use crate::threads::Agreement;
use crate::uniformity::Uniformity;
use rustc_hash::FxHashSet;
use syncwise_ir::{Barrier, BarrierKind, Block, Interval, Op, Rule, Scope, Value};

impl Uniformity<'_> {
    pub(super) fn block_barrier(&mut self, site: Value, barrier: Barrier) -> Result<(), Doubt> {
        let inst = &self.kernel.function[site];
        self.valid_id(site)?;
        let is_one_id = self.agreement(inst.args[0], inst.block) <= Agreement::BLOCK;
        if !is_one_id || barrier.kind == BarrierKind::Arrive {
            return Err(Doubt::mismatch(
                site,
                "the whole block must wait at one barrier id here, and may not",
            ));
        }
        self.needs_everyone(site, barrier.scope, barrier.is_strict())
    }

    pub(super) fn valid_id(&mut self, site: Value) -> Result<(), Doubt> {
        let inst = &self.kernel.function[site];
        let Some(id) = self.concrete(inst.args[0]) else {
            let range = self.ranges.at(&self.kernel.cfg, inst.args[0], inst.block);
            if Interval::new(0, 15).covers(range) {
                return Ok(());
            }
            return Err(Doubt::mismatch(
                site,
                "the barrier id may lie outside 0..15",
            ));
        };
        match self.reach[inst.block].iter().map(id).find(|&id| id > 15) {
            Some(id) => {
                let reason = format!("barrier id {id} does not exist: ids run from 0 to 15");
                Err(Doubt::mismatch(site, reason).suspect())
            }
            None => Ok(()),
        }
    }

    pub(super) fn needs_everyone(
        &mut self,
        site: Value,
        scope: Scope,
        is_strict: bool,
    ) -> Result<(), Doubt> {
        let (needed, group) = match scope {
            Scope::Block => (Agreement::BLOCK, "block"),
            Scope::Cluster => (Agreement::CLUSTER, "cluster"),
            Scope::Grid => (Agreement::GRID, "grid"),
        };
        if self.together[self.kernel.function[site].block] <= needed {
            return Ok(());
        }
        let reason = format!("threads of a {group} may not all reach this barrier together");
        let mut doubt = self.blame(
            Doubt::new(site, Rule::DivergentBarrier, reason),
            needed,
            true,
        );
        doubt.is_suspect = is_strict
            && doubt
                .steps
                .iter()
                .all(|step| step.kind != StepKind::Unmodelled);
        match doubt
            .branch
            .and_then(|branch| self.barrier_instead(site, branch))
        {
            Some(other) if other == site => {}
            Some(other) => doubt.steps.push(Step {
                kind: StepKind::OtherSite,
                pos: self.kernel.function[other].pos,
                label: "the other threads wait here instead".into(),
            }),
            None if scope == Scope::Grid => {}
            None => {
                doubt.rule = Rule::SkippedBarrier;
                doubt.reason =
                    format!("some threads of a {group} may finish without reaching this barrier");
            }
        }
        Err(doubt)
    }

    /// The barrier that threads come to when they take the side of a branch that leads away from the site.
    fn barrier_instead(&self, site: Value, branch: Block) -> Option<Value> {
        let function = &self.kernel.function;
        let waits = |value: &Value| {
            is_block_barrier(self.kernel, *value)
                || matches!(function[*value].op, Op::ClusterWait { .. })
        };
        let mut work = vec![self.side_away_from(function[site].block, branch)?];
        let mut seen = FxHashSet::default();
        while let Some(block) = work.pop() {
            if let Some(found) = function[block].insts.iter().copied().find(waits) {
                return Some(found);
            }
            work.extend(
                function[block]
                    .end
                    .successors()
                    .iter()
                    .filter(|&&next| seen.insert(next)),
            );
        }
        None
    }

    fn side_away_from(&self, block: Block, branch: Block) -> Option<Block> {
        let cfg = &self.kernel.cfg;
        let sides = || {
            self.kernel.function[branch]
                .end
                .successors()
                .iter()
                .copied()
        };
        let shared_loop = cfg
            .loop_of(branch)
            .map(|id| &cfg.loops[id])
            .filter(|this| this.contains(block));
        let exit = shared_loop.and_then(|this| sides().find(|&side| !this.contains(side)));
        let towards = sides().filter(|&side| side <= block).max();
        exit.or_else(|| sides().find(|&side| Some(side) != towards))
    }
}
