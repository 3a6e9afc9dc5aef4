//! Says who waits where when nothing can go on, and which rule names the cause.

use crate::block::{Strand, Wait};
use crate::compile::Code;
use crate::execution::{At, Execution, Flow, Stopped};
use crate::faults::{BarrierMismatch, Deadlock, DivergentBarrier, Occasion, Waiter, WarpMask};
use crate::lanes::first;
use crate::{BlockThreads, FaultKind, Outcome, StageAction, ThreadSet, TraceKind};
use std::collections::BTreeMap;
use syncwise_ir::{Block, Op, Pos, Rule, Scope, Value};

/// A strand that cannot go on.
#[derive(Clone, Copy)]
struct Stalled {
    at: At,
    pc: u32,
    wait: Wait,
    /// The instruction that it waits at or polls, if there is one.
    site: Option<Value>,
    pos: Pos,
}

impl Stalled {
    fn is_spinning(&self) -> bool {
        matches!(self.wait, Wait::Spinning(_))
    }

    fn is_at_barrier(&self) -> bool {
        matches!(self.wait, Wait::Stuck | Wait::Gathering | Wait::Arrived)
    }
}

/// Of the strands that pass a test, the one that has got least far.
fn earliest(all: &[Stalled], wanted: impl Fn(&Stalled) -> bool) -> Option<&Stalled> {
    all.iter()
        .filter(|strand| wanted(strand))
        .min_by_key(|strand| strand.pc)
}

