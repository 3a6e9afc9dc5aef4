//! Proves that no two threads touch the same bytes, one of them writing, with nothing to order them.
//!
//! [`walk`] goes through the kernel for one block shape. It orders accesses by barriers, `__syncwarp`s
//! and waits for `cp.async`, and by nothing else. Every pair that those leave unordered must be shown to lie apart.

mod arithmetic;
mod blocks;
mod bounds;
mod condition;
mod digits;
mod exchange;
mod groups;
mod loops;
mod overlap;
mod patterns;
mod phase;
mod plan;
mod polynomial;
mod prover;
mod ranges;
mod record;
mod shapes;
mod skippers;
mod table;
mod trim;
mod values;
mod walk;

pub use condition::Condition;
pub use trim::Change;

use crate::proof::{Analysis, Proof};
use crate::sites::Doubt;
use plan::Plan;
use prover::Prover;
use std::cell::Cell;
use syncwise_ir::{Interval, Kernel, Op, Space, Special, Value};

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
#[derive(Debug, Clone, Copy, Default)]
pub struct Launches<'a> {
    /// Empty if not known.
    pub blocks: &'a [[u32; 3]],
    /// Failing those, the extents of each launch's block that are constants.
    pub partial_blocks: &'a [[Option<u32>; 3]],
    /// Two parameters for which a launch passes one pointer.
    pub aliases: &'a [[u16; 2]],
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
        let [in_shared, in_global] = [Space::Shared, Space::Global].map(|space| {
            let question = Question {
                space,
                grid,
                changes: &[],
                spent: Cell::new(0),
            };
            (Plan::new(self, &question), question)
        });
        let prover = Prover::new(self, &[&in_shared.0, &in_global.0]);
        let prove = |plan, question, proved: Option<&RaceFree>| {
            let plan: &Plan = plan;
            if plan.has_accesses_to_order {
                self.check_barriers(proof)?;
            }
            let shapes = proved.map_or(&[][..], |free| &free.shapes);
            prover.on_every_shape(proof, launches, shapes, question, plan)
        };
        let shared = prove(&in_shared.0, &in_shared.1, None)
            .or_else(|obstacle| self.order_by_protocol(proof, launches.blocks, obstacle));
        let are_accessed =
            |pair: &&[u16; 2]| pair.iter().all(|&index| self.kernel.accesses_buffer(index));
        let global = match launches.aliases.iter().find(are_accessed) {
            Some(&pair) => Err(Obstacle::SameBuffer(pair)),
            None => prove(&in_global.0, &in_global.1, shared.as_ref().ok()),
        };
        Races {
            shared,
            global,
            grid,
        }
    }

    /// Whether the kernel asks which block it is along an axis.
    pub fn reads_block_index(&self, axis: u8) -> bool {
        let indices = [Special::BlockIdx(axis), Special::ClusterIdx(axis)].map(Op::Special);
        self.kernel.ops().any(|op| indices.contains(&op))
    }

    /// An axis of which nothing is known has one block if the kernel never asks for its index.
    fn grid_extents(&self, launches: Launches) -> [Interval; 3] {
        [0, 1, 2].map(|axis| {
            let possible = Interval::new(1, if axis == 0 { i32::MAX.into() } else { 65535 });
            match launches.grid[usize::from(axis)] {
                Some(known) => possible.within(known),
                None if self.reads_block_index(axis) => possible,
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
}
