//! Runs two versions of each kernel on the same launches, and compares what they leave in memory.

use super::examine::Examination;
use crate::words::counted;
use syncwise_ir::Rule;
use syncwise_sim::{Executable, Launch, Model, Options, Outcome, Run};

/// A launch was cut to what one version touched, and the other must not fail for that alone.
const ROOMY: u64 = 1 << 36;
const STEPS_PER_BUDGET: u64 = 40;

/// How many launches gave the same outputs, by what the original's were taken from.
#[derive(Debug, Default)]
pub struct Comparison {
    defined: usize,
    intended: usize,
    paired: usize,
    /// The original uses a value that nobody wrote.
    lacks_values: usize,
}

fn is_sound(run: &Run, tolerated: &[Rule]) -> bool {
    run.outcome == Outcome::Ok
        && run
            .faults
            .iter()
            .all(|fault| tolerated.contains(&fault.rule))
}

pub fn compare(old: &Examination, new: &Examination, budget: u64) -> Result<Comparison, String> {
    let mut tally = Comparison::default();
    if old.kernels.len() != new.kernels.len() {
        return Err("it changes which kernels exist".into());
    }
    for (before, after) in old.kernels.iter().zip(&new.kernels) {
        let (Some(original), Some(rewritten)) = (&before.kernel, &after.kernel) else {
            continue;
        };
        let executables = [original, rewritten].map(Executable::new);
        if original.ops().eq(rewritten.ops()) && before.findings.is_empty() {
            continue;
        }
        let mut launches: Vec<&Launch> = Vec::new();
        before
            .launches
            .iter()
            .chain(&after.launches)
            .for_each(|launch| launches.extend((!launches.contains(&launch)).then_some(launch)));
        for launch in launches {
            let mut launch = launch.clone();
            launch
                .buffers
                .iter_mut()
                .for_each(|buffer| buffer.bytes = ROOMY);
            if !tally.add(&executables, &launch, budget * STEPS_PER_BUDGET) {
                return Err(format!(
                    "it changes the outputs of `{}`",
                    before.report.name
                ));
            }
        }
    }
    Ok(tally)
}

impl Comparison {
    /// False if the original has a result that the rewritten kernel does not give.
    fn add(&mut self, [old, new]: &[Executable; 2], launch: &Launch, max_steps: u64) -> bool {
        let run = |kernel: &Executable, model, seed, max_steps| {
            kernel.run(
                launch,
                Options {
                    model,
                    seed,
                    max_steps,
                    ..Options::default()
                },
            )
        };
        let (hardware, ours) = (
            run(old, Model::Volta, 0, max_steps),
            run(new, Model::Volta, 0, 8 * max_steps),
        );
        let stays_within = |theirs: &Run| {
            (0..launch.buffers.len()).all(|index| ours.extent(index) <= theirs.extent(index))
        };
        let matches = |theirs: &Run| {
            ours.outcome == Outcome::Ok && ours.has_same_buffers(theirs) && stays_within(theirs)
        };
        let model = if is_sound(&hardware, &[]) {
            Model::Volta
        } else {
            Model::Intended
        };
        let [reference, reordered] = [0, 3].map(|seed| run(old, model, seed, max_steps));
        // Where atomics make the order of warps matter, there is no one result.
        if !is_sound(&reference, &[]) || !reference.has_same_buffers(&reordered) {
            self.lacks_values += usize::from(
                reference
                    .faults
                    .iter()
                    .any(|fault| matches!(fault.rule, Rule::UninitShared | Rule::WarpMask)),
            );
            let leaves_arrays = |run: &Run| {
                run.faults
                    .iter()
                    .any(|fault| fault.rule == Rule::OutOfBounds)
            };
            return !leaves_arrays(&ours)
                || leaves_arrays(&reference)
                || reference.outcome != Outcome::Ok;
        }
        *match model {
            Model::Volta if matches(&reference) => &mut self.defined,
            Model::Intended if matches(&reference) => &mut self.intended,
            Model::Intended
                if is_sound(&hardware, &[Rule::DivergentBarrier]) && matches(&hardware) =>
            {
                &mut self.paired
            }
            _ => return false,
        } += 1;
        true
    }

    /// Whether the values that spare threads were given are shown not to matter.
    pub fn ignores_padding(&self) -> bool {
        self.lacks_values == 0 && self.intended > 0
    }

    pub fn describe(&self) -> Vec<String> {
        let kinds = [
            (self.defined, "where the original has a defined result"),
            (
                self.intended,
                "of the original with each barrier waiting only for the threads that can reach it",
            ),
            (
                self.paired,
                "of the original with its barriers paired as the hardware pairs them",
            ),
        ];
        let held = kinds.into_iter().filter(|(count, _)| *count > 0);
        let lines: Vec<String> = held
            .map(|(count, kind)| {
                format!("the outputs are those of {} {kind}", counted(count, "run"))
            })
            .collect();
        if lines.is_empty() {
            vec![
                "no outputs were compared: the original has no defined result on any launch tried"
                    .into(),
            ]
        } else {
            lines
        }
    }
}
