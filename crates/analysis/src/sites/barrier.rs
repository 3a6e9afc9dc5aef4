//! Barriers that every thread of a block, cluster or grid must reach.

use super::Doubt;
use crate::cause::{Step, StepKind};
use crate::memory::is_block_barrier;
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
            return Err(Doubt::new(
                site,
                Rule::BarrierMismatch,
                "the whole block must wait at one barrier id here, and may not",
            ));
        }
        self.needs_everyone(site, barrier.scope, barrier.is_strict())
    }

    pub(super) fn valid_id(&mut self, site: Value) -> Result<(), Doubt> {
        let inst = &self.kernel.function[site];
        let Some(id) = self.concrete(inst.args[0]) else {
            let is_valid = Interval::new(0, 15).covers(self.ranges.at(
                &self.kernel.cfg,
                inst.args[0],
                inst.block,
            ));
            return if is_valid {
                Ok(())
            } else {
                Err(Doubt::new(
                    site,
                    Rule::BarrierMismatch,
                    "the barrier id may lie outside 0..15",
                ))
            };
        };
        match self.reach[inst.block.index()]
            .iter()
            .map(id)
            .find(|&id| id > 15)
        {
            Some(id) => Err(Doubt::new(
                site,
                Rule::BarrierMismatch,
                format!("barrier id {id} does not exist: ids run from 0 to 15"),
            )
            .suspect()),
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
        if self.together[self.kernel.function[site].block.index()] <= needed {
            return Ok(());
        }
        let mut doubt = self.blame(
            Doubt::new(
                site,
                Rule::DivergentBarrier,
                format!("threads of a {group} may not all reach this barrier together"),
            ),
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
            Some(other) => {
                let label = "the other threads wait here instead".into();
                doubt.steps.push(Step {
                    kind: StepKind::OtherSite,
                    pos: self.kernel.function[other].pos,
                    label,
                });
            }
            None if scope == Scope::Grid => {}
            None => {
                (doubt.rule, doubt.reason) = (
                    Rule::SkippedBarrier,
                    format!("some threads of a {group} may finish without reaching this barrier"),
                )
            }
        }
        Err(doubt)
    }

    /// The barrier that threads come to when they take the side of a branch that leads away from the site.
    fn barrier_instead(&self, site: Value, branch: Block) -> Option<Value> {
        let (function, cfg) = (&self.kernel.function, &self.kernel.cfg);
        let sides = function[branch].end.successors();
        let leaves = |side: &&Block| {
            cfg.loop_of(branch).is_some_and(|id| {
                !cfg.loops[id].contains(**side) && cfg.loops[id].contains(function[site].block)
            })
        };
        let towards_site = sides
            .iter()
            .copied()
            .filter(|&side| side <= function[site].block)
            .max();
        let away = sides
            .iter()
            .find(leaves)
            .or_else(|| sides.iter().find(|&&side| Some(side) != towards_site))?;
        let (mut work, mut seen) = (vec![*away], FxHashSet::default());
        while let Some(block) = work.pop() {
            let waits = |value: &&Value| {
                is_block_barrier(self.kernel, **value)
                    || matches!(function[**value].op, Op::ClusterWait { .. })
            };
            if let Some(&found) = function[block].insts.iter().find(waits) {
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

    /// Each cluster arrival must be followed by one wait, under the same conditions.
    pub(super) fn cluster_pairing(&self, sites: &[Value]) -> Option<Doubt> {
        let (function, cfg, deciders) = (
            &self.kernel.function,
            &self.kernel.cfg,
            &self.analysis.control.deciders,
        );
        let is_half = |site: &Value| {
            matches!(
                function[*site].op,
                Op::ClusterArrive { .. } | Op::ClusterWait { .. }
            )
        };
        let halves: Vec<Value> = sites.iter().copied().filter(is_half).collect();
        let is_paired = |pair: &&[Value]| {
            let &[arrive, wait] = *pair else { return false };
            let (first, second) = (function[arrive].block, function[wait].block);
            matches!(
                (function[arrive].op, function[wait].op),
                (Op::ClusterArrive { .. }, Op::ClusterWait { .. })
            ) && deciders[first.index()] == deciders[second.index()]
                && cfg.loop_of(first) == cfg.loop_of(second)
        };
        let unpaired = halves.chunks(2).find(|pair| !is_paired(pair))?;
        Some(Doubt::new(
            unpaired[0],
            Rule::BarrierMismatch,
            "cluster arrivals and waits may not alternate",
        ))
    }
}
