//! Warp collectives whose mask is known for each thread.

use super::Doubt;
use crate::control::reaching;
use crate::threads::Agreement;
use crate::uniformity::Uniformity;
use syncwise_ir::{Block, Collective, Shuffle, Space, Value};

const FULL_MASK: u64 = u32::MAX as u64;

fn lanes(mask: u64) -> impl Iterator<Item = usize> {
    (0..32).filter(move |lane| mask >> lane & 1 == 1)
}

impl Uniformity<'_> {
    /// Whether `other` is sure to have been launched, given that `thread` of the same warp was.
    pub(super) fn exists(&self, thread: usize, other: usize) -> bool {
        let granule = self.family.granule as usize;
        if self.threads.is_whole_block {
            other < self.threads.count
        } else {
            other / granule <= thread / granule
        }
    }

    pub(super) fn warp_collective(
        &mut self,
        site: Value,
        collective: Collective,
    ) -> Result<(), Doubt> {
        let inst = &self.kernel.function[site];
        let is_value_used = self
            .kernel
            .function
            .results(site)
            .any(|(number, _)| number == 0);
        let shuffle = match collective {
            Collective::Shuffle(kind) if is_value_used => Some(kind),
            _ => None,
        };
        let masks = self
            .concrete(inst.args[0])
            .map(|mask| (0..self.threads.count).map(mask).collect::<Vec<u64>>());
        let Some(masks) = masks else {
            return self.derived_mask(site, shuffle);
        };
        let is_usual =
            self.whole_warps_come(inst.block) && masks.iter().all(|&mask| mask == FULL_MASK);
        if !is_usual {
            let may_be_absent = self.members_come(site, &masks)?;
            if may_be_absent
                && collective == Collective::Sync
                && self.is_passed_by_for_shared_memory(inst.block)
            {
                let reason =
                    "a lane in the mask may pass this call by, and go on to use shared memory";
                return Err(Doubt::warp_mask(site, reason));
            }
        }
        let Some((thread, other)) = shuffle.and_then(|kind| self.absent_source(site, kind, &masks))
        else {
            return Ok(());
        };
        let reason = format!(
            "lane {} may read from lane {}, which may be absent",
            thread % 32,
            other % 32
        );
        let doubt = Doubt::warp_mask(site, reason);
        Err(if other < self.threads.count {
            self.blame_pair(doubt, thread, other, true)
        } else {
            doubt
        })
    }

    fn whole_warps_come(&self, block: Block) -> bool {
        self.together[block] <= Agreement::BLOCK || self.together[block] == self.threads.warp
    }

    /// Checks that each lane in a caller's mask comes with the same mask, or finishes. Says whether one may finish.
    fn members_come(&mut self, site: Value, masks: &[u64]) -> Result<bool, Doubt> {
        let block = self.kernel.function[site].block;
        let reach = self.reach[block].clone();
        let (mut last_checked, mut may_be_absent) = (None, false);
        for thread in reach.iter() {
            let (first, mask) = (thread / 32 * 32, masks[thread]);
            if mask >> (thread % 32) & 1 == 0 {
                let reason = format!(
                    "lane {} may make this call, but its mask {mask:#010x} leaves it out",
                    thread % 32
                );
                return Err(Doubt::warp_mask(site, reason));
            }
            if last_checked.replace((first, mask)) == Some((first, mask)) {
                continue;
            }
            for other in lanes(mask)
                .map(|lane| first + lane)
                .filter(|&other| other < masks.len())
            {
                if !self
                    .threads
                    .same_class(self.together_or_done[block], thread, other)
                {
                    let doubt =
                        Doubt::warp_mask(site, "a lane in the mask may stay away from this call");
                    return Err(self.blame_pair(doubt, thread, other, false));
                }
                if reach.contains(other) && masks[other] != mask {
                    return Err(Doubt::warp_mask(
                        site,
                        "lanes that name each other pass different masks",
                    ));
                }
                may_be_absent |= !self.threads.same_class(self.together[block], thread, other);
            }
        }
        Ok(may_be_absent)
    }

    /// Lanes that finish are not waited for. But one that still has work in shared memory is not finishing.
    fn is_passed_by_for_shared_memory(&mut self, block: Block) -> bool {
        let function = &self.kernel.function;
        let may_be_shared = |value: &Value| {
            let effects = function[*value].op.effects();
            let mut regions = effects
                .reads
                .into_iter()
                .chain(effects.writes)
                .filter(|region| region.operand.is_some());
            regions.any(|region| region.space.is_none_or(|space| space == Space::Shared))
        };
        let uses_shared = reaching(self.kernel, |other| {
            function[other].insts.iter().any(may_be_shared)
        });
        let leads_here = reaching(self.kernel, |other| other == block);
        function
            .block_ids()
            .filter(|&branch| leads_here[branch])
            .any(|branch| {
                let mut sides = function[branch].end.successors().iter();
                sides.any(|&side| uses_shared[side] && !leads_here[side])
                    && !self
                        .threads
                        .satisfies(self.decisions[branch], self.threads.warp)
            })
    }

    fn blame_pair(
        &mut self,
        doubt: Doubt,
        thread: usize,
        other: usize,
        counts_exits: bool,
    ) -> Doubt {
        let needed = self
            .threads
            .partition(|each| if each == other { thread } else { each });
        self.blame(doubt, needed, counts_exits)
    }

    /// A thread, and one that it may shuffle from although that is not launched, not named or not there.
    fn absent_source(&self, site: Value, kind: Shuffle, masks: &[u64]) -> Option<(usize, usize)> {
        let block = self.kernel.function[site].block;
        let whole_warps_come = self.whole_warps_come(block);
        for thread in self.reach[block].iter() {
            if whole_warps_come && masks[thread] == FULL_MASK && self.exists(thread, thread | 31) {
                continue;
            }
            for lane in lanes(self.readable_lanes(site, kind, thread)) {
                let other = thread / 32 * 32 + lane;
                let is_there = self.exists(thread, other)
                    && masks[thread] >> lane & 1 == 1
                    && self.threads.same_class(self.together[block], thread, other);
                if !is_there {
                    return Some((thread, other));
                }
            }
        }
        None
    }

    fn readable_lanes(&self, site: Value, kind: Shuffle, thread: usize) -> u64 {
        let inst = &self.kernel.function[site];
        let Some(control) = self.concrete(inst.args[3]) else {
            return FULL_MASK;
        };
        let operands = match self.concrete(inst.args[2]) {
            Some(operand) => operand(thread) as i64..=operand(thread) as i64,
            None => {
                // Only the low five bits count, so 32 values in a row stand for all.
                let range = self.ranges.at(&self.kernel.cfg, inst.args[2], inst.block);
                range.low..=range.high.min(range.low.saturating_add(31))
            }
        };
        let sources = operands.filter_map(|operand| {
            kind.source(thread as u32 % 32, operand as u32, control(thread) as u32)
        });
        sources.fold(0, |all, source| all | 1 << source)
    }
}
