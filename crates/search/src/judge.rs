//! Decides which faults are the kernel's own, how sure each is, and what its smallest witness is.
//!
//! - A fault that some plausible shape avoids altogether says only that we guessed the wrong shape.
//! - A fault about data is sure only if it shows with round sizes, and stays when they grow.
//! - A race in global memory that any size can cure says only that our sizes did not fit each other.

use crate::explore::Exploration;
use crate::inputs::{Inputs, Role, bit};
use crate::shapes::{Shape, plausible, widest};
use crate::trial::{Bench, Guess, Trial, contents};
use crate::{Request, Search, Witness};
use syncwise_ir::{Op, Rule, Space, Value};
use syncwise_sim::{Executable, Fault, Outcome};

const MAX_WITNESSES: usize = 6;
/// How much more an unproven kernel may spend.
const DOUBT_FACTOR: u64 = 4;

type Key = (Rule, Value, Option<Value>);

fn key(fault: &Fault) -> Key {
    (fault.rule, fault.site, fault.other)
}

impl Trial {
    /// A hang is the plainest evidence that threads do not meet.
    fn hangs_with(&self, fault: &Fault) -> bool {
        self.outcome == Outcome::Hang && !fault.is_about_data() && self.fault(key(fault)).is_some()
    }

    fn fault(&self, wanted: Key) -> Option<&Fault> {
        self.faults.iter().find(|fault| key(fault) == wanted)
    }
}

impl Exploration {
    fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.trials.iter().flat_map(|(trial, _)| &trial.faults)
    }

    fn round_faults(&self) -> usize {
        self.trials
            .iter()
            .filter(|(_, is_round)| *is_round)
            .map(|(trial, _)| trial.faults.len())
            .max()
            .unwrap_or(0)
    }

    fn has_finished(&self) -> bool {
        self.trials
            .iter()
            .any(|(trial, _)| !matches!(trial.outcome, Outcome::Limit | Outcome::Unsupported))
    }
}

pub fn search(request: &Request) -> Search {
    let cluster = request.kernel.required_cluster.unwrap_or([1; 3]);
    let mut bench = Bench {
        request,
        inputs: Inputs::new(request),
        executable: Executable::new(request.kernel),
        cluster,
    };
    let shapes = plausible(request, &bench.inputs);
    if let Some(shape) = shapes.first().filter(|_| bench.guesses_cluster()) {
        bench.choose_cluster(shape.block);
    }
    let function = &request.kernel.function;
    let is_shared = |value: &Value| {
        let (read, written) = function[*value].op.addresses();
        written.or(read).is_some_and(|place| {
            request
                .kernel
                .pointers
                .space(function[*value].args[place], &request.kernel.objects)
                == Some(Space::Shared)
        })
    };
    let shared: Vec<Value> = function.values().filter(is_shared).collect();
    let has_sync = !shared.is_empty() || request.kernel.ops().any(Op::is_sync);
    let budget = match (request.proof.doubts.is_empty(), shared.is_empty()) {
        (false, _) => request.budget * DOUBT_FACTOR,
        (true, false) => request.budget,
        (true, true) => request.budget / if has_sync { 2 } else { 4 },
    };

    let is_known = !request.blocks.is_empty();
    let is_suspect = request.proof.doubts.iter().any(|doubt| doubt.is_suspect);
    let mut explored: Vec<(Shape, Exploration)> = Vec::new();
    let mut is_likeliest_untried = false;
    for (turn, shape) in shapes.into_iter().enumerate() {
        let found = bench.explore(
            shape.block,
            if turn < 3 || is_known {
                budget
            } else {
                budget / 2
            },
        );
        let is_clean = found.has_finished() && found.faults().next().is_none();
        let is_enough = is_clean && (shape.is_telling || shared.is_empty()) && !is_suspect;
        is_likeliest_untried |=
            turn == 0 && shape.is_implied && found.trials.is_empty() && found.met_unfit_sizes;
        explored.extend((!found.trials.is_empty()).then_some((shape, found)));
        let is_futile =
            explored.len() >= 2 && explored.iter().all(|(_, found)| !found.has_finished());
        if !is_known && (is_enough || is_futile) {
            break;
        }
    }

    // Shared memory that no shape got to is often the second stage of a reduction, for blocks of several warps.
    let is_unused = |value: &Value| {
        explored
            .iter()
            .all(|(_, found)| !found.reached[function[*value].block.index()])
    };
    if !is_known
        && !shared.is_empty()
        && shared.iter().all(is_unused)
        && explored.iter().any(|(_, found)| found.has_finished())
    {
        let wide = widest(request)
            .filter(|wide| explored.iter().all(|(shape, _)| shape.block != wide.block));
        explored.extend(wide.map(|shape| (shape, bench.explore(shape.block, budget))));
    }
    let is_reached = |value: &&Value| {
        explored
            .iter()
            .any(|(_, found)| found.reached[function[**value].block.index()])
    };
    let clean = explored
        .iter()
        .flat_map(|(_, found)| &found.trials)
        .filter(|(trial, _)| trial.outcome == Outcome::Ok && trial.faults.is_empty());
    let mut result = Search {
        witnesses: Vec::new(),
        finished: explored.iter().any(|(_, found)| found.has_finished()),
        shared_accesses: [shared.iter().filter(is_reached).count(), shared.len()],
        samples: clean
            .take(8)
            .map(|(trial, _)| trial.launch.clone())
            .collect(),
    };
    let mut failing: Vec<_> = explored
        .iter()
        .filter(|(shape, found)| {
            found.faults().next().is_some() && (shape.is_implied || shape.is_telling)
        })
        .collect();
    if !is_known {
        failing.sort_by_key(|(shape, found)| {
            (
                !shape.is_implied,
                !shape.is_bound,
                found.faults().all(Fault::is_about_data),
                found.round_faults(),
            )
        });
    }
    for (rank, (shape, found)) in failing.iter().enumerate() {
        // A less likely shape speaks only if the likelier ones had nothing to say, and of code that they never got to.
        if !is_known && !result.witnesses.is_empty() {
            break;
        }
        let is_open = |fault: &&Fault| {
            is_known
                || failing[..rank]
                    .iter()
                    .all(|(_, likelier)| !bench.reaches(&likelier.reached, fault))
        };
        let mut seen: Vec<Key> = result
            .witnesses
            .iter()
            .map(|witness| key(&witness.fault))
            .collect();
        let mut faults: Vec<&Fault> = found.faults().filter(is_open).collect();
        faults.sort_by_key(|fault| {
            (
                fault.rule,
                !found
                    .trials
                    .iter()
                    .any(|(trial, _)| trial.hangs_with(fault)),
            )
        });
        for fault in faults {
            if !seen.contains(&key(fault))
                && result.witnesses.len() < MAX_WITNESSES
                && seen.len() < 4 * MAX_WITNESSES
            {
                seen.push(key(fault));
                result.witnesses.extend(bench.judge(
                    fault,
                    *shape,
                    found,
                    if is_known { &[] } else { &explored },
                ));
            }
        }
    }
    // Where our arguments did not fit the likeliest shape, what the other shapes show says little.
    if is_likeliest_untried && !is_known {
        result
            .witnesses
            .retain(|witness| !witness.fault.is_about_data());
        for witness in &mut result.witnesses {
            witness
                .guess
                .get_or_insert("the block's shape is a guess".into());
        }
    }
    result
}

