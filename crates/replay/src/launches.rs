//! Chooses the launches: the seeds, the same with more blocks, awkward values, and then whatever reaches new code.

use crate::coverage::{Coverage, Goals, Visits};
use crate::inputs::{Data, Inputs, roomy};
use crate::outputs::Outputs;
use crate::trial::{Comparer, Trial};
use crate::{Evidence, Rejection, Request, Side};
use fastrand::Rng;
use syncwise_ir::Rule;
use syncwise_sim::{Executable, Fault, Launch, Options, Outcome, Run};

const MAX_SEEDS: usize = 8;
/// A seed may take this many times the budget, as the search needed it to reach the fault.
const SEED_BUDGETS: u64 = 4;
/// The same for a seed with more blocks.
const WIDE_BUDGETS: u64 = 16;
/// A derived launch is cut off at this many times the steps of the longest seed.
const SEED_LENGTHS: u64 = 6;
const LEAST_STEPS: u64 = 20_000;
/// Random launches to try in any case, while some code has not run, and while some changed code has not.
const MUTANTS: [usize; 3] = [12, 48, 600];
/// The budget is stretched this many times while changed code has not run.
const OVERTIME: u64 = 4;

/// Whether the host is likely to make a launch, so that what goes wrong on it is the kernel's fault.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Plausible,
    Contrived,
}

/// A plausible launch, or one that reached new code, with the number of the seed that it descends from.
struct Ancestor {
    launch: Launch,
    seed: usize,
    steps: u64,
}

struct Campaign<'a> {
    request: &'a Request<'a>,
    comparer: Comparer<'a>,
    inputs: Inputs,
    seeds: Vec<&'a Launch>,
    goals: [Goals; 2],
    visits: [Visits; 2],
    ancestors: Vec<Ancestor>,
    max_steps: u64,
    spent: u64,
    rng: Rng,
    evidence: Evidence,
}

/// Tries to refute a patch of one kernel. The caller must still see that the evidence's coverage has no gap.
pub fn verify(request: &Request) -> Result<Evidence, Rejection> {
    let kernels = [request.original, request.patched];
    let mut seeds: Vec<&Launch> = Vec::new();
    for seed in request
        .seeds
        .iter()
        .filter(|seed| seed.check(request.patched).is_ok())
    {
        if seeds.len() < MAX_SEEDS && !seeds.contains(&seed) {
            seeds.push(seed);
        }
    }
    let mut campaign = Campaign {
        request,
        comparer: Comparer::new(request),
        inputs: Inputs::new(kernels, request.seeds),
        seeds,
        goals: [
            Goals::new(request.original, Side::Original, request.changed_line),
            Goals::new(request.patched, Side::Patched, request.changed_line),
        ],
        visits: kernels.map(Visits::new),
        ancestors: Vec::new(),
        max_steps: SEED_BUDGETS * request.budget,
        spent: 0,
        rng: Rng::with_seed(0),
        evidence: Evidence::default(),
    };
    campaign.try_seeds()?;
    campaign.try_more_blocks()?;
    campaign.try_awkward_values()?;
    campaign.try_mutants()?;
    Ok(Evidence {
        coverage: campaign.coverage(),
        ..campaign.evidence
    })
}

