//! Launches that suit a pipeline: sizes that take each stage round its ring twice, and a block with a warp for each role.

use crate::candidate::{Candidate, contents};
use crate::dependence::guards;
use crate::inputs::{Inputs, Slots, bit};
use crate::ramps::Ramp;
use crate::roles::{Role, SIZES, SIZES_AND_DIVISORS};
use crate::shapes::WARPGROUP;
use crate::trial::{Searcher, Trial};
use std::cmp::Reverse;
use std::rc::Rc;
use syncwise_ir::{Async, Kernel, Mbarrier, Op, Rule, Value};
use syncwise_sim::Outcome;

/// A stage that has gone round twice has been waited for in its third phase.
const FULL_PHASES: u64 = 3;
/// How much a size grows in one step, and how far.
const GROWTH: i64 = 4;
const LARGEST_SIZE: i64 = 1 << 13;
/// Steps that bring nothing new, after which a size is left as it was.
const IDLE_STEPS: u32 = 2;
/// How many inputs are grown, and from how many starts if one of them runs.
const MAX_GROWN: usize = 16;
const LIKELY_STARTS: usize = 3;
/// In budgets: what one launch may take, and all of them together.
const LAUNCH_BUDGETS: u64 = 8;
const ALL_BUDGETS: u64 = 24;
/// What the one launch of a kernel may take whose trip count is built in.
const FIXED_LENGTH_BUDGETS: u64 = 48;

/// Buffers of counts, of lengths, and of the offsets at which long rows start.
pub(crate) const LONG_CONTENTS: [Ramp; 3] = [[16.0, 0.0], [2048.0, 0.0], [0.0, 1024.0]];
/// Changing one scalar at a time cannot make more than this many fit each other.
const MAX_VARIED_SCALARS: u32 = 3;

/// Whether it waits for a phase, or feeds one.
fn is_stage_step(op: Op) -> bool {
    matches!(
        op,
        Op::Mbarrier(Mbarrier::Test { .. } | Mbarrier::Arrive { .. })
    ) || op.signalled_mbarrier().is_some()
}

fn stage_steps(kernel: &Kernel) -> impl Iterator<Item = Value> {
    kernel
        .function
        .values()
        .filter(|&value| is_stage_step(kernel.function[value].op))
}

impl Inputs {
    /// The inputs that end the loops around a pipeline's steps, and all that decide whether those steps run.
    fn pipeline_slots(&self, kernel: &Kernel) -> [Slots; 2] {
        let (function, cfg) = (&kernel.function, &kernel.cfg);
        let mut steps: Vec<Value> = stage_steps(kernel).collect();
        steps.dedup_by_key(|step| function[*step].block);
        let mut loops: Vec<usize> = steps
            .iter()
            .flat_map(|&step| cfg.loops_around(function[step].block))
            .collect();
        loops.sort_unstable();
        loops.dedup();
        let exits = loops.iter().flat_map(|&id| &cfg.loops[id].exits);
        let tests = exits
            .flat_map(|&exit| &function[exit].preds)
            .filter_map(|&before| function[before].end.condition());
        // The test that ends a wait depends on the stage's address, and through that on much else.
        let is_wait = |test: &Value| matches!(function[*test].op, Op::Mbarrier(_));
        let bounding = self.sources_of(tests.filter(|test| !is_wait(test))).all();
        let deciding = self
            .sources_of(steps.iter().flat_map(|&step| guards(kernel, step)))
            .all();
        [bounding, bounding | deciding]
    }

    /// Finds what steers a pipeline, and gives the buffers among that some contents which make for many trips.
    pub(crate) fn find_pipeline(&mut self, kernel: &Kernel) {
        self.pipeline = self.pipeline_slots(kernel);
        for number in self.members(self.pipeline[1]) {
            let slot = &mut self.slots[number];
            if matches!(slot.role, Role::Buffer(ty) if !ty.is_float() && ty.bits() >= 16) {
                slot.ramps.extend(LONG_CONTENTS);
            }
        }
    }
}

/// The best launch so far, and what the search for it has met.
struct Climb<'a> {
    searcher: &'a Searcher<'a>,
    best: Rc<Trial>,
    spent: u64,
}

