//! Spreads blocks over threads without changing any result.
//!
//! Each thread runs a stretch of the grid on its own copy of memory, and then takes over half of what another has
//! left. If the stretches turn out to share anything that is written, or one ends badly, the launch is run again in
//! order.

use crate::execution::Execution;
use crate::monitors::global::{GlobalShadow, Watch};
use crate::monitors::order::Agent;
use crate::{Device, Executable, Launch, Model, Options, Outcome, Run};
use std::ops::Range;
use std::sync::Mutex;

/// Fewer clusters than this are not worth a thread.
const MIN_STRETCH: u64 = 4;

/// A thread asks for its first stretch in this many pieces.
const PIECES: u64 = 32;

/// The clusters that each thread has yet to start.
struct Backlog {
    stretches: Mutex<Vec<Range<u64>>>,
    piece: u64,
}

impl Backlog {
    fn new(clusters: u64, threads: u64) -> Backlog {
        let border = |thread: u64| clusters * thread / threads;
        let stretches = (0..threads).map(|thread| border(thread)..border(thread + 1));
        Backlog {
            stretches: Mutex::new(stretches.collect()),
            piece: (clusters / threads / PIECES).max(1),
        }
    }

    fn next_piece(&self, thread: usize) -> Option<Range<u64>> {
        let own = &mut self.stretches.lock().ok()?[thread];
        let piece = own.start..own.end.min(own.start + self.piece);
        own.start = piece.end;
        (!piece.is_empty()).then_some(piece)
    }

    /// Gives a thread the later half of the longest stretch. `None` if that is not worth another copy of memory.
    fn take_over(&self, thread: usize) -> Option<()> {
        let mut stretches = self.stretches.lock().ok()?;
        let longest = stretches
            .iter_mut()
            .max_by_key(|stretch| stretch.end - stretch.start)?;
        let (half, end) = ((longest.end - longest.start) / 2, longest.end);
        (half >= MIN_STRETCH.max(self.piece)).then_some(())?;
        longest.end -= half;
        stretches[thread] = end - half..end;
        Some(())
    }
}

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

    /// Runs, on one thread, with the memory that an earlier launch left.
    ///
    /// Such a run cannot be repeated. So if an access leaves the allocation that its address came from, for one that
    /// the kernel otherwise only reads or only updates atomically, its races with earlier accesses are missed.
    pub fn run_on(&self, device: Device, launch: &Launch, options: Options) -> Run {
        let mut execution = Execution::new(self, device, launch, options, Watch::Written);
        let _ = execution.run_clusters(0..launch.clusters());
        execution.finish()
    }

    fn run_model(&self, launch: &Launch, options: Options) -> Run {
        if let Some(run) = self.run_in_parallel(launch, options) {
            return run;
        }
        let run = self.run_stretch(launch, options, 0..launch.clusters(), Watch::Written);
        if run.shadow.has_missed {
            self.run_stretch(launch, options, 0..launch.clusters(), Watch::All)
        } else {
            run
        }
    }

    fn run_stretch(
        &self,
        launch: &Launch,
        options: Options,
        clusters: Range<u64>,
        watch: Watch,
    ) -> Run {
        let mut execution = Execution::new(self, Device::default(), launch, options, watch);
        let _ = execution.run_clusters(clusters);
        execution.finish()
    }

    fn run_in_parallel(&self, launch: &Launch, options: Options) -> Option<Run> {
        let clusters = launch.clusters();
        let threads = (options.threads as u64).min(clusters / MIN_STRETCH);
        if threads <= 1
            || clusters > Agent::MAX_BLOCKS
            || options.traces
            || self.facts.blocks_interact
        {
            return None;
        }
        // Only the shadow tells which stretch wrote what.
        let mut options = options;
        options.race_free.global = false;
        let backlog = Backlog::new(clusters, threads);
        let max_bytes = options.max_bytes / threads;
        let share = Options {
            max_bytes,
            ..options
        };
        let work = |thread: usize| self.run_stretches(launch, share, &backlog, thread);
        let mut runs = std::thread::scope(|scope| {
            let workers: Vec<_> = (1..threads as usize)
                .map(|thread| scope.spawn(move || work(thread)))
                .collect();
            let mut runs = work(0);
            for worker in workers {
                runs.extend(
                    worker
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                );
            }
            runs
        });
        runs.sort_by_key(|&(start, _)| start);
        let mut runs = runs.into_iter().map(|(_, run)| run);
        let first = runs.next()?;
        runs.try_fold(first, |all, next| merge(all, next, options))
    }

    /// One thread's work. Each run comes with its first cluster.
    fn run_stretches(
        &self,
        launch: &Launch,
        options: Options,
        backlog: &Backlog,
        thread: usize,
    ) -> Vec<(u64, Run)> {
        let mut runs = Vec::new();
        while let Some(first) = backlog.next_piece(thread) {
            let mut execution =
                Execution::new(self, Device::default(), launch, options, Watch::Written);
            let later = std::iter::from_fn(|| backlog.next_piece(thread));
            let ended = [first.clone()]
                .into_iter()
                .chain(later)
                .try_for_each(|piece| execution.run_clusters(piece));
            runs.push((first.start, execution.finish()));
            if ended.is_err() || backlog.take_over(thread).is_none() {
                break;
            }
        }
        runs
    }
}

