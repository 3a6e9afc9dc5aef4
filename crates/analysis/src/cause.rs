//! Why threads disagree: the chain from a branch back to where the difference starts.

use crate::memory::Sources;
use crate::threads::Agreement;
use crate::uniformity::Uniformity;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use syncwise_ir::{Block, Op, Pos, Space, Special, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StepKind {
    Condition,
    Origin,
    /// A write that races with the origin.
    Write,
    /// A barrier that the other threads go on to.
    OtherSite,
    /// The difference starts in something that is not modelled, so it may not be real.
    Unmodelled,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Step {
    pub kind: StepKind,
    pub pos: Pos,
    pub label: String,
}

const MAX_TELLING_STORES: usize = 4;

/// A value, and the block in which it is used.
type Use = (Value, Block);

impl Uniformity<'_> {
    /// The nearest branch that keeps threads from running a block together.
    pub fn splitting_branch(
        &mut self,
        block: Block,
        needed: Agreement,
        counts_exits: bool,
    ) -> Option<Block> {
        let (control, cfg) = (&self.analysis.control, &self.kernel.cfg);
        let deciders = if counts_exits {
            &control.deciders
        } else {
            &control.live_deciders
        };
        let (mut work, mut seen) = (VecDeque::from([block]), FxHashSet::default());
        while let Some(block) = work.pop_front() {
            let deciders = &deciders[block];
            if let Some(&found) = deciders
                .iter()
                .find(|decider| !self.threads.satisfies(self.decisions[**decider], needed))
            {
                return Some(found);
            }
            let around = cfg.loop_of(block).map(|id| {
                [
                    cfg.loops[id].latch,
                    self.kernel.function[cfg.loops[id].header].preds[0],
                ]
            });
            work.extend(
                deciders
                    .iter()
                    .copied()
                    .chain(around.into_iter().flatten())
                    .filter(|&next| seen.insert(next)),
            );
        }
        None
    }

    pub fn branch_causes(&mut self, branch: Block, needed: Agreement) -> Vec<Step> {
        let data = &self.kernel.function[branch];
        let is_exit = self.kernel.cfg.loop_of(branch).is_some_and(|id| {
            data.end
                .successors()
                .iter()
                .any(|&next| !self.kernel.cfg.loops[id].contains(next))
        });
        let label = if is_exit {
            "threads may leave the loop here at different times"
        } else {
            "threads may go different ways here"
        };
        let origin = data
            .end
            .condition()
            .map(|condition| self.causes(condition, branch, needed));
        [Step {
            kind: StepKind::Condition,
            pos: data.end_pos,
            label: label.into(),
        }]
        .into_iter()
        .chain(origin.into_iter().flatten())
        .collect()
    }

    /// The shortest way from a value to an origin, through operands and branches that lack the needed agreement.
    pub fn causes(&mut self, value: Value, at: Block, needed: Agreement) -> Vec<Step> {
        let function = &self.kernel.function;
        let mut reached: FxHashMap<Use, Option<(Use, Option<Block>)>> =
            FxHashMap::from_iter([((value, at), None)]);
        let mut work = VecDeque::from([(value, at)]);
        while let Some(here) = work.pop_front() {
            let (operands, branches) = self.inputs(here, needed);
            if let Some(mut steps) = self.origin(here.0, operands.is_empty() && branches.is_empty())
            {
                let trail = std::iter::successors(reached[&here], |(earlier, _)| reached[earlier])
                    .filter_map(|(_, branch)| branch);
                let label = "the value depends on this test, on which threads may differ";
                for branch in trail.take(2) {
                    steps.insert(
                        0,
                        Step {
                            kind: StepKind::Condition,
                            pos: function[branch].end_pos,
                            label: label.into(),
                        },
                    );
                }
                return steps;
            }
            let tests = branches.into_iter().filter_map(|branch| {
                Some(((function[branch].end.condition()?, branch), Some(branch)))
            });
            for (next, branch) in operands
                .into_iter()
                .map(|operand| (operand, None))
                .chain(tests)
            {
                reached.entry(next).or_insert_with(|| {
                    work.push_back(next);
                    Some((here, branch))
                });
            }
        }
        Vec::new()
    }

    /// The operands and the branches through which a disagreement reaches a use.
    fn inputs(&mut self, (value, at): Use, needed: Agreement) -> (Vec<Use>, Vec<Block>) {
        let (function, control) = (&self.kernel.function, &self.analysis.control);
        let inst = &function[function.producer(value)];
        let mut operands: Vec<Use> = inst.args.iter().map(|&arg| (arg, inst.block)).collect();
        let left = self
            .kernel
            .cfg
            .loops_around(inst.block)
            .take_while(|&id| !self.kernel.cfg.loops[id].contains(at));
        let mut branches: Vec<Block> = left
            .flat_map(|id| &control.repeaters[id])
            .copied()
            .collect();
        match inst.op {
            Op::Phi => branches.extend(&control.joins[inst.block]),
            Op::Load(_) => {
                if let Sources::Private(stores) = self.analysis.sources(value) {
                    for store in stores.iter().map(|&store| &function[store]) {
                        operands.extend(store.args.iter().map(|&arg| (arg, store.block)));
                        branches.extend(self.splitting_branch(store.block, needed, true));
                    }
                }
            }
            _ => {}
        }
        operands.retain(|&(operand, block)| {
            let agreement = self.agreement(operand, block);
            !self.threads.satisfies(agreement, needed)
        });
        branches.retain(|branch| !self.threads.satisfies(self.decisions[*branch], needed));
        (operands, branches)
    }

    fn origin(&self, value: Value, has_no_inputs: bool) -> Option<Vec<Step>> {
        let function = &self.kernel.function;
        let inst = &function[function.producer(value)];
        let step = |kind, label: &str| Step {
            kind,
            pos: inst.pos,
            label: label.into(),
        };
        let axis_name = |axis: u8| ["x", "y", "z"][usize::from(axis)];
        let label = match inst.op {
            Op::Special(Special::ThreadIdx(axis)) => {
                &format!("`threadIdx.{}` differs between threads", axis_name(axis))
            }
            Op::Special(Special::BlockIdx(axis)) => {
                &format!("`blockIdx.{}` differs between blocks", axis_name(axis))
            }
            Op::Special(Special::Lane | Special::Warp) => "this index differs between threads",
            Op::Special(Special::Clock) => "each thread reads the clock at its own time",
            Op::Special(_) => "this index differs between blocks",
            Op::Atomic(..) => "each thread gets its own result from this atomic",
            Op::Mbarrier(_) => "each thread gets its own result from this mbarrier",
            Op::ActiveMask => "the active lanes differ from warp to warp",
            Op::Unmodelled { name, .. } => {
                return Some(vec![step(
                    StepKind::Unmodelled,
                    &format!("{} is not modelled", self.kernel.unmodelled[name as usize]),
                )]);
            }
            Op::Load(_) => match self.analysis.sources(value) {
                // One level stands for a whole stack array, so a busy one may only seem to differ.
                Sources::Private(stores) if stores.len() > MAX_TELLING_STORES => {
                    return Some(vec![step(
                        StepKind::Unmodelled,
                        "the elements of this stack array are not told apart",
                    )]);
                }
                Sources::Changing(Some(_))
                    if inst.op.access().is_some_and(|access| {
                        access.space.is_none_or(|space| space == Space::Local)
                    }) && self.kernel.pointers.object(inst.args[0]).is_none() =>
                {
                    return Some(vec![step(
                        StepKind::Unmodelled,
                        "where this pointer leads is not known",
                    )]);
                }
                Sources::Changing(write) => {
                    let written = write.map(|write| Step {
                        kind: StepKind::Write,
                        pos: function[write].pos,
                        label: "this write can land meanwhile".into(),
                    });
                    return Some(
                        [step(
                            StepKind::Origin,
                            "threads may read different values here",
                        )]
                        .into_iter()
                        .chain(written)
                        .collect(),
                    );
                }
                _ if has_no_inputs => "each block reads its own value here",
                _ => return None,
            },
            Op::Warp(_) | Op::Matrix(_) | Op::Barrier(_) if has_no_inputs => {
                "this result is not the same for all threads"
            }
            _ => return None,
        };
        Some(vec![step(StepKind::Origin, label)])
    }
}
