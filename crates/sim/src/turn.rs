//! One warp's turn. The strand with the lowest step goes first, which brings lanes together again after a branch.

use crate::block::{Strand, Wait, Warp};
use crate::converged::Passage;
use crate::execution::{At, Execution, Flow};
use crate::interpret::Pause;
use crate::simd::Simd;

/// Steps in one warp's turn.
const TURN: u64 = 1 << 16;

/// The lanes that run next.
#[derive(Clone, Copy)]
pub(crate) struct Pick {
    pub pc: u32,
    pub lanes: u32,
    /// The next lowest step at which lanes are ready.
    pub until: u32,
}

impl Warp {
    /// Takes the ready lanes with the lowest step out of the strands.
    #[inline(always)]
    pub fn pick(&mut self, is_lockstep: bool) -> Option<Pick> {
        let all = self.strands.as_mut_slice();
        if let [Strand { pc, lanes, wait }] = *all {
            return (wait == Wait::Ready).then(|| {
                self.strands.clear();
                let until = u32::MAX;
                Pick { pc, lanes, until }
            });
        }
        let mut pc = u32::MAX;
        for strand in &*all {
            if strand.wait == Wait::Ready {
                pc = pc.min(strand.pc);
            } else if is_lockstep {
                return None;
            }
        }
        if pc == u32::MAX {
            return None;
        }
        let (mut lanes, mut until, mut kept) = (0, u32::MAX, 0);
        for place in 0..all.len() {
            let strand = &all[place];
            if strand.wait == Wait::Ready && strand.pc == pc {
                lanes |= strand.lanes;
                continue;
            } else if strand.wait == Wait::Ready {
                until = until.min(strand.pc);
            }
            if kept < place {
                all[kept] = *strand;
            }
            kept += 1;
        }
        self.strands.truncate(kept);
        Some(Pick { pc, lanes, until })
    }

    /// Leaves lanes ready at a step. Nested branches often end at the same one.
    #[inline(always)]
    pub fn leave_ready(&mut self, pc: u32, lanes: u32) {
        let wait = Wait::Ready;
        match self.strands.last_mut() {
            Some(last) if last.pc == pc && last.wait == wait => last.lanes |= lanes,
            _ => self.strands.push(Strand { pc, lanes, wait }),
        }
    }
}

impl Execution<'_> {
    #[inline(always)]
    pub fn take_turn(&mut self, simd: Simd, warp: At) -> Flow {
        for strand in &mut self.warp_mut(warp).strands {
            if let Wait::Spinning(_) = strand.wait {
                strand.wait = Wait::Ready;
            }
        }
        let end = (self.steps + TURN).min(self.options.max_steps.saturating_add(1));
        let is_lockstep = self.options.model.is_lockstep();
        let mut next = None;
        loop {
            if next.is_none() {
                next = self.warp_mut(warp).pick(is_lockstep);
            }
            let Some(pick) = next.take() else {
                return Ok(());
            };
            let (pause, lanes, until) = self.run_strands(simd, warp, pick, end)?;
            let at = || warp.only(lanes);
            match pause {
                Pause::At(pc) => self.park(at(), pc, Wait::Ready),
                Pause::Split(taken, [yes, no]) => {
                    self.park(warp.only(taken), yes, Wait::Ready);
                    self.park(warp.only(lanes & !taken), no, Wait::Ready);
                }
                Pause::Spins(pc) => {
                    self.has_spun = true;
                    self.park(at(), pc + 1, Wait::Spinning(pc));
                }
                Pause::Arrived => self.try_complete(warp.block, 0),
                Pause::Before(pc) => match self.step_converged(simd, at(), pc)? {
                    Passage::Passed if self.steps < end && pc + 1 < until => {
                        let pc = pc + 1;
                        next = Some(Pick { pc, lanes, until });
                    }
                    Passage::Passed => self.park(at(), pc + 1, Wait::Ready),
                    Passage::Parked => {}
                    Passage::Declined => self.step(at(), pc)?,
                },
            }
            if self.steps >= end {
                self.progress += 1;
                return Ok(());
            }
        }
    }

    #[inline(always)]
    pub fn park(&mut self, at: At, pc: u32, wait: Wait) {
        let lanes = at.lanes;
        self.warp_mut(at).strands.push(Strand { pc, lanes, wait });
    }
}
