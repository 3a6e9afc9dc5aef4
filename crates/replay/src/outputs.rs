//! The second judge: where the whole original has a result, the patched kernel must give that result.
//!
//! Threads that each do the same can still meet at other barriers than before, which only this comparison shows.

use crate::matching::used_values;
use syncwise_ir::{AtomicOp, Kernel, Object, Op, Rule, Source, Space};
use syncwise_sim::{Executable, Launch, Model, Options, Outcome, Run};

/// Each store to a larger variable is still compared by the replay.
const MAX_VARIABLE_BYTES: u64 = 1 << 22;
/// Other orders of the warps, which show a result that depends on timing although no race is seen.
const OTHER_SEEDS: [u64; 3] = [1, 2, 3];

pub(crate) enum Outputs {
    Same,
    Differ,
    /// The original has no one result.
    Undefined {
        lacks_values: bool,
    },
}

pub(crate) struct Reference<'k> {
    original: Executable<'k>,
    /// Each `__device__` variable, in the original and in the patched kernel.
    variables: Vec<[&'k Object; 2]>,
    depends_on_order: bool,
}

fn is_sound(run: &Run, tolerated: &[Rule]) -> bool {
    run.outcome == Outcome::Ok
        && run
            .faults
            .iter()
            .all(|fault| tolerated.contains(&fault.rule))
}

/// Whether a kernel that has no race can still tell in which order its threads ran.
fn depends_on_order(kernel: &Kernel) -> bool {
    let function = &kernel.function;
    let is_used = used_values(kernel);
    function.values().any(|value| match function[value].op {
        Op::Atomic(_, update, ty) => {
            is_used[value.index()]
                || ty.is_float()
                || matches!(update, AtomicOp::Exchange | AtomicOp::CompareSwap)
        }
        op => op.effects().result == Source::Timing,
    })
}

fn sorted_letters(text: &str) -> Vec<u8> {
    let mut letters = text.as_bytes().to_vec();
    letters.sort_unstable();
    letters
}

impl<'k> Reference<'k> {
    pub fn new(original: &'k Kernel, counterparts: &[Option<&'k Object>]) -> Reference<'k> {
        let pairs = original
            .objects
            .iter()
            .zip(counterparts)
            .filter_map(|(old, new)| Some([old, (*new)?]));
        Reference {
            original: Executable::new(original),
            variables: pairs
                .filter(|[old, _]| old.space == Space::Global && old.bytes <= MAX_VARIABLE_BYTES)
                .collect(),
            depends_on_order: depends_on_order(original),
        }
    }

    pub fn run(&self, launch: &Launch, model: Model, seed: u64, max_steps: u64) -> Run {
        self.original.run(
            launch,
            Options {
                model,
                seed,
                max_steps,
                ..Options::default()
            },
        )
    }

    /// `side` is 0 if the second run is of the original too. Threads print in no fixed order, so the replay compares their texts.
    fn is_same(&self, original: &Run, other: &Run, side: usize) -> bool {
        let has_same_variable = |pair: &[&Object; 2]| {
            original.variable(pair[0]).ok() == other.variable(pair[side]).ok()
        };
        original.has_same_buffers(other)
            && self.variables.iter().all(has_same_variable)
            && sorted_letters(&original.output) == sorted_letters(&other.output)
    }

    /// `hardware` is the original's run as a GPU would do it.
    pub fn compare(
        &self,
        launch: &Launch,
        hardware: &Run,
        patched: &Run,
        max_steps: u64,
    ) -> Outputs {
        let model = if is_sound(hardware, &[]) {
            Model::Volta
        } else {
            Model::Intended
        };
        let intended = (model == Model::Intended).then(|| self.run(launch, model, 0, max_steps));
        let reference = intended.as_ref().unwrap_or(hardware);
        if !is_sound(reference, &[]) || self.depends_on_order {
            let lacks_values = reference
                .faults
                .iter()
                .any(|fault| matches!(fault.rule, Rule::UninitShared | Rule::WarpMask));
            return Outputs::Undefined { lacks_values };
        }
        let gives =
            |theirs: &Run| patched.outcome == Outcome::Ok && self.is_same(theirs, patched, 1);
        // Barriers in both arms of an `if` are meant to pair up, as the hardware pairs them.
        if gives(reference) || (is_sound(hardware, &[Rule::DivergentBarrier]) && gives(hardware)) {
            return Outputs::Same;
        }
        let is_stable =
            |&seed: &u64| self.is_same(reference, &self.run(launch, model, seed, max_steps), 0);
        if OTHER_SEEDS.iter().all(is_stable) {
            Outputs::Differ
        } else {
            Outputs::Undefined {
                lacks_values: false,
            }
        }
    }
}
