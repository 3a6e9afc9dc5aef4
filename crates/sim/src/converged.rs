//! Short cuts through barriers and collectives, for a warp whose live lanes all run them together.
//!
//! Each leaves what the general rules in [`crate::sync`] would, and declines wherever those might report something.

use crate::Model;
use crate::block::Wait;
use crate::compile::{Code, Detail};
use crate::execution::{At, Execution, Flow};
use crate::lanes::{Lanes, each};
use crate::simd::Simd;
use syncwise_ir::{Collective, Op, Shuffle};

pub(crate) enum Passage {
    /// The strand goes on to the next step.
    Passed,
    /// It is among its warp's strands again.
    Parked,
    /// Nothing was done.
    Declined,
}

/// The lane that each lane reads, or its own plus 32 if that is out of range. Each arm compiles to its own vector code.
#[inline(always)]
pub(crate) fn shuffle_sources(kind: Shuffle, operands: &Lanes, controls: &Lanes) -> Lanes {
    macro_rules! of {
        ($kind:expr) => {
            Lanes::new(
                #[inline(always)]
                |lane| {
                    let source = $kind.source(lane as u32, operands.0[lane], controls.0[lane]);
                    source.unwrap_or(32 + lane as u32)
                },
            )
        };
    }
    match kind {
        Shuffle::Up => of!(Shuffle::Up),
        Shuffle::Down => of!(Shuffle::Down),
        Shuffle::Xor => of!(Shuffle::Xor),
        Shuffle::Index => of!(Shuffle::Index),
    }
}

/// For each of these lanes, those of them that hold the same value.
#[inline(always)]
fn matches(simd: Simd, [low, high]: [&Lanes; 2], lanes: u32) -> Lanes {
    let mut alike = Lanes::default();
    for lane in each(lanes) {
        let differing = simd.nonzero(&simd.flip(low, low.0[lane]))
            | simd.nonzero(&simd.flip(high, high.0[lane]));
        alike.0[lane] = lanes & !differing;
    }
    alike
}

impl Execution<'_> {
    #[inline(always)]
    pub fn step_converged(&mut self, simd: Simd, at: At, pc: u32) -> Flow<Passage> {
        let (step, warp) = (&self.exe.steps[pc as usize], self.warp(at));
        if step.code != Code::Other
            || !warp.strands.is_empty()
            || self.options.model != Model::Volta
        {
            return Ok(Passage::Declined);
        }
        let detail = &self.exe.details[step.aux as usize];
        for &counter in &detail.trips {
            if simd
                .shared_by(&warp.regs[counter as usize], at.lanes)
                .is_none()
            {
                return Ok(Passage::Declined);
            }
        }
        Ok(match detail.op {
            Op::Barrier(barrier) if self.arrive_converged(at, pc, detail, barrier) => {
                Passage::Parked
            }
            Op::Warp(collective) if self.exchange(simd, at, detail, collective).is_some() => {
                Passage::Passed
            }
            Op::Matrix(_) => {
                self.park(at, pc, Wait::Collective);
                self.matrix(at, pc)?;
                Passage::Parked
            }
            _ => Passage::Declined,
        })
    }

    #[inline(always)]
    fn exchange(
        &mut self,
        simd: Simd,
        at: At,
        detail: &Detail,
        collective: Collective,
    ) -> Option<()> {
        let warp = self.warp(at);
        let mask = simd.shared_by(warp.word(detail.args[0]), at.lanes)?;
        let is_spoiled = |&arg| warp.undefined.lanes(arg) & at.lanes != 0;
        if at.lanes & !mask != 0
            || warp.undefined.is_tracking() && detail.args.iter().any(is_spoiled)
        {
            return None;
        }
        let (value, flag) = match collective {
            Collective::Sync => {
                self.order_lanes(at);
                return Some(());
            }
            Collective::Shuffle(kind) => {
                let sources =
                    shuffle_sources(kind, warp.word(detail.args[2]), warp.word(detail.args[3]));
                let is_absent = Lanes::new(
                    #[inline(always)]
                    |lane| !at.lanes >> (sources.0[lane] % 32) & 1,
                );
                if simd.nonzero(&is_absent) & at.lanes != 0 {
                    return None;
                }
                let is_in_range = Lanes::new(
                    #[inline(always)]
                    |lane| (sources.0[lane] < 32).into(),
                );
                (
                    simd.permute(warp.word(detail.args[1]), &sources),
                    is_in_range,
                )
            }
            Collective::Ballot | Collective::Any | Collective::All if detail.results.len() < 2 => {
                let ayes = simd.nonzero(warp.word(detail.args[1])) & at.lanes;
                let result = match collective {
                    Collective::Any => (ayes != 0).into(),
                    Collective::All => (ayes == at.lanes).into(),
                    _ => ayes,
                };
                (Lanes::splat(result), Lanes::default())
            }
            Collective::MatchAny if detail.results.len() < 2 => {
                let [low, high] = detail.args[1].map(|reg| &warp.regs[reg as usize]);
                (matches(simd, [low, high], at.lanes), Lanes::default())
            }
            _ => return None,
        };
        self.note_exchange(at, detail.inst);
        let (warp, active) = (self.warp_mut(at), Lanes::of_mask(at.lanes));
        for (place, words) in [&value, &flag].into_iter().enumerate() {
            if let Some(&pair) = detail.results.get(place) {
                warp.regs[pair[0] as usize].blend(words, &active);
                warp.undefined.define(pair, at.lanes);
            }
        }
        Some(())
    }
}
