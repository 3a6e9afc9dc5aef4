//! Proves that no two threads touch the same bytes, one of them writing, with nothing to order them.
//!
//! [`walk`] goes through the kernel for one block shape. It orders accesses by barriers, `__syncwarp`s
//! and waits for `cp.async`, and by nothing else. Every pair that those leave unordered must be shown to lie apart.

mod arithmetic;
mod blocks;
mod bounds;
mod condition;
mod digits;
mod groups;
mod loops;
mod overlap;
mod plan;
mod polynomial;
mod record;
mod shapes;
mod skippers;
mod trim;
mod values;
mod walk;

pub use condition::Condition;
pub use trim::Change;

use crate::proof::{Analysis, Proof};
use crate::shape::{Family, Layout};
use crate::sites::Doubt;
use crate::uniformity::Uniformity;
use plan::Plan;
use std::cell::Cell;
use syncwise_ir::{Interval, Kernel, Op, Space, Special, Target, Value};
use walk::Walker;

/// The work for one walk, in steps of one thread.
const BUDGET: u64 = 2_500_000;
/// Past this much work on one question, a walk that fails is not tried in another way.
const RETRY_BUDGET: u64 = 600_000;

/// Why races are not ruled out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    /// Two accesses that may overlap with nothing to order them, and whether that is between blocks.
    Pair([Value; 2], bool),
    /// An access whose bytes or ordering are not modelled.
    Unmodelled(Value),
    /// A barrier that is not proved, so the phases are not known.
    Barrier(Value),
    TooLarge,
    /// The proof takes buffers to lie apart, and a launch passes one as both of these parameters.
    SameBuffer([u16; 2]),
    /// Nothing says what block it is launched with, and none could be guessed.
    NoShape,
}

/// A state space that is free of races.
#[derive(Debug, Clone, Default)]
pub struct RaceFree {
    /// The block shapes that it holds for. With none, it holds for all.
    pub shapes: Vec<[u32; 3]>,
    /// With none, it holds for all arguments.
    pub assumes: Vec<Condition>,
    /// Threads may write one place together, but only ever with the same value.
    pub has_equal_writes: bool,
}

#[derive(Debug, Clone)]
pub struct Races {
    pub shared: Result<RaceFree, Obstacle>,
    pub global: Result<RaceFree, Obstacle>,
    /// The extents of the grids that these hold for.
    pub grid: [Interval; 3],
}

/// What is known of a kernel's launches.
#[derive(Debug, Clone, Copy)]
pub struct Launches<'a> {
    /// Empty if not known.
    pub blocks: &'a [[u32; 3]],
    /// The grid's extents, if anything is known of each axis.
    pub grid: [Option<Interval>; 3],
}

struct Question<'a> {
    space: Space,
    grid: [Interval; 3],
    /// Barriers that are taken to be trimmed. If there are any, only the pairs that they ordered are compared.
    changes: &'a [(Value, Change)],
    /// The work of all walks so far.
    spent: Cell<u64>,
}

impl Question<'_> {
    fn change_to(&self, barrier: Value) -> Option<Change> {
        self.changes
            .iter()
            .find(|change| change.0 == barrier)
            .map(|change| change.1)
    }

    fn is_about_trimming(&self) -> bool {
        !self.changes.is_empty()
    }

    fn spans_blocks(&self) -> bool {
        self.space == Space::Global
            && !self.is_about_trimming()
            && self.grid.iter().any(|extent| extent.high > 1)
    }
}

/// What one walk may do to succeed.
#[derive(Clone, Copy)]
struct Effort {
    /// Loops with known bounds are walked iteration by iteration.
    unrolls: bool,
    /// Sizes are not negative, do not wrap, and may be assumed to fit each other.
    assumes_sizes: bool,
}

/// The parameter that a value is, if it is a whole integer word.
fn whole_parameter(kernel: &Kernel, value: Value) -> Option<u16> {
    let inst = &kernel.function[value];
    let Op::Param { index, offset: 0 } = inst.op else {
        return None;
    };
    let ty = kernel.params[usize::from(index)].ty?;
    (!ty.is_float() && ty.bits() == inst.bits && inst.bits >= 32).then_some(index)
}