impl Execution<'_> {
    pub fn stall(&mut self) -> Flow {
        let stalled = self.stalled_strands();
        self.ending.waiting = self.waiters(&stalled).iter().map(Waiter::note).collect();
        for strand in &stalled {
            if let Some(site) = strand.site {
                let awaited = self
                    .awaited_phase(strand.at, site)
                    .map(|awaited| (awaited.offset, awaited.phase));
                self.trace_stage(strand.at, site, StageAction::Stuck, awaited);
            }
        }
        for block in 0..self.blocks.len() {
            self.record(block, TraceKind::Hang, |execution| {
                execution.hang_occasions(&stalled, block)
            });
        }
        self.running = stalled.first().map_or(0, |strand| strand.at.block);
        self.report_cause(&stalled);
        self.ending.outcome = Outcome::Hang;
        Err(Stopped)
    }

    fn stalled_strands(&self) -> Vec<Stalled> {
        let mut stalled = Vec::new();
        for (block, resident) in self.blocks.iter().enumerate() {
            for (warp, state) in resident.warps.iter().enumerate() {
                for &strand in &state.strands {
                    let Strand { pc, lanes, wait } = strand;
                    let (site, pos) = self.place_of(strand);
                    stalled.push(Stalled {
                        at: At { block, warp, lanes },
                        pc,
                        wait,
                        site,
                        pos,
                    });
                }
            }
        }
        stalled
    }

    fn place_of(&self, strand: Strand) -> (Option<Value>, Pos) {
        let site = match strand.wait {
            Wait::Spinning(pc) => {
                let repeat = &self.exe.steps[pc as usize];
                let Some(poll) = self.exe.spins[repeat.aux as usize].poll else {
                    return (None, self.exe.kernel.function[Block(repeat.src[3])].end_pos);
                };
                poll
            }
            // It goes round a loop that never ends, and has mostly just been released from a barrier.
            Wait::Ready => match strand.pc.checked_sub(1) {
                Some(last)
                    if matches!(
                        self.exe.steps[last as usize].code,
                        Code::Barrier | Code::Other
                    ) =>
                {
                    self.detail_at(last).inst
                }
                _ => {
                    let innermost = self
                        .exe
                        .loops
                        .iter()
                        .rfind(|state| state.steps.contains(&strand.pc));
                    return (
                        None,
                        innermost.map_or(self.exe.kernel.start(), |state| state.pos),
                    );
                }
            },
            _ => self.detail_at(strand.pc).inst,
        };
        (Some(site), self.pos(site))
    }

    /// For each place, the threads there of the first block that has any.
    fn waiters(&self, stalled: &[Stalled]) -> Vec<Waiter> {
        let mut places = BTreeMap::new();
        for strand in stalled {
            let (pos, is_spinning) = (strand.pos, strand.is_spinning());
            let block = self.block_index(strand.at.block);
            let waiter = places.entry((pos, is_spinning)).or_insert(Waiter {
                pos,
                threads: BlockThreads {
                    block,
                    set: ThreadSet::default(),
                },
                is_spinning,
                awaits: strand
                    .site
                    .and_then(|site| self.awaited_phase(strand.at, site)),
            });
            if waiter.threads.block == block {
                waiter.threads.set.add(strand.at.warp, strand.at.lanes);
            }
        }
        places.into_values().collect()
    }

    fn hang_occasions(&self, stalled: &[Stalled], block: usize) -> Vec<Occasion> {
        let mut occasions = BTreeMap::new();
        for strand in stalled.iter().filter(|strand| strand.at.block == block) {
            let mut enter = |trips: &[u32], lanes: u32| {
                let occasion = occasions
                    .entry((strand.pos, trips.to_vec()))
                    .or_insert(Occasion {
                        site: strand.site,
                        pos: strand.pos,
                        trips: trips.to_vec(),
                        threads: ThreadSet::default(),
                    });
                occasion.threads.add(strand.at.warp, lanes);
            };
            if strand.wait == Wait::Ready || strand.is_spinning() {
                enter(&[], strand.at.lanes);
                continue;
            }
            for (meeting, lanes) in self.meetings(strand.at, strand.pc) {
                enter(&meeting.trips, lanes);
            }
        }
        occasions.into_values().collect()
    }

    fn report_cause(&mut self, stalled: &[Stalled]) {
        if let Some(stuck) = stalled.iter().find(|strand| strand.wait == Wait::Stuck) {
            return self.report_split_warp(stalled, stuck.at.block);
        }
        let Some((strand, kind)) = self.cause(stalled) else {
            return;
        };
        if let Some(site) = strand.site.or(self.exe.kernel.function.values().next()) {
            self.report(site, Some(site), kind);
        }
    }

    fn report_split_warp(&mut self, stalled: &[Stalled], block: usize) {
        let mut arrivals = Vec::new();
        for strand in stalled {
            if strand.at.block == block && strand.is_at_barrier() {
                for (meeting, lanes) in self.meetings(strand.at, strand.pc) {
                    arrivals.push((meeting, strand.at.warp, lanes));
                }
            }
        }
        self.report_divergence(block, arrivals);
    }

    /// The strand to blame, and the fault. `None` if an earlier fault explains the hang.
    fn cause<'s>(&self, stalled: &'s [Stalled]) -> Option<(&'s Stalled, FaultKind)> {
        let waiters_led_by = |leader: &Stalled| {
            let mut waiters = self.waiters(stalled);
            waiters.sort_by_key(|waiter| waiter.pos != leader.pos);
            waiters
        };
        let in_grid_sync =
            |strand: &Stalled| self.exe.kernel.toolkit_scope(strand.pos) == Some(Scope::Grid);
        let spinner = earliest(stalled, |strand| {
            strand.is_spinning() && !in_grid_sync(strand)
        });
        if spinner.is_none() {
            if let Some(strand) = earliest(stalled, |strand| strand.wait == Wait::Collective) {
                let at = strand.at;
                let mask = self.mask_of(at, strand.pc, first(at.lanes));
                let absent = self.threads(at.only(mask & self.warp(at).live & !at.lanes));
                let waiters = waiters_led_by(strand);
                return Some((strand, WarpMask::NeverJoined { absent, waiters }.into()));
            }
            let at_barrier = earliest(stalled, |strand| {
                strand.is_at_barrier() && in_grid_sync(strand)
            });
            if let Some(strand) = at_barrier.or(earliest(stalled, in_grid_sync)) {
                let waiters = waiters_led_by(strand);
                return Some((strand, DivergentBarrier::GridSyncHangs { waiters }.into()));
            }
        }
        let mut rules = self.monitors.log.faults.iter().map(|fault| fault.rule);
        if rules.any(|rule| matches!(rule, Rule::DivergentBarrier | Rule::BarrierMismatch)) {
            return None;
        }
        if let Some((strand, count, arrived)) = self.unreachable_count(stalled) {
            let waiters = waiters_led_by(strand);
            return Some((
                strand,
                BarrierMismatch::CountTooLarge {
                    count,
                    arrived,
                    waiters,
                }
                .into(),
            ));
        }
        let starved = earliest(stalled, |strand| strand.wait == Wait::Registers);
        let strand = starved.or(spinner).or(earliest(stalled, |_| true))?;
        let (waiters, registers) = (waiters_led_by(strand), self.register_request(strand.at));
        Some((strand, Deadlock { waiters, registers }.into()))
    }

    /// If all that is left of a block waits at one barrier, a strand there, the count and the arrivals.
    fn unreachable_count<'s>(&self, stalled: &'s [Stalled]) -> Option<(&'s Stalled, u32, u32)> {
        let strand = stalled.iter().find(|strand| strand.wait == Wait::Arrived)?;
        let (at, detail) = (strand.at, self.detail_at(strand.pc));
        if !matches!(detail.op, Op::Barrier(_)) {
            return None;
        }
        let block = &self.blocks[at.block];
        let id = self.warp(at).get(detail.args[0], first(at.lanes));
        let state = &block.barriers[id as usize % 16];
        let has_everyone = state.arrived() >= 32 * block.live_warps;
        (state.count > 0 && has_everyone).then_some((strand, state.count, state.arrived()))
    }
}