impl Climb<'_> {
    fn run(&mut self, candidate: &Candidate) -> Option<Rc<Trial>> {
        let budget = self.searcher.request.budget;
        (self.spent < ALL_BUDGETS * budget).then_some(())?;
        let trial = self.searcher.run(candidate, self.searcher.pipeline_limit());
        self.spent += trial.cost;
        Some(trial)
    }

    /// Says whether it is the best now.
    fn offer(&mut self, trial: Rc<Trial>) -> bool {
        let is_better = self.searcher.fullness(&trial) > self.searcher.fullness(&self.best);
        if is_better {
            self.best = trial;
        }
        is_better
    }

    /// Whether it has fed some stage a second time.
    fn has_turned(&self) -> bool {
        let best = &self.best;
        best.is_valid
            && best.has_finished()
            && best.phases.iter().any(|&phases| phases >= FULL_PHASES - 1)
    }

    /// One input may only tell once another has grown, so it goes over them until none does.
    fn ascend(&mut self, open: &[usize]) {
        let mut before = None;
        while self.searcher.fullness(&self.best) != before {
            before = self.searcher.fullness(&self.best);
            for &slot in open {
                match self.searcher.inputs.slots[slot].role {
                    Role::Buffer(_) => self.lengthen(slot),
                    _ => self.grow(slot),
                }
            }
        }
    }

    fn grow(&mut self, slot: usize) {
        let (mut size, mut idle) = (self.best.candidate.values[slot].max(1), 0);
        while size < LARGEST_SIZE && idle < IDLE_STEPS {
            // A size that is counted in tiles does nothing until it holds one.
            size = (GROWTH * size).max(if idle > 0 { 256 } else { 0 });
            let Some(trial) = self
                .run(&self.best.candidate.with(slot, size))
                .filter(|trial| trial.has_finished())
            else {
                return;
            };
            // A hang cuts the launch short, and it may take a second time round the ring to show.
            if trial.is_valid && trial.outcome == Outcome::Hang && self.best.outcome == Outcome::Ok
            {
                return (self.best, self.spent) =
                    (trial, ALL_BUDGETS * self.searcher.request.budget);
            }
            let is_dear = trial.cost > self.searcher.request.budget;
            idle = match self.offer(trial) {
                true => 0,
                false if is_dear => IDLE_STEPS,
                false => idle + 1,
            };
        }
    }

    fn lengthen(&mut self, slot: usize) {
        let ramps = (contents::RAMP..).zip(&self.searcher.inputs.slots[slot].ramps);
        for (kind, _) in ramps.filter(|(_, ramp)| LONG_CONTENTS.contains(ramp)) {
            if let Some(trial) = self.run(&self.best.candidate.with(slot, kind))
                && self.offer(trial)
                && self.has_turned()
            {
                return;
            }
        }
    }
}