impl<'k> Analysis<'k> {
    pub fn races(&self, proof: &Proof, launches: Launches) -> Races {
        let grid = self.grid_extents(launches);
        let prove = |space, guesses: Vec<Vec<[u32; 3]>>| {
            let question = Question {
                space,
                grid,
                changes: &[],
                spent: Cell::new(0),
            };
            let plan = Plan::new(self, &question);
            if plan.has_accesses_to_order {
                self.check_barriers(proof)?;
            }
            self.on_every_shape(proof, launches.blocks, guesses, &question, &plan)
        };
        let shared = prove(Space::Shared, self.usual_shapes());
        let guesses = match &shared {
            Ok(free) if !free.shapes.is_empty() => vec![free.shapes.clone()],
            _ => self.usual_shapes(),
        };
        Races {
            global: prove(Space::Global, guesses),
            shared,
            grid,
        }
    }

    /// Whether a parameter is a pointer that the kernel goes through.
    pub fn accesses_buffer(&self, index: u16) -> bool {
        let (kernel, buffer) = (self.kernel, Target::Argument { index, offset: 0 });
        kernel.function.values().any(|value| {
            let inst = &kernel.function[value];
            let effects = inst.op.effects();
            let mut addresses = [effects.reads, effects.writes]
                .into_iter()
                .filter_map(|region| region?.operand);
            addresses.any(|place| kernel.pointers.targets(inst.args[place]).contains(&buffer))
        })
    }

    /// An axis of which nothing is known has one block if the kernel never asks for its index.
    fn grid_extents(&self, launches: Launches) -> [Interval; 3] {
        [0, 1, 2].map(|axis| {
            let is_read = self.kernel.ops().any(|op| {
                op == Op::Special(Special::BlockIdx(axis))
                    || op == Op::Special(Special::ClusterIdx(axis))
            });
            let possible = Interval::new(1, if axis == 0 { i32::MAX.into() } else { 65535 });
            match launches.grid[usize::from(axis)] {
                Some(known) => possible.within(known),
                None if is_read => possible,
                None => Interval::exactly(1),
            }
        })
    }

    /// Phases mean something only if all threads pass the same barriers.
    fn check_barriers(&self, proof: &Proof) -> Result<(), Obstacle> {
        let function = &self.kernel.function;
        let is_on_barrier = |doubt: &&Doubt| {
            matches!(
                function[doubt.site].op,
                Op::Barrier(_) | Op::Unmodelled { .. }
            )
        };
        let doubts: Vec<&Doubt> = proof.doubts.iter().filter(is_on_barrier).collect();
        match doubts.first() {
            Some(doubt) if !self.are_skipped_only_by_bystanders(proof, &doubts) => {
                Err(Obstacle::Barrier(doubt.site))
            }
            _ => Ok(()),
        }
    }

    fn on_one_shape(
        &self,
        shape: [u32; 3],
        question: &Question,
        plan: &Plan,
    ) -> Result<RaceFree, Obstacle> {
        let mut facts = Uniformity::solve(self, Family::of(Layout::Exact(shape)), &plan.closure);
        let may_assume = !question.is_about_trimming() && !plan.sizes.is_empty();
        let is_in_loop = |inst: &Value| {
            self.kernel
                .cfg
                .loop_of(self.kernel.function[*inst].block)
                .is_some()
        };
        let mut obstacles = Vec::new();
        for (assumes_sizes, unrolls) in [(false, false), (false, true), (true, false), (true, true)]
        {
            let can_help = match obstacles.last() {
                None => true,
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
            let mut walker = Walker::new(&mut facts, question, plan, shape, effort);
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
            registers: Default::default(),
            groups: Default::default(),
            incoming: Default::default(),
            unaligned_loops: Vec::new(),
            records: Vec::new(),
            by_phase: Default::default(),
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
