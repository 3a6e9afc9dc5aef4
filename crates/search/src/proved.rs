//! What the race proofs mean for the search: where there is nothing to find, and where to look first.

use crate::candidate::Candidate;
use crate::dependence::{addresses, dominators, guards};
use crate::inputs::{Place, Slots};
use crate::trial::Searcher;
use syncwise_analysis::{Obstacle, RaceFree};
use syncwise_ir::{Block, Interval, Space, Value};

impl Searcher<'_> {
    /// The proofs for shared and for global memory, where they hold for a block.
    fn proofs_for(&self, block: [u32; 3]) -> [Option<&RaceFree>; 2] {
        let races = self.request.races;
        [&races.shared, &races.global].map(|result| {
            let free = result.as_ref().ok();
            free.filter(|free| self.request.trusts_races && free.admits(block))
        })
    }

    /// The spaces in which a launch cannot race. Writes of equal values are still watched, so that they are listed.
    pub fn race_free(&self, candidate: &Candidate, grid: [u32; 3]) -> syncwise_sim::RaceFree {
        let mut axes = self.request.races.grid.iter().zip(grid);
        let covers_grid =
            axes.all(|(known, extent)| known.covers(Interval::exactly(extent.into())));
        let argument = |index: u16| {
            let slot = self.inputs.slot_at(Place::Param(index), 0);
            slot.map_or(0, |slot| candidate.values[slot])
        };
        let holds = |free: &RaceFree| {
            covers_grid
                && !free.has_equal_writes
                && free
                    .assumes
                    .iter()
                    .all(|condition| condition.holds(argument))
        };
        let [shared, global] = self
            .proofs_for(candidate.block)
            .map(|free| free.is_some_and(holds));
        syncwise_sim::RaceFree { shared, global }
    }

    /// The inputs that can still bear on a fault. Once all proofs hold, that fault is a read of unwritten shared
    /// memory, or an access outside an array of known size.
    pub fn open_slots(&self, block: [u32; 3]) -> Slots {
        let [shared, global] = self.proofs_for(block);
        // The host's launches may break a condition.
        let is_settled = shared.is_some_and(|free| free.assumes.is_empty())
            && global.is_some_and(|free| free.assumes.is_empty() || self.host.is_none());
        if !is_settled || !self.request.proof.doubts.is_empty() {
            return Slots::MAX;
        }
        let (kernel, function) = (self.request.kernel, self.function());
        let is_in_array = |address: &Value| {
            kernel.pointers.object(*address).is_some()
                || kernel.pointers.space(*address, &kernel.objects) == Some(Space::Shared)
        };
        let (mut deciding, mut last_block) = (Vec::new(), None);
        for inst in function.values().map(|value| &function[value]) {
            for address in addresses(inst).filter(is_in_array) {
                deciding.push(address);
                if last_block.replace(inst.block) != Some(inst.block) {
                    deciding.extend(self.tests_that_admit(inst.block));
                }
            }
        }
        self.inputs.sources_of(deciding).all()
    }

    /// The tests that can keep a thread from a block. The end of an earlier loop cannot.
    fn tests_that_admit(&self, block: Block) -> impl Iterator<Item = Value> {
        let (kernel, cfg) = (self.request.kernel, &self.request.kernel.cfg);
        let is_around = move |above: &Block| {
            cfg.loop_of(*above)
                .is_none_or(|id| cfg.loops[id].contains(block))
        };
        let tests = dominators(kernel, block).filter(is_around);
        tests.filter_map(|above| kernel.function[above].end.condition())
    }

    /// The two accesses to shared memory that the proof could not keep apart.
    pub fn suspect_pair(&self) -> Option<[Value; 2]> {
        match self.request.races.shared {
            Err(Obstacle::Pair(pair, _)) => Some(pair),
            _ => None,
        }
    }

    /// The inputs that decide whether and where those two are made.
    pub fn suspect_slots(&self) -> Slots {
        let kernel = self.request.kernel;
        let deciding = |site: Value| addresses(&kernel.function[site]).chain(guards(kernel, site));
        self.inputs
            .sources_of(self.suspect_pair().into_iter().flatten().flat_map(deciding))
            .all()
    }
}
