//! Runs one candidate, and records what became of it.

use crate::candidate::{Candidate, ROOMY_SHARED};
use crate::inputs::Inputs;
use crate::tensor_maps::TensorMaps;
use crate::{Filter, Request, Witness};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use syncwise_ir::{Block, Function, Op, Pos, Rule, Special, Terminator, Value};
use syncwise_sim::{Executable, Fault, Launch, Note, Options, Outcome, Run};

const MAX_BYTES: u64 = 1 << 28;
/// What the trials of one setting may cost before grading stops making more, in budgets.
const ALL_BUDGETS: u64 = 200;

/// Searches among the launches of one site in the host code, or among guesses where there is none.
pub(crate) struct Searcher<'a> {
    pub request: &'a Request<'a>,
    pub inputs: &'a Inputs,
    pub executable: &'a Executable<'a>,
    pub host: Option<&'a syncwise_host::Launch>,
    /// See [`crate::settings::Setting`].
    pub is_host_unsolved: bool,
    pub is_host_narrow: bool,
    pub cluster: [u32; 3],
    pub is_cluster_guessed: bool,
    pub trials: RefCell<FxHashMap<Candidate, Rc<Trial>>>,
    pub maps: RefCell<TensorMaps>,
    /// The cost of all trials so far.
    pub spent: Cell<u64>,
}

pub(crate) struct Trial {
    /// As it was run, in line with what is known.
    pub candidate: Candidate,
    /// The grid that the host would launch. The candidate's may be a part of it.
    pub whole_grid: [u32; 3],
    /// With buffers and shared memory cut to what was used.
    pub launch: Launch,
    pub outcome: Outcome,
    pub faults: Vec<Fault>,
    pub set_aside: Vec<(Fault, Filter)>,
    pub waiting: Vec<Note>,
    pub limit: u64,
    pub cost: u64,
    /// A working program could make this launch: it passes its assertions, and stays in its memory.
    pub is_valid: bool,
    /// It left global memory, which speaks against the arguments and not against the block's shape.
    pub has_unfit_sizes: bool,
    /// For each block of the kernel's code.
    pub reached: Vec<bool>,
    /// How many phases of each mbarrier were waited for.
    pub phases: Vec<u64>,
}

/// A fault's rule and places in the source. Unrolled copies of one fault share it.
pub(crate) type SourceKey = (Rule, Pos, Option<Pos>);

pub(crate) fn sites(fault: &Fault) -> impl Iterator<Item = Value> + use<> {
    [fault.site].into_iter().chain(fault.other)
}

impl Trial {
    pub fn options(&self) -> Options {
        Options {
            seed: self.candidate.seed,
            max_steps: self.limit,
            max_bytes: MAX_BYTES,
            ..Options::default()
        }
    }

    pub fn has_finished(&self) -> bool {
        !matches!(self.outcome, Outcome::Limit | Outcome::Unsupported)
    }

    pub fn is_scaled_down(&self) -> bool {
        self.candidate.grid != self.whole_grid
    }

    pub fn all_faults(&self) -> impl Iterator<Item = &Fault> {
        self.faults
            .iter()
            .chain(self.set_aside.iter().map(|(fault, _)| fault))
    }

    pub fn witness(&self, fault: &Fault) -> Witness {
        Witness {
            fault: fault.clone(),
            launch: self.launch.clone(),
            seed: self.candidate.seed,
            outcome: self.outcome,
            waiting: self.waiting.clone(),
            step_limit: (self.outcome == Outcome::Limit).then_some(self.limit),
            guesses: Vec::new(),
            is_certain: false,
            safe_if: None,
        }
    }
}

fn reached_blocks(function: &Function, run: &Run) -> Vec<bool> {
    let mut reached = vec![false; function.blocks.len()];
    for block in function.block_ids() {
        let falls_in = |pred: &Block| {
            reached[pred.index()] && matches!(function[*pred].end, Terminator::Jump(_))
        };
        reached[block.index()] = block == Block::ENTRY
            || run.taken[block.index()]
            || function[block].preds.iter().any(falls_in);
    }
    reached
}

