//! Explores each setting and shape, and gathers what the faults amount to.

use crate::dependence::{addresses, dominators, is_shared};
use crate::explore::{DOUBT_FACTOR, Exploration};
use crate::inputs::Inputs;
use crate::settings::{Setting, settings};
use crate::shapes::{Origin, Shape};
use crate::trial::{Searcher, SourceKey};
use crate::{Filter, Guess, Request, Search, Witness};
use syncwise_analysis::Doubt;
use syncwise_host::Part;
use syncwise_ir::{Block, Op, Rule, Special, Value};
use syncwise_sim::{Executable, Fault, Outcome};

/// How many faults of one setting are graded. Each takes dozens of launches.
const MAX_GRADED: usize = 24;
const MAX_WITNESSES: usize = 6;
const MAX_SAMPLES: usize = 8;
const MAX_TEST_DEPTH: u32 = 8;

pub(crate) type Explored = (Shape, Exploration);
/// A witness, and the filter that sets it aside.
pub(crate) type Graded = (Witness, Option<Filter>);

/// The strongest evidence for each fault.
#[derive(Default)]
struct Verdicts(Vec<(SourceKey, Graded)>);

fn strength((witness, filter): &Graded) -> (bool, bool, bool) {
    // A fault in a valid launch says more than one in an invalid launch.
    (
        filter.is_none(),
        witness.is_certain,
        *filter != Some(Filter::InvalidLaunch),
    )
}

impl Verdicts {
    fn add(&mut self, key: SourceKey, graded: Graded) {
        match self.0.iter_mut().find(|(other, _)| *other == key) {
            Some((_, kept)) if strength(&graded) > strength(kept) => *kept = graded,
            Some(_) => {}
            None => self.0.push((key, graded)),
        }
    }

    fn get(&self, key: SourceKey) -> Option<&Graded> {
        self.0
            .iter()
            .find(|(other, _)| *other == key)
            .map(|(_, graded)| graded)
    }

    fn reported(&self) -> usize {
        self.0
            .iter()
            .filter(|(_, (_, filter))| filter.is_none())
            .count()
    }
}

/// The block of code of each access to shared memory.
fn shared_accesses(request: &Request) -> Vec<Block> {
    let (kernel, function) = (request.kernel, &request.kernel.function);
    let insts = function.values().map(|value| &function[value]);
    let shared = insts.filter(|inst| {
        addresses(inst)
            .last()
            .is_some_and(|address| is_shared(kernel, address))
    });
    shared.map(|inst| inst.block).collect()
}

/// Kernels that threads cannot get wrong together get less.
fn budget(request: &Request, has_shared: bool) -> u64 {
    match () {
        _ if !request.proof.doubts.is_empty() => request.budget * DOUBT_FACTOR,
        _ if has_shared => request.budget,
        _ if request.kernel.ops().any(Op::is_sync) => request.budget / 2,
        _ => request.budget / 4,
    }
}

pub fn search(request: &Request) -> Search {
    let (inputs, executable) = (Inputs::new(request), Executable::new(request.kernel));
    let shared = shared_accesses(request);
    let mut reached = vec![false; request.kernel.function.blocks.len()];
    let mut is_dead = vec![true; shared.len()];
    let (mut result, mut verdicts) = (Search::default(), Verdicts::default());
    let mut constrained: Vec<&Doubt> = request.proof.doubts.iter().collect();
    for setting in settings(request) {
        let mut searcher = Searcher {
            request,
            inputs: &inputs,
            executable: &executable,
            host: setting.host,
            is_host_unsolved: setting.is_unsolved,
            is_host_narrow: setting.is_narrow,
            cluster: [1; 3],
            is_cluster_guessed: false,
            trials: Default::default(),
            maps: Default::default(),
            spent: Default::default(),
        };
        let budget = budget(request, !shared.is_empty()) / if setting.is_repeat { 2 } else { 1 };
        let explored = searcher.explore_shapes(setting, budget, &shared);
        searcher.judge(&explored, &mut verdicts);
        constrained.retain(|doubt| searcher.is_constrained(doubt, &explored));
        for (is_dead, &block) in is_dead.iter_mut().zip(&shared) {
            *is_dead &= searcher.is_ruled_out(block, &explored);
        }
        for (_, found) in &explored {
            result.finished |= found.has_finished();
            for (known, now) in reached.iter_mut().zip(&found.reached) {
                *known |= now;
            }
            let kept = found.valid().filter(|_| request.keeps_launches);
            result
                .tried
                .extend(kept.map(|trial| (trial.launch.clone(), trial.candidate.seed)));
            let clean = found
                .valid()
                .filter(|trial| trial.outcome == Outcome::Ok && trial.faults.is_empty());
            let in_order = clean.filter(|trial| trial.candidate.seed == 0);
            result.samples.extend(
                in_order
                    .map(|trial| trial.launch.clone())
                    .take(MAX_SAMPLES - result.samples.len()),
            );
        }
    }
    result.constrained_sites = constrained.iter().map(|doubt| doubt.site).collect();
    result.shared_accesses = [
        shared.iter().filter(|block| reached[block.index()]).count(),
        is_dead.iter().filter(|is_dead| !**is_dead).count(),
    ];
    for (_, (witness, filter)) in verdicts.0 {
        match filter {
            Some(filter) => result.set_aside.push((witness, filter)),
            None => result.witnesses.push(witness),
        }
    }
    result
}

