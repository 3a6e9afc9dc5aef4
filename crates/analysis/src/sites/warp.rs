//! Warp collectives and aligned matrix instructions.

use super::Doubt;
use crate::control::reaching;
use crate::uniformity::Uniformity;
use syncwise_ir::{Alu, Block, Collective, IntOp, Op, Rule, Shuffle, Space, Terminator, Value};

fn doubt(site: Value, reason: impl Into<String>) -> Doubt {
    Doubt::new(site, Rule::WarpMask, reason)
}

fn lanes(mask: u64) -> impl Iterator<Item = usize> {
    (0..32).filter(move |lane| mask >> lane & 1 == 1)
}

impl Uniformity<'_> {
    /// Whether `other` is sure to have been launched, given that `thread` of the same warp was.
    fn exists(&self, thread: usize, other: usize) -> bool {
        let granule = self.family.granule as usize;
        if self.threads.is_whole_block {
            other < self.threads.count
        } else {
            other / granule <= thread / granule
        }
    }

    pub(super) fn aligned(&mut self, site: Value, width: usize) -> Result<(), Doubt> {
        let (block, group) = (
            self.kernel.function[site].block,
            if width == 32 { "warp" } else { "warpgroup" },
        );
        let is_whole = |thread: usize| self.exists(thread, thread / width * width + width - 1);
        if (width > 32 && !self.threads.is_whole_block)
            || !self.reach[block.index()].iter().all(is_whole)
        {
            return Err(doubt(
                site,
                format!(
                    "this instruction needs a whole {group}, and the block may end in a partial one"
                ),
            ));
        }
        let needed = self.threads.partition(|thread| thread / width);
        if !self.threads.satisfies(self.together[block.index()], needed) {
            return Err(self.blame(
                doubt(
                    site,
                    format!("only part of a {group} may run this instruction"),
                ),
                needed,
                true,
            ));
        }
        let inst = &self.kernel.function[site];
        if matches!(
            inst.op,
            Op::Matrix(
                syncwise_ir::Matrix::FragmentLoad(_) | syncwise_ir::Matrix::FragmentStore(_)
            )
        ) {
            for &operand in &inst.args[..2] {
                let agreement = self.agreement(operand, block);
                if !self.threads.satisfies(agreement, needed) {
                    return Err(Doubt {
                        steps: self.causes(operand, block, needed),
                        ..doubt(site, "the lanes may give different addresses or strides")
                    });
                }
            }
        }
        Ok(())
    }

    pub(super) fn warp_collective(
        &mut self,
        site: Value,
        collective: Collective,
    ) -> Result<(), Doubt> {
        let inst = &self.kernel.function[site];
        let read_lane = match collective {
            Collective::Shuffle(kind)
                if self
                    .kernel
                    .function
                    .results(site)
                    .any(|(number, _)| number == 0) =>
            {
                Some(kind)
            }
            _ => None,
        };
        let Some(masks) = self
            .concrete(inst.args[0])
            .map(|mask| (0..self.threads.count).map(mask).collect::<Vec<u64>>())
        else {
            return self.derived_mask(site, read_lane);
        };
        let reach = self.reach[inst.block.index()].clone();
        let (mut checked, mut may_be_absent) = ((usize::MAX, 0), false);
        for thread in reach.iter() {
            let (first, mask) = (thread / 32 * 32, masks[thread]);
            if mask >> (thread % 32) & 1 == 0 {
                let reason = format!(
                    "lane {} may make this call, but its mask {mask:#010x} leaves it out",
                    thread % 32
                );
                return Err(doubt(site, reason));
            }
            if std::mem::replace(&mut checked, (first, mask)) == (first, mask) {
                continue;
            }
            for other in lanes(mask)
                .map(|lane| first + lane)
                .filter(|&other| other < masks.len())
            {
                if !self.threads.same_class(
                    self.together_or_done[inst.block.index()],
                    thread,
                    other,
                ) {
                    return Err(self.blame_pair(
                        doubt(site, "a lane in the mask may stay away from this call"),
                        thread,
                        other,
                        false,
                    ));
                }
                may_be_absent |=
                    !self
                        .threads
                        .same_class(self.together[inst.block.index()], thread, other);
                if reach.contains(other) && masks[other] != mask {
                    return Err(doubt(
                        site,
                        "lanes that name each other pass different masks",
                    ));
                }
            }
        }
        if may_be_absent
            && collective == Collective::Sync
            && self.is_passed_by_for_shared_memory(inst.block)
        {
            return Err(doubt(
                site,
                "a lane in the mask may pass this call by, and go on to use shared memory",
            ));
        }
        read_lane.map_or(Ok(()), |kind| self.sources_present(site, kind, &masks))
    }

    /// Lanes that finish are not waited for. But one that still has work in shared memory is not finishing.
    fn is_passed_by_for_shared_memory(&mut self, block: Block) -> bool {
        let function = &self.kernel.function;
        let is_shared = |value: &Value| {
            function[*value]
                .op
                .access()
                .is_some_and(|access| access.space == Some(Space::Shared))
        };
        let [shares, leads_here] = [
            reaching(self.kernel, |other| {
                function[other].insts.iter().any(is_shared)
            }),
            reaching(self.kernel, |other| other == block),
        ];
        let passes_by = |branch: &Block| {
            leads_here[branch.index()]
                && function[*branch]
                    .end
                    .successors()
                    .iter()
                    .any(|next| shares[next.index()] && !leads_here[next.index()])
        };
        let mut branches = function
            .block_ids()
            .filter(|&branch| function[branch].end.condition().is_some())
            .filter(passes_by);
        branches.any(|branch| {
            !self
                .threads
                .satisfies(self.decisions[branch.index()], self.threads.warp)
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

    /// Each lane that a shuffle can read must be launched, named and there.
    fn sources_present(&mut self, site: Value, kind: Shuffle, masks: &[u64]) -> Result<(), Doubt> {
        let inst = &self.kernel.function[site];
        let range = self.ranges.at(&self.kernel.cfg, inst.args[2], inst.block);
        let absent = {
            let (operand, control) = (self.concrete(inst.args[2]), self.concrete(inst.args[3]));
            let operands = |thread| match &operand {
                Some(operand) => operand(thread) as i64..=operand(thread) as i64,
                None => range.low..=range.high.min(range.low.saturating_add(31)),
            };
            let readable = |thread: usize| match &control {
                Some(control) => {
                    let sources = operands(thread).filter_map(|operand| {
                        kind.source(thread as u32 % 32, operand as u32, control(thread) as u32)
                    });
                    sources.fold(0, |all, source| all | 1 << source)
                }
                None => u64::from(u32::MAX),
            };
            let together = self.together[inst.block.index()];
            let is_there = |thread, other: usize| {
                self.exists(thread, other)
                    && masks[thread] >> (other % 32) & 1 == 1
                    && self.threads.same_class(together, thread, other)
            };
            let is_whole = |thread: &usize| {
                masks[*thread] == u64::from(u32::MAX) && self.exists(*thread, *thread | 31)
            };
            let whole_warps_come =
                together <= crate::threads::Agreement::BLOCK || together == self.threads.warp;
            self.reach[inst.block.index()]
                .iter()
                .filter(|thread| !(whole_warps_come && is_whole(thread)))
                .find_map(|thread| {
                    lanes(readable(thread))
                        .map(|lane| thread / 32 * 32 + lane)
                        .find(|&other| !is_there(thread, other))
                        .map(|other| (thread, other))
                })
        };
        let Some((thread, other)) = absent else {
            return Ok(());
        };
        let reason = doubt(
            site,
            format!(
                "lane {} may read from lane {}, which may be absent",
                thread % 32,
                other % 32
            ),
        );
        Err(if other < self.threads.count {
            self.blame_pair(reason, thread, other, true)
        } else {
            reason
        })
    }

    /// A mask that a collective made names lanes that were together there. They stay together as long as
    /// each test on the way depends only on what they have in common.
    fn derived_mask(&mut self, site: Value, read_lane: Option<Shuffle>) -> Result<(), Doubt> {
        let (function, cfg) = (&self.kernel.function, &self.kernel.cfg);
        let (inst, mask) = (&function[site], function[site].args[0]);
        let maker = &function[function.producer(mask)];
        let key = match maker.op {
            Op::ActiveMask => None,
            Op::Warp(Collective::Ballot) if self.holds_at(maker.args[1], inst.block) => {
                Some(maker.args[1])
            }
            Op::Warp(Collective::MatchAny) => Some(maker.args[1]),
            _ => return Err(doubt(site, "the mask cannot be worked out")),
        };
        let mut work = vec![inst.block];
        let mut seen = rustc_hash::FxHashSet::default();
        while let Some(block) = work.pop() {
            let latch = cfg
                .loop_of(block)
                .map(|id| &cfg.loops[id])
                .filter(|this| !this.contains(maker.block))
                .map(|this| [this.latch, this.header]);
            let deciders = self.analysis.control.deciders[block.index()]
                .iter()
                .copied()
                .filter(|&decider| cfg.dominates(maker.block, decider));
            for decider in deciders
                .chain(latch.into_iter().flatten())
                .filter(|&decider| seen.insert(decider))
            {
                if function[decider].end.condition().is_some_and(|condition| {
                    !self.is_shared_by_group(condition, decider, [Some(mask), key], 6)
                }) {
                    let steps = self.branch_causes(decider, self.threads.warp);
                    return Err(Doubt {
                        branch: Some(decider),
                        steps,
                        ..doubt(site, "a lane in the mask may stay away from this call")
                    });
                }
                work.push(decider);
            }
        }
        let has_left_loop = cfg
            .loop_of(maker.block)
            .is_some_and(|id| !cfg.loops[id].contains(inst.block));
        let is_full_width = || self.form(inst.args[3]).as_constant() == Some(31);
        match read_lane {
            _ if has_left_loop => Err(doubt(
                site,
                "the mask was made in a loop that lanes may have left at different times",
            )),
            Some(kind)
                if kind != Shuffle::Index
                    || !is_full_width()
                    || !self.picks_member(inst.args[2], mask) =>
            {
                Err(doubt(site, "the lane that is read may not be in the mask"))
            }
            _ => Ok(()),
        }
    }

    /// Whether a branch on the way to a block has established a predicate.
    fn holds_at(&self, predicate: Value, block: Block) -> bool {
        let function = &self.kernel.function;
        let implies = |condition: Value, holds: bool| match (
            function.alu(condition),
            function.alu(predicate),
        ) {
            _ if condition == predicate => holds,
            (Some((Alu::Int(IntOp::And, _), args)), _) if holds => args.contains(&predicate),
            (Some((Alu::Int(IntOp::Xor, _), &[inner, flip])), _) if inner == predicate => {
                function.constant(flip) == Some(1) && !holds
            }
            _ => !holds && self.is_opposite(condition, predicate),
        };
        let dominators = std::iter::successors(Some(block), |&block| {
            (block != Block::ENTRY).then(|| self.kernel.cfg.immediate_dominator(block))
        });
        function.constant(predicate) == Some(1)
            || dominators.into_iter().any(|above| {
                match function[above]
                    .preds
                    .first()
                    .map(|&pred| function[pred].end)
                {
                    Some(Terminator::Branch(condition, [yes, _])) => {
                        implies(condition, above == yes)
                    }
                    _ => false,
                }
            })
    }

    fn is_opposite(&self, a: Value, b: Value) -> bool {
        match (self.kernel.function.alu(a), self.kernel.function.alu(b)) {
            (Some((Alu::Compare(first, ty, flush), left)), Some((second, right))) => {
                second == Alu::Compare(first.negated(ty), ty, flush) && left == right
            }
            (_, Some((Alu::Int(IntOp::Xor, _), &[inner, flip]))) => {
                inner == a && self.kernel.function.constant(flip) == Some(1)
            }
            _ => false,
        }
    }

    fn is_shared_by_group(
        &mut self,
        value: Value,
        at: Block,
        shared: [Option<Value>; 2],
        depth: u32,
    ) -> bool {
        let function = &self.kernel.function;
        let (inst, agreement) = (
            &function[function.producer(value)],
            self.agreement(value, at),
        );
        if shared
            .iter()
            .flatten()
            .any(|&known| known == value || self.is_opposite(value, known))
            || self.threads.satisfies(agreement, self.threads.warp)
        {
            return true;
        }
        let stays_in_loop = self
            .kernel
            .cfg
            .loop_of(inst.block)
            .is_none_or(|id| self.kernel.cfg.loops[id].contains(at));
        match inst.op {
            _ if depth == 0 || !stays_in_loop => false,
            Op::Alu(_) => inst
                .args
                .iter()
                .all(|&arg| self.is_shared_by_group(arg, at, shared, depth - 1)),
            Op::Warp(
                Collective::All | Collective::Any | Collective::Ballot | Collective::Reduce(..),
            ) => Some(inst.args[0]) == shared[0],
            _ => false,
        }
    }

    /// Whether a lane number is the position of the lowest or highest bit of a mask.
    fn picks_member(&self, lane: Value, mask: Value) -> bool {
        let function = &self.kernel.function;
        let is_mask = |value: Value| value == mask;
        let is_reversed = |value| matches!(function.alu(value), Some((Alu::Int(IntOp::Reverse, _), &[inner])) if is_mask(inner));
        match function.alu(lane) {
            Some((Alu::Int(IntOp::FindShift | IntOp::LeadingZeros, ty), &[inner])) => {
                !ty.is_signed() && is_reversed(inner)
            }
            Some((Alu::Int(IntOp::FindHighest, ty), &[inner])) => !ty.is_signed() && is_mask(inner),
            Some((Alu::Int(IntOp::Sub, _), &[top, zeros])) => {
                function.constant(top) == Some(31)
                    && matches!(function.alu(zeros), Some((Alu::Int(IntOp::LeadingZeros, _), &[inner])) if is_mask(inner))
            }
            _ => false,
        }
    }
}