impl Bench<'_> {
    fn reaches(&self, reached: &[bool], fault: &Fault) -> bool {
        [Some(fault.site), fault.other]
            .into_iter()
            .flatten()
            .all(|site| reached[self.request.kernel.function[site].block.index()])
    }

    /// Whether a launch gets to the fault's instructions and finishes without it.
    fn clears(&self, trial: &Trial, fault: &Fault) -> bool {
        !trial.is_void
            && trial.outcome == Outcome::Ok
            && self.reaches(&trial.reached, fault)
            && trial.fault(key(fault)).is_none()
    }

    /// `others` are the shapes that were tried, if the shape is a guess.
    fn judge(
        &self,
        fault: &Fault,
        own: Shape,
        found: &Exploration,
        others: &[(Shape, Exploration)],
    ) -> Option<Witness> {
        let is_data = fault.is_about_data();
        let failing = || {
            found
                .trials
                .iter()
                .filter(|(trial, _)| trial.fault(key(fault)).is_some())
        };
        let (first, is_round) = failing().min_by_key(|(trial, is_round)| {
            (
                !trial.hangs_with(fault),
                !is_round,
                trial.outcome == Outcome::Limit,
            )
        })?;
        let (mut guess, mut safe_if) = (None, None);

        let fails_alike = |other: &Exploration| {
            other
                .faults()
                .any(|theirs| theirs.site == fault.site || (!is_data && !theirs.is_about_data()))
        };
        let earlier = others.iter().take_while(|(shape, _)| *shape != own).count();
        for (turn, (shape, other)) in others
            .iter()
            .enumerate()
            .filter(|(_, (_, other))| !fails_alike(other) && self.reaches(&other.reached, fault))
        {
            let is_likelier = if is_data {
                *is_round
            } else {
                shape.is_implied && !own.is_implied
            };
            if is_likelier
                && shape.is_telling
                && (other.has_finished() || turn < earlier)
                && other.round_faults() == 0
            {
                return None;
            }
            let [x, y, z] = shape.block;
            if shape.is_telling || shape.is_implied {
                guess = Some(
                    "the block's shape is a guess, and another shape did not fail".to_string(),
                );
                // A single row would only leave `threadIdx.y` unused.
                let is_cure = *is_round
                    && shape.is_telling
                    && other.has_finished()
                    && (y > 1 || own.block[1] == 1);
                safe_if = safe_if.or(is_cure.then(|| {
                    format!("blockDim.x == {x} && blockDim.y == {y} && blockDim.z == {z}")
                }));
            }
        }
        // Threads that the kernel was never meant to have repeat each other's work, or run into the next block's.
        let needs_this_shape = || {
            let [x, y, z] = own.block;
            let smaller = Guess {
                block: if x * y * z > 32 {
                    [32, 1, 1]
                } else {
                    [8, 1, 1]
                },
                ..first.guess.clone()
            };
            !own.is_bound && self.run(&smaller, first.limit).fault(key(fault)).is_none()
        };
        let is_repeated_work = !others.is_empty()
            && failing().all(|(trial, _)| {
                trial
                    .fault(key(fault))
                    .and_then(Fault::race)
                    .is_some_and(|race| race.has_equal_values())
            });
        if fault.rule == Rule::GlobalRace
            && (!is_round
                || guess.is_some()
                || is_repeated_work
                || needs_this_shape()
                || self.is_cured_by_sizes(first, fault))
        {
            return None;
        }

        if self.guesses_cluster() {
            guess = guess.or(Some("the cluster's shape is a guess".into()));
        }
        if is_repeated_work && fault.rule == Rule::SharedRace && others.len() > 1 && guess.is_some()
        {
            return None;
        }
        // The right shape may be one that we did not think of, and it would write the missing slots.
        if fault.rule == Rule::UninitShared && !others.is_empty() && !own.is_implied {
            guess = guess.or(Some("the block's shape is a guess".into()));
        }
        if is_data && (!is_round || !self.survives_growth(first, fault)) {
            guess = guess.or(Some(
                "it needs sizes or data that the host may never pass".into(),
            ));
        }
        if fault.rule == Rule::Deadlock
            && self.request.kernel.function[fault.site]
                .op
                .access()
                .is_some_and(|access| access.space != Some(Space::Shared))
        {
            guess = guess.or(Some(
                "the wait depends on what global memory holds at the start".into(),
            ));
        }
        let always_equal = failing()
            .filter_map(|(trial, _)| trial.fault(key(fault))?.race())
            .all(|race| race.has_equal_values());
        let differs = |trial: &&Trial| {
            trial
                .fault(key(fault))
                .and_then(Fault::race)
                .is_some_and(|race| !race.has_equal_values())
        };
        let start = if always_equal || differs(&first) {
            first
        } else {
            failing()
                .map(|(trial, _)| trial)
                .find(differs)
                .unwrap_or(first)
        };
        let smallest = self.shrink(start, key(fault));
        let trial = smallest.as_ref().unwrap_or(start);
        Some(Witness {
            fault: trial.fault(key(fault))?.clone(),
            launch: trial.launch.clone(),
            outcome: trial.outcome,
            waiting: trial.waiting.clone(),
            step_limit: (trial.outcome == Outcome::Limit).then_some(trial.limit),
            safe_if: safe_if.or_else(|| self.safe_condition(fault, found)),
            guess,
        })
    }

    fn survives_growth(&self, trial: &Trial, fault: &Fault) -> bool {
        let sizes = [Role::Size, Role::PowerOfTwo, Role::Divisor];
        let singly = self.slots_with(&sizes).take(6).map(|slot| {
            trial
                .guess
                .with(slot, self.allowed(slot, trial.guess.values[slot] * 4))
        });
        let mut grown = [self.with_all(&trial.guess, &sizes, |size| size * 2)]
            .into_iter()
            .chain(singly);
        !grown
            .any(|guess| guess != trial.guess && self.clears(&self.run(&guess, trial.limit), fault))
    }

    /// Whether the addresses hang on sizes, and the race goes, or cannot be seen, once those are changed.
    fn is_cured_by_sizes(&self, trial: &Trial, fault: &Fault) -> bool {
        let function = &self.request.kernel.function;
        let sites = [Some(fault.site), fault.other].into_iter().flatten();
        let scalars = sites
            .flat_map(|site| function[site].args.first())
            .fold(0, |all, address| {
                let sources = self.inputs.sources[address.index()];
                all | sources.scalars | sources.bounds
            });
        let slots: Vec<usize> = (0..trial.guess.values.len())
            .filter(|&slot| scalars & bit(slot) != 0)
            .collect();
        let changes = |&slot: &usize| {
            [trial.guess.values[slot].max(1) * 64, 4096, 1]
                .map(|value| trial.guess.with(slot, self.allowed(slot, value)))
        };
        slots.len() > 2
            || slots.iter().flat_map(changes).any(|guess| {
                let changed = self.run(&guess, trial.limit);
                changed.fault(key(fault)).is_none()
                    && self.reaches(&changed.reached, fault)
                    && !changed.is_void
            })
    }

    /// Makes the grid, the sizes and the data as plain as the fault allows.
    fn shrink(&self, start: &Trial, wanted: Key) -> Option<Trial> {
        let mut best: Option<Trial> = None;
        let race = start
            .fault(wanted)?
            .race()
            .map(|race| race.has_equal_values());
        let mut spent = 0;
        let mut attempt = |best: &mut Option<Trial>, change: &dyn Fn(&Guess) -> Guess| {
            let current = best.as_ref().unwrap_or(start);
            let guess = change(&current.guess);
            if guess == current.guess || spent > 4 * self.request.budget {
                return guess == current.guess;
            }
            let trial = self.run(&guess, start.limit);
            spent += trial.steps;
            let is_alike = trial
                .fault(wanted)
                .is_some_and(|fault| fault.race().map(|race| race.has_equal_values()) == race);
            let is_kept = is_alike
                && (trial.outcome != Outcome::Limit || current.outcome == Outcome::Limit)
                && (trial.outcome == Outcome::Hang || current.outcome != Outcome::Hang)
                && trial.faults.len() <= current.faults.len();
            *best = if is_kept { Some(trial) } else { best.take() };
            is_kept
        };
        for axis in 0..3 {
            (1..start.guess.grid[axis].min(5)).any(|blocks| {
                attempt(&mut best, &|guess| Guess {
                    grid: std::array::from_fn(|other| {
                        if other == axis {
                            blocks
                        } else {
                            guess.grid[other]
                        }
                    }),
                    ..guess.clone()
                })
            });
        }
        let is_about_sizes = start.fault(wanted).is_some_and(Fault::is_about_data);
        for (slot, &value) in start.guess.values.iter().enumerate() {
            let smaller: &[i64] = match self.inputs.slots[slot].role {
                Role::Buffer(_) if value != contents::NULL => &[contents::ZEROS],
                // A smaller size could bring in a fault of our own making at the same place.
                Role::Size if !is_about_sizes => &[1, 2, 3, 4, 16, 33],
                _ => &[],
            };
            smaller
                .iter()
                .filter(|&&smaller| smaller < value)
                .any(|&smaller| {
                    attempt(&mut best, &|guess| {
                        guess.with(slot, self.allowed(slot, smaller))
                    })
                });
        }
        best
    }

    /// A simple condition on one argument that every failing launch breaks, and under which fresh launches pass.
    fn safe_condition(&self, fault: &Fault, found: &Exploration) -> Option<String> {
        let failing: Vec<&Trial> = found
            .trials
            .iter()
            .map(|(trial, _)| trial)
            .filter(|trial| trial.fault(key(fault)).is_some())
            .collect();
        let first = failing.first()?;
        let [x, y, z] = first.guess.block.map(i64::from);
        let is_whole = |slot: &usize| {
            self.request.kernel.params[usize::from(self.inputs.slots[*slot].index)]
                .ty
                .is_some()
        };
        self.slots_with(&[Role::Size, Role::PowerOfTwo])
            .filter(is_whole)
            .take(4)
            .find_map(|slot| {
                let name = &self.request.parameters[usize::from(self.inputs.slots[slot].index)].0;
                let values = || failing.iter().map(|trial| trial.guess.values[slot]);
                let passes = |samples: [i64; 4]| {
                    samples.into_iter().all(|value| {
                        let guess = Guess {
                            grid: self.wide_grid(),
                            ..first.guess.with(slot, value)
                        };
                        let trial = self.run(&guess, first.limit * 2);
                        !trial.is_void
                            && trial.outcome == Outcome::Ok
                            && trial.faults.iter().all(|other| other.site != fault.site)
                    })
                };
                let steps = [y, 32, x, x * y * z]
                    .into_iter()
                    .filter(|&step| step > 1 && values().all(|value| value % step != 0));
                let multiple = steps
                    .into_iter()
                    .find(|&step| passes([step, 2 * step, 3 * step, 5 * step]))
                    .map(|step| format!("{name} % {step} == 0"));
                let floor = || {
                    Some(x * y * z).filter(|&least| {
                        values().all(|value| value < least)
                            && passes([least, least + 1, least + 37, 2 * least + 1])
                    })
                };
                multiple.or_else(|| floor().map(|least| format!("{name} >= {least}")))
            })
    }
}
