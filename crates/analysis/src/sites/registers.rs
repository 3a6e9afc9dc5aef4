//! `setmaxnreg`. A warpgroup that asks for registers waits until others have given enough back.

use super::Doubt;
use crate::control::reaching;
use crate::phases::is_block_barrier;
use crate::uniformity::Uniformity;
use syncwise_ir::{Awaited, Group, Matrix, Mbarrier, Op, Rule, TensorMemory, Value};

fn doubt(site: Value, reason: impl Into<String>) -> Doubt {
    Doubt::new(site, Rule::Deadlock, reason)
}

impl Uniformity<'_> {
    /// Proved where each thread changes its count at most once, and the block ends up with no more than it started with.
    pub(super) fn register_pool(&self, sites: &[Value]) -> Result<(), Doubt> {
        let function = &self.kernel.function;
        let change = |&site: &Value| match function[site].op {
            Op::Matrix(Matrix::SetRegisters { count, raises }) => {
                Some((site, u32::from(count), raises))
            }
            _ => None,
        };
        let changes: Vec<(Value, u32, bool)> = sites.iter().filter_map(change).collect();
        let raisers: Vec<Value> = changes
            .iter()
            .filter(|change| change.2)
            .map(|change| change.0)
            .collect();
        let Some(&(first, ..)) = changes.first() else {
            return Ok(());
        };
        let Some(start) = self
            .kernel
            .registers_at_entry
            .filter(|_| self.threads.is_whole_block)
        else {
            return Err(doubt(
                first,
                "`setmaxnreg` is proved only where the block's shape and its registers are known",
            ));
        };
        let mut has_changed = self.threads.set(|_| false);
        let mut shortfall = 0;
        for &(site, count, raises) in &changes {
            let (block, reach) = (function[site].block, &self.reach[function[site].block]);
            let is_repeated = self.kernel.cfg.loop_of(block).is_some()
                || !reach.intersection(&has_changed).is_empty();
            if is_repeated {
                return Err(doubt(
                    site,
                    "a warpgroup may change its registers more than once",
                ));
            }
            if (raises && count < start) || (!raises && count > start) {
                return Err(doubt(
                    site,
                    format!(
                        "the kernel starts with {start} registers, so this change goes the wrong way"
                    ),
                ));
            }
            has_changed = has_changed.union(reach);
            if raises || (self.is_certain(block) && !self.may_be_held_up(site, &raisers, sites)) {
                shortfall += (i64::from(count) - i64::from(start)) * reach.iter().count() as i64;
            }
        }
        match raisers.first() {
            Some(&site) if shortfall > 0 => Err(doubt(
                site,
                "this may wait for registers that no warpgroup gives back",
            )),
            _ => Ok(()),
        }
    }

    /// Whether, on the way to giving registers back, a warpgroup may wait for one that is asking for them.
    fn may_be_held_up(&self, release: Value, raisers: &[Value], sites: &[Value]) -> bool {
        let (function, cfg) = (&self.kernel.function, &self.kernel.cfg);
        let order = |site: Value| (function[site].block, site);
        let leads_there = reaching(self.kernel, |block| block == function[release].block);
        let has_releasers = |site: Value| {
            let [own, releasers] = [site, release].map(|site| &self.reach[function[site].block]);
            !own.intersection(releasers).is_empty()
        };
        let earlier = sites
            .iter()
            .copied()
            .filter(|&site| leads_there[function[site].block] && order(site) < order(release))
            .filter(|&site| has_releasers(site));
        let waits_for_other_warps = |site: &Value| {
            let effects = function[*site].op.effects();
            let is_within_warpgroup = matches!(
                effects.meets,
                Some(Group::Mask | Group::Warp | Group::Warpgroup)
            );
            (effects.waits == Some(Awaited::Group) && !is_within_warpgroup)
                || matches!(
                    function[*site].op,
                    Op::Mbarrier(Mbarrier::Test { .. })
                        | Op::TensorMemory(
                            TensorMemory::Allocate { is_paired: true }
                                | TensorMemory::Deallocate { is_paired: true }
                        )
                )
        };
        let precedes_all_requests = |site: Value| {
            let precedes = |&raiser: &Value| {
                cfg.dominates(function[site].block, function[raiser].block)
                    && order(site) < order(raiser)
            };
            let is_for_all = is_block_barrier(self.kernel, site)
                || matches!(function[site].op, Op::ClusterWait { .. });
            is_for_all && raisers.iter().all(precedes)
        };
        earlier
            .filter(waits_for_other_warps)
            .any(|site| !precedes_all_requests(site))
    }
}
