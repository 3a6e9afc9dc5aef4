//! A strand's access to its own block's shared memory.

use super::{Request, fits};
use crate::Model;
use crate::block::Warp;
use crate::execution::{At, Execution};
use crate::lanes::{Lanes, each, first};
use crate::memory::gather::{LINE, gather, line, scatter, write_line};
use crate::memory::shared::Shared;
use crate::memory::{Content, write_le};
use crate::monitors::journal::{Entry, Offsets};
use crate::monitors::shadow::Stamp;
use crate::simd::Simd;
use crate::undefined::Word;
use std::ops::Range;
use syncwise_ir::{Access, ObjectId};

impl Shared {
    /// The words that these lanes read, if all are defined and in bounds, and lie in one line.
    #[inline(always)]
    pub fn read_from_line(
        &self,
        simd: Simd,
        offsets: &Lanes,
        lanes: u32,
        bounds: Range<u32>,
    ) -> Option<Lanes> {
        const WORD_IN_LINE: u32 = LINE as u32 - 4;
        let number = offsets.0[first(lanes)] / LINE as u32;
        let start = number * LINE as u32;
        let (states, data) = (line(&self.states, number)?, line(&self.data, number)?);
        let indices = Lanes::new(|lane| offsets.0[lane] / 4);
        let states = simd.permute(&states, &indices);
        let problems = Lanes::new(|lane| states.0[lane] | offsets.0[lane] & !WORD_IN_LINE ^ start);
        let is_in_bounds = start >= bounds.start && start + LINE as u32 <= bounds.end
            || fits(simd, offsets, lanes, bounds, Access::plain(None, 4));
        (is_in_bounds && simd.nonzero(&problems) & lanes == 0)
            .then_some(simd.permute(&data, &indices))
    }

    /// Lane 0's offset, if these lanes use consecutive words within what has been touched before.
    #[inline(always)]
    pub fn start_of_words(
        &self,
        simd: Simd,
        offsets: &Lanes,
        lanes: u32,
        bounds: Range<u32>,
    ) -> Option<u32> {
        let start = simd.start_of_steps(offsets, lanes, 4)?;
        let end = start.checked_add(4 * (32 - lanes.leading_zeros()))?;
        let fits = offsets.0[first(lanes)] >= bounds.start && end <= bounds.end.min(self.extent);
        (fits && start.is_multiple_of(4)).then_some(start)
    }

    /// 32 consecutive words, if those of these lanes are defined.
    #[inline(always)]
    pub fn read_words(&self, simd: Simd, start: u32, lanes: u32) -> Option<Lanes> {
        let states = Lanes::from_bytes(self.states.get(start as usize..)?.first_chunk()?);
        let data = Lanes::from_bytes(self.data.get(start as usize..)?.first_chunk()?);
        (simd.nonzero(&states) & lanes == 0).then_some(data)
    }

    #[inline(always)]
    pub fn write_words(&mut self, start: u32, words: &Lanes, active: &Lanes) {
        let data = write_line(&mut self.data, start, words, active);
        let states = write_line(&mut self.states, start, &Lanes::default(), active);
        data.and(states).expect("shared memory is padded by a line");
    }

    /// Marks what the lanes of a load have read.
    #[inline(never)]
    fn mark_undefined(&self, load: Request, offsets: &Lanes, warp: &mut Warp) {
        for lane in each(load.at.lanes) {
            let undefined =
                self.undefined(offsets.0[lane], load.access.bytes.into(), load.detail.inst);
            if let Some((bits, origin)) = undefined {
                warp.undefined
                    .mark(load.detail.results[0], lane, bits, origin);
            }
        }
    }

    /// Marks what the lanes of a store have written.
    #[inline(never)]
    fn store_undefined(&mut self, store: Request, offsets: &Lanes, warp: &Warp) {
        for lane in each(store.at.lanes) {
            let undefined = warp.undefined.get(store.detail.args[1], lane);
            self.set_undefined(offsets.0[lane], store.access.bytes.into(), undefined);
        }
    }

    /// Reads or writes whole cells until a lane meets another thread's stamp, and gives the lanes that are left.
    #[inline(always)]
    fn enter_private(&mut self, stamp: Stamp, offsets: &Lanes, written: Option<&Lanes>) -> u32 {
        let (since, lanes) = (self.shadow.since, stamp.event.lanes);
        for lane in each(lanes) {
            let offset = offsets.0[lane] as usize;
            let (cell, _) = self.shadow.cell(offset / 4);
            if !cell.enter_private(stamp.by(lane), since, written.is_some()) {
                return lanes >> lane << lane;
            }
            if let Some(words) = written {
                write_le(&mut self.data[offset..offset + 4], words.0[lane].into());
                write_le(&mut self.states[offset..offset + 4], 0);
            }
        }
        0
    }
}

