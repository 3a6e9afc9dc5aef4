//! Puts a patch to the test on one launch.

use crate::coverage::Visits;
use crate::fingerprint::differ_only_in_waiting;
use crate::matching::{Versions, used_values};
use crate::outputs::{Outputs, Reference};
use crate::record::Recorder;
use crate::thread::{Progress, Setting};
use crate::{Difference, Rejection, Request, block, objects};
use syncwise_ir::Rule;
use syncwise_sim::{Launch, Model, Observable, Options, Outcome, Run};

/// How many instructions the original's threads may run, for each step of a patched warp.
const FUEL_PER_STEP: u64 = 32 * 8;
const LEAST_FUEL: u64 = 1 << 20;

/// The two versions of a kernel, ready for any launch.
pub(crate) struct Comparer<'a> {
    versions: Versions<'a>,
    patched: Observable<'a>,
    reference: Reference<'a>,
    addresses: Vec<u64>,
    /// The threads run the very same instructions, so it does not matter if some are not modelled.
    only_adds_waiting: bool,
}

/// A launch on which no difference showed.
pub(crate) struct Trial {
    pub run: Run,
    /// The blocks of the original and of the patched kernel, if the launch was replayed to its end.
    pub visits: Option<[Visits; 2]>,
    pub outputs: Option<Outputs>,
}

fn leaves_memory(run: &Run) -> bool {
    run.outcome == Outcome::MemoryFault
        || run
            .faults
            .iter()
            .any(|fault| fault.rule == Rule::OutOfBounds)
}

impl<'a> Comparer<'a> {
    pub fn new(request: &Request<'a>) -> Comparer<'a> {
        let (original, patched) = (request.original, request.patched);
        let counterparts = objects::counterparts(original, patched);
        Comparer {
            versions: Versions {
                original,
                patched,
                allowances: request.allowances,
                is_used: [original, patched].map(used_values),
            },
            patched: Observable::new(patched),
            reference: Reference::new(original, &counterparts),
            addresses: objects::addresses(original, &counterparts),
            only_adds_waiting: differ_only_in_waiting(original, patched),
        }
    }

    pub fn try_launch(&self, launch: &Launch, max_steps: u64) -> Result<Trial, Rejection> {
        let refuted = |difference| Rejection::Refuted {
            difference,
            launch: Box::new(launch.clone()),
        };
        let mut recorder = Recorder::new(self.versions.patched, launch);
        let run = self.patched.run(
            launch,
            Options {
                max_steps,
                ..Options::default()
            },
            &mut recorder,
        );
        if let Some(inst) = recorder.unmodelled.filter(|_| !self.only_adds_waiting) {
            return Err(Rejection::Unmodelled(
                self.versions.patched.function[inst].pos,
            ));
        }
        // Past the end of an array on the stack, each version finds something else.
        let is_replayable = !leaves_memory(&run) || run.outcome == Outcome::MemoryFault;
        let replayed = is_replayable
            .then(|| self.replay(launch, &recorder, &run))
            .transpose()
            .map_err(refuted)?;

        let has_ended = !matches!(run.outcome, Outcome::Limit | Outcome::Unsupported);
        let outputs = has_ended.then(|| {
            let hardware = self.reference.run(launch, Model::Volta, 0, max_steps);
            self.reference.compare(launch, &hardware, &run, max_steps)
        });
        if matches!(outputs, Some(Outputs::Differ)) {
            return Err(refuted(Difference::Outputs));
        }
        // Another fault, which is still to be mended, may hang the kernel after the changed lines.
        let counts = matches!(run.outcome, Outcome::Ok | Outcome::Hang) && !recorder.is_cut_off();
        let visits = replayed
            .filter(|_| counts)
            .map(|original| [original, recorder.visits]);
        Ok(Trial {
            run,
            visits,
            outputs,
        })
    }

    /// Gives the blocks that the original's threads went through.
    fn replay(
        &self,
        launch: &Launch,
        recorder: &Recorder,
        run: &Run,
    ) -> Result<Visits, Difference> {
        let setting = Setting {
            versions: &self.versions,
            launch,
            addresses: &self.addresses,
            specials: &recorder.specials,
        };
        let mut progress = Progress {
            visits: Visits::new(self.versions.original),
            fuel: LEAST_FUEL + FUEL_PER_STEP * run.steps,
            divided_by_zero: false,
        };
        let is_complete = run.outcome == Outcome::Ok && !recorder.is_cut_off();
        for record in recorder.blocks.iter().flatten() {
            block::replay(&setting, record, is_complete, &mut progress)?;
        }
        if is_complete && run.divided_by_zero && !progress.divided_by_zero {
            return Err(Difference::DividesByZero);
        }
        Ok(progress.visits)
    }
}
