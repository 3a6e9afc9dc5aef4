//! Proves one state space free of races on one block shape, with more effort after each failure.

use super::condition::{self, Condition};
use super::plan::Plan;
use super::walk::Walker;
use super::{Obstacle, Question, RaceFree};
use crate::proof::Analysis;
use crate::shape::{Family, Layout};
use crate::threads::Agreement;
use crate::uniformity::Uniformity;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use syncwise_ir::Value;

/// The work for one walk, in steps of one thread.
const BUDGET: u64 = 2_500_000;
/// Past this much work on one question, a walk that fails is not tried in another way.
const RETRY_BUDGET: u64 = 600_000;

/// In values that a walk depends on.
const LARGE_KERNEL: usize = 600;

/// What one walk may do to succeed.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    /// Loops with known bounds are walked iteration by iteration.
    pub unrolls: bool,
    /// Sizes are not negative, do not wrap, and may be assumed to fit each other.
    pub assumes_sizes: bool,
}

pub(super) struct Prover<'k> {
    pub analysis: &'k Analysis<'k>,
    /// The values that its plans need, with all that those depend on, in layout order.
    closure: Vec<Value>,
    /// By shape. They are the same for each space.
    facts: RefCell<FxHashMap<[u32; 3], Uniformity<'k>>>,
}

/// Whether each thread loads an index of its own for one of the accesses. No effort tells more about those.
fn is_indexed_by_data(facts: &mut Uniformity, plan: &Plan, accesses: &[Value]) -> bool {
    let function = &facts.kernel.function;
    plan.address_inputs(facts.kernel, accesses)
        .into_iter()
        .any(|value| {
            let inst = &function[value];
            inst.op.effects().reads.is_some()
                && facts.agreement(value, inst.block) > Agreement::BLOCK
        })
}

impl<'k> Prover<'k> {
    pub fn new(analysis: &'k Analysis<'k>, plans: &[&Plan]) -> Self {
        let mut needed: Vec<Value> = plans.iter().flat_map(|plan| plan.needed.iter()).collect();
        if plans.iter().any(|plan| !plan.accesses.is_empty()) {
            needed.extend(&analysis.steering);
        }
        Prover {
            analysis,
            closure: analysis.dependences(needed),
            facts: RefCell::default(),
        }
    }

    pub fn on_one_shape(
        &self,
        shape: [u32; 3],
        question: &Question,
        plan: &Plan<'k>,
    ) -> Result<RaceFree, Obstacle> {
        let mut known = self.facts.borrow_mut();
        let facts = known.entry(shape).or_insert_with(|| {
            Uniformity::solve(
                self.analysis,
                Family::of(Layout::Exact(shape)),
                &self.closure,
            )
        });
        let may_assume = !question.is_about_trimming() && !plan.sizes.is_empty();
        let is_in_loop = |inst: &Value| {
            self.analysis
                .kernel
                .cfg
                .loop_of(self.analysis.kernel.function[*inst].block)
                .is_some()
        };
        let is_large = self.closure.len() > LARGE_KERNEL;
        let mut obstacles = Vec::new();
        for (assumes_sizes, unrolls) in [(false, false), (false, true), (true, false), (true, true)]
        {
            let can_help = match obstacles.last() {
                None => true,
                Some(Obstacle::Pair(pair, _)) if is_indexed_by_data(facts, plan, pair) => false,
                // A long walk would most likely end at that write.
                Some(_) if is_large && is_indexed_by_data(facts, plan, &plan.plain_writes()) => {
                    false
                }
                Some(Obstacle::Pair(pair, _)) if unrolls => pair.iter().any(is_in_loop),
                Some(Obstacle::Pair(..) | Obstacle::TooLarge) => !unrolls,
                Some(_) => false,
            };
            let effort = Effort {
                assumes_sizes,
                unrolls,
            };
            let is_spent = !obstacles.is_empty() && question.spent.get() > RETRY_BUDGET;
            if !can_help || is_spent || (assumes_sizes && !may_assume) {
                continue;
            }
            let mut walker = Walker::new(facts, question, plan, shape, effort);
            let walked = walker.walk();
            question
                .spent
                .set(question.spent.get() + BUDGET - walker.budget);
            match walked {
                Ok(()) if !condition::can_all_hold(&walker.assumes) => {}
                Ok(()) => return Ok(walker.conclusion()),
                Err(obstacle) => obstacles.push(obstacle),
            }
        }
        // A later effort gets further, so its pair is the more telling.
        let pair = obstacles
            .iter()
            .rfind(|obstacle| matches!(obstacle, Obstacle::Pair(..)));
        Err(*pair.unwrap_or(&obstacles[0]))
    }
}

impl<'a, 'k> Walker<'a, 'k> {
    fn new(
        facts: &'a mut Uniformity<'k>,
        question: &'a Question,
        plan: &'a Plan<'k>,
        shape: [u32; 3],
        effort: Effort,
    ) -> Self {
        Walker {
            kernel: facts.kernel,
            question,
            plan,
            facts,
            shape,
            effort,
            symbols: Default::default(),
            values: Default::default(),
            computed: Default::default(),
            uniform_tests: Default::default(),
            registers: Default::default(),
            groups: Default::default(),
            incoming: Default::default(),
            unaligned_loops: Vec::new(),
            records: Vec::new(),
            by_phase: Default::default(),
            postponed: Vec::new(),
            patterns: Default::default(),
            bounds: None,
            time: 0,
            budget: BUDGET,
            assumes: Vec::new(),
            has_equal_writes: false,
        }
    }

    fn conclusion(mut self) -> RaceFree {
        if self.effort.assumes_sizes {
            for &size in &self.plan.sizes {
                Condition::not_negative(size).add_to(&mut self.assumes);
            }
        }
        RaceFree {
            shapes: Vec::new(),
            assumes: self.assumes,
            has_equal_writes: self.has_equal_writes,
        }
    }
}