impl Searcher<'_> {
    /// Guessed shapes are tried until one runs cleanly.
    fn explore_shapes(&mut self, setting: Setting, budget: u64, shared: &[Block]) -> Vec<Explored> {
        let shapes = setting.block.map_or_else(
            || self.plausible_shapes(),
            |block| vec![Shape::known(block)],
        );
        if let Some(shape) = shapes.first() {
            self.settle_cluster(shape.block);
        }
        let is_suspect = self
            .request
            .proof
            .doubts
            .iter()
            .any(|doubt| doubt.is_suspect);
        let mut explored: Vec<Explored> = Vec::new();
        for (turn, shape) in shapes.into_iter().enumerate() {
            let found = self.explore(shape, if turn < 3 { budget } else { budget / 2 });
            let is_clean = found.has_finished() && found.faults().next().is_none();
            let is_enough = found.has_finished() && self.request.is_all_toolkit;
            explored.push((shape, found));
            if is_enough {
                return explored;
            }
            let ran = || {
                explored
                    .iter()
                    .filter(|(_, found)| !found.trials.is_empty())
            };
            let is_futile = ran().count() >= 2 && ran().all(|(_, found)| !found.has_finished());
            if is_futile || is_clean && (shape.is_telling || shared.is_empty()) && !is_suspect {
                break;
            }
        }
        if setting.block.is_some() || !explored.iter().any(|(_, found)| found.has_finished()) {
            return explored;
        }

        // Shared memory that no shape got to is often the second stage of a reduction, for blocks of several warps.
        let is_reached = |block: &Block| {
            explored
                .iter()
                .any(|(_, found)| found.reached[block.index()])
        };
        let widest = self
            .widest_shape()
            .filter(|_| !shared.is_empty() && !shared.iter().any(is_reached));
        let largest = self.largest_computed_shape().filter(|_| !shared.is_empty());
        for shape in largest
            .into_iter()
            .chain(widest)
            .chain(self.ragged_shapes())
        {
            if explored.iter().all(|(other, _)| other.block != shape.block) {
                explored.push((shape, self.explore(shape, budget / 2)));
            }
        }
        explored
    }

    /// Whether the branch that keeps launches from some code hangs on known values alone.
    fn is_ruled_out(&self, block: Block, explored: &[Explored]) -> bool {
        let [(shape, found)] = explored else {
            return false;
        };
        let kernel = self.request.kernel;
        let nearest = dominators(kernel, block).find(|above| found.reached[above.index()]);
        let test = nearest.and_then(|above| kernel.function[above].end.condition());
        shape.origin == Origin::Known
            && found.has_finished()
            && !found.reached[block.index()]
            && test.is_some_and(|test| self.is_known_value(test, MAX_TEST_DEPTH))
    }

    /// Whether the branch that the proof blames hangs only on arguments and the block, of which the host constrains one.
    fn is_constrained(&self, doubt: &Doubt, explored: &[Explored]) -> bool {
        let test = doubt
            .branch
            .and_then(|branch| self.function()[branch].end.condition());
        let sources = self.inputs.sources_of(test);
        let has_run = |(_, found): &Explored| {
            found.has_finished() && found.reached[self.function()[doubt.site].block.index()]
        };
        let arguments = self
            .inputs
            .members(sources.scalars)
            .filter_map(|slot| self.host_part(slot));
        let is_open_extent = |part: &Part| self.host.is_some_and(|host| host.is_passed_on(*part));
        let extents = (0..3)
            .filter(|axis| sources.thread >> axis & 1 == 1)
            .map(Part::Block);
        let mut parts = arguments.chain(extents.filter(is_open_extent));
        sources.contents == 0
            && explored.iter().any(has_run)
            && self
                .host
                .is_some_and(|host| parts.any(|part| host.constrains(part)))
    }

    fn is_known_value(&self, value: Value, depth: u32) -> bool {
        let inst = &self.function()[value];
        match (inst.op, self.inputs.slot(value)) {
            (_, Some(slot)) => !self.is_guessed(slot),
            (
                Op::Const(_)
                | Op::Special(Special::ThreadIdx(_) | Special::BlockDim(_) | Special::Lane),
                _,
            ) => true,
            (Op::Alu(_), _) => {
                depth > 0
                    && inst
                        .args
                        .iter()
                        .all(|&arg| self.is_known_value(arg, depth - 1))
            }
            _ => false,
        }
    }

    fn judge(&self, explored: &[Explored], verdicts: &mut Verdicts) {
        self.judge_valid_launches(explored, verdicts);
        let mut overruns: Vec<(SourceKey, [u32; 3])> = Vec::new();
        for (shape, found) in explored {
            for trial in found.valid().chain(&found.invalid) {
                for (fault, filter) in &trial.set_aside {
                    verdicts.add(
                        self.source_key(fault),
                        (trial.witness(fault), Some(*filter)),
                    );
                }
                for fault in &trial.faults {
                    let key = self.source_key(fault);
                    match fault.rule {
                        Rule::OutOfBounds
                            if !overruns.contains(&(key, shape.block))
                                && verdicts.get(key).is_none_or(|(witness, _)| {
                                    self.host.is_some() && !witness.is_certain
                                }) =>
                        {
                            overruns.push((key, shape.block));
                            verdicts.add(key, self.grade_overrun(fault, trial, *shape, explored))
                        }
                        Rule::OutOfBounds => {}
                        _ => verdicts.add(key, (trial.witness(fault), Some(Filter::OtherShape))),
                    }
                }
            }
        }
    }

    /// A less likely shape speaks only if the likelier ones had nothing to say, and of code that they never got to.
    fn judge_valid_launches(&self, explored: &[Explored], verdicts: &mut Verdicts) {
        let speaks = |(shape, found): &&Explored| {
            found.faults().next().is_some() && (shape.is_implied() || shape.is_telling)
        };
        let mut failing: Vec<&Explored> = explored.iter().filter(speaks).collect();
        failing.sort_by_key(|(shape, found)| {
            (
                shape.origin,
                found.faults().all(Fault::is_about_data),
                found.friendly_faults(),
            )
        });
        // Where the arguments did not fit the likeliest shape, what the other shapes show says little.
        let is_likeliest_untried = explored.first().is_some_and(|(shape, found)| {
            shape.is_implied()
                && found.trials.is_empty()
                && found.invalid.iter().any(|trial| trial.has_unfit_sizes)
        });
        let before = verdicts.reported();
        let mut graded: Vec<SourceKey> = Vec::new();
        for (rank, &own) in failing.iter().enumerate() {
            for fault in self.gravest_first(&own.1) {
                let key = self.source_key(fault);
                let is_certain = verdicts
                    .get(key)
                    .is_some_and(|(witness, _)| witness.is_certain);
                let is_outranked = failing[..rank]
                    .iter()
                    .any(|(_, likelier)| self.reaches(&likelier.reached, fault));
                if graded.contains(&key)
                    || is_certain
                    || is_outranked
                    || is_likeliest_untried && fault.is_about_data()
                {
                    continue;
                }
                let is_over_limit =
                    graded.len() >= MAX_GRADED || verdicts.reported() - before >= MAX_WITNESSES;
                graded.push(key);
                if let Some(mut verdict) = self.grade(fault, own, explored, is_over_limit) {
                    if is_likeliest_untried && own.0.origin != Origin::Known {
                        verdict.0.guesses.insert(0, Guess::Block);
                        verdict.0.guesses.dedup();
                        verdict.0.is_certain = false;
                    }
                    verdicts.add(key, verdict);
                }
            }
            if verdicts.reported() > before {
                break;
            }
        }
    }

    fn gravest_first<'f>(&self, found: &'f Exploration) -> Vec<&'f Fault> {
        let mut faults = Vec::new();
        for (trial, is_friendly) in &found.trials {
            for fault in &trial.faults {
                let hangs = trial.outcome == Outcome::Hang && !fault.is_about_data();
                faults.push(((fault.rule, !hangs, !is_friendly), fault));
            }
        }
        faults.sort_by_key(|&(rank, _)| rank);
        faults.into_iter().map(|(_, fault)| fault).collect()
    }
}
