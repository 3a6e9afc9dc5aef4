//! The proof obligation of each place where threads synchronise.

mod barrier;
mod named;
mod warp;

use crate::cause::Step;
use crate::control::synchronises;
use crate::memory::Sources;
use crate::threads::Agreement;
use crate::uniformity::Uniformity;
use syncwise_ir::{Block, Kernel, Op, Rule, Scope, Value};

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

    fn suspect(self) -> Doubt {
        Doubt {
            is_suspect: true,
            ..self
        }
    }
}

/// Barriers, collectives, and reads by which a loop may wait for another thread.
pub(crate) fn sites(kernel: &Kernel, sources: impl Fn(Value) -> Sources) -> Vec<Value> {
    let function = &kernel.function;
    let mut sites: Vec<Value> = function
        .values()
        .filter(|&value| synchronises(function[value].op))
        .collect();
    for exit in syncwise_ir::loop_exits(function, &kernel.cfg) {
        sites.extend(
            exit.polls(function)
                .filter(|&poll| match function[poll].op {
                    Op::Mbarrier(_) => false,
                    // The wait inside a grid sync ends if all blocks reach the sync, which its barriers stand for.
                    _ if kernel.toolkit_scope(function[poll].pos) == Some(Scope::Grid) => false,
                    Op::Load(access) if access.order == syncwise_ir::Order::Plain => true,
                    _ => !matches!(sources(poll), Sources::Settled) || exit.carried.is_empty(),
                }),
        );
    }
    sites.sort_unstable_by_key(|&site| (function[site].block, site));
    sites.dedup();
    sites
}

impl Uniformity<'_> {
    pub fn doubts(&mut self) -> Vec<Doubt> {
        let function = &self.kernel.function;
        let is_reached = |site: &Value| !self.reach[function[*site].block.index()].is_empty();
        let sites: Vec<Value> = self
            .analysis
            .sites
            .iter()
            .copied()
            .filter(is_reached)
            .collect();
        let mut doubts = self.counted_barriers(&sites);
        doubts.extend(self.cluster_pairing(&sites));
        for &site in &sites {
            let result = match function[site].op {
                Op::Barrier(barrier) if function.constant(function[site].args[1]) == Some(0) => {
                    self.block_barrier(site, barrier)
                }
                Op::Barrier(_) => Ok(()),
                Op::ClusterArrive { .. } | Op::ClusterWait { .. } => self.needs_everyone(
                    site,
                    Scope::Cluster,
                    self.kernel.toolkit_scope(function[site].pos).is_some(),
                ),
                Op::Warp(collective) => self.warp_collective(site, collective),
                Op::Matrix(matrix) => {
                    self.aligned(site, if matrix.needs_warpgroup() { 128 } else { 32 })
                }
                Op::Mbarrier(_) => Err(Doubt::new(
                    site,
                    Rule::BarrierMismatch,
                    "mbarrier protocols are searched, not proved",
                )),
                Op::Unmodelled { name, .. } => Err(Doubt::new(
                    site,
                    Rule::Deadlock,
                    format!("{} is not modelled", self.kernel.unmodelled[name as usize]),
                )),
                _ => self.waiting_loop(site),
            };
            doubts.extend(result.err());
        }
        doubts
    }

    /// A loop that holds a barrier and tests a settled flag is the block's own work, not a wait.
    fn waiting_loop(&mut self, site: Value) -> Result<(), Doubt> {
        let (function, cfg) = (&self.kernel.function, &self.kernel.cfg);
        let is_rewritten = |write: &Value| {
            cfg.loops_around(function[site].block)
                .any(|id| cfg.loops[id].contains(function[*write].block))
        };
        let is_settled = matches!(function[site].op, Op::Load(_))
            && matches!(self.analysis.sources(site), Sources::Settled);
        if is_settled
            && self
                .analysis
                .memory
                .writers(self.kernel, site)
                .iter()
                .any(is_rewritten)
        {
            return Ok(());
        }
        Err(Doubt::new(
            site,
            Rule::Deadlock,
            "a loop waits here for another thread",
        ))
    }

    /// Adds the branch that splits threads which must come to a site together, and the causes behind it.
    fn blame(&mut self, mut doubt: Doubt, needed: Agreement, counts_exits: bool) -> Doubt {
        doubt.branch =
            self.splitting_branch(self.kernel.function[doubt.site].block, needed, counts_exits);
        doubt.steps = doubt
            .branch
            .map(|branch| self.branch_causes(branch, needed))
            .unwrap_or_default();
        doubt
    }
}
