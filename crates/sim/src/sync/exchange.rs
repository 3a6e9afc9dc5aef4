//! A warp collective in short, where one strand holds all the lanes that its masks name, and no operand is undefined.

use crate::block::{Wait, Warp};
use crate::compile::Detail;
use crate::execution::{At, Execution};
use crate::lanes::{Lanes, each, first};
use crate::simd::Simd;
use syncwise_ir::eval::combine;
use syncwise_ir::{AtomicOp, Collective, Shuffle};

/// The lane that each lane reads, or its own plus 32 if that is out of range. Each arm compiles to its own vector code.
#[inline(always)]
pub(super) fn shuffle_sources(kind: Shuffle, operands: &Lanes, controls: &Lanes) -> Lanes {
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

/// Splits lanes by a word that they hold, the group of the lowest lane first.
#[inline(always)]
fn alike(simd: Simd, words: &Lanes, mut lanes: u32) -> impl Iterator<Item = u32> {
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let word = (lanes != 0).then(|| words.0[first(lanes)])?;
            let group = lanes & !simd.nonzero(&simd.flip(words, word));
            lanes &= !group;
            Some(group)
        },
    )
}

/// The lanes that each lane meets, and the last such group. `None` unless each group is all the live lanes of its mask.
#[inline(always)]
fn partners(simd: Simd, masks: &Lanes, lanes: u32, live: u32) -> Option<(Lanes, u32)> {
    let mut last = lanes;
    for group in alike(simd, masks, lanes) {
        (masks.0[first(group)] & live == group).then_some(())?;
        last = group;
    }
    Some((
        Lanes::new(
            #[inline(always)]
            |lane| masks.0[lane] & live,
        ),
        last,
    ))
}

/// The result, and the flag that some give as well.
#[inline(always)]
fn results(
    simd: Simd,
    warp: &Warp,
    detail: &Detail,
    collective: Collective,
    partners: &Lanes,
    lanes: u32,
) -> Option<[Lanes; 2]> {
    use Collective::*;
    let given = warp.word(*detail.args.get(1)?);
    let mut values = Lanes::default();
    match collective {
        Shuffle(kind) => {
            let sources =
                shuffle_sources(kind, warp.word(detail.args[2]), warp.word(detail.args[3]));
            let is_absent = Lanes::new(
                #[inline(always)]
                |lane| !partners.0[lane] >> (sources.0[lane] % 32) & 1,
            );
            let is_in_range = Lanes::new(
                #[inline(always)]
                |lane| (sources.0[lane] < 32).into(),
            );
            let is_usual = simd.nonzero(&is_absent) & lanes == 0;
            return is_usual.then_some([simd.permute(given, &sources), is_in_range]);
        }
        _ if detail.results.len() > 1 => return None,
        Ballot | Any | All => {
            let ayes = simd.nonzero(given);
            values = Lanes::new(
                #[inline(always)]
                |lane| match (collective, partners.0[lane]) {
                    (Any, voters) => (ayes & voters != 0).into(),
                    (All, voters) => (ayes & voters == voters).into(),
                    (_, voters) => ayes & voters,
                },
            );
        }
        MatchAny => {
            let high = &warp.regs[detail.args[1][1] as usize];
            for lane in each(lanes) {
                let differing = simd.nonzero(&simd.flip(given, given.0[lane]))
                    | simd.nonzero(&simd.flip(high, high.0[lane]));
                values.0[lane] = partners.0[lane] & !differing;
            }
        }
        Reduce(op, ty) => {
            for group in alike(simd, partners, lanes) {
                let terms = each(group).map(|lane| u64::from(given.0[lane]));
                let sign = u64::from(ty.is_signed()) << 31;
                let whole = match op {
                    AtomicOp::Add if !ty.is_float() => terms.sum(),
                    AtomicOp::Min if !ty.is_float() => terms.map(|term| term ^ sign).min()? ^ sign,
                    AtomicOp::Max if !ty.is_float() => terms.map(|term| term ^ sign).max()? ^ sign,
                    _ => terms.reduce(|sum, term| combine(op, ty, false, [sum, term, 0]))?,
                };
                values.blend(&Lanes::splat(whole as u32), &Lanes::of_mask(group));
            }
        }
        _ => return None,
    }
    Some([values, Lanes::default()])
}

impl Execution<'_> {
    /// Gives `None`, with nothing done, wherever the general rules might wait or report something.
    #[inline(always)]
    pub fn exchange(
        &mut self,
        simd: Simd,
        at: At,
        detail: &Detail,
        collective: Collective,
    ) -> Option<()> {
        let warp = self.warp(at);
        let is_spoiled = |&arg| warp.undefined.lanes(arg) & at.lanes != 0;
        if warp.undefined.is_tracking() && detail.args.iter().any(is_spoiled)
            || self.waiting_lanes(at, Wait::Collective) != 0
        {
            return None;
        }
        let (partners, last) = partners(simd, warp.word(detail.args[0]), at.lanes, warp.live)?;
        if collective == Collective::Sync {
            for group in alike(simd, &partners, at.lanes) {
                self.order_lanes(at.only(group));
            }
            return Some(());
        }
        let results = results(simd, warp, detail, collective, &partners, at.lanes)?;
        self.note_exchange(at.only(last), detail.inst);
        let (warp, active) = (self.warp_mut(at), Lanes::of_mask(at.lanes));
        for (&pair, words) in detail.results.iter().zip(&results) {
            warp.regs[pair[0] as usize].blend(words, &active);
            warp.undefined.define(pair, at.lanes);
        }
        Some(())
    }
}
