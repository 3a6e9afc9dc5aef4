//! A strand's access to global, constant or parameter memory, a page at a time.

use super::{Request, fits, plain_range};
use crate::device::PAGE;
use crate::execution::Execution;
use crate::lanes::{Lanes, each, first};
use crate::memory::gather::{gather, scatter};
use crate::memory::{Place, read_le, write_le};
use crate::monitors::footprint::Toucher;
use crate::monitors::shadow::{Conflict, Visitor};
use crate::monitors::span::Span;
use crate::simd::Simd;
use std::ops::Range;
use syncwise_ir::mask;

/// A read with fewer lanes than this in each page is quicker lane by lane.
const MIN_LANES_IN_PAGE: u32 = 8;

impl Execution<'_> {
    /// Gives the lanes that are left.
    #[inline(always)]
    pub(super) fn access_global(&mut self, simd: Simd, request: Request) -> u32 {
        let (at, address) = (request.at, request.detail.args[0]);
        self.warp_mut(at).fences.has_written |= request.is_write;
        let (mut rest, mut may_read_each) = (at.lanes, !request.is_write);
        while rest != 0 {
            let warp = self.warp(at);
            let (low, high) = (
                &warp.regs[address[0] as usize],
                &warp.regs[address[1] as usize],
            );
            let page = warp.get(address, first(rest)) / PAGE * PAGE;
            let (offsets, elsewhere) = (
                simd.flip(low, page as u32),
                simd.flip(high, (page >> 32) as u32),
            );
            let strays =
                Lanes::new(|lane| offsets.0[lane] & !(PAGE as u32 - 1) | elsewhere.0[lane]);
            let lanes = rest & !simd.nonzero(&strays);
            if may_read_each && lanes != rest && lanes.count_ones() < MIN_LANES_IN_PAGE {
                (rest, may_read_each) = (self.read_unwatched(request.only(rest)), false);
            } else if self
                .access_page(simd, request.only(lanes), page, &offsets)
                .is_some()
            {
                rest &= !lanes;
            } else {
                break;
            }
        }
        rest
    }

    /// Reads lane by lane until one needs more than its value, and gives the lanes that are left.
    #[inline(never)]
    fn read_unwatched(&mut self, request: Request) -> u32 {
        let Request {
            at, detail, access, ..
        } = request;
        let warp = &mut self.blocks[at.block].warps[at.warp];
        let (address, result, mut rest) = (detail.args[0], detail.results[0], at.lanes);
        while rest != 0 {
            let (address, lane) = (warp.get(address, first(rest)), first(rest));
            let start = (address % PAGE) as usize;
            if let Some(number) = self.monitors.global.open.find(address)
                && start.is_multiple_of(access.bytes.max(access.align).into())
            {
                let bytes = &self.device.pages[number].data[start..start + 8];
                warp.put(result, lane, read_le(bytes) & mask(8 * access.bytes));
                rest &= rest - 1;
                continue;
            }
            let Some(number) = self.device.page(address) else {
                break;
            };
            let page = &mut *self.device.pages[number];
            let slot = self.monitors.global.slot(page);
            let shadow = &mut self.monitors.global.pages[slot];
            let Some(Range { start, end }) =
                plain_range(page, address, access).filter(|_| shadow.spares_reads())
            else {
                break;
            };
            match &mut shadow.footprint {
                Some(footprint) => footprint
                    .of(Toucher::weak(detail.inst, warp.phase, false))
                    .add(start..end),
                None => self.monitors.global.open.add(page, number),
            }
            warp.put(
                result,
                lane,
                read_le(&page.data[start as usize..end as usize]),
            );
            rest &= rest - 1;
        }
        warp.undefined.define(result, at.lanes & !rest);
        rest
    }

    #[inline(always)]
    fn access_page(
        &mut self,
        simd: Simd,
        request: Request,
        address: u64,
        offsets: &Lanes,
    ) -> Option<()> {
        let Request {
            at,
            detail,
            access,
            is_write,
        } = request;
        if !is_write && let Some(number) = self.monitors.global.open.find(address) {
            fits(simd, offsets, at.lanes, 0..PAGE as u32, access).then_some(())?;
            let words = gather(
                simd,
                &self.device.pages[number].data,
                offsets,
                at.lanes,
                access.bytes,
            );
            request.put_loaded(self.warp_mut(at), &words);
            return Some(());
        }
        let (number, stamp) = (self.device.page(address)?, self.stamp(request));
        let page = &mut *self.device.pages[number];
        let slot = self.monitors.global.slot(page);
        let shadow = &mut self.monitors.global.pages[slot];
        let is_plain = page.opaque.is_empty() && shadow.expects(is_write, false);
        if !is_plain || !fits(simd, offsets, at.lanes, 0..page.length, access) {
            return None;
        }
        let warp = &mut self.blocks[at.block].warps[at.warp];
        if let Some(footprint) = &mut shadow.footprint {
            let bytes = footprint.of(Toucher::weak(detail.inst, warp.phase, is_write));
            bytes.add_lanes(simd, offsets, at.lanes, access.bytes.into());
        }
        if !is_write {
            request.put_loaded(
                warp,
                &gather(simd, &page.data, offsets, at.lanes, access.bytes),
            );
        }
        self.progress += u64::from(is_write);
        if !is_write && shadow.spares_reads() && shadow.footprint.is_none() {
            self.monitors.global.open.add(page, number);
            return Some(());
        }
        let needs_cells = shadow.is_watched()
            && match Span::new(simd, stamp, offsets, access.bytes, is_write) {
                Some(span) => !shadow.enter_span(span),
                None => true,
            };
        if needs_cells {
            self.watch_page(request, number, offsets);
        } else if is_write {
            scatter(
                simd,
                &mut page.data,
                offsets,
                at.lanes,
                access.bytes,
                request.value(warp),
            );
        }
        Some(())
    }

    /// Enters each lane's access in the cells. A write lands right after, so that the next lane's conflict sees it.
    #[inline(never)]
    fn watch_page(&mut self, request: Request, number: usize, offsets: &Lanes) {
        let Request {
            at,
            detail,
            access,
            is_write,
        } = request;
        let (block, grain) = (&self.blocks[at.block], self.monitors.global.grain);
        let visitor = Visitor {
            viewpoint: block.viewpoint(at.warp),
            stamp: self.stamp(request),
            since: 1,
            is_write,
        };
        let page = &mut *self.device.pages[number];
        let (cells, overflow) = self.monitors.global.cells(page.shadow as usize);
        let mut conflicts: Vec<(usize, Conflict, u64)> = Vec::new();
        for lane in each(at.lanes) {
            let start = offsets.0[lane] as usize;
            let range = start..start + usize::from(access.bytes);
            let touched = range.start >> grain..((range.end - 1) >> grain) + 1;
            for (index, cell) in touched.clone().zip(&mut cells[touched]) {
                let cell_number = (page.address >> grain) + index as u64;
                visitor.visit(lane, cell_number, cell, overflow, |conflict| {
                    conflicts.push((lane, conflict, read_le(&page.data[range.clone()])))
                });
            }
            if is_write {
                write_le(
                    &mut page.data[range],
                    block.warps[at.warp].get(detail.args[1], lane),
                );
            }
        }
        let address = page.address;
        for (lane, conflict, before) in conflicts {
            let place = Place::Global {
                address: address + u64::from(offsets.0[lane]),
                page: number,
                bytes: access.bytes.into(),
            };
            let keeps_value = is_write.then(|| self.warp(at).get(detail.args[1], lane) == before);
            self.race(self.actor(at, lane, detail), place, keeps_value, conflict);
        }
    }
}
