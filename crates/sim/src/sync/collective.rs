//! Warp collectives. They wait for the live lanes of their mask, and pair across sites as the hardware does.

use super::exchange::shuffle_sources;
use crate::Outcome;
use crate::block::Wait;
use crate::compile::Detail;
use crate::execution::{At, Execution, Flow};
use crate::faults::{MaskMisuse, Usage, WarpMask};
use crate::lanes::{Lanes, each, first};
use crate::memory::Content;
use crate::simd::{Simd, widest};
use crate::undefined::{Kind, Origin, Word};
use smallvec::SmallVec;
use syncwise_ir::eval::combine;
use syncwise_ir::{Collective, Group, Op, Shuffle};

/// The lanes that take part at each step.
type Callers = SmallVec<[(u32, u32); 2]>;

impl<'a> Execution<'a> {
    /// The mask that a waiting lane gave. An aligned instruction needs the whole warp.
    pub fn mask_of(&self, at: At, pc: u32, lane: usize) -> u32 {
        let detail = self.detail_at(pc);
        if detail.op.effects().meets == Some(Group::Mask) {
            self.warp(at).word(detail.args[0]).0[lane]
        } else {
            u32::MAX
        }
    }

    pub fn enter_collective(&mut self, at: At, pc: u32) -> Flow {
        let detail = self.detail_at(pc);
        if let Op::Warp(collective) = detail.op {
            self.use_operand(at, detail, 0, Usage::Mask)?;
            let masks = self.warp(at).word(detail.args[0]);
            let strangers = Lanes::new(|lane| !masks.0[lane] & 1 << lane).any_bits() & at.lanes;
            if strangers != 0 {
                let lane = first(strangers);
                let misuse = MaskMisuse::CallerNotInMask {
                    lane,
                    mask: masks.0[lane],
                };
                self.report_mask_misuse(at.only(strangers), detail.inst, misuse);
                if collective == Collective::Sync
                    && self
                        .warp(at)
                        .word(detail.args[0])
                        .shared_by(at.lanes)
                        .is_none()
                {
                    return self.stop(Outcome::IllegalInstruction, detail.inst, misuse);
                }
            }
        }
        self.try_collectives(at)
    }

    /// Runs each collective of the warp whose lanes have all come.
    pub fn try_collectives(&mut self, at: At) -> Flow {
        let mut open = self.waiting_lanes(at, Wait::Collective);
        while open != 0 {
            let warp = self.warp(at);
            let waiting = || {
                warp.strands
                    .iter()
                    .filter(|strand| strand.wait == Wait::Collective)
            };
            let Some(pc) = waiting()
                .find(|strand| strand.lanes >> first(open) & 1 == 1)
                .map(|strand| strand.pc)
            else {
                break;
            };
            let (mask, op) = (self.mask_of(at, pc, first(open)), self.detail_at(pc).op);
            let joins = |strand: &crate::block::Strand| match self.detail_at(strand.pc) {
                other if other.op != op => 0,
                other if matches!(op, Op::Warp(_)) => {
                    warp.word(other.args[0]).mask_where(|theirs| theirs == mask) & strand.lanes
                }
                _ => {
                    if strand.pc == pc {
                        strand.lanes
                    } else {
                        0
                    }
                }
            };
            let callers: Callers = waiting()
                .map(|strand| (strand.pc, joins(strand)))
                .filter(|&(_, lanes)| lanes != 0)
                .collect();
            let lanes = callers.iter().fold(0, |all, &(_, lanes)| all | lanes);
            open &= !lanes;
            if mask & warp.live & !lanes == 0 || self.options.model.is_lockstep() {
                self.check_one_occasion(at, &callers);
                let at = at.only(lanes);
                if let Op::Warp(collective) = op {
                    self.collective(at, collective, mask, &callers)?;
                    self.resume(at);
                } else if let Op::TensorMemory(op) = op {
                    self.tensor_memory(at, self.detail_at(pc), op)?;
                } else {
                    self.matrix(at, pc)?;
                }
            }
        }
        Ok(())
    }

    /// Orders what each of these lanes has done before what all of them do next.
    pub fn order_lanes(&mut self, at: At) {
        let view = self.release(at);
        self.warp_mut(at).views.set(at.lanes, view);
        if self.exe.facts.can_publish {
            self.warp_mut(at).fences.relay(at.lanes);
        }
    }

    fn check_one_occasion(&mut self, at: At, callers: &Callers) {
        let meetings: SmallVec<[_; 2]> = callers
            .iter()
            .flat_map(|&(pc, lanes)| self.meetings(at.only(lanes), pc))
            .collect();
        if meetings
            .iter()
            .any(|(meeting, _)| *meeting != meetings[0].0)
        {
            let arrivals = meetings
                .into_iter()
                .map(|(meeting, lanes)| (meeting, at.warp, lanes));
            let occasions = self.occasions(arrivals);
            let (Some(site), other) = (occasions[0].site, occasions[1].site) else {
                return;
            };
            let block = self.block_index(at.block);
            let other = other.filter(|&other| other != site);
            self.report(site, other, WarpMask::DifferentCalls { block, occasions });
        }
    }