impl Searcher<'_> {
    pub fn is_pipeline(&self) -> bool {
        stage_steps(self.request.kernel).next().is_some()
    }

    fn pipeline_limit(&self) -> u64 {
        LAUNCH_BUDGETS * self.request.budget
    }

    /// Counts the phases that were waited for, and the steps that were reached. `None` for a launch that is of no use.
    fn fullness(&self, trial: &Trial) -> Option<u64> {
        let phases: u64 = trial
            .phases
            .iter()
            .map(|&phases| phases.min(FULL_PHASES))
            .sum();
        (trial.is_valid && trial.has_finished()).then(|| phases + self.reached_steps(trial))
    }

    fn reached_steps(&self, trial: &Trial) -> u64 {
        let is_reached = |&step: &Value| trial.reached[self.function()[step].block.index()];
        stage_steps(self.request.kernel).filter(is_reached).count() as u64
    }

    /// Round launches, the smallest first. Several sizes may each have to hold a tile before anything runs.
    fn pipeline_starts(&self, base: &Candidate) -> Vec<Candidate> {
        let equal = |size: i64| self.with_all(base, SIZES_AND_DIVISORS, |_| size);
        let small = self.with_all(base, SIZES, |size| size.min(2));
        let mut wide = self.with_all(base, SIZES, |size| size.min(128));
        let mut starts = vec![small, wide.clone(), equal(256), equal(16)];
        // Blocks may share out the work in groups.
        wide.grid[0] = wide.grid[0].max(4);
        starts.push(wide.clone());
        wide.grid = base.grid;
        starts.extend(self.fallbacks(&wide));
        starts
    }

    /// A round launch that fills the kernel's rings as far as can be found.
    pub fn fill_rings(&self, mut base: Candidate) -> Candidate {
        if self.is_cluster_guessed {
            base = self.without_optional(&base);
        }
        // A block that takes over the work of others needs some to be there.
        if self
            .request
            .kernel
            .ops()
            .any(|op| matches!(op, Op::Async(Async::CancelCluster { .. })))
        {
            base.grid[0] = FULL_PHASES as u32 * self.cluster[0];
        }
        let [bounding, deciding] = self.inputs.pipeline;
        let slots = self
            .inputs
            .members(bounding)
            .chain(self.inputs.members(deciding & !bounding));
        let can_grow = |&slot: &usize| {
            let role = self.inputs.slots[slot].role;
            matches!(role, Role::Buffer(_) | Role::Size | Role::PowerOfTwo)
                && self.is_guessed_input(slot)
        };
        let open: Vec<usize> = slots.filter(can_grow).take(MAX_GROWN).collect();
        let (mut best, mut spent): (Option<Rc<Trial>>, u64) = (None, 0);
        let mut limit = self.pipeline_limit();
        for (turn, start) in self.pipeline_starts(&base).into_iter().enumerate() {
            if spent >= ALL_BUDGETS * self.request.budget || best.is_some() && turn >= LIKELY_STARTS
            {
                break;
            }
            let first = self.run(&start, limit);
            if first.outcome == Outcome::Limit {
                spent += first.cost;
                if first.phases.is_empty() {
                    // It spins on something else, and other launches may too.
                    limit = self.request.budget;
                } else if first.is_valid && best.is_none() {
                    return self.shortest_whole_launch(&start).unwrap_or(base);
                }
                continue;
            }
            let mut climb = Climb {
                searcher: self,
                spent: spent + first.cost,
                best: first,
            };
            climb.ascend(&open);
            let best_so_far = best.as_ref().and_then(|best| self.fullness(best));
            let is_enough = climb.has_turned();
            spent = climb.spent;
            if self.fullness(&climb.best) > best_so_far {
                best = Some(climb.best);
            }
            if is_enough {
                break;
            }
        }
        best.map_or(base, |best| best.candidate.clone())
    }

    /// For a launch that goes round its rings for too long: the same with the least sizes, if that comes to an end.
    fn shortest_whole_launch(&self, long: &Candidate) -> Option<Candidate> {
        let least = self.with_all(long, SIZES, |size| size.min(1));
        let trial = self.run(&least, FIXED_LENGTH_BUDGETS * self.request.budget);
        (trial.is_valid && trial.has_finished()).then_some(least)
    }

    /// The scalar that ends a pipeline's loops, if it alone does. A value too small to go round the ring cures nothing.
    pub fn lone_trip_count(&self) -> Slots {
        let bounding = self.inputs.pipeline[0];
        if bounding.count_ones() == 1 {
            bounding
        } else {
            0
        }
    }

    /// The guesses that steer a pipeline and that no few launches can stand for: what buffers hold, and scalars that
    /// must fit each other.
    pub fn unvaried_pipeline_inputs(&self) -> Vec<usize> {
        let guessed = self
            .inputs
            .members(self.inputs.pipeline[1])
            .filter(|&slot| self.is_guessed_input(slot));
        let (buffers, scalars): (Vec<usize>, Vec<usize>) =
            guessed.partition(|&slot| self.inputs.slots[slot].role.is_pointer());
        let sizes = scalars
            .iter()
            .filter(|&&slot| self.inputs.pipeline[0] & bit(slot) != 0);
        let are_many = scalars.len() as u32 > MAX_VARIED_SCALARS;
        buffers
            .into_iter()
            .chain(sizes.copied().filter(|_| are_many))
            .collect()
    }

    /// Of some blocks, the first whose round launch reaches the most steps, and has the fewest faults.
    pub fn likeliest_block(&self, blocks: impl IntoIterator<Item = [u32; 3]>) -> Option<[u32; 3]> {
        let rank = |&block: &[u32; 3]| {
            let trial = self.run(
                &self.plain_round_candidate(block, [1; 3]),
                self.pipeline_limit(),
            );
            let faults = trial
                .faults
                .iter()
                .filter(|fault| fault.rule != Rule::Deadlock)
                .count();
            (
                !trial.is_valid,
                Reverse(self.reached_steps(&trial)),
                trial.outcome != Outcome::Ok,
                // Where all of them hang, a part of a warpgroup is the less likely.
                trial.outcome != Outcome::Ok && !block[0].is_multiple_of(WARPGROUP),
                faults,
            )
        };
        blocks.into_iter().min_by_key(rank)
    }
}