impl Campaign<'_> {
    fn coverage(&self) -> Coverage {
        let mut coverage = self.goals[0].coverage(&self.visits[0]);
        coverage.absorb(self.goals[1].coverage(&self.visits[1]));
        coverage
    }

    /// Gives the steps that the launch took.
    fn attempt(
        &mut self,
        launch: Launch,
        seed: usize,
        standing: Standing,
    ) -> Result<u64, Rejection> {
        if launch.check(self.request.patched).is_err() {
            return Ok(0);
        }
        let Trial {
            run,
            visits,
            outputs,
        } = self.comparer.try_launch(&launch, self.max_steps)?;
        self.spent += run.steps;
        match outputs {
            Some(Outputs::Same) => self.evidence.same_outputs += 1,
            Some(Outputs::Undefined { lacks_values }) => {
                self.evidence.original_lacks_values |= lacks_values
            }
            Some(Outputs::Differ) | None => {}
        }
        self.note_faults(&run, &launch, standing);
        if let Some([original, patched]) = visits {
            self.evidence.launches += 1;
            self.evidence.threads += launch
                .grid
                .iter()
                .chain(&launch.block)
                .map(|&extent| u64::from(extent))
                .product::<u64>();
            let is_new = self.visits[0].absorb(&original) | self.visits[1].absorb(&patched);
            if is_new || standing == Standing::Plausible || self.ancestors.is_empty() {
                self.ancestors.push(Ancestor {
                    launch: roomy(&launch),
                    seed,
                    steps: run.steps,
                });
            }
        }
        Ok(run.steps)
    }

    /// Each as it is, with its tight buffers.
    fn try_seeds(&mut self) -> Result<(), Rejection> {
        let mut longest = 0;
        for (number, seed) in self.seeds.clone().into_iter().enumerate() {
            if number < 2 || self.spent < self.request.budget {
                longest = longest.max(self.attempt(seed.clone(), number, Standing::Plausible)?);
            }
        }
        self.max_steps =
            (SEED_LENGTHS * longest).clamp(LEAST_STEPS, self.max_steps.max(LEAST_STEPS));
        self.spent = 0;
        Ok(())
    }

    fn note_faults(&mut self, run: &Run, launch: &Launch, standing: Standing) {
        if run
            .faults
            .iter()
            .any(|fault| fault.rule == Rule::OutOfBounds)
        {
            return;
        }
        let is_plausible = standing == Standing::Plausible;
        for fault in &run.faults {
            let is_known = |(known, _): &(Fault, Launch)| {
                known.key() == fault.key() && known.severity() >= fault.severity()
            };
            let counts = is_plausible || fault.race().is_some_and(|race| !race.crosses_blocks);
            if counts && !self.evidence.faults.iter().any(is_known) {
                self.evidence.faults.push((fault.clone(), launch.clone()));
            }
        }
        if is_plausible && run.outcome == Outcome::Hang {
            self.evidence.hang.get_or_insert_with(|| launch.clone());
        }
    }

    /// A block barrier seems to mend a race for as long as there is only one block.
    fn try_more_blocks(&mut self) -> Result<(), Rejection> {
        let axes: Vec<usize> = (0..3)
            .filter(|&axis| self.inputs.block_axes[axis])
            .collect();
        let (Some(first), false) = (self.seeds.first(), axes.is_empty()) else {
            return Ok(());
        };
        let last = self.seeds.len() - 1;
        let mut launches: Vec<(Launch, usize)> = Vec::new();
        for (seed, number) in [(*first, 0), (self.seeds[last], last)] {
            for launch in self.widened(seed, &axes) {
                if launches.iter().all(|(known, _)| *known != launch) {
                    launches.push((launch, number));
                }
            }
        }
        // These runs are not recorded, so that they can be long enough for the later blocks to start.
        let executable = axes
            .iter()
            .all(|&axis| self.request.open_axes[axis])
            .then(|| Executable::new(self.request.patched));
        let options = Options {
            max_steps: WIDE_BUDGETS * self.request.budget,
            ..Options::default()
        };
        for (launch, seed) in launches {
            if let Some(executable) = executable
                .as_ref()
                .filter(|_| launch.check(self.request.patched).is_ok())
            {
                self.note_faults(
                    &executable.run(&launch, options),
                    &launch,
                    Standing::Plausible,
                );
            }
            self.attempt(launch, seed, Standing::Contrived)?;
        }
        Ok(())
    }

    /// With twice the blocks along some axes: with the same numbers, and with sizes that fill the blocks.
    /// A 1 may be a size that was cut down, or a flag or a stride, so it is tried both ways.
    fn widened(&self, seed: &Launch, axes: &[usize]) -> [Launch; 3] {
        let mut wide = roomy(seed);
        axes.iter().for_each(|&axis| wide.grid[axis] *= 2);
        let threads = i64::from(wide.block[0]) * i64::from(wide.grid[0]);
        [i64::MAX, 2, 1].map(|least_size| {
            let mut filled = wide.clone();
            for scalar in self
                .inputs
                .scalars
                .iter()
                .filter(|scalar| !scalar.ty.is_float() && scalar.ty.bits() >= 32)
            {
                let size = scalar.get(seed);
                if size >= least_size {
                    scalar.set(&mut filled, size.saturating_mul(2).max(threads - 1) as u64);
                }
            }
            filled
        })
    }

    /// Each kind of data in all buffers at once, then each awkward value in each scalar.
    fn try_awkward_values(&mut self) -> Result<(), Rejection> {
        let Some(Ancestor {
            launch: base, seed, ..
        }) = self.ancestors.first()
        else {
            return Ok(());
        };
        let (base, seed) = (base.clone(), *seed);
        self.try_each_kind_of_data(&base, seed)?;
        // A witness is cut down to a few threads, which see few values.
        let busiest = self.ancestors.iter().max_by_key(|ancestor| ancestor.steps);
        let busiest = busiest.map(|ancestor| (ancestor.launch.clone(), ancestor.seed));
        if let Some((launch, seed)) = busiest
            .filter(|(launch, _)| launch.params != base.params && self.spent < self.request.budget)
        {
            self.try_each_kind_of_data(&launch, seed)?;
        }
        let mut changes = Vec::new();
        for &scalar in &self.inputs.scalars {
            changes.extend(
                self.inputs
                    .awkward_values(scalar)
                    .into_iter()
                    .enumerate()
                    .map(|(rank, bits)| (rank, scalar, bits)),
            );
        }
        changes.sort_by_key(|&(rank, ..)| rank);
        for (rank, scalar, bits) in changes {
            if rank == 0 || self.spent < self.request.budget {
                let mut launch = base.clone();
                scalar.set(&mut launch, bits);
                self.attempt(launch, seed, Standing::Contrived)?;
            }
        }
        Ok(())
    }

    fn try_each_kind_of_data(&mut self, base: &Launch, seed: usize) -> Result<(), Rejection> {
        for data in Data::ALL.into_iter().filter(|_| !base.buffers.is_empty()) {
            let mut launch = base.clone();
            for buffer in &mut launch.buffers {
                buffer.fill = self.inputs.fill(&buffer.fill, data, &mut self.rng);
            }
            self.attempt(launch, seed, Standing::Contrived)?;
        }
        Ok(())
    }

    fn wants_mutant(&self, tried: usize) -> bool {
        let is_in_budget = self.spent < self.request.budget;
        let has_unvisited = !self.visits.iter().all(Visits::is_total);
        (is_in_budget && (tried < MUTANTS[0] || (has_unvisited && tried < MUTANTS[1])))
            || (tried < MUTANTS[2]
                && self.spent < OVERTIME * self.request.budget
                && self.coverage().first_gap().is_some())
    }

    fn try_mutants(&mut self) -> Result<(), Rejection> {
        let mut tried = 0;
        while !self.seeds.is_empty() && self.wants_mutant(tried) {
            let (mut launch, seed) = match self.rng.choice(&self.ancestors) {
                Some(ancestor) => (ancestor.launch.clone(), ancestor.seed),
                None => (roomy(self.seeds[0]), 0),
            };
            for _ in 0..self.rng.u8(1..4) {
                self.inputs
                    .mutate(&mut launch, self.seeds[seed], &mut self.rng);
            }
            self.attempt(launch, seed, Standing::Contrived)?;
            tried += 1;
        }
        Ok(())
    }
}
