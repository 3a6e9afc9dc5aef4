//! Loads and stores of a whole strand at once. Anything unusual falls back to one lane at a time.

mod global;
mod local;
mod shared;
mod tiles;

pub(crate) use tiles::ROW_BYTES;

use crate::block::Warp;
use crate::compile::Detail;
use crate::cost;
use crate::execution::{At, Execution, Flow};
use crate::faults::Usage;
use crate::lanes::{Lanes, each};
use crate::monitors::shadow::Stamp;
use crate::simd::{Simd, widest};
use std::ops::Range;
use syncwise_ir::{Access, Op, Order, Space, mask};

/// One load or store, by the lanes of a strand.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub at: At,
    pub detail: &'a Detail,
    pub access: Access,
    pub is_write: bool,
}

impl<'a> Request<'a> {
    #[inline(always)]
    fn only(self, lanes: u32) -> Request<'a> {
        let at = self.at.only(lanes);
        Request { at, ..self }
    }

    /// The low and high words of what is stored.
    #[inline(always)]
    fn value<'w>(&self, warp: &'w Warp) -> [&'w Lanes; 2] {
        let [low, high] = self.detail.args[1];
        [&warp.regs[low as usize], &warp.regs[high as usize]]
    }

    #[inline(always)]
    fn put_loaded(&self, warp: &mut Warp, [low, high]: &[Lanes; 2]) {
        let (result, active) = (self.detail.results[0], Lanes::of_mask(self.at.lanes));
        warp.regs[result[0] as usize].blend(low, &active);
        if self.access.bytes == 8 {
            warp.regs[result[1] as usize].blend(high, &active);
        }
        warp.undefined.define(result, self.at.lanes);
    }
}

/// The low bits that must be zero in an address. A value may not straddle a word, whatever the instruction asks.
#[inline(always)]
fn alignment_bits(access: Access) -> u32 {
    u32::from(access.align.max(access.bytes.min(4))) - 1
}

/// Not zero in the lanes where an access is misaligned or out of bounds. `None` if none could fit.
#[inline(always)]
fn misfits(offsets: &Lanes, bounds: Range<u32>, access: Access) -> Option<Lanes> {
    let room = bounds
        .end
        .checked_sub(bounds.start + u32::from(access.bytes))?;
    let low_bits = alignment_bits(access);
    Some(Lanes::new(|lane| {
        let offset = offsets.0[lane];
        offset & low_bits | offset.wrapping_sub(bounds.start).saturating_sub(room)
    }))
}

#[inline(always)]
fn fits(simd: Simd, offsets: &Lanes, lanes: u32, bounds: Range<u32>, access: Access) -> bool {
    match misfits(offsets, bounds, access) {
        Some(misfits) => simd.nonzero(&misfits) & lanes == 0,
        None => false,
    }
}

impl Execution<'_> {
    #[inline(always)]
    pub fn load_or_store(&mut self, at: At, detail: &Detail) -> Flow {
        let (Op::Load(access) | Op::Store(access)) = detail.op else {
            return Ok(());
        };
        self.use_operand(at, detail, 0, Usage::Address)?;
        let is_write = matches!(detail.op, Op::Store(_));
        let request = Request {
            at,
            detail,
            access,
            is_write,
        };
        let is_unusual = access.order != Order::Plain
            || detail.strength.is_some()
            || is_write && self.warp(at).undefined.lanes(detail.args[1]) & at.lanes != 0;
        let rest = if is_unusual {
            at.lanes
        } else {
            self.access_together(&request)
        };
        if rest == 0 {
            Ok(())
        } else {
            self.access_each(request.only(rest))
        }
    }

    /// Gives the lanes that are left.
    #[inline(always)]
    fn access_together(&mut self, request: &Request) -> u32 {
        match request.access.space {
            Some(Space::Shared) => widest(
                #[inline(always)]
                |simd| {
                    self.access_shared(simd, *request)
                        .map_or(request.at.lanes, |()| 0)
                },
            ),
            Some(Space::Local) => widest(
                #[inline(always)]
                |simd| {
                    self.access_local(simd, *request)
                        .map_or(request.at.lanes, |()| 0)
                },
            ),
            _ => widest(
                #[inline(always)]
                |simd| self.access_global(simd, *request),
            ),
        }
    }

    #[inline(never)]
    fn access_each(&mut self, request: Request) -> Flow {
        let Request {
            at, detail, access, ..
        } = request;
        if access.order != Order::Plain {
            self.charge_lanes(at, cost::STRONG_ACCESS_LANE);
        }
        for lane in each(at.lanes) {
            let actor = self.actor(at, lane, detail);
            let address = self.warp(at).get(detail.args[0], lane);
            // The high word of an on-chip address is not computed.
            let address = access
                .space
                .filter(|space| matches!(space, Space::Shared | Space::Local))
                .map_or(address, |space| space.window() | address & mask(32));
            let place = self.locate(actor, address, access.bytes.into(), access.align.into())?;
            if let Some(&value) = detail.args.get(1) {
                self.publish(actor.at, place, detail.op);
                self.write(actor, place, self.content(at, value, lane))?;
            } else {
                self.observe(actor.at, place, detail.op);
                let content = self.read(actor, place);
                self.set_content(at, detail.results[0], lane, content);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn stamp(&self, request: Request) -> Stamp {
        Stamp::new(self.event(request.at), request.detail.inst)
    }
}
