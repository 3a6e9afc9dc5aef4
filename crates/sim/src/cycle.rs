//! Finds spins that keep changing memory, yet come back to the same state.
//!
//! The state is where each strand is, the registers that steer the loops around it, and all memory. It is sampled in
//! windows of rounds that grow further apart, so a run that does get on pays little.

use crate::execution::Execution;
use crate::lanes::each;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet, FxHasher};
use std::hash::{BuildHasher, Hash, Hasher};

const FIRST_WINDOW: u64 = 8;
const SHORTEST_WINDOW: u64 = 8;
/// A window takes this share of the rounds so far, so that in the end it holds any cycle.
const WINDOW_SHARE: u64 = 16;
/// Values that live only within a trip are not compared, so one return to a state is not enough.
const VISITS: u32 = 3;
/// Hashing memory may take this many bytes for each step of the run, after a first allowance.
const BYTES_PER_STEP: u64 = 16;
const FREE_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct CycleDetector {
    rounds: u64,
    controls: FxHashSet<u64>,
    visits: FxHashMap<[u64; 2], u32>,
    hashed_bytes: u64,
}

impl CycleDetector {
    pub fn restart(&mut self) {
        self.rounds = 0;
    }

    pub fn spinning_rounds(&self) -> u64 {
        self.rounds
    }

    /// Takes the end of each round in which a strand has spun.
    pub fn has_come_round(&mut self, execution: &Execution) -> bool {
        self.rounds += 1;
        let window = 1 << self.rounds.ilog2();
        if window < FIRST_WINDOW
            || self.rounds >= window + SHORTEST_WINDOW.max(window / WINDOW_SHARE)
        {
            return false;
        }
        if self.rounds == window {
            self.controls.clear();
            self.visits.clear();
        }
        let Some(control) = execution.control_hash() else {
            return false;
        };
        let can_afford = self.hashed_bytes <= FREE_BYTES + BYTES_PER_STEP * execution.steps;
        if self.controls.insert(control) || !can_afford {
            return false;
        }
        let memory = execution.memory_hash(&mut self.hashed_bytes);
        let visits = self.visits.entry([control, memory]).or_default();
        *visits += 1;
        *visits >= VISITS
    }
}

impl Execution<'_> {
    /// `None` if the clock steers a loop, so that no state comes back.
    fn control_hash(&self) -> Option<u64> {
        let mut hasher = FxHasher::default();
        for warp in self.blocks.iter().flat_map(|block| &block.warps) {
            warp.strands.len().hash(&mut hasher);
            for strand in &warp.strands {
                (strand.pc, strand.lanes).hash(&mut hasher);
                for state in self
                    .exe
                    .loops
                    .iter()
                    .filter(|state| state.steps.contains(&strand.pc))
                {
                    if state.reads_clock {
                        return None;
                    }
                    for &reg in &state.registers {
                        each(strand.lanes)
                            .for_each(|lane| warp.regs[reg as usize].0[lane].hash(&mut hasher));
                    }
                }
            }
        }
        Some(hasher.finish())
    }

    fn memory_hash(&self, hashed_bytes: &mut u64) -> u64 {
        let mut hasher = FxHasher::default();
        for page in &self.device.pages {
            hasher.write(&page.data);
        }
        *hashed_bytes += self.device.bytes_used();
        for block in &self.blocks {
            hasher.write(&block.shared.data);
            *hashed_bytes += block.shared.data.len() as u64;
            for barrier in &block.barriers {
                barrier.arrived().hash(&mut hasher);
            }
            // The table's order is no part of the state.
            let mbarriers = block
                .shared
                .mbarriers
                .iter()
                .map(|(offset, state)| FxBuildHasher.hash_one((offset, state.counters())));
            mbarriers.fold(0, u64::wrapping_add).hash(&mut hasher);
            for word in block.warps.iter().flat_map(|warp| &warp.local) {
                word.0.hash(&mut hasher);
                *hashed_bytes += size_of_val(word) as u64;
            }
        }
        hasher.finish()
    }
}
