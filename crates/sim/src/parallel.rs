//! Spreads blocks over threads without changing any result.
//!
//! Each thread runs a stretch of the grid on its own copy of memory. If the stretches turn out to share anything
//! that is written, or one ends badly, the launch is run again in order.

use crate::machine::Machine;
use crate::{Executable, Launch, Model, Options, Outcome, Run};
use std::ops::Range;

/// Fewer clusters than this are not worth a thread.
const MIN_STRETCH: u64 = 4;

impl Executable<'_> {
    /// The launch must have passed [`Launch::check`].
    pub fn run(&self, launch: &Launch, options: Options) -> Run {
        let mut run = self.run_model(launch, options);
        // What is wrong with a kernel does not depend on the hardware that happens to forgive it.
        if options.model.is_lockstep() {
            let model = Model::Volta;
            run.faults = self.run_model(launch, Options { model, ..options }).faults;
        }
        run
    }

    fn run_model(&self, launch: &Launch, options: Options) -> Run {
        if let Some(run) = self.run_in_parallel(launch, options) {
            return run;
        }
        let run = self.run_stretch(launch, options, 0..launch.clusters(), false);
        if run.global.missed_write {
            self.run_stretch(launch, options, 0..launch.clusters(), true)
        } else {
            run
        }
    }

    fn run_stretch(
        &self,
        launch: &Launch,
        options: Options,
        clusters: Range<u64>,
        tracks_all: bool,
    ) -> Run {
        let mut machine = Machine::new(self, launch, options, tracks_all);
        let _ = machine.run_clusters(clusters);
        machine.finish()
    }

    fn run_in_parallel(&self, launch: &Launch, options: Options) -> Option<Run> {
        let clusters = launch.clusters();
        let threads = (options.threads as u64).min(clusters / MIN_STRETCH);
        if threads <= 1 || options.traces || self.facts.blocks_interact {
            return None;
        }
        let run_share = |number: u64| {
            let start = clusters / threads * number;
            let is_last = number + 1 == threads;
            let end = if is_last {
                clusters
            } else {
                start + clusters / threads
            };
            self.run_stretch(launch, options, start..end, false)
        };
        std::thread::scope(|scope| {
            let workers: Vec<_> = (1..threads)
                .map(|number| scope.spawn(move || run_share(number)))
                .collect();
            let mut all = run_share(0);
            for worker in workers {
                let next = worker
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                all = merge(all, next, options)?;
            }
            Some(all)
        })
    }
}

/// Gives what one thread would have, or `None` where that cannot be told.
fn merge(mut all: Run, next: Run, options: Options) -> Option<Run> {
    let is_complete = |run: &Run| run.outcome == Outcome::Ok && !run.global.missed_write;
    if !is_complete(&all) || !is_complete(&next) {
        return None;
    }
    all.global.absorb(next.global)?;
    all.steps += next.steps;
    all.output += &next.output;
    all.divided_by_zero |= next.divided_by_zero;
    all.dynamic_shared = all.dynamic_shared.max(next.dynamic_shared);
    for (mine, theirs) in all.taken.iter_mut().zip(next.taken) {
        *mine |= theirs;
    }
    for fault in next.faults {
        match all
            .faults
            .iter_mut()
            .find(|known| known.key() == fault.key())
        {
            Some(known) => known.absorb(fault.kind),
            None => all.faults.push(fault),
        }
    }
    let is_within_limits = all.steps <= options.max_steps
        && all.global.bytes_used <= options.max_bytes / 2
        && all.output.len() < crate::printf::MAX_OUTPUT;
    is_within_limits.then_some(all)
}
