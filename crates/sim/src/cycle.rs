//! Finds spins that keep changing registers and memory, yet come back to the same state.
//!
//! The state is where each strand is, and what [`Relevance`] says can decide whether its loops end. It is sampled in
//! windows of rounds that grow further apart, so a run that does get on pays little.

use crate::block::{Strand, Warp};
use crate::compile::{LoopState, Reg};
use crate::execution::Execution;
use crate::lanes::each;
use crate::relevance::Relevance;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet, FxHasher};
use std::hash::{BuildHasher, Hash, Hasher};
use syncwise_ir::Space;

const FIRST_WINDOW: u64 = 8;
const SHORTEST_WINDOW: u64 = 8;
/// A window takes this share of the rounds so far, so that in the end it holds any cycle.
const WINDOW_SHARE: u64 = 16;
/// Values that live only within a trip are not compared, so one return to a state is not enough.
const VISITS: u32 = 3;
/// Hashing memory may take this many bytes for each step of the run, after a first allowance.
const BYTES_PER_STEP: u64 = 16;
const FREE_BYTES: u64 = 1 << 20;
/// Rounds without a spin, after which a window no longer stops the clock.
const MAX_QUIET_ROUNDS: u32 = 16;
/// In ticks of the clock. A wait that outlasts them all has lasted for hours.
const TIME_SKIPS: std::ops::Range<u64> = 1 << 10..1 << 43;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct State {
    /// Where the strands are, and the memory that threads share.
    public: u64,
    /// Registers and stacks, which may hold the time.
    private: u64,
}

#[derive(Default)]
pub(crate) struct CycleDetector {
    /// Those in which a strand spun.
    rounds: u64,
    quiet_rounds: u32,
    /// As of the last round in which a strand spun.
    progress: u64,
    positions: FxHashSet<u64>,
    visits: FxHashMap<State, u32>,
    hashed_bytes: u64,
    /// For the outermost loops that strands were last seen in.
    relevance: (Vec<usize>, Relevance),
    /// The cycle that time was last skipped in, and by how much.
    last_skip: Option<(u64, u64)>,
}

impl CycleDetector {
    pub fn restart(&mut self) {
        self.rounds = 0;
    }

    pub fn spinning_rounds(&self) -> u64 {
        self.rounds
    }

    /// Takes the end of each round.
    pub fn has_come_round(&mut self, execution: &mut Execution) -> bool {
        if !execution.has_spun {
            self.quiet_rounds = self.quiet_rounds.saturating_add(1);
            execution.is_clock_stopped &= self.quiet_rounds < MAX_QUIET_ROUNDS;
            return false;
        }
        (self.rounds, self.quiet_rounds) = (self.rounds + 1, 0);
        let window = 1 << self.rounds.ilog2();
        let is_in_window = window >= FIRST_WINDOW
            && self.rounds < window + SHORTEST_WINDOW.max(window / WINDOW_SHARE);
        execution.is_clock_stopped = is_in_window;
        if self.rounds == window {
            self.positions.clear();
            self.visits.clear();
        }
        // The scheduler itself sees when nothing changes at all.
        let has_changed =
            std::mem::replace(&mut self.progress, execution.progress) != execution.progress;
        is_in_window && has_changed && self.sample(execution)
    }

    fn sample(&mut self, execution: &Execution) -> bool {
        let position = execution.position_hash();
        let can_afford = self.hashed_bytes <= FREE_BYTES + BYTES_PER_STEP * execution.steps;
        if self.positions.insert(position) || !can_afford {
            return false;
        }
        let loops = execution.outermost_loops();
        if !loops.iter().all(|id| self.relevance.0.contains(id)) {
            let relevance = Relevance::new(execution.exe.kernel, execution.launch, &loops);
            self.relevance = (loops, relevance);
            self.visits.clear();
        }
        let memory = execution.memory_hash(&self.relevance.1, &mut self.hashed_bytes);
        let state = State {
            public: FxBuildHasher.hash_one((position, memory)),
            private: execution.private_hash(&self.relevance.1, &mut self.hashed_bytes),
        };
        let visits = self.visits.entry(state).or_default();
        *visits += 1;
        *visits >= VISITS
    }

