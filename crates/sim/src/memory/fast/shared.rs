//! A strand's access to its own block's shared memory.

use super::{Request, fits, misfits};
use crate::execution::Execution;
use crate::lanes::{Lanes, each, first};
use crate::memory::gather::{LINE, gather, line, scatter, write_line};
use crate::memory::shared::Shared;
use crate::memory::{Place, read_le, write_le};
use crate::monitors::journal::Entry;
use crate::monitors::order::Viewpoint;
use crate::monitors::shadow::{Conflict, Visitor};
use crate::simd::Simd;
use std::ops::Range;
use syncwise_ir::Access;

impl Shared {
    /// The words that these lanes read, if all are defined and lie in one line.
    #[inline(always)]
    pub fn read_from_line(
        &self,
        simd: Simd,
        offsets: &Lanes,
        lanes: u32,
        bounds: Range<u32>,
        access: Access,
    ) -> Option<Lanes> {
        let number = offsets.0[first(lanes)] / LINE as u32;
        let indices = Lanes::new(|lane| offsets.0[lane] / 4);
        let misfits = misfits(offsets, bounds.start..bounds.end.min(self.extent), access)?;
        let states = simd.permute(&line(&self.states, number)?, &indices);
        let strays = Lanes::new(|lane| (offsets.0[lane] / LINE as u32) ^ number);
        let problems = Lanes::new(|lane| misfits.0[lane] | states.0[lane] | strays.0[lane]);
        if simd.nonzero(&problems) & lanes != 0 {
            return None;
        }
        Some(simd.permute(&line(&self.data, number)?, &indices))
    }

    /// Lane 0's offset, if these lanes write consecutive words of what has been touched before.
    #[inline(always)]
    pub fn start_of_words(
        &self,
        simd: Simd,
        offsets: &Lanes,
        lanes: u32,
        bounds: Range<u32>,
        access: Access,
    ) -> Option<u32> {
        if fits(
            simd,
            offsets,
            lanes,
            bounds.start..bounds.end.min(self.extent),
            access,
        ) {
            simd.start_of_steps(offsets, lanes, 4)
        } else {
            None
        }
    }

    #[inline(always)]
    pub fn write_words(&mut self, start: u32, words: &Lanes, active: &Lanes) {
        let data = write_line(&mut self.data, start, words, active);
        let states = write_line(&mut self.states, start, &Lanes::default(), active);
        data.and(states).expect("shared memory is padded by a line");
    }

    /// Reads or writes whole cells until a lane meets another thread's stamp, and gives the lanes that are left.
    #[inline(always)]
    fn enter_private(&mut self, entry: &Entry, written: Option<&Lanes>) -> u32 {
        let (since, lanes) = (self.shadow.since, entry.stamp.event.lanes);
        for lane in each(lanes) {
            let offset = entry.offsets.0[lane] as usize;
            let (cell, _) = self.shadow.cell(offset / 4);
            if !cell.enter_private(entry.stamp.by(lane), since, written.is_some()) {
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
        self.make_room_in_shared(simd, request, &offsets)?;
        let block = &mut self.blocks[at.block];
        let (shared, warp) = (&mut block.shared, &mut block.warps[at.warp]);
        if !is_write {
            let [low, high] = gather(simd, &shared.states, &offsets, at.lanes, access.bytes);
            if simd.nonzero(&Lanes::new(|lane| low.0[lane] | high.0[lane])) & at.lanes != 0 {
                return None;
            }
            request.put_loaded(
                warp,
                &gather(simd, &shared.data, &offsets, at.lanes, access.bytes),
            );
        }
        self.progress += u64::from(is_write);
        if self.watch_shared(simd, request, &offsets) && is_write {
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
        Some(())
    }

    /// Says whether the journal took the access. If not, a write has been made too.
    #[inline(always)]
    pub(super) fn watch_shared(&mut self, simd: Simd, request: Request, offsets: &Lanes) -> bool {
        let Request {
            at,
            detail,
            access,
            is_write,
        } = request;
        let entry = Entry::new(
            offsets,
            self.stamp(request),
            detail.object,
            access.bytes,
            is_write,
        );
        let block = &mut self.blocks[at.block];
        let synced = || block.warps[at.warp].last_sync(entry.stamp.event.agent);
        let is_admitted = block
            .shared
            .admit(simd, &entry, synced, block.warps.len() == 1);
        if !is_admitted {
            self.watch_cells(request, &entry);
        }
        is_admitted
    }

    /// Fails unless all lanes are in bounds.
    #[inline(always)]
    fn make_room_in_shared(&mut self, simd: Simd, request: Request, offsets: &Lanes) -> Option<()> {
        let Request {
            at, detail, access, ..
        } = request;
        let bounds = detail.bounds.with(self.launch.dynamic_shared);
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
    fn watch_cells(&mut self, request: Request, entry: &Entry) {
        let Request {
            at,
            detail,
            access,
            is_write,
        } = request;
        let block = &mut self.blocks[at.block];
        let (shared, warp) = (&mut block.shared, &block.warps[at.warp]);
        let rest = match (access.bytes, shared.shadow.grain) {
            (4, 2) => shared.enter_private(entry, is_write.then(|| request.value(warp)[0])),
            _ => at.lanes,
        };
        let visitor = Visitor {
            viewpoint: Viewpoint {
                agent: entry.stamp.event.agent,
                floor: block.floor,
                block_view: &block.view,
                views: &warp.views,
            },
            stamp: entry.stamp,
            since: shared.shadow.since,
            is_write,
        };
        let (offsets, bytes) = (&entry.offsets, u32::from(access.bytes));
        let mut conflicts: Vec<(usize, Conflict, u64)> = Vec::new();
        for lane in each(rest) {
            let range = offsets.0[lane] as usize..(offsets.0[lane] + bytes) as usize;
            for index in shared.shadow.cells(offsets.0[lane], bytes) {
                let (cell, overflow) = shared.shadow.cell(index);
                visitor.visit(lane, index as u64, cell, overflow, |conflict| {
                    conflicts.push((lane, conflict, read_le(&shared.data[range.clone()])))
                });
            }
            if is_write {
                write_le(
                    &mut shared.data[range.clone()],
                    warp.get(detail.args[1], lane),
                );
                write_le(&mut shared.states[range], 0);
            }
        }
        for (lane, conflict, before) in conflicts {
            let place = Place::Shared {
                block: at.block,
                offset: offsets.0[lane],
                bytes,
            };
            self.report_conflict(request, lane, place, conflict, before);
        }
    }

    /// `before` is what the place held.
    pub(super) fn report_conflict(
        &mut self,
        request: Request,
        lane: usize,
        place: Place,
        conflict: Conflict,
        before: u64,
    ) {
        let Request {
            at,
            detail,
            is_write,
            ..
        } = request;
        let keeps_value = is_write.then(|| self.warp(at).get(detail.args[1], lane) == before);
        self.race(self.actor(at, lane, detail), place, keeps_value, conflict);
    }
}
