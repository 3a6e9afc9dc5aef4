//! The analysis's judge. It runs a launch in the simulator and checks each derived fact at each step:
//! every value's range, form and agreement, where each address leads, who runs each block, and each site's verdict.
//!
//! It shares no reasoning with the analysis. It knows only what is claimed, and the assumptions that the manual lists.

mod assumptions;
mod instances;
mod iterations;
mod races;
mod watcher;

use assumptions::Overflows;
use cranelift_entity::SecondaryMap;
use syncwise_analysis::{Analysis, BlockClaim, Claims, Proof, Races, Sharing, ValueClaim};
use syncwise_ir::{Block, Interval, Kernel, Op, Pos, Value};
use syncwise_sim::{Fault, FaultKind, Launch, Observable, Options, Outcome, Run};
use watcher::Watcher;

pub use assumptions::Assumption;

/// A fact of the analysis that a run showed to be false.
#[derive(Debug, Clone)]
pub struct Contradiction {
    pub pos: Pos,
    pub message: String,
}

#[derive(Debug, Clone)]
pub enum Judgement {
    /// Every fact held at every step.
    Upheld,
    /// So it did until the step limit, which left open who runs each block and whether the loops end.
    Unfinished,
    /// The launch went outside what a proof assumes, so it says nothing of the analysis.
    Outside(Assumption),
    /// A site that the analysis doubted went wrong. Facts that rest on it no longer apply.
    FailedWhereDoubted,
    Contradicted(Contradiction),
}

/// What is claimed of an operand, where that is more than its definition's claim implies.
#[derive(Clone)]
struct OperandClaim {
    place: usize,
    sharing: Sharing,
    range: Interval,
}

/// The claims about one kernel on one block shape.
pub struct Auditor<'k> {
    kernel: &'k Kernel,
    observable: Observable<'k>,
    values: SecondaryMap<Value, Option<ValueClaim>>,
    operands: SecondaryMap<Value, Vec<OperandClaim>>,
    blocks: Vec<BlockClaim>,
    doubted: Vec<Value>,
    overflows: Overflows,
    races: Option<&'k Races>,
}

impl<'k> Auditor<'k> {
    pub fn new(kernel: &'k Kernel, analysis: &Analysis, proof: &Proof, block: [u32; 3]) -> Self {
        let function = &kernel.function;
        let mut claims = analysis.claims(proof, block);
        let mut values = SecondaryMap::with_capacity(function.insts.len());
        let mut operands = SecondaryMap::new();
        for value in function.values() {
            if function[value].bits > 0 && function.constant(value).is_none() {
                values[value] = Some(claims.value(value));
            }
            if function[value].op != Op::Phi {
                operands[value] = operand_claims(kernel, &mut claims, value);
            }
        }
        Auditor {
            kernel,
            observable: Observable::new(kernel),
            values,
            operands,
            blocks: function
                .block_ids()
                .map(|block| claims.block(block))
                .collect(),
            doubted: claims.doubted(),
            overflows: Overflows::new(kernel, claims.protocol_arithmetic()),
            races: None,
        }
    }

    /// Also holds runs to a race proof. Their grids must be among those that it was given.
    pub fn with_races(self, races: &'k Races) -> Self {
        Auditor {
            races: Some(races),
            ..self
        }
    }

    /// The launch must have the auditor's block shape, and keep the guarantees that the analysis was given.
    pub fn audit(&self, launch: &Launch, options: Options) -> Judgement {
        let mut watcher = Watcher::new(self, launch);
        let run = self.observable.run(launch, options, &mut watcher);
        let of_sites = self.judge_sites(&run);
        if let Some(Judgement::FailedWhereDoubted) = of_sites {
            return Judgement::FailedWhereDoubted;
        }
        let has_wrapped = watcher.has_wrapped_size;
        let of_steps = watcher.finish(run.outcome == Outcome::Ok);
        let broken = assumptions::broken_by(&run);
        // A race proof does not assume that blocks keep apart. It is what shows that they do.
        if matches!(of_steps, Judgement::Upheld)
            && broken.is_none_or(|broken| broken == Assumption::BlocksKeepApart)
        {
            let of_races = self
                .races
                .and_then(|races| races::judge(self.kernel, races, launch, &run, has_wrapped));
            if let Some(judgement) = of_races {
                return judgement;
            }
        }
        match (broken, of_steps) {
            (Some(assumption), _) => Judgement::Outside(assumption),
            (None, Judgement::Upheld) if run.outcome == Outcome::Limit => {
                of_sites.unwrap_or(Judgement::Unfinished)
            }
            (None, Judgement::Upheld) => of_sites.unwrap_or(Judgement::Upheld),
            (None, of_steps) => of_steps,
        }
    }

    /// A fault of convergence must involve a site that was doubted.
    fn judge_sites(&self, run: &Run) -> Option<Judgement> {
        let function = &self.kernel.function;
        let mut faults = run
            .faults
            .iter()
            .filter(|fault| fault.rule.is_convergence())
            .peekable();
        let first = faults
            .peek()
            .map(|fault| (fault.rule, function[fault.site].pos));
        if first.is_none() && run.outcome != Outcome::Hang {
            return None;
        }
        let mut places = faults
            .flat_map(|fault| fault.notes().into_iter().map(|note| note.pos))
            .chain(run.waiting.iter().map(|note| note.pos));
        if places.any(|pos| self.doubted.iter().any(|&site| function[site].pos == pos)) {
            return Some(Judgement::FailedWhereDoubted);
        }
        // Cluster barriers pair up across sites, so one that splits the cluster can leave threads waiting at a later one.
        let is_cluster_barrier = |site: &Value| {
            matches!(
                function[*site].op,
                Op::ClusterArrive { .. } | Op::ClusterWait { .. }
            )
        };
        if run.outcome == Outcome::Hang && self.doubted.iter().any(is_cluster_barrier) {
            return Some(Judgement::FailedWhereDoubted);
        }
        if first.is_none() || run.faults.iter().any(is_endless_loop) {
            return Some(Judgement::Outside(Assumption::LoopsEnd));
        }
        if assumptions::has_misfit_boxes(self.kernel, run) {
            return Some(Judgement::Outside(Assumption::BoxesFit));
        }
        let (rule, pos) = first?;
        let message = format!("the run has a {rule}, and every site that it involves was proved");
        Some(Judgement::Contradicted(Contradiction { pos, message }))
    }

    fn block(&self, block: Block) -> &BlockClaim {
        &self.blocks[block.index()]
    }
}

fn is_endless_loop(fault: &Fault) -> bool {
    matches!(&fault.kind, FaultKind::Deadlock(deadlock) if deadlock.waiters.iter().any(|waiter| waiter.is_spinning))
}

fn operand_claims(kernel: &Kernel, claims: &mut Claims, user: Value) -> Vec<OperandClaim> {
    let (function, cfg) = (&kernel.function, &kernel.cfg);
    let block = function[user].block;
    let mut found = Vec::new();
    for (place, &operand) in function[user].args.iter().enumerate() {
        let definition = &function[operand];
        if definition.bits == 0 || definition.block == block || function.constant(operand).is_some()
        {
            continue;
        }
        let (sharing, range) = claims.operand(operand, block);
        let has_left_loop = cfg
            .loop_of(definition.block)
            .is_some_and(|id| !cfg.loops[id].contains(block));
        if has_left_loop || range != Interval::all(definition.bits) {
            let sharing = if has_left_loop {
                sharing
            } else {
                Sharing::Nobody
            };
            found.push(OperandClaim {
                place,
                sharing,
                range,
            });
        }
    }
    found
}