    /// A cycle that reads the clock may be waiting for a timeout. Moves the clock on, each time twice as far, and says
    /// whether there is still a reason to.
    pub fn skip_time(&mut self, execution: &mut Execution) -> bool {
        let repeated = self.visits.iter().filter(|(_, visits)| **visits > 1);
        let cycle = repeated.map(|(state, _)| state.public).min().unwrap_or(0);
        let skip = match self.last_skip {
            Some((last_cycle, last_skip)) if last_cycle == cycle => 2 * last_skip,
            _ => TIME_SKIPS.start,
        };
        if !self.relevance.1.reads_clock || !TIME_SKIPS.contains(&skip) {
            return false;
        }
        self.last_skip = Some((cycle, skip));
        for block in &mut execution.blocks {
            block.clock += skip;
        }
        true
    }
}

fn hash_register(warp: &Warp, strand: &Strand, reg: Reg, hasher: &mut FxHasher) {
    each(strand.lanes).for_each(|lane| warp.regs[reg as usize].0[lane].hash(hasher));
}

impl Execution<'_> {
    fn warps(&self) -> impl Iterator<Item = &Warp> {
        self.blocks.iter().flat_map(|block| &block.warps)
    }

    fn loops_around(&self, strand: &Strand) -> impl Iterator<Item = (usize, &LoopState)> {
        let all = self.exe.loops.iter().enumerate();
        all.filter(|(_, state)| state.steps.contains(&strand.pc))
    }

    fn outermost_loops(&self) -> Vec<usize> {
        let strands = self.warps().flat_map(|warp| &warp.strands);
        let mut loops: Vec<usize> = strands
            .filter_map(|strand| Some(self.loops_around(strand).next()?.0))
            .collect();
        loops.sort_unstable();
        loops.dedup();
        loops
    }

    /// Where each strand is, and how near the end of each loop around it. This is cheap, and rarely repeats.
    fn position_hash(&self) -> u64 {
        let mut hasher = FxHasher::default();
        for warp in self.warps() {
            warp.strands.len().hash(&mut hasher);
            for strand in &warp.strands {
                (strand.pc, strand.lanes).hash(&mut hasher);
                for &reg in self
                    .loops_around(strand)
                    .flat_map(|(_, state)| &state.exit_registers)
                {
                    hash_register(warp, strand, reg, &mut hasher);
                }
            }
        }
        hasher.finish()
    }

    fn private_hash(&self, relevance: &Relevance, hashed_bytes: &mut u64) -> u64 {
        let mut hasher = FxHasher::default();
        for warp in self.warps() {
            for strand in &warp.strands {
                for (phi, reg) in self.loops_around(strand).flat_map(|(_, state)| &state.phis) {
                    if relevance.phis.contains(phi) {
                        hash_register(warp, strand, *reg, &mut hasher);
                    }
                }
            }
            for bytes in relevance.within(Space::Local.window(), 4 * warp.local.len()) {
                for word in &warp.local[bytes.start / 4..bytes.end.div_ceil(4)] {
                    word.0.hash(&mut hasher);
                    *hashed_bytes += size_of_val(word) as u64;
                }
            }
        }
        hasher.finish()
    }

    fn memory_hash(&self, relevance: &Relevance, hashed_bytes: &mut u64) -> u64 {
        let mut hasher = FxHasher::default();
        let pages = self
            .device
            .pages
            .iter()
            .map(|page| (page.address, &page.data[..page.length as usize]));
        let shared = self
            .blocks
            .iter()
            .map(|block| (Space::Shared.window(), &block.shared.data[..]));
        for (start, data) in pages.chain(shared) {
            // Looking at a page costs something too.
            *hashed_bytes += 64;
            for bytes in relevance.within(start, data.len()) {
                *hashed_bytes += bytes.len() as u64;
                hasher.write(&data[bytes]);
            }
        }
        for block in &self.blocks {
            for barrier in &block.barriers {
                barrier.arrived().hash(&mut hasher);
            }
            // The table's order is no part of the state.
            let mbarriers = block.shared.mbarriers.iter();
            let hashes =
                mbarriers.map(|(offset, state)| FxBuildHasher.hash_one((offset, state.counters())));
            hashes.fold(0, u64::wrapping_add).hash(&mut hasher);
        }
        hasher.finish()
    }
}
