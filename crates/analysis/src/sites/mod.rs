//! The proof obligation of each place where threads synchronise.

mod aligned;
mod barrier;
mod cluster;
mod derived_mask;
mod named;
mod registers;
mod warp;

use crate::cause::Step;
use crate::protocol::is_part_of_protocol;
use crate::shape::Layout;
use crate::threads::Agreement;
use crate::uniformity::Uniformity;
use crate::waits::Wait;
use syncwise_ir::{Block, Group, Op, Rule, Scope, Value};

const NEEDS_SHAPE: &str = "this protocol is proved only where the block's shape is known";

/// Why one site is not proved.
#[derive(Debug, Clone)]
pub struct Doubt {
    pub site: Value,
    pub rule: Rule,
    pub reason: String,
    /// It is worth a warning even with no witness.
    pub is_suspect: bool,
    /// A proof of the whole protocol, for a known block, would settle it.
    pub is_of_protocol: bool,
    /// The branch that may split the threads.
    pub branch: Option<Block>,
    pub steps: Vec<Step>,
}

impl Doubt {
    pub(crate) fn new(site: Value, rule: Rule, reason: impl Into<String>) -> Doubt {
        Doubt {
            site,
            rule,
            reason: reason.into(),
            is_suspect: false,
            is_of_protocol: false,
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

    fn of_protocol(self) -> Doubt {
        Doubt {
            is_of_protocol: true,
            ..self
        }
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
        let mut doubts = self.local_doubts();
        let Layout::Exact(shape) = self.family.layout else {
            return doubts;
        };
        if !doubts.iter().any(|doubt| doubt.is_of_protocol) {
            return doubts;
        }
        let is_named =
            |doubt: &Doubt| matches!(self.kernel.function[doubt.site].op, Op::Barrier(_));
        match self.analysis.prove_protocol(shape) {
            Ok(sound) => {
                if doubts
                    .iter()
                    .any(|doubt| doubt.is_of_protocol && is_named(doubt))
                {
                    self.analysis.note_loose_barriers(shape);
                }
                doubts.retain(|doubt| {
                    !doubt.is_of_protocol && !self.analysis.runs_out_of_messages(doubt.site, &sound)
                })
            }
            Err(failure) => {
                let failure = Doubt::from(failure).of_protocol();
                doubts.retain(|doubt| doubt.reason != NEEDS_SHAPE);
                doubts.retain(|doubt| {
                    doubt.site != failure.site || doubt.is_suspect || !doubt.is_of_protocol
                });
                if doubts
                    .iter()
                    .all(|doubt| doubt.site != failure.site || !doubt.is_of_protocol)
                {
                    doubts.insert(0, failure);
                }
            }
        }
        doubts
    }

    /// What is left in doubt when each site is looked at by itself.
    fn local_doubts(&mut self) -> Vec<Doubt> {
        let function = &self.kernel.function;
        let mut sites = self.analysis.meetings.clone();
        sites.retain(|&site| !self.reach[function[site].block].is_empty());
        let mut doubts = self.counted_barriers(&sites);
        doubts.extend(self.cluster_pairing(&sites).err());
        for doubt in &mut doubts {
            let is_named = matches!(function[doubt.site].op, Op::Barrier(_));
            doubt.is_of_protocol = is_named || self.kernel.required_cluster.is_some();
        }
        let needs_protocol = |&&site: &&Value| {
            let op = function[site].op;
            let is_barrier = matches!(op.effects().meets, Some(Group::Block | Group::Cluster));
            is_part_of_protocol(op) && !is_barrier
        };
        let first = sites.iter().find(needs_protocol);
        doubts.extend(first.map(|&site| Doubt::mismatch(site, NEEDS_SHAPE).of_protocol()));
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
                let is_of_protocol = !is_group_sync && self.kernel.required_cluster.is_some();
                let proved = self.needs_everyone(site, Scope::Cluster, is_group_sync);
                proved.map_err(|doubt| Doubt {
                    is_of_protocol,
                    ..doubt
                })
            }
            Op::Warp(collective) => self.warp_collective(site, collective),
            Op::Matrix(_) | Op::TensorMemory(_) => self.aligned(site),
            // Those are proved together, as one protocol.
            op if is_part_of_protocol(op) => Ok(()),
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