    /// One operand of every lane, each from its own call.
    fn operands(&self, at: At, callers: &Callers, place: usize) -> [Content; 32] {
        let mut contents = [Content::default(); 32];
        for &(pc, lanes) in callers {
            if let Some(&pair) = self.detail_at(pc).args.get(place) {
                each(lanes).for_each(|lane| contents[lane] = self.content(at, pair, lane));
            }
        }
        contents
    }

    fn collective(&mut self, at: At, collective: Collective, mask: u32, callers: &Callers) -> Flow {
        use Collective::*;
        let members = at.lanes & mask;
        if Op::Warp(collective).effects().orders.is_some() {
            self.order_lanes(at);
            return Ok(());
        }
        self.note_exchange(at, self.detail_at(callers[0].0).inst);
        if let Shuffle(kind) = collective {
            return widest(
                #[inline(always)]
                |simd| self.shuffle(simd, at, kind, members, callers),
            );
        }
        let given = self.operands(at, callers, 1);
        let like = |value: u64| {
            each(members)
                .filter(|&lane| given[lane].value == value)
                .fold(0, |lanes, lane| lanes | 1u32 << lane)
        };
        let (ayes, all_same) = (like(1), like(given[first(members)].value) == members);
        let whole = match collective {
            All => (ayes == members).into(),
            Any => (ayes != 0).into(),
            Uniform => all_same.into(),
            Ballot => ayes.into(),
            MatchAll => {
                if all_same {
                    members.into()
                } else {
                    0
                }
            }
            Reduce(op, ty) => each(members)
                .map(|lane| given[lane].value)
                .reduce(|sum, value| combine(op, ty, false, [sum, value, 0]))
                .unwrap_or(0),
            _ => first(members) as u64,
        };
        let spoiled = each(members)
            .filter(|&lane| given[lane].undefined.is_some())
            .fold(0, |lanes, lane| lanes | 1u64 << lane);
        let undefined = each(members)
            .find_map(|lane| given[lane].undefined)
            .map(|(_, origin)| {
                (
                    if collective == Ballot {
                        spoiled
                    } else {
                        u64::MAX
                    },
                    origin,
                )
            });
        for &(pc, lanes) in callers {
            let detail: &Detail = self.detail_at(pc);
            for lane in each(lanes) {
                let value = if collective == MatchAny {
                    like(given[lane].value).into()
                } else {
                    whole
                };
                let flag = if collective == Elect {
                    lane == first(members)
                } else {
                    all_same
                };
                for (&pair, value) in detail.results.iter().zip([value, flag.into()]) {
                    self.set_content(at, pair, lane, Content { value, undefined });
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn shuffle(
        &mut self,
        simd: Simd,
        at: At,
        kind: Shuffle,
        members: u32,
        callers: &Callers,
    ) -> Flow {
        let (mut values, mut undefined) = (Lanes::default(), Word::default());
        for &(pc, lanes) in callers {
            let (warp, [given, _]) = (self.warp(at), self.detail_at(pc).args[1]);
            values.blend(&warp.regs[given as usize], &Lanes::of_mask(lanes & members));
            warp.undefined.copy_to(given, lanes, &mut undefined);
        }
        for &(pc, lanes) in callers {
            let detail = self.detail_at(pc);
            self.use_operand(at.only(lanes), detail, 2, Usage::ShuffleSource)?;
            let warp = self.warp_mut(at);
            let (operands, controls) = (warp.word(detail.args[2]), warp.word(detail.args[3]));
            let found = shuffle_sources(kind, operands, controls);
            warp.put_result(detail, 1, lanes, |lane| (found.0[lane] < 32).into());
            let Some(&result) = detail.results.first() else {
                continue;
            };
            warp.regs[result[0] as usize]
                .blend(&simd.permute(&values, &found), &Lanes::of_mask(lanes));
            warp.undefined.define(result, lanes);
            let is_absent = |source: u32| source < 32 && members >> (source % 32) & 1 == 0;
            let absent = simd.nonzero(&Lanes::new(|lane| is_absent(found.0[lane]).into()));
            let mut marks = Word {
                bits: simd.permute(&undefined.bits, &found),
                origins: simd.permute(&undefined.origins, &found),
            };
            let origin = Origin {
                kind: Kind::AbsentLane,
                inst: detail.inst,
            };
            marks.blend(&Word::new(Lanes::splat(u32::MAX), origin), absent);
            warp.undefined.mark_lanes(simd, result[0], lanes, &marks);
        }
        Ok(())
    }
}
