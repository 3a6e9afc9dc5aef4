//! Spreads blocks over threads without changing any result.
//!
//! Each thread runs a stretch of the grid on its own copy of memory. If the stretches turn out to share anything
//! that is written, or one ends badly, the launch is run again in order.

use crate::machine::Machine;
use crate::{Executable, Launch, Model, Options, Outcome, Run};

impl Executable<'_> {
    /// The launch must have passed [`Launch::check`].
    pub fn run(&self, launch: &Launch, options: Options) -> Run {
        let mut run = self.run_model(launch, options);
        // What is wrong with a kernel does not depend on the hardware that happens to forgive it.
        if options.model.is_lockstep() {
            run.faults = self
                .run_model(
                    launch,
                    Options {
                        model: Model::Volta,
                        ..options
                    },
                )
                .faults;
        }
        run
    }

    fn run_model(&self, launch: &Launch, options: Options) -> Run {
        let clusters: u64 = (0..3)
            .map(|axis| u64::from(launch.grid[axis] / launch.cluster[axis]))
            .product();
        let run_stretch = |stretch, tracks_all| {
            let mut machine = Machine::new(self, launch, options, tracks_all);
            let _ = machine.run_clusters(stretch);
            machine
        };
        let threads = (options.threads as u64).min(clusters / 4);
        if threads > 1 && !options.traces && !self.facts.blocks_interact {
            let stretch = |index: u64| {
                clusters / threads * index..if index + 1 == threads {
                    clusters
                } else {
                    clusters / threads * (index + 1)
                }
            };
            let merged = std::thread::scope(|scope| {
                let others: Vec<_> = (1..threads)
                    .map(|index| scope.spawn(move || run_stretch(stretch(index), false)))
                    .collect();
                let mut others = others.into_iter().map(|worker| {
                    worker
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                });
                others.try_fold(run_stretch(stretch(0), false), merge)
            });
            if let Some(machine) = merged {
                return machine.finish();
            }
        }
        let machine = run_stretch(0..clusters, false);
        if machine.global.missed_write {
            run_stretch(0..clusters, true)
        } else {
            machine
        }
        .finish()
    }
}

fn merge<'a>(mut all: Machine<'a>, next: Machine<'a>) -> Option<Machine<'a>> {
    [&all, &next]
        .iter()
        .all(|machine| machine.outcome == Outcome::Ok && !machine.global.missed_write)
        .then_some(())?;
    all.global.absorb(next.global)?;
    all.steps += next.steps;
    all.output += &next.output;
    all.divided_by_zero |= next.divided_by_zero;
    all.shared_extent = all.shared_extent.max(next.shared_extent);
    all.taken
        .iter_mut()
        .flatten()
        .zip(next.taken.iter().flatten())
        .for_each(|(mine, theirs)| *mine |= theirs);
    for fault in next.faults {
        let known = all.report(fault.rule, fault.site, fault.other, |_| {
            (fault.message, fault.notes)
        });
        known.race = fault.race.map(|race| race.and(known.race));
    }
    let is_within_limits =
        all.steps <= all.options.max_steps && all.global.bytes_used <= all.options.max_bytes / 2;
    (is_within_limits && all.output.len() < crate::printf::MAX_OUTPUT).then_some(all)
}