impl Execution<'_> {
    #[inline(always)]
    pub(super) fn access_shared(&mut self, simd: Simd, request: Request) -> Option<()> {
        let Request {
            at,
            detail,
            access,
            is_write,
        } = request;
        let offsets = *self.warp(at).word(detail.args[0]);
        let bounds = detail.bounds.with(self.launch.dynamic_shared);
        self.make_room_in_shared(simd, request, &offsets, bounds)?;
        let block = &mut self.blocks[at.block];
        let (shared, warp) = (&block.shared, &mut block.warps[at.warp]);
        let mut object = detail.object;
        if !is_write {
            let [low, high] = gather(simd, &shared.states, &offsets, at.lanes, access.bytes);
            let spoiled = simd.nonzero(&Lanes::new(|lane| low.0[lane] | high.0[lane])) & at.lanes;
            request.put_loaded(
                warp,
                &gather(simd, &shared.data, &offsets, at.lanes, access.bytes),
            );
            if spoiled != 0 {
                if let Some(origin) = shared.common_origin(detail.inst) {
                    for (reg, bits) in detail.results[0].into_iter().zip([low, high]) {
                        warp.undefined
                            .mark_lanes(simd, reg, spoiled, &Word::new(bits, origin));
                    }
                } else {
                    shared.mark_undefined(request.only(spoiled), &offsets, warp);
                }
                object = None;
            }
        }
        self.progress += u64::from(is_write);
        if self.watch_shared(simd, request, &offsets, object) && is_write {
            let (block, zeros) = (&mut self.blocks[at.block], &Lanes::default());
            let (shared, warp) = (&mut block.shared, &block.warps[at.warp]);
            scatter(
                simd,
                &mut shared.data,
                &offsets,
                at.lanes,
                access.bytes,
                request.value(warp),
            );
            scatter(
                simd,
                &mut shared.states,
                &offsets,
                at.lanes,
                access.bytes,
                [zeros; 2],
            );
        }
        let block = &mut self.blocks[at.block];
        let warp = &block.warps[at.warp];
        if is_write && warp.undefined.lanes(detail.args[1]) & at.lanes != 0 {
            block.shared.store_undefined(request, &offsets, warp);
        }
        Some(())
    }

    /// Says whether the cells were spared. If not, a write has been made too.
    #[inline(always)]
    pub(super) fn watch_shared(
        &mut self,
        simd: Simd,
        request: Request,
        offsets: &Lanes,
        object: Option<ObjectId>,
    ) -> bool {
        let Request {
            at,
            detail,
            access,
            is_write,
        } = request;
        if detail.is_quiet && self.is_in_step(at) {
            return true;
        }
        let (stamp, bytes) = (self.stamp(request), access.bytes);
        let entry = Entry {
            stamp,
            object,
            bytes,
            is_write,
        };
        let pattern = match simd.start_of_steps(offsets, at.lanes, bytes.into()) {
            Some(start) => Offsets::Consecutive(start),
            None => Offsets::Any(offsets),
        };
        let block = &mut self.blocks[at.block];
        let synced = block.warps[at.warp].last_sync(stamp.event.agent);
        let is_admitted = block
            .shared
            .admit(simd, entry, pattern, synced, block.warps.len() == 1);
        if !is_admitted {
            self.watch_cells(request, offsets);
        }
        is_admitted
    }

    /// Whether all threads of the block have always left the same barrier together.
    #[inline(always)]
    pub fn is_in_step(&self, at: At) -> bool {
        self.options.model == Model::Volta && !self.blocks[at.block].has_diverged
    }

    /// Fails unless all lanes are in bounds.
    #[inline(always)]
    pub(super) fn make_room_in_shared(
        &mut self,
        simd: Simd,
        request: Request,
        offsets: &Lanes,
        bounds: Range<u32>,
    ) -> Option<()> {
        let Request { at, access, .. } = request;
        let shared = &mut self.blocks[at.block].shared;
        if fits(
            simd,
            offsets,
            at.lanes,
            bounds.start..bounds.end.min(shared.extent),
            access,
        ) {
            return Some(());
        }
        fits(simd, offsets, at.lanes, bounds, access).then_some(())?;
        let (active, mut last) = (Lanes::of_mask(at.lanes), 0);
        for lane in 0..32 {
            last = last.max(offsets.0[lane] & active.0[lane]);
        }
        shared.grow(last + u32::from(access.bytes));
        self.monitors.coverage.touch_shared(shared.extent);
        Some(())
    }

    /// Enters each lane's access in the cells. A write lands right after, so that the next lane's conflict sees it.
    #[inline(never)]
    fn watch_cells(&mut self, request: Request, offsets: &Lanes) {
        let Request {
            at,
            detail,
            access,
            is_write,
        } = request;
        let stamp = self.stamp(request);
        let block = &mut self.blocks[at.block];
        let (shared, warp) = (&mut block.shared, &block.warps[at.warp]);
        let rest = match (access.bytes, shared.shadow.grain) {
            (4, 2) => {
                shared.enter_private(stamp, offsets, is_write.then(|| request.value(warp)[0]))
            }
            _ => at.lanes,
        };
        if rest == 0 {
            return;
        }
        let bytes = u32::from(access.bytes);
        self.visit_cells(request.only(rest), offsets, |shared, warp, lane| {
            let content = || Content::of(warp.get(detail.args[1], lane));
            is_write && shared.poke(offsets.0[lane], bytes, content())
        });
    }
}
