//! Loads and stores of a whole strand at once. Anything unusual falls back to one lane at a time.

mod atomic;
mod cells;
mod global;
mod local;
mod shared;
mod tiles;

pub(crate) use tiles::ROW_BYTES;

use crate::block::Warp;
use crate::compile::Detail;
use crate::cost;
use crate::device::{PAGE, Page};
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

/// The offsets that one lane touches in a page, if they are aligned, in bounds, and hold nothing opaque.
#[inline(always)]
fn plain_range(page: &Page, address: u64, access: Access) -> Option<Range<u32>> {
    let start = (address % PAGE) as u32;
    let end = start + u32::from(access.bytes);
    let is_plain =
        start & alignment_bits(access) == 0 && end <= page.length && page.opaque.is_empty();
    is_plain.then_some(start..end)
}

/// Whether an access is aligned and in bounds in all these lanes.
#[inline(always)]
fn fits(simd: Simd, offsets: &Lanes, lanes: u32, bounds: Range<u32>, access: Access) -> bool {
    misfits(simd, offsets, bounds, access) & lanes == 0
}

/// The lanes in which an access is misaligned or out of bounds.
#[inline(always)]
fn misfits(simd: Simd, offsets: &Lanes, bounds: Range<u32>, access: Access) -> u32 {
    let Some(room) = bounds
        .end
        .checked_sub(bounds.start + u32::from(access.bytes))
    else {
        return u32::MAX;
    };
    let low_bits = alignment_bits(access);
    let misfits = Lanes::new(|lane| {
        let offset = offsets.0[lane];
        offset & low_bits | offset.wrapping_sub(bounds.start).saturating_sub(room)
    });
    simd.nonzero(&misfits)
}

impl Execution<'_> {
    #[inline(always)]
    pub fn load_or_store(&mut self, at: At, detail: &Detail) -> Flow {
        let (Op::Load(access) | Op::Store(access)) = &detail.op else {
            return Ok(());
        };
        self.use_operand(at, detail, 0, Usage::Address)?;
        let (At { block, warp, lanes }, is_write) = (at, matches!(detail.op, Op::Store(_)));
        // Made where it is used, since copying it just after its fields were written would stall the processor.
        let request = move |lanes| Request {
            at: At { block, warp, lanes },
            detail,
            access: *access,
            is_write,
        };
        let is_shared = access.space == Some(Space::Shared);
        let is_on_chip = is_shared || access.space == Some(Space::Local);
        let is_unusual = access.order != Order::Plain
            || detail.strength.is_some()
            || is_write
                && !is_on_chip
                && self.warp(at).undefined.lanes(detail.args[1]) & lanes != 0;
        let rest = match access.space {
            _ if is_unusual => lanes,
            Some(Space::Shared) => widest(
                #[inline(always)]
                |simd| {
                    self.access_shared(simd, request(lanes))
                        .map_or(lanes, |()| 0)
                },
            ),
            Some(Space::Local) => widest(
                #[inline(always)]
                |simd| {
                    self.access_local(simd, request(lanes))
                        .map_or(lanes, |()| 0)
                },
            ),
            _ => widest(
                #[inline(always)]
                |simd| self.access_global(simd, request(lanes)),
            ),
        };
        if rest == 0 || is_shared && self.access_cells(request(rest))? {
            Ok(())
        } else {
            self.access_each(request(rest))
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
