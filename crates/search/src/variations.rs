//! Launches that differ from one that finished in a single respect.

use crate::candidate::{Candidate, contents};
use crate::dependence::{addresses, is_shared, written_address};
use crate::inputs::{Slots, bit};
use crate::roles::Role;
use crate::round::LARGEST_SIZE;
use crate::shapes::compared_with;
use crate::trial::{Searcher, Trial};
use syncwise_ir::{Special, Value};

/// A suspect's first values go ahead of the others' by this many places.
const HEAD_START: usize = 4;

/// With whether its inputs are still friendly ones.
pub(crate) type Variation = (Candidate, bool);

impl Searcher<'_> {
    /// The slots behind the branches and operands that the proof blames.
    pub fn blamed_slots(&self) -> Slots {
        let mut slots = 0;
        for doubt in &self.request.proof.doubts {
            let condition = doubt
                .branch
                .and_then(|branch| self.function()[branch].end.condition());
            let sources = condition.map_or(self.inputs.steering, |test| {
                self.inputs.sources[test.index()]
            });
            slots |= sources.scalars | sources.contents;
        }
        slots
    }

    /// The slots behind the branches that have kept every launch from a sync site, a write, or shared memory.
    pub fn frontier_slots(&self, reached: &[bool]) -> Slots {
        let (kernel, function) = (self.request.kernel, self.function());
        let is_wanted = |value: &Value| {
            let inst = &function[*value];
            let is_global_write =
                written_address(inst).is_some_and(|address| self.inputs.bases_of(address) != 0);
            !reached[inst.block.index()]
                && (inst.op.is_sync()
                    || is_global_write
                    || addresses(inst).any(|address| is_shared(kernel, address)))
        };
        let mut blocks: Vec<_> = function
            .values()
            .filter(is_wanted)
            .map(|value| function[value].block)
            .collect();
        blocks.dedup();
        // A block's dominator comes before it.
        let mut last_reached = Vec::with_capacity(reached.len());
        for block in function.block_ids() {
            let above = last_reached
                .get(kernel.cfg.immediate_dominator(block).index())
                .copied()
                .flatten();
            last_reached.push(if reached[block.index()] {
                Some(block)
            } else {
                above
            });
        }
        let last_test =
            |block: syncwise_ir::Block| function[last_reached[block.index()]?].end.condition();
        let sources = self
            .inputs
            .sources_of(blocks.into_iter().filter_map(last_test));
        sources.scalars | sources.contents
    }

    /// Changes one slot at a time. The likeliest come first.
    pub fn variations(&self, base: &Candidate, blamed: Slots, suspects: Slots) -> Vec<Variation> {
        let mut ranked = Vec::new();
        for number in 0..self.inputs.slots.len() {
            let is_suspect = (blamed | suspects) & bit(number) != 0;
            let mut values = self.friendly_values(number);
            let friendly = values.len();
            values.extend(self.awkward_values(base, number, is_suspect));
            if blamed & bit(number) != 0 {
                values.extend(self.extreme_values(base, number));
            }
            for (place, value) in values.into_iter().enumerate() {
                let rank = place + if is_suspect { 0 } else { HEAD_START };
                ranked.push((rank, (base.with(number, value), place < friendly)));
            }
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, variation)| variation).collect()
    }

    /// Values that only choose among the kernel's modes.
    pub fn friendly_values(&self, number: usize) -> Vec<i64> {
        let slot = &self.inputs.slots[number];
        match slot.role {
            Role::Flag => [&slot.constants[..], &[1]].concat(),
            Role::Float(_) if self.inputs.steering.scalars & bit(number) != 0 => vec![0, -1],
            _ if slot.is_optional => vec![contents::NULL],
            _ => Vec::new(),
        }
    }

    fn awkward_values(&self, base: &Candidate, number: usize, is_suspect: bool) -> Vec<i64> {
        let (slot, now) = (&self.inputs.slots[number], base.values[number]);
        let (threads, width) = (base.threads(), i64::from(base.block[0]));
        let (mut values, for_suspects) = match slot.role {
            Role::Buffer(_) => return self.awkward_contents(number),
            Role::Size => {
                let mut ragged = vec![now / 2 + 1, 1, now - 1, 3, width / 2 + 1, 0];
                ragged.splice(2..2, self.host_cap(number));
                ragged.extend(
                    slot.constants
                        .iter()
                        .flat_map(|&constant| [constant, constant + 1]),
                );
                (
                    ragged,
                    vec![
                        2,
                        9,
                        threads + 1,
                        16,
                        33,
                        48,
                        5,
                        now + 1,
                        now + width / 2,
                        threads / 2,
                        now * 2,
                    ],
                )
            }
            Role::PowerOfTwo => (vec![now * 2], vec![now / 2, 16, 2, 3, 33]),
            Role::Offset => (vec![1], vec![5, 17]),
            Role::Divisor | Role::Other => (vec![], vec![1, 5, 17]),
            Role::Float(_) => (vec![], vec![LARGEST_SIZE]),
            Role::Counter | Role::Flag | Role::BlockWidth | Role::Stride => (vec![], vec![]),
        };
        if is_suspect {
            let is_solved = matches!(slot.role, Role::Flag | Role::Size);
            let solutions = if is_solved {
                self.solutions(base, number)
            } else {
                Vec::new()
            };
            let early = values.len().min(2);
            values.splice(early..early, solutions);
            values.extend(for_suspects);
        }
        values
    }

    /// Negative values, which as unsigned ones are about to wrap, where the proof could not rule out a fault.
    fn extreme_values(&self, base: &Candidate, number: usize) -> Vec<i64> {
        let half = i64::from(base.block[0] / 2).max(1);
        match self.inputs.slots[number].role {
            Role::Size | Role::Offset | Role::Other => vec![-1, -half],
            _ => Vec::new(),
        }
    }

    fn awkward_contents(&self, number: usize) -> Vec<i64> {
        use contents::{COUNTING, ONES, RAMP, REVERSED, SMALL, SPREAD, TIED, VARIED, ZEROS};
        let mut kinds = Vec::new();
        // With counting indices each thread keeps to its own slot, which hides a missing barrier or atomic.
        if self.inputs.indices & bit(number) != 0 {
            kinds.extend([REVERSED, ZEROS]);
        }
        kinds.extend((RAMP..).take(self.inputs.slots[number].ramps.len()));
        if self.inputs.steering.contents & bit(number) != 0 {
            kinds.extend([ZEROS, ONES, COUNTING, SMALL, VARIED, SPREAD, TIED]);
        }
        kinds
    }

    /// Other grids and orders of blocks, for the first launch that finished.
    pub fn grid_variations(&self, trial: &Trial) -> Vec<Variation> {
        let base = &trial.candidate;
        let mut variations = Vec::new();
        let reordered = |grid| Candidate {
            seed: 1,
            ..base.with_grid(grid)
        };
        if trial.is_scaled_down() {
            // The last block comes first, as it is the one that may be ragged.
            variations.push((reordered(trial.whole_grid), true));
        }
        if self.host.is_some() && self.request.races.global.is_err() {
            // Only a large size may make the host launch several blocks.
            let wide = base.with_grid(self.wide_grid());
            variations.push((
                Candidate {
                    grid_leads: true,
                    ..wide
                },
                false,
            ));
            let ignored = self.ignored_axes();
            if ignored.contains(&true) {
                let grid = ignored.map(|is_ignored| 1 + u32::from(is_ignored));
                variations.push((base.with_grid(grid), false));
            }
        }
        let has_counter = self.request.kernel.ops().any(|op| {
            let effects = op.effects();
            effects.reads.is_some() && effects.writes.is_some() && op.access().is_some()
        });
        if has_counter {
            variations.push((reordered(self.wide_grid()), true));
        }
        if self.request.proof.doubts.is_empty() {
            return variations;
        }
        for axis in 0..3 {
            let specials = [Special::BlockIdx(axis), Special::GridDim(axis)].into_iter();
            let singled_out = specials.flat_map(|special| compared_with(self.request, special));
            for index in singled_out.filter(|&index| index > 1).take(2) {
                let grid = [0, 1, 2].map(|other| if other == axis { index + 2 } else { 1 });
                variations.push((base.with_grid(grid), false));
            }
        }
        if self.inputs.block_axes[0] || has_counter {
            variations.extend([5, 17].map(|blocks| (base.with_grid([blocks, 1, 1]), false)));
        }
        variations
    }
}
