//! Tries launches of one block shape: round sizes first, then the boundaries, going on from whatever reaches new code.

use crate::inputs::{Role, Slots, bit};
use crate::probe::Probe;
use crate::shapes::compared_with;
use crate::trial::{Bench, Guess, Trial, contents};
use rustc_hash::FxHashSet;
use std::collections::VecDeque;
use syncwise_ir::{Alu, Op, Rule, Special, Value};
use syncwise_sim::Outcome;

const LARGEST_SIZE: i64 = 1 << 15;
const MAX_TRIALS: usize = 400;

pub(crate) struct Exploration {
    /// Those that the host could make, with whether their sizes are round.
    pub trials: Vec<(Trial, bool)>,
    pub reached: Vec<bool>,
    /// Some launch left global memory.
    pub met_unfit_sizes: bool,
}

impl Bench<'_> {
    /// The nearest value at or above this one that the host's guarantees allow.
    pub fn allowed(&self, slot: usize, value: i64) -> i64 {
        let slot = &self.inputs.slots[slot];
        let Some(fact) = self
            .request
            .facts
            .iter()
            .find(|fact| (fact.index, 0) == (slot.index, slot.offset))
        else {
            return value;
        };
        let step = fact.multiple_of.max(1) as i64;
        let raised = value
            .max(fact.range.low)
            .saturating_add(step - 1)
            .div_euclid(step)
            * step;
        raised.min(fact.range.high.div_euclid(step) * step)
    }

    /// Each size is the least power of two that lets the last thread through its guards and twice round its loops.
    pub fn round_guess(&self, block: [u32; 3], grid: [u32; 3]) -> Guess {
        let (inputs, function) = (&self.inputs, &self.request.kernel.function);
        let mut strides = (0..).map(|number: i64| {
            (64 + 37 * number * number % 61 + 64 * number) * 1024 * (1 + 3 * (number % 8))
        });
        let initial = |(number, slot): (usize, &crate::inputs::Slot)| match slot.role {
            Role::Buffer(ty) if ty.is_float() => contents::VARIED,
            Role::Buffer(_) if inputs.addressing.contents & bit(number) != 0 => contents::COUNTING,
            Role::Buffer(_) if inputs.steering.contents & bit(number) != 0 => contents::SMALL,
            Role::Buffer(_) => contents::VARIED,
            Role::Counter | Role::Flag | Role::Offset => 0,
            Role::BlockWidth => block[0].into(),
            Role::Stride => strides.next().unwrap_or(0),
            Role::Size | Role::PowerOfTwo => 32,
            Role::Divisor => 2,
            Role::Float(_) | Role::Other => 1,
        };
        let mut values: Vec<i64> = inputs.slots.iter().enumerate().map(initial).collect();
        let tests: Vec<Value> = function
            .values()
            .filter(|&value| matches!(function[value].op, Op::Alu(Alu::Compare(_, ty, _)) if !ty.is_float()))
            .collect();
        for slot in self.slots_with(&[Role::Size, Role::PowerOfTwo]) {
            let mut needed = 2;
            for &test in tests
                .iter()
                .filter(|test| inputs.sources[test.index()].scalars & bit(slot) != 0)
                .take(24)
            {
                let mut at = |size: i64| {
                    values[slot] = size;
                    let probe = Probe {
                        kernel: self.request.kernel,
                        inputs,
                        scalars: &values,
                        block,
                        grid,
                        thread: block.map(|n| n - 1),
                        block_index: grid.map(|n| n - 1),
                    };
                    probe.value(test, true)
                };
                let settled = at(LARGEST_SIZE);
                while needed < LARGEST_SIZE && at(needed) != settled {
                    needed *= 2;
                }
            }
            values[slot] = needed;
        }
        // Sizes that make up one array are more often equal than not.
        let largest = self
            .slots_with(&[Role::Size, Role::PowerOfTwo])
            .map(|slot| values[slot])
            .max()
            .unwrap_or(2);
        self.slots_with(&[Role::PowerOfTwo])
            .for_each(|slot| values[slot] = largest);
        let guess = Guess {
            block,
            grid,
            values: (0..values.len())
                .map(|slot| self.allowed(slot, values[slot]))
                .collect(),
        };
        if self.is_admitted(&guess) {
            return guess;
        }
        let others = || {
            guess
                .values
                .iter()
                .copied()
                .chain(block.map(i64::from))
                .chain([0, 1, LARGEST_SIZE])
        };
        let mut repairs = (0..values.len())
            .flat_map(|slot| others().map(move |value| (slot, value)))
            .map(|(slot, value)| guess.with(slot, self.allowed(slot, value)));
        repairs
            .find(|repaired| self.is_admitted(repaired))
            .unwrap_or(guess.clone())
    }

    pub fn slots_with<'s>(&'s self, roles: &'s [Role]) -> impl Iterator<Item = usize> + 's {
        (0..self.inputs.slots.len()).filter(|&slot| roles.contains(&self.inputs.slots[slot].role))
    }

    pub fn with_all(&self, guess: &Guess, roles: &[Role], value: impl Fn(i64) -> i64) -> Guess {
        self.slots_with(roles).fold(guess.clone(), |guess, slot| {
            guess.with(slot, self.allowed(slot, value(guess.values[slot])))
        })
    }

    /// Two blocks along each axis whose index the kernel reads.
    pub fn wide_grid(&self) -> [u32; 3] {
        self.inputs.block_axes.map(|is_read| 1 + u32::from(is_read))
    }

    /// Other ways to be round, for when the first guess is void or too long.
    fn fallbacks(&self, base: &Guess) -> Vec<Guess> {
        let (sizes, threads) = (
            [Role::Size, Role::PowerOfTwo, Role::Divisor],
            i64::from(base.block.iter().product::<u32>()),
        );
        let buffers = |kind: i64| {
            (0..base.values.len())
                .filter(|&slot| matches!(self.inputs.slots[slot].role, Role::Buffer(ty) if !ty.is_float()))
                .fold(base.clone(), move |guess, slot| guess.with(slot, kind))
        };
        let mut guesses: Vec<Guess> = [32, threads, 256, 8, 1, 1024]
            .into_iter()
            .map(|size| self.with_all(base, &sizes, |_| size))
            .collect();
        guesses.insert(0, buffers(contents::ONES));
        guesses.insert(2, buffers(contents::ZEROS));
        guesses.insert(3, self.with_all(base, &[Role::Stride], |_| 16));
        guesses.insert(0, self.without_optional(base));
        guesses.insert(
            2,
            self.with_all(&self.without_optional(base), &sizes, |size| size.max(64)),
        );
        guesses.push(self.with_all(
            &buffers(contents::ZEROS),
            &[Role::Size, Role::PowerOfTwo, Role::Divisor, Role::Stride],
            |_| 16,
        ));
        // Pointers that are tested for null may exclude each other, or be needed after all.
        let bare = self.without_optional(base);
        for slot in (0..base.values.len()).filter(|&slot| bare.values[slot] != base.values[slot]) {
            guesses.extend([
                bare.with(slot, base.values[slot]),
                base.with(slot, contents::NULL),
            ]);
        }
        guesses
    }

    /// Changes one thing at a time. Each comes with whether it keeps the sizes round. The likeliest come first.
    fn variations(&self, base: &Guess, suspects: Slots) -> Vec<(Guess, bool)> {
        let (threads, width) = (
            i64::from(base.block.iter().product::<u32>()),
            i64::from(base.block[0]),
        );
        let mut lists: Vec<(bool, Vec<(Guess, bool)>)> = Vec::new();
        for (number, slot) in self.inputs.slots.iter().enumerate() {
            let (now, constants) = (base.values[number], slot.constants.iter().copied());
            let is_suspect = suspects & bit(number) != 0;
            let mut values: Vec<(i64, bool)> = match slot.role {
                Role::Flag => constants.chain([1]).map(|value| (value, true)).collect(),
                Role::Size => {
                    let odd = [now / 2 + 1, 1, now - 1, 3, width / 2 + 1, 0];
                    let more = [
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
                    ]
                    .into_iter()
                    .filter(|_| is_suspect);
                    odd.into_iter()
                        .chain(constants.flat_map(|constant| [constant, constant + 1]))
                        .chain(more)
                        .map(|value| (value, false))
                        .collect()
                }
                Role::PowerOfTwo => [now * 2]
                    .into_iter()
                    .chain([now / 2, 16, 2, 3, 33].into_iter().filter(|_| is_suspect))
                    .map(|value| (value, false))
                    .collect(),
                Role::Float(_) if self.inputs.steering.scalars & bit(number) != 0 => {
                    vec![(0, true), (-1, true)]
                }
                Role::Buffer(_) => {
                    let kinds = [
                        contents::ZEROS,
                        contents::ONES,
                        contents::COUNTING,
                        contents::SMALL,
                        contents::VARIED,
                    ];
                    let steers = self.inputs.steering.contents & bit(number) != 0;
                    // With counting indices each thread keeps to its own slot, which hides a missing barrier.
                    let crossing = [contents::REVERSED, contents::ZEROS]
                        .into_iter()
                        .filter(|_| self.inputs.shared_indices & bit(number) != 0);
                    crossing
                        .chain((contents::RAMP..).take(slot.ramps.len()))
                        .chain(kinds.into_iter().filter(|_| steers))
                        .map(|kind| (kind, false))
                        .chain(
                            self.is_tested_for_null(number)
                                .then_some((contents::NULL, true)),
                        )
                        .collect()
                }
                Role::Offset | Role::Divisor | Role::Other if is_suspect => {
                    vec![(1, false), (5, false), (17, false)]
                }
                _ => Vec::new(),
            };
            match slot.role {
                Role::Flag | Role::Size if is_suspect => values.extend(
                    self.solutions(base, number)
                        .into_iter()
                        .map(|value| (value, false)),
                ),
                Role::Float(_) if is_suspect => values.push((LARGEST_SIZE, false)),
                _ => {}
            }
            lists.push((
                is_suspect,
                values
                    .into_iter()
                    .map(|(value, is_round)| {
                        (base.with(number, self.allowed(number, value)), is_round)
                    })
                    .collect(),
            ));
        }
        let mut ranked: Vec<_> = lists
            .into_iter()
            .flat_map(|(is_suspect, list)| {
                list.into_iter()
                    .enumerate()
                    .map(move |(rank, item)| (rank + if is_suspect { 0 } else { 4 }, item))
            })
            .collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, item)| item).collect()
    }

    /// With null for each pointer that the kernel tests for it.
    pub fn without_optional(&self, guess: &Guess) -> Guess {
        let is_optional = |slot: &usize| {
            matches!(
                self.inputs.slots[*slot].role,
                Role::Buffer(_) | Role::Counter
            ) && self.is_tested_for_null(*slot)
        };
        (0..guess.values.len())
            .filter(is_optional)
            .fold(guess.clone(), |guess, slot| {
                guess.with(slot, contents::NULL)
            })
    }

    fn is_tested_for_null(&self, slot: usize) -> bool {
        let function = &self.request.kernel.function;
        let low_half = |value| {
            if let Some((Alu::Concat { .. }, &[low, _])) = function.alu(value) {
                low
            } else {
                value
            }
        };
        function.values().any(|value| matches!(function.alu(value), Some((Alu::Compare(..), &[pointer, _])) if self.inputs.slot(function[low_half(pointer)].op) == Some(slot)))
    }

    /// The slots behind the branches and operands that the proof blames.
    fn suspects(&self) -> Slots {
        let function = &self.request.kernel.function;
        let blamed = self.request.proof.doubts.iter().flat_map(|doubt| {
            let condition = doubt
                .branch
                .and_then(|branch| function[branch].end.condition());
            condition
                .map(|condition| self.inputs.sources[condition.index()])
                .or(Some(self.inputs.steering))
        });
        blamed.fold(0, |all, sources| all | sources.scalars | sources.contents)
    }

    pub fn explore(&self, block: [u32; 3], budget: u64) -> Exploration {
        let (suspects, is_proved) = (self.suspects(), self.request.proof.doubts.is_empty());
        let mut found = Exploration {
            trials: Vec::new(),
            reached: vec![false; self.request.kernel.function.blocks.len()],
            met_unfit_sizes: false,
        };
        let base = self.round_guess(block, [1; 3]);
        let base = if self.guesses_cluster() {
            self.without_optional(&base)
        } else {
            base
        };
        let mut fallbacks = VecDeque::from(self.fallbacks(&base));
        let (mut queue, mut tried) = (VecDeque::from([(base, true)]), FxHashSet::default());
        let (mut spent, mut has_finished, mut patience) = (0, false, 1);
        let first_limit = (2 * budget).max(self.request.budget).max(
            self.request.kernel.function.insts.len() as u64 * self.request.budget / 300
                * u64::from(self.cluster.iter().product::<u32>()),
        );
        // One launch that runs to its end is worth going over the budget for.
        while let Some((guess, is_round)) = queue.pop_front().filter(|_| {
            spent < budget.max(first_limit / 2) * if has_finished { 1 } else { 8 }
                && tried.len() < MAX_TRIALS
        }) {
            let trial = tried.insert(guess.clone()).then(|| {
                self.run(
                    &guess,
                    if has_finished {
                        budget / 2
                    } else {
                        first_limit * patience
                    },
                )
            });
            spent += trial.as_ref().map_or(0, |trial| trial.steps);

            found.met_unfit_sizes |= trial.as_ref().is_some_and(|trial| trial.has_unfit_sizes);
            let trial = trial.filter(|trial| !trial.is_void);
            let has_ended = trial.as_ref().is_some_and(|trial| {
                !matches!(trial.outcome, Outcome::Limit | Outcome::Unsupported)
            });
            if !has_finished && !has_ended {
                // A launch that was only too long is tried again smaller.
                let cap = guess
                    .values
                    .iter()
                    .zip(&self.inputs.slots)
                    .filter(|(_, slot)| slot.role == Role::Size)
                    .map(|(value, _)| value / 16)
                    .max()
                    .unwrap_or(0);
                let smaller = trial.as_ref().filter(|_| cap >= 2).map(|_| {
                    self.with_all(&guess, &[Role::Size, Role::PowerOfTwo], |size| {
                        size.min(cap)
                    })
                });
                // What is too long even at its smallest has a fixed cost, such as seeding a random generator.
                if smaller.is_none()
                    && trial
                        .as_ref()
                        .is_some_and(|trial| trial.outcome == Outcome::Limit)
                {
                    patience = 4;
                }
                queue.extend(
                    smaller
                        .or_else(|| fallbacks.pop_front())
                        .map(|guess| (guess, true)),
                );
            }
            let Some(trial) = trial else { continue };
            let mut is_new = false;
            for (known, &reached) in found.reached.iter_mut().zip(&trial.reached) {
                is_new |= reached && !std::mem::replace(known, true);
            }
            if has_ended && !std::mem::replace(&mut has_finished, true) {
                let wide = Guess {
                    grid: self.wide_grid(),
                    ..guess.clone()
                };
                queue.push_back((
                    if found.trials.is_empty() && tried.len() == 1 {
                        self.round_guess(block, wide.grid)
                    } else {
                        wide
                    },
                    true,
                ));
                queue.extend(
                    self.variations(&guess, suspects)
                        .into_iter()
                        .map(|(guess, keeps)| (guess, is_round && keeps)),
                );
                let is_grid_wide =
                    self.inputs.block_axes[0] || self.slots_with(&[Role::Counter]).next().is_some();
                let long = [5, 17]
                    .into_iter()
                    .filter(|_| is_grid_wide && !is_proved)
                    .map(|blocks| {
                        (
                            Guess {
                                grid: [blocks, 1, 1],
                                ..guess.clone()
                            },
                            false,
                        )
                    });
                long.zip([3, queue.len()])
                    .for_each(|(item, place)| queue.insert(place.min(queue.len()), item));
                for axis in (0..3).filter(|_| !is_proved) {
                    let singled_out = [Special::BlockIdx(axis), Special::GridDim(axis)]
                        .into_iter()
                        .flat_map(|special| compared_with(self.request, special))
                        .filter(|&index| index > 1)
                        .take(2);
                    let grid = |index: u32| {
                        [0, 1, 2].map(|other| if other == axis { index + 2 } else { 1 })
                    };
                    singled_out.for_each(|index| {
                        queue.insert(
                            3.min(queue.len()),
                            (
                                Guess {
                                    grid: grid(index),
                                    ..guess.clone()
                                },
                                false,
                            ),
                        )
                    });
                }
            } else if has_ended && is_new {
                queue.extend(
                    self.variations(&guess, suspects)
                        .into_iter()
                        .map(|(guess, keeps)| (guess, is_round && keeps)),
                );
            }
            let is_settled = trial
                .faults
                .iter()
                .any(|fault| fault.rule == Rule::DivergentBarrier)
                && found.trials.len() > 8;
            found.trials.push((trial, is_round));
            if is_settled {
                break;
            }
        }
        found
    }
}