impl Searcher<'_> {
    pub fn function(&self) -> &Function {
        &self.request.kernel.function
    }

    pub fn is_exhausted(&self) -> bool {
        self.spent.get() > ALL_BUDGETS.saturating_mul(self.request.budget)
    }

    pub fn source_key(&self, fault: &Fault) -> SourceKey {
        let pos = |site: Value| self.function()[site].pos;
        (fault.rule, pos(fault.site), fault.other.map(pos))
    }

    /// A trial's own occurrence of a fault, unless it was set aside there.
    pub fn occurrence<'t>(&self, trial: &'t Trial, fault: &Fault) -> Option<&'t Fault> {
        let wanted = self.source_key(fault);
        trial
            .faults
            .iter()
            .find(|other| self.source_key(other) == wanted)
    }

    pub fn reaches(&self, reached: &[bool], fault: &Fault) -> bool {
        sites(fault).all(|site| reached[self.function()[site].block.index()])
    }

    /// Runs the nearest launch that agrees with all that is known.
    pub fn run(&self, wanted: &Candidate, limit: u64) -> Rc<Trial> {
        let (candidate, whole_grid) = self.conform(wanted);
        let is_enough =
            |trial: &&Rc<Trial>| trial.outcome != Outcome::Limit || trial.limit >= limit;
        if let Some(earlier) = self.trials.borrow().get(&candidate).filter(is_enough) {
            return earlier.clone();
        }
        let mut trial = Trial {
            launch: self.launch(&candidate),
            candidate: candidate.clone(),
            whole_grid,
            outcome: Outcome::Trap,
            faults: Vec::new(),
            set_aside: Vec::new(),
            waiting: Vec::new(),
            limit,
            cost: 0,
            is_valid: false,
            has_unfit_sizes: false,
            phases: Vec::new(),
            reached: vec![false; self.function().blocks.len()],
        };
        if trial.launch.check(self.request.kernel).is_ok() && self.is_admitted(&candidate) {
            self.simulate(&mut trial);
        }
        self.spent.set(self.spent.get() + trial.cost);
        let trial = Rc::new(trial);
        self.trials.borrow_mut().insert(candidate, trial.clone());
        trial
    }

    fn simulate(&self, trial: &mut Trial) {
        let options = |trial: &Trial| Options {
            race_free: self.race_free(&trial.candidate, trial.launch.grid),
            ..trial.options()
        };
        self.add_tensor_maps(&mut trial.launch);
        let mut run = self.executable.run(&trial.launch, options(trial));
        if run.pipeline.has_blank_maps && self.infer_maps(&trial.launch, trial.options()) {
            self.add_tensor_maps(&mut trial.launch);
            run = self.executable.run(&trial.launch, options(trial));
        }
        self.cut_to_use(&mut trial.launch, &run);
        trial.outcome = run.outcome;
        trial.reached = reached_blocks(self.function(), &run);
        // Making pages and starting warps cost time too.
        trial.cost = run.steps + run.bytes_used() / 12 + trial.candidate.threads() as u64 * 8 + 500;

        let overruns = || {
            run.faults
                .iter()
                .filter(|fault| fault.rule == Rule::OutOfBounds)
        };
        trial.has_unfit_sizes =
            overruns().any(|fault| !self.leaves_known_array(fault, &trial.candidate));
        let has_failed =
            matches!(run.outcome, Outcome::Trap | Outcome::MemoryFault) || run.divided_by_zero;
        let is_made_up_hang = run.outcome == Outcome::Hang && self.guesses_cluster_schedule();
        trial.is_valid = !has_failed && !is_made_up_hang && overruns().next().is_none();
        trial.phases = run.pipeline.phases.into_values().collect();
        trial.waiting = run.waiting;
        for fault in &run.faults {
            // The sizes of buffers are made up, so leaving one is no fault of the kernel's.
            if fault.rule == Rule::OutOfBounds && !self.leaves_known_array(fault, &trial.candidate)
            {
                continue;
            }
            match self.filter(fault, &run.faults, trial) {
                Some(filter) => trial.set_aside.push((fault.clone(), filter)),
                None => trial.faults.push(fault.clone()),
            }
        }
    }

    fn cut_to_use(&self, launch: &mut Launch, run: &Run) {
        for (index, buffer) in launch.buffers.iter_mut().enumerate() {
            buffer.bytes = run.extent(index).max(1024);
        }
        let reads_size = || {
            self.request
                .kernel
                .ops()
                .any(|op| op == Op::Special(Special::DynamicSharedBytes))
        };
        if launch.dynamic_shared == ROOMY_SHARED && !reads_size() {
            launch.dynamic_shared = run.dynamic_shared.next_multiple_of(16);
        }
    }

    /// Whether an access that is out of bounds was meant for an array whose size is known.
    fn leaves_known_array(&self, fault: &Fault, candidate: &Candidate) -> bool {
        let kernel = self.request.kernel;
        let mut places = crate::dependence::addresses(&kernel.function[fault.site]);
        let object = places.find_map(|address| kernel.pointers.object(address));
        object.is_some_and(|id| {
            !kernel.objects[id.index()].is_dynamic || candidate.shared_bytes != ROOMY_SHARED
        })
    }
}
