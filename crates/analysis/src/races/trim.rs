//! Whether barriers can go, or become `__syncwarp()`: every pair of accesses that they ordered must stay ordered, or lie apart.

use super::plan::Plan;
use super::prover::Prover;
use super::{Launches, Obstacle, Question};
use crate::phases::is_block_barrier;
use crate::proof::{Analysis, Proof};
use syncwise_ir::{BarrierKind, Op, Scope, Source, Space, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Remove,
    WeakenToWarp,
}

impl Analysis<'_> {
    /// Whether a site is a plain barrier of the whole block.
    pub fn is_trimmable(&self, site: Value) -> bool {
        let is_plain = matches!(self.kernel.function[site].op, Op::Barrier(barrier) if barrier.kind == BarrierKind::Sync && barrier.scope == Scope::Block);
        is_plain && is_block_barrier(self.kernel, site)
    }

    /// Proves changes to barriers harmless when they are all made together.
    pub fn can_trim(
        &self,
        proof: &Proof,
        launches: Launches,
        changes: &[(Value, Change)],
    ) -> Result<(), Obstacle> {
        self.check_barriers(proof)?;
        if let Some(&(site, _)) = changes.iter().find(|change| !self.is_trimmable(change.0)) {
            return Err(Obstacle::Unmodelled(site));
        }
        let changed: Vec<Value> = changes.iter().map(|change| change.0).collect();
        if changed
            .iter()
            .all(|&site| self.adjoins_kept_barrier(site, &changed))
        {
            return Ok(());
        }
        if let Some(relay) = self
            .kernel
            .function
            .values()
            .find(|&value| self.may_rely_on_barriers(value))
        {
            return Err(Obstacle::Unmodelled(relay));
        }
        for space in [Space::Shared, Space::Global] {
            let question = Question {
                space,
                grid: self.grid_extents(launches),
                changes,
                spent: Default::default(),
            };
            let plan = Plan::new(self, &question);
            if !plan.accesses.is_empty() && launches.blocks.is_empty() {
                return Err(Obstacle::NoShape);
            }
            let prover = Prover::new(self, &[&plan]);
            for &shape in launches.blocks.iter().filter(|_| !plan.accesses.is_empty()) {
                prover.on_one_shape(shape, &question, &plan)?;
            }
        }
        Ok(())
    }

    /// Whether nothing but pure computation lies between a barrier and another that stays.
    fn adjoins_kept_barrier(&self, site: Value, changed: &[Value]) -> bool {
        let function = &self.kernel.function;
        let insts = &function[function[site].block].insts;
        let place = insts.iter().position(|&value| value == site).unwrap_or(0);
        let matters = |value: &&Value| !function[**value].op.is_pure() && !changed.contains(value);
        let neighbours = [
            insts[..place].iter().rfind(matters),
            insts[place..].iter().find(matters),
        ];
        neighbours
            .into_iter()
            .flatten()
            .any(|&neighbour| is_block_barrier(self.kernel, neighbour))
    }

    /// A barrier can do more than order two accesses of its block. It can carry them to a fence or an atomic, hold
    /// threads back for a protocol, or bring lanes together. The walk sees none of that.
    fn may_rely_on_barriers(&self, value: Value) -> bool {
        let op = self.kernel.function[value].op;
        let effects = op.effects();
        let is_understood = match op {
            Op::Barrier(_) => is_block_barrier(self.kernel, value),
            Op::Warp(_) => true,
            Op::Atomic(..) if effects.orders.is_none() => self.kernel.function[value]
                .op
                .access()
                .is_some_and(|access| access.space == Some(Space::Shared)),
            Op::MapShared | Op::Async(_) | Op::Mbarrier(_) | Op::Printf => false,
            _ => {
                effects.orders.is_none()
                    && effects.result != Source::Timing
                    && !op.is_strong()
                    && effects
                        .waits
                        .is_none_or(|waits| waits == syncwise_ir::Awaited::Group)
            }
        };
        !is_understood || self.waits.iter().any(|wait| wait.site == value)
    }
}
