//! The friendliest inputs: round sizes that fit each other and make each loop repeat, and sorted, distinct indices.

use crate::candidate::{Candidate, contents};
use crate::inputs::bit;
use crate::probe::Probe;
use crate::roles::{Role, SIZES, SIZES_AND_DIVISORS};
use crate::trial::Searcher;
use syncwise_ir::{Alu, Op, Value};

pub(crate) const LARGEST_SIZE: i64 = 1 << 15;
/// How many of a size's comparisons are solved.
const MAX_TESTS: usize = 24;

/// Large, and no small multiple of one another, so that the axes of an array do not overlap.
fn stride(number: i64) -> i64 {
    (64 + 37 * number * number % 61 + 64 * number) * 1024 * (1 + 3 * (number % 8))
}

impl Searcher<'_> {
    pub fn usual_contents(&self, slot: usize) -> i64 {
        let inputs = self.inputs;
        match inputs.slots[slot].role {
            Role::Buffer(ty) if ty.is_float() => contents::VARIED,
            Role::Buffer(_) if inputs.addressing.contents & bit(slot) != 0 => contents::COUNTING,
            Role::Buffer(_) if inputs.steering.contents & bit(slot) != 0 => contents::SMALL,
            Role::Buffer(_) => contents::VARIED,
            _ => contents::ZEROS,
        }
    }

    fn usual_values(&self, block: [u32; 3]) -> Vec<i64> {
        let (mut values, mut strides) = (Vec::new(), 0..);
        for (number, slot) in self.inputs.slots.iter().enumerate() {
            values.push(match slot.role {
                Role::Buffer(_) | Role::Counter => self.usual_contents(number),
                Role::Flag | Role::Offset => 0,
                Role::BlockWidth => block[0].into(),
                Role::Stride => strides.next().map_or(0, stride),
                Role::Size | Role::PowerOfTwo => 32,
                Role::Divisor => 2,
                Role::Float(_) | Role::Other => 1,
            });
        }
        values
    }

    pub fn round_candidate(&self, block: [u32; 3], grid: [u32; 3]) -> Candidate {
        if !self.is_pipeline() {
            return self.plain_round_candidate(block, grid);
        }
        let filled = self.fill_rings(self.plain_round_candidate(block, [1; 3]));
        filled.with_grid([0, 1, 2].map(|axis| filled.grid[axis].max(grid[axis])))
    }

    /// One that takes no launch to find.
    pub fn plain_round_candidate(&self, block: [u32; 3], grid: [u32; 3]) -> Candidate {
        let usual = Candidate {
            block,
            grid,
            shared_bytes: 0,
            seed: 0,
            values: self.usual_values(block),
            changed: None,
            grid_leads: false,
        };
        // The other sizes must fit those that are known.
        let known = self.conform(&usual).0;
        let mut candidate = usual;
        for slot in (0..known.values.len()).filter(|&slot| !self.is_guessed(slot)) {
            candidate.values[slot] = known.values[slot];
        }
        let is_grid_fixed = self.request.grid.is_some()
            || self
                .host
                .is_some_and(|host| !host.extents(syncwise_host::Part::Grid).contains(&None));
        if is_grid_fixed {
            candidate.grid = known.grid;
        }
        for slot in self
            .inputs
            .with_roles(SIZES)
            .filter(|&slot| self.is_guessed(slot))
        {
            candidate.values[slot] = self.round_size(&candidate, slot);
        }
        // Sizes that make up one array are more often equal than not.
        let sizes = self
            .inputs
            .with_roles(SIZES)
            .filter(|&slot| self.is_guessed(slot));
        let largest = sizes.map(|slot| candidate.values[slot]).max().unwrap_or(2);
        self.admitted(self.with_all(&candidate, &[Role::PowerOfTwo], |_| largest))
    }

    /// The least power of two that lets the last thread through its guards and twice round its loops.
    fn round_size(&self, candidate: &Candidate, slot: usize) -> i64 {
        let function = self.function();
        let is_test = |value: &Value| {
            matches!(function[*value].op, Op::Alu(Alu::Compare(_, ty, _)) if !ty.is_float())
                && self.inputs.sources[value.index()].scalars & bit(slot) != 0
        };
        let mut values = candidate.values.clone();
        let mut outcome = |test: Value, size: i64| {
            values[slot] = size;
            let probe = Probe {
                kernel: self.request.kernel,
                inputs: self.inputs,
                scalars: &values,
                block: candidate.block,
                grid: candidate.grid,
                thread: candidate.block.map(|extent| extent - 1),
                block_index: candidate.grid.map(|extent| extent.saturating_sub(1)),
            };
            probe.value(test, true)
        };
        let mut needed = 2;
        for test in function.values().filter(is_test).take(MAX_TESTS) {
            let settled = outcome(test, LARGEST_SIZE);
            while needed < LARGEST_SIZE && outcome(test, needed) != settled {
                needed *= 2;
            }
        }
        needed
    }

    /// The candidate, or one that differs in one value and meets the configuration's assumptions.
    fn admitted(&self, candidate: Candidate) -> Candidate {
        let is_admitted = |candidate: &Candidate| self.is_admitted(&self.conform(candidate).0);
        if is_admitted(&candidate) {
            return candidate;
        }
        let others = [
            &candidate.values[..],
            &candidate.block.map(i64::from),
            &[0, 1, LARGEST_SIZE],
        ]
        .concat();
        for slot in 0..candidate.values.len() {
            let mut changed = others.iter().map(|&value| candidate.with(slot, value));
            if let Some(found) = changed.find(is_admitted) {
                return found;
            }
        }
        candidate
    }

    pub fn with_all(
        &self,
        candidate: &Candidate,
        roles: &[Role],
        value: impl Fn(i64) -> i64,
    ) -> Candidate {
        let mut changed = candidate.clone();
        for slot in self.inputs.with_roles(roles) {
            changed.values[slot] = value(candidate.values[slot]);
        }
        changed
    }

    fn with_integer_contents(&self, candidate: &Candidate, kind: i64) -> Candidate {
        let mut changed = candidate.clone();
        for (value, slot) in changed.values.iter_mut().zip(&self.inputs.slots) {
            if matches!(slot.role, Role::Buffer(ty) if !ty.is_float()) {
                *value = kind;
            }
        }
        changed
    }

    /// With null for each pointer that the kernel tests for it.
    pub fn without_optional(&self, candidate: &Candidate) -> Candidate {
        let mut changed = candidate.clone();
        for (value, slot) in changed.values.iter_mut().zip(&self.inputs.slots) {
            if slot.is_optional {
                *value = contents::NULL;
            }
        }
        changed
    }

    /// Two blocks along each axis whose index the kernel reads.
    pub fn wide_grid(&self) -> [u32; 3] {
        self.inputs.block_axes.map(|is_read| 1 + u32::from(is_read))
    }

    /// Other ways to be round, for when the first is invalid or too long.
    pub fn fallbacks(&self, base: &Candidate) -> Vec<Candidate> {
        let with_sizes = |size| self.with_all(base, SIZES_AND_DIVISORS, |_| size);
        let (bare, zeroed) = (
            self.without_optional(base),
            self.with_integer_contents(base, contents::ZEROS),
        );
        let mut candidates = vec![
            bare.clone(),
            self.with_integer_contents(base, contents::ONES),
            self.with_all(&bare, SIZES_AND_DIVISORS, |size| size.max(64)),
            with_sizes(32),
            zeroed.clone(),
            self.with_all(base, &[Role::Stride], |_| 16),
            // A halo lies before its origin.
            self.with_all(base, &[Role::Offset], |_| base.threads()),
        ];
        candidates.extend([base.threads(), 256, 8, 1, 1024].map(with_sizes));
        candidates.push(self.with_all(
            &zeroed,
            &[SIZES_AND_DIVISORS, &[Role::Stride]].concat(),
            |_| 16,
        ));
        // Pointers that are tested for null may exclude each other, or be needed after all.
        for slot in (0..base.values.len()).filter(|&slot| bare.values[slot] != base.values[slot]) {
            candidates.extend([
                bare.with(slot, base.values[slot]),
                base.with(slot, contents::NULL),
            ]);
        }
        // An assertion may want one of the constants that it names.
        for slot in self.inputs.with_roles(&[Role::Flag, Role::Size]) {
            let constants = self.inputs.slots[slot]
                .constants
                .iter()
                .filter(|&&constant| constant > 0);
            candidates.extend(constants.take(2).map(|&constant| base.with(slot, constant)));
        }
        candidates
    }
}
