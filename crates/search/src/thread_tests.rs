//! Tests that depend on the thread's index alone, as those that give warps their roles do.

use crate::dependence::dominators;
use crate::probe::Probe;
use crate::shapes::WARPGROUP;
use crate::trial::Searcher;
use syncwise_ir::{Alu, Block, Collective, Mbarrier, Op, Special, Terminator, Value};

const MAX_DEPTH: u32 = 12;
const WARP: u32 = 32;

const MAX_THREADS: u32 = 1024;
/// A test that changes its answer more often than this from warp to warp picks lanes or halves, and not a role.
const MAX_ROLE_EDGES: usize = 2;

impl Searcher<'_> {
    fn is_of_thread_alone(&self, value: Value, depth: u32) -> bool {
        let inst = &self.function()[value];
        let operands = match inst.op {
            Op::Const(_) | Op::Special(Special::ThreadIdx(_) | Special::Lane) => return true,
            Op::Alu(_) | Op::Result(0) => &inst.args[..],
            // A warp's number is often shuffled, to tell the compiler that its lanes agree.
            Op::Warp(Collective::Shuffle(_)) => &inst.args[1..2],
            _ => return false,
        };
        depth < MAX_DEPTH
            && operands
                .iter()
                .all(|&operand| self.is_of_thread_alone(operand, depth + 1))
    }

    /// `None` if more than the thread decides it.
    fn answer(&self, test: Value, thread: u32) -> Option<bool> {
        let probe = Probe {
            kernel: self.request.kernel,
            inputs: self.inputs,
            scalars: &[],
            block: [MAX_THREADS, 1, 1],
            grid: [1; 3],
            thread: [thread, 0, 0],
            block_index: [0; 3],
        };
        self.is_of_thread_alone(test, 0)
            .then(|| probe.value(test, false))?
            .map(|bits| bits != 0)
    }

    /// For each branch on the way to a block, the nearest first: its own block, and whether a thread takes that way.
    fn way_to(&self, goal: Block, thread: u32) -> impl Iterator<Item = (Block, Option<bool>)> {
        let kernel = self.request.kernel;
        dominators(kernel, goal).filter_map(move |block| {
            let Terminator::Branch(test, sides) = kernel.function[block].end else {
                return None;
            };
            let side = sides
                .iter()
                .position(|&side| kernel.cfg.dominates(side, goal))?;
            Some((
                block,
                self.answer(test, thread).map(|holds| holds == (side == 0)),
            ))
        })
    }

    /// Whether a thread of a flat block that has run one instruction is sure to run another.
    pub fn surely_goes_on(&self, from: Value, to: Value, thread: u32) -> bool {
        let (kernel, [from, to]) = (
            self.request.kernel,
            [from, to].map(|value| self.function()[value].block),
        );
        let mut later = self
            .way_to(to, thread)
            .take_while(|&(block, _)| kernel.cfg.dominates(from, block));
        kernel.cfg.dominates(from, to) && later.all(|(_, is_taken)| is_taken == Some(true))
    }

    /// Whether a thread of a flat block may do more with a value than pass it over in a choice.
    pub fn may_use(&self, value: Value, thread: u32, depth: u32) -> bool {
        let function = self.function();
        let may_reach = |block| {
            self.way_to(block, thread)
                .all(|(_, is_taken)| is_taken != Some(false))
        };
        let is_use = |user: Value| {
            let inst = &function[user];
            let is_chosen = match inst.op {
                Op::Phi => inst
                    .args
                    .iter()
                    .zip(&function[inst.block].preds)
                    .any(|(&arg, &pred)| arg == value && may_reach(pred)),
                Op::Alu(Alu::Select) if inst.args[0] != value => self
                    .answer(inst.args[0], thread)
                    .is_none_or(|holds| inst.args[2 - usize::from(holds)] == value),
                _ => return may_reach(inst.block),
            };
            is_chosen && may_reach(inst.block) && self.may_use(user, thread, depth + 1)
        };
        let mut users = function
            .values()
            .filter(|&user| function[user].args.contains(&value));
        depth >= MAX_DEPTH
            || users.any(is_use)
            || function
                .blocks
                .values()
                .any(|block| block.end.condition() == Some(value))
    }

    /// The first thread of the last role that a branch singles out.
    fn last_role(&self) -> Option<u32> {
        let tests = self
            .function()
            .blocks
            .values()
            .filter_map(|block| block.end.condition());
        let last_edge = |test: Value| {
            let answers: Vec<bool> = (0..MAX_THREADS)
                .step_by(WARP as usize)
                .map(|thread| self.answer(test, thread))
                .collect::<Option<_>>()?;
            let edges: Vec<usize> = (1..answers.len())
                .filter(|&warp| answers[warp] != answers[warp - 1])
                .collect();
            edges
                .last()
                .filter(|_| edges.len() <= MAX_ROLE_EDGES)
                .map(|&warp| warp as u32 * WARP)
        };
        tests.filter_map(last_edge).max()
    }

    /// Blocks in which the last role has just ended, or is a warp, a warpgroup, or as many as an mbarrier counts.
    pub fn role_blocks(&self) -> Vec<[u32; 3]> {
        let (function, Some(last)) = (self.function(), self.last_role()) else {
            return Vec::new();
        };
        let inits = function
            .values()
            .map(|value| &function[value])
            .filter(|inst| inst.op == Op::Mbarrier(Mbarrier::Init));
        let counts = inits
            .filter_map(|init| function.constant(init.args[1]))
            .map(|count| count.min(MAX_THREADS.into()) as u32);
        let mut sizes = vec![last, last + WARP, last + WARPGROUP];
        for count in counts {
            sizes.extend([
                count,
                last + count,
                last + count * WARP,
                last + count * WARPGROUP,
            ]);
        }
        sizes.retain(|&threads| {
            threads.is_multiple_of(WARP) && (last..=MAX_THREADS).contains(&threads)
        });
        sizes.sort_unstable();
        sizes.dedup();
        sizes.into_iter().map(|threads| [threads, 1, 1]).collect()
    }
}