/// Gives what one thread would have, or `None` where that cannot be told.
fn merge(mut all: Run, next: Run, options: Options) -> Option<Run> {
    let is_complete = |run: &Run| run.outcome == Outcome::Ok && !run.shadow.has_missed;
    if !is_complete(&all) || !is_complete(&next) {
        return None;
    }
    merge_memory(&mut all, next.device, next.shadow, options.max_bytes)?;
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
        && all.device.bytes_used() + all.shadow.bytes_used() <= options.max_bytes / 2
        && all.output.len() < crate::printf::MAX_OUTPUT;
    is_within_limits.then_some(all)
}

/// Takes in what other blocks did to their own copy. Fails if either side wrote what the other touched.
fn merge_memory(
    all: &mut Run,
    device: Device,
    mut shadow: GlobalShadow,
    max_bytes: u64,
) -> Option<()> {
    all.device.opaque_store = all.device.opaque_store.or(device.opaque_store);
    all.device.has_opaque_pages |= device.has_opaque_pages;
    let grain = shadow.grain;
    for mut theirs in device.pages {
        let their_slot = shadow.slot(&mut theirs);
        let footprint = shadow.pages[their_slot].footprint.take();
        let Some(number) = all.device.touched_page(theirs.address) else {
            let history = std::mem::take(&mut shadow.pages[their_slot].history);
            all.shadow.adopt(&mut theirs, history, footprint);
            all.device.insert(theirs);
            continue;
        };
        let mine = &mut all.device.pages[number];
        if !mine.opaque.is_empty() || !theirs.opaque.is_empty() {
            return None;
        }
        // A page that both have touched gets cells on either side.
        (all.shadow.bytes_used() + shadow.bytes_used() <= max_bytes).then_some(())?;
        let slot = all.shadow.slot(mine);
        if let (Some(own), Some(other)) = (&mut all.shadow.pages[slot].footprint, footprint) {
            own.absorb(&other);
        }
        let cells = all
            .shadow
            .cells(slot)
            .0
            .iter_mut()
            .zip(shadow.cells(their_slot).0);
        for (index, (cell, their_cell)) in cells.enumerate() {
            if !their_cell.is_touched() {
                continue;
            }
            if cell.is_written() || (their_cell.is_written() && cell.is_touched()) {
                return None;
            }
            let bytes = index << grain..(index + 1) << grain;
            mine.data[bytes.clone()].copy_from_slice(&theirs.data[bytes]);
            *cell = *their_cell;
        }
    }
    Some(())
}
