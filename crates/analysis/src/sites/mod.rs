//! The proof obligation of each place where threads synchronise.

mod aligned;
mod barrier;
mod cluster;
mod derived_mask;
mod named;
mod registers;
mod warp;

use crate::cause::Step;
use crate::threads::Agreement;
use crate::uniformity::Uniformity;
use crate::waits::Wait;
use syncwise_ir::{Block, Op, Rule, Scope, Value};

/// Why one site is not proved.
#[derive(Debug, Clone)]
pub struct Doubt {
    pub site: Value,
    pub rule: Rule,
    pub reason: String,
    /// It is worth a warning even with no witness.
    pub is_suspect: bool,
    /// The branch that may split the threads.
    pub branch: Option<Block>,
    pub steps: Vec<Step>,
}

impl Doubt {
    fn new(site: Value, rule: Rule, reason: impl Into<String>) -> Doubt {
        Doubt {
            site,
            rule,
            reason: reason.into(),
            is_suspect: false,
            branch: None,
            steps: Vec::new(),
        }
    }

    fn mismatch(site: Value, reason: impl Into<String>) -> Doubt {
        Doubt::new(site, Rule::BarrierMismatch, reason)
    }

    fn warp_mask(site: Value, reason: impl Into<String>) -> Doubt {
        Doubt::new(site, Rule::WarpMask, reason)
    }

    fn suspect(self) -> Doubt {
        Doubt {
            is_suspect: true,
            ..self
        }
    }
}

impl From<&Wait> for Doubt {
    fn from(wait: &Wait) -> Doubt {
        let reason = if wait.has_read {
            "a loop waits here for another thread"
        } else {
            "nothing in this loop changes whether it ends"
        };
        Doubt::new(wait.site, Rule::Deadlock, reason)
    }
}

impl Uniformity<'_> {
    pub fn doubts(&mut self) -> Vec<Doubt> {
        let function = &self.kernel.function;
        let mut sites = self.analysis.meetings.clone();
        sites.retain(|&site| !self.reach[function[site].block].is_empty());
        let mut doubts = self.counted_barriers(&sites);
        doubts.extend(self.cluster_pairing(&sites).err());
        doubts.extend(self.register_pool(&sites).err());
        for &site in &sites {
            doubts.extend(self.prove_site(site).err());
        }
        let waits = self
            .analysis
            .waits
            .iter()
            .filter(|wait| !self.reach[wait.block].is_empty());
        let mut waits: Vec<&Wait> = waits.collect();
        waits.dedup_by_key(|wait| wait.site);
        doubts.extend(waits.into_iter().map(Doubt::from));
        doubts
    }

    fn prove_site(&mut self, site: Value) -> Result<(), Doubt> {
        let inst = &self.kernel.function[site];
        match inst.op {
            // Those are proved together, id by id.
            Op::Barrier(_) if self.is_counted(site) => Ok(()),
            Op::Barrier(barrier) => self.block_barrier(site, barrier),
            Op::ClusterArrive { .. } | Op::ClusterWait { .. } => {
                let is_group_sync = self.kernel.toolkit_scope(inst.pos).is_some();
                self.needs_everyone(site, Scope::Cluster, is_group_sync)
            }
            Op::Warp(collective) => self.warp_collective(site, collective),
            Op::Matrix(matrix) => self.aligned(site, matrix),
            Op::Mbarrier(_) => Err(Doubt::mismatch(
                site,
                "mbarrier protocols are searched, not proved",
            )),
            Op::Unmodelled { name, .. } => {
                let what = &self.kernel.unmodelled[name as usize];
                Err(Doubt::new(
                    site,
                    Rule::Deadlock,
                    format!("{what} is not modelled"),
                ))
            }
            _ => Err(Doubt::new(
                site,
                Rule::Deadlock,
                "this instruction's synchronisation is not proved",
            )),
        }
    }

    /// Adds the branch that splits threads which must come to a site together, and the causes behind it.
    fn blame(&mut self, mut doubt: Doubt, needed: Agreement, counts_exits: bool) -> Doubt {
        doubt.branch =
            self.splitting_branch(self.kernel.function[doubt.site].block, needed, counts_exits);
        if let Some(branch) = doubt.branch {
            doubt.steps = self.branch_causes(branch, needed);
        }
        doubt
    }

    /// Whether each thread that may run a block does so exactly once.
    fn is_certain(&self, block: Block) -> bool {
        let mut work = vec![block];
        let mut seen = rustc_hash::FxHashSet::default();
        while let Some(block) = work.pop() {
            let is_known = |decider: &Block| {
                let condition = self.kernel.function[*decider].end.condition();
                condition.is_some_and(|condition| self.form(condition).is_concrete())
            };
            let deciders = &self.analysis.control.deciders[block];
            if self.kernel.cfg.loop_of(block).is_some() || !deciders.iter().all(is_known) {
                return false;
            }
            work.extend(deciders.iter().filter(|&&decider| seen.insert(decider)));
        }
        true
    }
}
