//! Which blocks and warps run next, and the instructions that may make them wait.

use crate::Outcome;
use crate::block::Wait;
use crate::compile::{Code, Detail, Spin};
use crate::cycle::CycleDetector;
use crate::execution::{At, Execution, Flow};
use crate::faults::Usage;
use crate::lanes::first;
use crate::launch::scramble;
use crate::monitors::frontier;
use crate::monitors::order::Agent;
use crate::simd::{Simd, widest};
use crate::undefined::{Kind, Origin};
use crate::{Model, sync};
use std::ops::Range;
use syncwise_ir::{Block, Collective, Effect, Group, Op, Space, Special};

/// An H100 holds this many threads and blocks at once.
const RESIDENT_THREADS: usize = 132 * 2048;
const RESIDENT_BLOCKS: usize = 132 * 32;
const SHUFFLED_CLUSTERS: u64 = 8;
/// Rounds in which some thread spins, after which more blocks start in case it waits for them.
const SPINS_BEFORE_MORE_BLOCKS: u64 = 16;

/// Places among the resident blocks, each that of a cluster's first block.
struct Residents {
    running: Vec<usize>,
    free: Vec<usize>,
}

impl Execution<'_> {
    /// Runs clusters one after another. More are started alongside only when those running cannot go on.
    pub fn run_clusters(&mut self, unstarted: Range<u64>) -> Flow {
        let size = self.cluster_size();
        if unstarted.end.saturating_mul(size as u64) > Agent::MAX_BLOCKS {
            return self.exceed(format!(
                "the grid has more than {} blocks",
                Agent::MAX_BLOCKS
            ));
        }
        self.unstarted = unstarted;
        let patience = self.patience();
        let mut residents = Residents {
            running: Vec::new(),
            free: (0..self.blocks.len()).step_by(size).collect(),
        };
        let mut idle_rounds = 0;
        let (mut cycles, mut spins_before_more) =
            (CycleDetector::default(), SPINS_BEFORE_MORE_BLOCKS);
        loop {
            if residents.running.is_empty() && !self.start_more(&mut residents) {
                return Ok(());
            }
            let (progress, steps, running) = (self.progress, self.steps, residents.running.len());
            self.has_spun = false;
            for &leader in &residents.running {
                for block in leader..leader + size {
                    self.run_round(block)?;
                }
            }
            let is_done = |leader: &mut usize| {
                self.blocks[*leader..*leader + size]
                    .iter()
                    .all(|block| block.is_done())
            };
            residents
                .free
                .extend(residents.running.extract_if(.., is_done));
            if residents.running.len() < running {
                (idle_rounds, spins_before_more) = (0, SPINS_BEFORE_MORE_BLOCKS);
                cycles.restart();
                self.is_clock_stopped = false;
                continue;
            }
            idle_rounds = if self.progress == progress {
                idle_rounds + 1
            } else {
                0
            };
            // A loop with barriers is best shown at the end of a trip.
            let is_at_rest = self.has_spun || self.steps == steps || idle_rounds >= 2 * patience;
            let has_come_round = cycles.has_come_round(self);
            if has_come_round || (idle_rounds >= patience && is_at_rest) {
                let goes_on = self.land_tensor_copies()
                    || (self.may_wait_for_other_blocks() && self.start_more(&mut residents))
                    || (has_come_round && cycles.skip_time(self));
                if !goes_on {
                    return self.stall();
                }
                idle_rounds = 0;
                cycles.restart();
            } else if cycles.spinning_rounds() >= spins_before_more {
                // A wait that counts its trips, or watches the clock, never looks stuck.
                spins_before_more *= 2;
                if self.exe.facts.blocks_interact && self.polls_beyond_block() {
                    self.start_more(&mut residents);
                }
            }
        }
    }

    /// How many rounds without progress show that there will be none.
    fn patience(&self) -> usize {
        // A spinning strand may pass every barrier of its loop between two idle trips.
        let is_barrier_in_loop =
            |detail: &&Detail| matches!(detail.op, Op::Barrier(_)) && !detail.trips.is_empty();
        3 + 2 * self.exe.details.iter().filter(is_barrier_in_loop).count()
    }

    fn spins(&self) -> impl Iterator<Item = &Spin> {
        let strands = self
            .blocks
            .iter()
            .flat_map(|block| &block.warps)
            .flat_map(|warp| &warp.strands);
        strands.filter_map(|strand| match strand.wait {
            Wait::Spinning(pc) => Some(&self.exe.spins[self.exe.steps[pc as usize].aux as usize]),
            _ => None,
        })
    }

    fn may_wait_for_other_blocks(&self) -> bool {
        self.exe.facts.blocks_interact && self.spins().next().is_some()
    }

    fn polls_beyond_block(&self) -> bool {
        let mut polls = self
            .spins()
            .filter(|spin| spin.waits)
            .filter_map(|spin| spin.poll);
        polls.any(|poll| {
            let read = self.exe.kernel.function[poll].op.effects().reads;
            read.is_some_and(|region| region.space != Some(Space::Shared))
        })
    }

    /// Doubles the running clusters, as far as the GPU has room. Says whether any started.
    fn start_more(&mut self, residents: &mut Residents) -> bool {
        let threads = self
            .launch
            .block
            .iter()
            .product::<u32>()
            .next_multiple_of(32);
        let capacity =
            (RESIDENT_THREADS / threads as usize).min(RESIDENT_BLOCKS) / self.cluster_size();
        let running = residents.running.len();
        let room = capacity.saturating_sub(running).min(running.max(1));
        for _ in 0..room {
            let Some(turn) = self.unstarted.next() else {
                break;
            };
            let leader = residents.free.pop().unwrap_or(self.blocks.len());
            self.start_cluster(self.cluster_in_turn(turn), leader);
            residents.running.push(leader);
        }
        residents.running.len() > running
    }

    /// The cluster that starts in a turn. Blocks that can talk to each other change places only with their neighbours,
    /// which all fit on the GPU at once, so a block that waits for an earlier one is not kept from it.
    pub fn cluster_in_turn(&self, turn: u64) -> u64 {
        let (seed, clusters) = (self.options.seed, self.launch.clusters());
        if seed == 0 {
            return turn;
        }
        let group = if self.exe.facts.blocks_interact {
            SHUFFLED_CLUSTERS
        } else {
            clusters
        };
        let (start, place) = (turn - turn % group, turn % group);
        let count = group.min(clusters - start);
        if seed % 2 == 1 {
            start + count - 1 - place
        } else {
            start + (place + scramble(seed, start) % count) % count
        }
    }

    fn exceed(&mut self, what: String) -> Flow {
        self.stop_at(Outcome::Limit, self.exe.kernel.start(), what)
    }

    /// Gives each warp of a block one turn.
    #[inline(always)]
    fn give_turns(&mut self, simd: Simd, index: usize) -> Flow {
        let block = &mut self.blocks[index];
        block.rounds += 1;
        let count = block.warps.len();
        let choice = match self.options.seed {
            0 => 0,
            seed => scramble(seed, u64::from(block.id) << 32 | block.rounds) as usize,
        };
        let first_warp = choice / 2 % count;
        for turn in 0..count {
            let warp = first_warp + if choice % 2 == 0 { turn } else { count - turn };
            // Wraps without a division, which would be paid on every turn.
            let warp = if warp < count { warp } else { warp - count };
            self.take_turn(
                simd,
                At {
                    block: index,
                    warp,
                    lanes: 0,
                },
            )?;
            if self.steps > self.options.max_steps || self.monitors.time > u32::MAX / 2 {
                let limit = self.options.max_steps.min(self.steps);
                return self.exceed(format!("the run took more than {limit} steps"));
            }
        }
        Ok(())
    }

    fn run_round(&mut self, index: usize) -> Flow {
        self.running = index;
        widest(
            #[inline(always)]
            |simd| self.give_turns(simd, index),
        )?;
        if self.options.model == Model::Intended {
            self.release_earliest(index);
        }
        let used =
            self.device.bytes_used() + self.monitors.global.bytes_used() + frontier::bytes_used();
        if used > self.options.max_bytes {
            self.exceed(format!(
                "the run needs more than {} bytes of memory",
                self.options.max_bytes
            ))
        } else {
            Ok(())
        }
    }

    /// Runs a step that the inner loop leaves to the scheduler.
    #[inline(never)]
    pub fn step(&mut self, at: At, pc: u32) -> Flow {
        let step = &self.exe.steps[pc as usize];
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
            (0..self.exe.facts.barrier_ids).for_each(|id| self.try_complete(at.block, id));
            self.check_warpgroup(at);
            self.check_accumulators(at);
            if self.blocks[at.block].is_done() {
                self.check_columns_freed(at.block);
            }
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
                | Op::TensorMemory(_)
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
        let effects = detail.op.effects();
        let wait = match effects.meets {
            Some(Group::Block) => Wait::Gathering,
            Some(Group::Mask | Group::Warp | Group::Warpgroup) => Wait::Collective,
            Some(Group::Cluster) if effects.waits.is_some() => Wait::Cluster,
            Some(Group::Cluster | Group::Mbarrier | Group::Unknown) | None => Wait::Ready,
        };
        self.park(at, pc + u32::from(wait == Wait::Ready), wait);
        match detail.op {
            Op::Barrier(_) => {
                self.use_operands(at, detail, Usage::Barrier)?;
                self.gather(at)?;
            }
            Op::Warp(_) | Op::Matrix(_) | Op::TensorMemory(_) => self.enter_collective(at, pc)?,
            Op::ClusterWait { .. } => self.cluster_wait(at),
            Op::ClusterArrive { .. } => self.cluster_arrive(at, pc),
            Op::Atomic(access, op, ty) => self.atomic(at, detail, access, op, ty)?,
            Op::WideAtomic(access, op) => self.wide_atomic(at, detail, access, op)?,
            Op::Fence(fence) => self.fence(at, fence),
            Op::ProxyFence {
                proxy: syncwise_ir::Proxy::Async,
                space,
            } => self.async_proxy_fence(at, space),
            // The other proxies are not told apart.
            Op::ProxyFence { .. } => {}
            Op::GridDependency { waits } => self.pass_dependency(at, waits),
            Op::Mbarrier(op) => self.mbarrier(at, detail, op)?,
            Op::Async(op) => self.asynchronous(at, detail, op)?,
            Op::Printf => self.printf(at, detail)?,
            Op::ActiveMask => self
                .warp_mut(at)
                .put_result(detail, 0, at.lanes, |_| at.lanes.into()),
            Op::Special(Special::Clock) => {
                let now = self.blocks[at.block].clock;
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
                warp.undefined.spread(detail, &warp.regs, at.lanes);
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
