//! Says who waits where when nothing can go on, and which rule names the cause.

use crate::fault::{Crowd, Note, Outcome};
use crate::lanes::first;
use crate::machine::{At, Flow, Machine, Stopped, Strand, Wait};
use std::collections::BTreeMap;
use syncwise_ir::{Block, Op, Pos, Rule, Scope, Value};

impl Machine<'_> {
    fn strands(&self) -> impl Iterator<Item = (At, Strand)> {
        self.blocks.iter().enumerate().flat_map(|(block, state)| {
            state
                .warps
                .iter()
                .enumerate()
                .flat_map(move |(warp, state)| {
                    state.strands.iter().map(move |&strand| {
                        (
                            At {
                                block,
                                warp,
                                lanes: strand.lanes,
                            },
                            strand,
                        )
                    })
                })
        })
    }

    /// The instruction that a strand waits at or polls, and its position.
    fn place_of(&self, strand: Strand) -> (Option<Value>, Pos) {
        let function = &self.exe.kernel.function;
        let repeat = match strand.wait {
            Wait::Spinning(pc) => &self.exe.steps[pc as usize],
            // It was released from a barrier in a loop that never ends.
            Wait::Ready => {
                return self.place_of(Strand {
                    pc: strand.pc.saturating_sub(1),
                    wait: Wait::Arrived,
                    ..strand
                });
            }
            _ => {
                return (
                    Some(self.detail_at(strand.pc).inst),
                    function[self.detail_at(strand.pc).inst].pos,
                );
            }
        };
        let poll = self.exe.spins[repeat.aux as usize].poll;
        (
            poll,
            poll.map_or(function[Block(repeat.src[3])].end_pos, |poll| {
                function[poll].pos
            }),
        )
    }

    pub fn stall(&mut self) -> Flow {
        let mut places: BTreeMap<(Pos, bool), (usize, Crowd)> = BTreeMap::new();
        for (at, strand) in self.strands() {
            let (block, crowd) = places
                .entry((
                    self.place_of(strand).1,
                    matches!(strand.wait, Wait::Spinning(_)),
                ))
                .or_insert((at.block, Crowd::default()));
            crowd.0[at.warp] |= if *block == at.block { at.lanes } else { 0 };
        }
        let describe = |(&(pos, spins), (block, crowd)): (&(Pos, bool), &(usize, Crowd))| {
            let verb = [["waits", "wait"], ["spins", "spin"]][usize::from(spins)]
                [usize::from(crowd.count() > 1)];
            Note {
                pos,
                label: format!(
                    "{crowd}{} {verb} here",
                    self.of_block(self.blocks[*block].id)
                ),
            }
        };
        self.waiting = places.iter().map(describe).collect();
        for block in 0..self.blocks.len() {
            self.record(block, crate::Happening::Hang, |machine| {
                let mut crowds = BTreeMap::<(Pos, Vec<u32>), Crowd>::new();
                for (at, strand) in machine.strands().filter(|(at, _)| at.block == block) {
                    let is_waiting = !matches!(strand.wait, Wait::Ready | Wait::Spinning(_));
                    let occasions = is_waiting.then(|| {
                        machine
                            .meetings(at, strand.pc)
                            .into_iter()
                            .map(|(meeting, lanes)| (meeting.trips.to_vec(), lanes))
                            .collect()
                    });
                    for (trips, lanes) in occasions.unwrap_or(vec![(Vec::new(), at.lanes)]) {
                        crowds
                            .entry((machine.place_of(strand).1, trips))
                            .or_default()
                            .0[at.warp] |= lanes;
                    }
                }
                crowds
                    .into_iter()
                    .map(|((pos, trips), threads)| crate::Party {
                        pos,
                        trips,
                        threads,
                    })
                    .collect()
            });
        }
        let stalled = self.strands().next().map_or(0, |(at, _)| at.block);
        self.running = stalled;
        self.name_cause();
        self.outcome = Outcome::Hang;
        Err(Stopped)
    }

    fn name_cause(&mut self) {
        let strands: Vec<(At, Strand)> = self.strands().collect();
        let at_barrier =
            |strand: &Strand| matches!(strand.wait, Wait::Stuck | Wait::Gathering | Wait::Arrived);
        if let Some(&(stuck, _)) = strands
            .iter()
            .find(|(_, strand)| strand.wait == Wait::Stuck)
        {
            let waiting = strands
                .iter()
                .filter(|(at, strand)| at.block == stuck.block && at_barrier(strand));
            let parties = waiting.flat_map(|&(at, strand)| {
                self.meetings(at, strand.pc)
                    .into_iter()
                    .map(move |(meeting, lanes)| (meeting, at.warp, lanes))
            });
            return self.report_divergence(stuck.block, parties.collect());
        }
        let kernel = self.exe.kernel;
        let find = |wanted: &dyn Fn(Strand) -> bool| {
            strands
                .iter()
                .copied()
                .filter(|&(_, strand)| wanted(strand))
                .min_by_key(|(_, strand)| strand.pc)
        };
        let in_grid_sync =
            |strand| kernel.toolkit_scope(self.place_of(strand).1) == Some(Scope::Grid);
        let spinner =
            find(&|strand| matches!(strand.wait, Wait::Spinning(_)) && !in_grid_sync(strand));
        let (rule, strand, message) = if let Some((at, strand)) =
            find(&|strand| strand.wait == Wait::Collective).filter(|_| spinner.is_none())
        {
            let absent =
                self.mask_of(at, strand.pc, first(at.lanes)) & self.warp(at).live & !at.lanes;
            (
                Rule::WarpMask,
                strand,
                format!(
                    "this call waits for {}, which never come{}",
                    self.who(at.only(absent)),
                    if absent.count_ones() == 1 { "s" } else { "" }
                ),
            )
        } else if let Some((_, strand)) =
            find(&|strand| at_barrier(&strand) && in_grid_sync(strand))
                .or(find(&in_grid_sync))
                .filter(|_| spinner.is_none())
        {
            (
                Rule::DivergentBarrier,
                strand,
                "not every block reaches this grid sync, or not all of them fit on the GPU at once"
                    .into(),
            )
        } else if self
            .faults
            .iter()
            .any(|fault| matches!(fault.rule, Rule::DivergentBarrier | Rule::BarrierMismatch))
        {
            return;
        } else if let Some((strand, message)) = self.short_count(&strands) {
            (Rule::BarrierMismatch, strand, message)
        } else {
            let Some((_, strand)) = spinner.or(find(&|_| true)) else {
                return;
            };
            (
                Rule::Deadlock,
                strand,
                "nothing can go on: every thread waits for another".into(),
            )
        };
        let (site, pos) = self.place_of(strand);
        let mut notes = self.waiting.clone();
        notes.sort_by_key(|note| note.pos != pos);
        let Some(site) = site.or(kernel.function.values().next()) else {
            return;
        };
        self.report(rule, site, Some(site), |_| (message, notes));
    }

    /// All of a block that is left waits at one barrier, whose count is larger.
    fn short_count(&self, strands: &[(At, Strand)]) -> Option<(Strand, String)> {
        let &(at, strand) = strands
            .iter()
            .find(|(_, strand)| strand.wait == Wait::Arrived)?;
        let detail =
            Some(self.detail_at(strand.pc)).filter(|detail| matches!(detail.op, Op::Barrier(_)))?;
        let block = &self.blocks[at.block];
        let state =
            &block.barriers[self.warp(at).get(detail.args[0], first(at.lanes)) as usize % 16];
        let live = 32 * block.live_warps;
        (state.count > 0 && state.arrived() >= live).then(|| {
            (
                strand,
                format!(
                    "this barrier waits for {} threads, but only {} can arrive",
                    state.count,
                    state.arrived()
                ),
            )
        })
    }
}
