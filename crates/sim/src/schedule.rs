//! Who runs next. In a warp the strand with the lowest step goes first, which brings lanes together again after a branch.

use crate::Outcome;
use crate::compile::{Code, Detail};
use crate::execute::Pause;
use crate::faults::Usage;
use crate::lanes::first;
use crate::launch::scramble;
use crate::machine::{At, Flow, Machine, Strand, Wait};
use crate::order::Agent;
use crate::undefined::{Kind, Origin};
use crate::{Model, sync};
use std::ops::Range;
use syncwise_ir::{Block, Collective, Effect, Op, Special};

/// Steps in one warp's turn.
const TURN: u64 = 1 << 16;
/// An H100 holds this many threads and blocks at once.
const RESIDENT_THREADS: usize = 132 * 2048;
const RESIDENT_BLOCKS: usize = 132 * 32;
const SHUFFLED_CLUSTERS: u64 = 8;

impl Machine<'_> {
    /// Runs clusters one after another. More are started alongside only when those running cannot go on.
    pub fn run_clusters(&mut self, mut clusters: Range<u64>) -> Flow {
        let size = self.cluster_size();
        let threads: u32 = self.launch.block.iter().product();
        let capacity =
            (RESIDENT_THREADS / threads.next_multiple_of(32) as usize).min(RESIDENT_BLOCKS);
        if clusters.end.saturating_mul(size as u64) > Agent::MAX_BLOCKS {
            return self.exceed(format!(
                "the grid has more than {} blocks",
                Agent::MAX_BLOCKS
            ));
        }
        // A spinning strand may pass every barrier and collective of its loop between two idle trips.
        let patience = 3 + 2 * self
            .exe
            .details
            .iter()
            .filter(|detail| matches!(detail.op, Op::Barrier(_)) && !detail.trips.is_empty())
            .count();
        let (mut running, mut free, mut idle_rounds) = (Vec::<usize>::new(), Vec::new(), 0);
        loop {
            if running.is_empty() || idle_rounds >= patience {
                idle_rounds = 0;
                if !self.land_tensor_copies() || running.is_empty() {
                    let spins = |block: &crate::machine::Block| {
                        block
                            .warps
                            .iter()
                            .flat_map(|warp| &warp.strands)
                            .any(|strand| matches!(strand.wait, Wait::Spinning(_)))
                    };
                    let may_help = running.is_empty()
                        || (self.exe.facts.blocks_interact && self.blocks.iter().any(spins));
                    let room = (capacity / size)
                        .saturating_sub(running.len())
                        .min(running.len().max(1));
                    let started: Vec<u64> = clusters
                        .by_ref()
                        .take(if may_help { room } else { 0 })
                        .collect();
                    match (started.is_empty(), running.is_empty()) {
                        (true, true) => return Ok(()),
                        (true, false) => return self.stall(),
                        _ => {}
                    }
                    for cluster in started {
                        running.push(free.pop().unwrap_or(self.blocks.len()));
                        self.start_cluster(
                            self.cluster_in_turn(cluster),
                            running[running.len() - 1],
                        );
                    }
                }
            }
            let before = self.progress;
            for &leader in &running {
                (leader..leader + size).try_for_each(|block| self.run_round(block))?;
            }
            free.extend(running.extract_if(.., |&mut leader| {
                self.blocks[leader..leader + size]
                    .iter()
                    .all(|block| block.is_done())
            }));
            idle_rounds = if self.progress == before {
                idle_rounds + 1
            } else {
                0
            };
        }
    }

    /// The cluster that starts in a turn. A seed shuffles only neighbours, which all fit on the GPU at once,
    /// so a block that waits for an earlier one is not kept from it.
    fn cluster_in_turn(&self, turn: u64) -> u64 {
        let seed = self.options.seed;
        if seed == 0 || !self.exe.facts.blocks_interact {
            return turn;
        }
        let (start, place) = (turn - turn % SHUFFLED_CLUSTERS, turn % SHUFFLED_CLUSTERS);
        let count = SHUFFLED_CLUSTERS.min(self.launch.clusters() - start);
        if seed % 2 == 1 {
            start + count - 1 - place
        } else {
            start + (place + scramble(seed, start) % count) % count
        }
    }

    fn exceed(&mut self, what: String) -> Flow {
        self.stop_at(Outcome::Limit, self.exe.kernel.start(), what)
    }

    fn run_round(&mut self, index: usize) -> Flow {
        self.running = index;
        let block = &mut self.blocks[index];
        block.rounds += 1;
        let count = block.warps.len();
        let choice = if self.options.seed == 0 {
            0
        } else {
            scramble(self.options.seed, u64::from(block.id) << 32 | block.rounds) as usize
        };
        let first_warp = choice / 2 % count;
        for turn in 0..count {
            let warp = first_warp + if choice % 2 == 0 { turn } else { count - turn };
            // Wraps without a division, which would be paid on every turn.
            let warp = if warp < count { warp } else { warp - count };
            self.run_warp(At {
                block: index,
                warp,
                lanes: 0,
            })?;
            if self.steps > self.options.max_steps || self.time > u32::MAX / 2 {
                return self.exceed(format!(
                    "the run took more than {} steps",
                    self.options.max_steps.min(self.steps)
                ));
            }
        }
        if self.options.model == Model::Intended {
            self.release_earliest(index);
        }
        let used = self.global.bytes_used + size_of_val(&self.global.overflow.0[..]) as u64;
        if used > self.options.max_bytes {
            self.exceed(format!(
                "the run needs more than {} bytes of memory",
                self.options.max_bytes
            ))
        } else {
            Ok(())
        }
    }

    /// Takes the ready lanes with the lowest step out of the warp, and gives the next lowest step too.
    fn pick(&mut self, at: At) -> Option<(Strand, u32)> {
        let is_lockstep = self.options.model.is_lockstep();
        let strands = &mut self.warp_mut(at).strands;
        if let [
            only @ Strand {
                wait: Wait::Ready, ..
            },
        ] = strands[..]
        {
            strands.clear();
            return Some((only, u32::MAX));
        }
        if is_lockstep && strands.iter().any(|strand| strand.wait != Wait::Ready) {
            return None;
        }
        let pc = strands
            .iter()
            .filter(|strand| strand.wait == Wait::Ready)
            .map(|strand| strand.pc)
            .min()?;
        let (mut lanes, mut next, mut kept) = (0, u32::MAX, 0);
        let all = strands.as_mut_slice();
        for place in 0..all.len() {
            let strand = all[place];
            if strand.wait == Wait::Ready && strand.pc == pc {
                lanes |= strand.lanes;
            } else {
                next = if strand.wait == Wait::Ready {
                    next.min(strand.pc)
                } else {
                    next
                };
                (all[kept], kept) = (strand, kept + 1);
            }
        }
        strands.truncate(kept);
        Some((
            Strand {
                pc,
                lanes,
                wait: Wait::Ready,
            },
            next,
        ))
    }

    fn run_warp(&mut self, warp: At) -> Flow {
        let end = (self.steps + TURN).min(self.options.max_steps.saturating_add(1));
        self.warp_mut(warp)
            .strands
            .iter_mut()
            .filter(|strand| matches!(strand.wait, Wait::Spinning(_)))
            .for_each(|strand| strand.wait = Wait::Ready);
        while let Some((strand, until)) = self.pick(warp) {
            let at = warp.only(strand.lanes);
            match (self.runner)(self, &at, strand.pc, until)? {
                Pause::At(pc) => self.park(at, pc, Wait::Ready),
                Pause::Split(taken, [yes, no]) => {
                    self.park(at.only(taken), yes, Wait::Ready);
                    self.park(at.only(at.lanes & !taken), no, Wait::Ready);
                }
                Pause::Spins(pc) => self.park(at, pc + 1, Wait::Spinning(pc)),
                Pause::Before(pc) => self.step(at, pc)?,
            }
            if self.steps >= end {
                self.progress += 1;
                break;
            }
        }
        Ok(())
    }

    #[inline]
    fn park(&mut self, at: At, pc: u32, wait: Wait) {
        self.warp_mut(at).strands.push(Strand {
            pc,
            lanes: at.lanes,
            wait,
        });
    }

    fn step(&mut self, at: At, pc: u32) -> Flow {
        let step = &self.exe.steps[pc as usize];
        self.steps += 8;
        match step.code {
            Code::Exit => self.exit(at),
            Code::Trap => {
                let pos = self.exe.kernel.function[Block(step.aux)].end_pos;
                self.stop_at(
                    Outcome::Trap,
                    pos,
                    format!("{} ran `trap`", self.threads(at)),
                )
            }
            _ => self.instruction(at, pc, self.detail_at(pc)),
        }
    }

    fn exit(&mut self, at: At) -> Flow {
        self.progress += 1;
        self.warp_mut(at).live &= !at.lanes;
        if self.warp(at).live == 0 {
            self.blocks[at.block].live_warps -= 1;
            (0..16).for_each(|id| self.try_complete(at.block, id));
            self.check_warpgroup(at);
        } else {
            self.try_collectives(at)?;
            self.gather(at)?;
        }
        if self.exe.facts.has_cluster_barrier {
            self.try_complete_cluster(self.blocks[at.block].leader);
        }
        Ok(())
    }

    fn exists_on_model(&self, at: At, detail: &Detail) -> bool {
        use Collective::*;
        match (self.options.model, detail.op) {
            (Model::Volta | Model::Intended, _) => true,
            (
                _,
                Op::Matrix(_)
                | Op::Mbarrier(_)
                | Op::Async(_)
                | Op::ClusterArrive { .. }
                | Op::ClusterWait { .. },
            ) => false,
            (_, Op::Warp(MatchAny | MatchAll | Reduce(..) | Elect))
            | (Model::Gt200, Op::Warp(Shuffle(_) | Ballot)) => false,
            (Model::Gt200, Op::Barrier(_)) => {
                detail.results.is_empty() && self.warp(at).get(detail.args[1], first(at.lanes)) == 0
            }
            _ => true,
        }
    }

    fn instruction(&mut self, at: At, pc: u32, detail: &Detail) -> Flow {
        if !self.exists_on_model(at, detail) {
            return self.stop(
                Outcome::IllegalInstruction,
                detail.inst,
                "this generation does not have the instruction",
            );
        }
        let wait = match detail.op {
            Op::Barrier(_) => Wait::Gathering,
            Op::Warp(_) | Op::Matrix(_) => Wait::Collective,
            Op::ClusterWait { .. } => Wait::Cluster,
            _ => Wait::Ready,
        };
        self.park(at, pc + u32::from(wait == Wait::Ready), wait);
        match detail.op {
            Op::Barrier(_) => {
                (0..detail.args.len())
                    .try_for_each(|place| self.use_operand(at, detail, place, Usage::Barrier))?;
                self.gather(at)?;
            }
            Op::Warp(_) | Op::Matrix(_) => self.enter_collective(at, pc)?,
            Op::ClusterWait { .. } => self.cluster_wait(at),
            Op::ClusterArrive { releases, .. } => self.cluster_arrive(at, pc, releases),
            Op::Atomic(access, op, ty) => self.atomic(at, detail, access, op, ty)?,
            Op::Fence(fence) => self.fence(at, fence.scope),
            Op::ProxyFence { .. } => {}
            Op::Mbarrier(op) => self.mbarrier(at, detail, op)?,
            Op::Async(op) => self.asynchronous(at, detail, op)?,
            Op::Printf => self.printf(at, detail)?,
            Op::ActiveMask => self
                .warp_mut(at)
                .put_result(detail, 0, at.lanes, |_| at.lanes.into()),
            Op::Special(Special::Clock) => {
                let now = self.blocks[at.block].steps;
                self.warp_mut(at).put_result(detail, 0, at.lanes, |_| now);
            }
            Op::MapShared => {
                let warp = self.warp_mut(at);
                let mapped: [u64; 32] = std::array::from_fn(|lane| {
                    sync::in_block(
                        warp.get(detail.args[0], lane),
                        warp.get(detail.args[1], lane),
                    )
                });
                warp.put_result(detail, 0, at.lanes, |lane| mapped[lane]);
                warp.undefined.spread(detail, at.lanes);
            }
            Op::AssertFailed => {
                let text = self.string(
                    self.actor(at, first(at.lanes), detail),
                    self.warp(at).get(detail.args[0], first(at.lanes)),
                )?;
                return self.stop(
                    Outcome::Trap,
                    detail.inst,
                    format!("assertion `{text}` failed in {}", self.threads(at)),
                );
            }
            Op::Unmodelled {
                effect: Effect::None | Effect::Reads,
                ..
            } => self.undefine_results(
                at,
                detail,
                Origin {
                    kind: Kind::Opaque,
                    inst: detail.inst,
                },
            ),
            _ => {
                return self.stop(
                    Outcome::Unsupported,
                    detail.inst,
                    format!(
                        "{} is not modelled",
                        crate::undefined::describe(self.exe.kernel, detail.inst)
                    ),
                );
            }
        }
        Ok(())
    }
}
