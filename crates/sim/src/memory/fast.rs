//! Loads and stores of a whole strand at once. Anything unusual falls back to one lane at a time.

use super::gather::{gather, window};
use super::shared::Deferred;
use super::{Place, write_le};
use crate::compile::Detail;
use crate::cost;
use crate::device::PAGE;
use crate::execution::{At, Execution, Flow};
use crate::faults::Usage;
use crate::lanes::{Lanes, each, first};
use crate::monitors::order::Viewpoint;
use crate::monitors::shadow::{Conflict, Stamp, Visitor};
use crate::monitors::span::Span;
use syncwise_ir::{Access, Op, Order, Space, mask};

/// The low and high words at each offset.
#[inline(always)]
fn gather_values(bytes: &[u8], offsets: &Lanes, access: Access) -> [Lanes; 2] {
    [
        gather(bytes, offsets),
        if access.bytes == 8 {
            gather(&bytes[4..], offsets)
        } else {
            Lanes::default()
        },
    ]
}

#[inline(always)]
fn largest(words: &Lanes) -> u32 {
    words.0.iter().fold(0, |most, &word| most.max(word))
}

/// The active lanes' distances from `start`, if all are aligned and leave room for the access in `length` bytes.
#[inline(always)]
fn offsets_within(
    addresses: &Lanes,
    active: &Lanes,
    start: u32,
    length: u32,
    access: Access,
) -> Option<(Lanes, u32)> {
    let offsets = Lanes::new(|lane| addresses.0[lane].wrapping_sub(start) & active.0[lane]);
    let (end, misaligned) = (
        largest(&offsets).saturating_add(access.bytes.into()),
        (offsets.any_bits() | start) & (u32::from(access.align) - 1),
    );
    (end <= length && misaligned == 0).then_some((offsets, end))
}

impl Execution<'_> {
    #[inline(always)]
    pub fn load_or_store(&mut self, at: At, active: &Lanes, detail: &Detail) -> Flow {
        match detail.op {
            Op::Store(_) => self.store(at, active, detail),
            _ => self.load(at, active, detail),
        }
    }

    #[inline(always)]
    pub fn load(&mut self, at: At, active: &Lanes, detail: &Detail) -> Flow {
        let Op::Load(access) = detail.op else {
            return Ok(());
        };
        self.use_operand(at, detail, 0, Usage::Address)?;
        let rest = match access.space {
            _ if access.order != Order::Plain || detail.strength.is_some() => at.lanes,
            Some(Space::Shared) => self
                .load_shared(at, active, detail, access)
                .map_or(at.lanes, |()| 0),
            Some(Space::Local) => self
                .access_local(at, active, detail, access, false)
                .map_or(at.lanes, |()| 0),
            _ => self.access_global(at, detail, access, false),
        };
        if rest == 0 {
            Ok(())
        } else {
            self.access_each(at.only(rest), detail, access)
        }
    }

    #[inline(always)]
    pub fn store(&mut self, at: At, active: &Lanes, detail: &Detail) -> Flow {
        let Op::Store(access) = detail.op else {
            return Ok(());
        };
        self.use_operand(at, detail, 0, Usage::Address)?;
        let rest = match access.space {
            _ if access.order != Order::Plain
                || self.warp(at).undefined.lanes(detail.args[1]) & at.lanes != 0 =>
            {
                at.lanes
            }
            Some(Space::Shared) => self
                .store_shared(at, active, detail, access)
                .map_or(at.lanes, |()| 0),
            Some(Space::Local) => self
                .access_local(at, active, detail, access, true)
                .map_or(at.lanes, |()| 0),
            _ => {
                self.warp_mut(at).fences.has_written = true;
                self.access_global(at, detail, access, true)
            }
        };
        if rest == 0 {
            Ok(())
        } else {
            self.access_each(at.only(rest), detail, access)
        }
    }

    #[inline(never)]
    fn access_each(&mut self, at: At, detail: &Detail, access: Access) -> Flow {
        if access.order != Order::Plain {
            self.charge_lanes(at, cost::STRONG_ACCESS_LANE);
        }
        for lane in each(at.lanes) {
            let (actor, address) = (
                self.actor(at, lane, detail),
                self.warp(at).get(detail.args[0], lane),
            );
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
    fn put_loaded(
        &mut self,
        at: At,
        active: &Lanes,
        detail: &Detail,
        access: Access,
        [low, high]: &[Lanes; 2],
    ) {
        let (warp, [to_low, to_high]) = (self.warp_mut(at), detail.results[0]);
        let keep = mask(8 * access.bytes) as u32;
        warp.regs[to_low as usize].blend(&Lanes::new(|lane| low.0[lane] & keep), active);
        if access.bytes == 8 {
            warp.regs[to_high as usize].blend(high, active);
        }
        warp.undefined.define(detail.results[0], at.lanes);
    }

    /// The offsets of a strand's access to its own block's shared memory, if all are in bounds.
    #[inline(always)]
    fn shared_offsets(
        &mut self,
        at: At,
        active: &Lanes,
        detail: &Detail,
        access: Access,
    ) -> Option<Lanes> {
        let bounds = self.bounds(Space::Shared, detail.object);
        let (offsets, end) = offsets_within(
            self.warp(at).word(detail.args[0]),
            active,
            bounds.start,
            bounds.end - bounds.start,
            access,
        )?;
        self.blocks[at.block].shared.grow(bounds.start + end);
        self.monitors.coverage.touch_shared(bounds.start + end);
        Some(Lanes::new(|lane| offsets.0[lane] + bounds.start))
    }

    #[inline(always)]
    fn load_shared(
        &mut self,
        at: At,
        active: &Lanes,
        detail: &Detail,
        access: Access,
    ) -> Option<()> {
        match self.read_window(at, detail, access) {
            Some(words) => {
                let offsets = *self.warp(at).word(detail.args[0]);
                self.note_shared_read(at, detail, &offsets, access);
                self.put_loaded(at, active, detail, access, &[words, Lanes::default()]);
            }
            None => {
                let offsets = self.shared_offsets(at, active, detail, access)?;
                self.is_defined(at, active, &offsets, access)
                    .then_some(())?;
                let words = gather_values(&self.blocks[at.block].shared.data, &offsets, access);
                self.note_shared_read(at, detail, &offsets, access);
                self.put_loaded(at, active, detail, access, &words);
            }
        }
        Some(())
    }

    /// The words that a strand reads, if all are defined and lie just after its first lane's.
    #[inline(always)]
    fn read_window(&self, at: At, detail: &Detail, access: Access) -> Option<Lanes> {
        let (bounds, shared) = (
            self.bounds(Space::Shared, detail.object),
            &self.blocks[at.block].shared,
        );
        let offsets = self.warp(at).word(detail.args[0]);
        let start = offsets.0[first(at.lanes)];
        let room = bounds.end.min(shared.extent).checked_sub(start)?;
        ((access.bytes, access.align) == (4, 4)
            && start >= bounds.start
            && start.is_multiple_of(4))
        .then_some(())?;
        let [data, states] =
            [&shared.data, &shared.states].map(|bytes| bytes.get(start as usize..)?.first_chunk());
        window([data?, states?], offsets, start, room, at.lanes)
    }

    /// Whether all that the lanes read from shared memory has been written.
    #[inline(always)]
    fn is_defined(&self, at: At, active: &Lanes, offsets: &Lanes, access: Access) -> bool {
        let [low, high] = gather_values(&self.blocks[at.block].shared.states, offsets, access);
        let states = Lanes::new(|lane| (low.0[lane] | high.0[lane]) & active.0[lane]);
        states.any_bits() & mask(8 * access.bytes) as u32 == 0
    }

    #[inline(always)]
    fn note_shared_read(&mut self, at: At, detail: &Detail, offsets: &Lanes, access: Access) {
        let stamp = Stamp {
            event: self.event(at),
            site: detail.inst.0,
        };
        let shared = &mut self.blocks[at.block].shared;
        if !shared.is_watched {
            return;
        }
        match detail.object.filter(|&object| shared.can_defer(object)) {
            Some(object) => shared.deferred.push(Deferred {
                offsets: *offsets,
                stamp,
                object,
                bytes: access.bytes,
            }),
            None => self.watch_shared(at, detail, offsets, access, false),
        }
    }

    #[inline(always)]
    fn store_shared(
        &mut self,
        at: At,
        active: &Lanes,
        detail: &Detail,
        access: Access,
    ) -> Option<()> {
        let offsets = self.shared_offsets(at, active, detail, access)?;
        let block = &mut self.blocks[at.block];
        if block.shared.is_watched {
            block.shared.before_write(detail.object);
            self.watch_shared(at, detail, &offsets, access, true);
        } else {
            for lane in each(at.lanes) {
                let range =
                    offsets.0[lane] as usize..offsets.0[lane] as usize + usize::from(access.bytes);
                write_le(
                    &mut block.shared.data[range.clone()],
                    block.warps[at.warp].get(detail.args[1], lane),
                );
                write_le(&mut block.shared.states[range], 0);
            }
        }
        self.progress += 1;
        Some(())
    }

    /// Takes lanes quickly while each has a word to itself.
    #[inline(never)]
    fn watch_shared(
        &mut self,
        at: At,
        detail: &Detail,
        offsets: &Lanes,
        access: Access,
        is_write: bool,
    ) {
        let (stamp, block) = (
            Stamp {
                event: self.event(at),
                site: detail.inst.0,
            },
            &mut self.blocks[at.block],
        );
        let (shared, mut rest) = (&mut block.shared, at.lanes);
        if (access.bytes, shared.shadow.grain) == (4, 2) {
            let written = detail
                .args
                .get(1)
                .map(|&value| block.warps[at.warp].word(value));
            rest = shared.enter_private(offsets, stamp, written);
        }
        if rest != 0 {
            self.watch_contended(at.only(rest), detail, offsets, access, is_write);
        }
    }

    /// Enters each lane's access in the shadow. A write lands right after, so that the next lane's conflict sees it.
    #[inline(never)]
    fn watch_contended(
        &mut self,
        at: At,
        detail: &Detail,
        offsets: &Lanes,
        access: Access,
        is_write: bool,
    ) {
        let (stamp, bytes) = (
            Stamp {
                event: self.event(at),
                site: detail.inst.0,
            },
            u32::from(access.bytes),
        );
        let mut conflicts: Vec<(usize, Conflict, u64)> = Vec::new();
        let block = &mut self.blocks[at.block];
        let (shared, warp) = (&mut block.shared, &block.warps[at.warp]);
        let viewpoint = Viewpoint {
            agent: stamp.event.agent,
            floor: block.floor,
            block_view: &block.view,
            views: &warp.views,
        };
        let visitor = Visitor {
            viewpoint,
            stamp,
            since: shared.shadow.since,
            is_write,
        };
        for lane in each(at.lanes) {
            let range = offsets.0[lane] as usize..(offsets.0[lane] + bytes) as usize;
            for index in shared.shadow.cells(offsets.0[lane], bytes) {
                let (cell, overflow) = shared.shadow.cell(index);
                visitor.visit(lane, index as u64, cell, overflow, |conflict| {
                    conflicts.push((lane, conflict, super::read_le(&shared.data[range.clone()])))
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
            self.race(
                self.actor(at, lane, detail),
                place,
                is_write.then(|| self.warp(at).get(detail.args[1], lane) == before),
                conflict,
            );
        }
    }

    /// Lanes mostly use the same slot of their stacks, which is then one register's worth.
    #[inline(always)]
    fn access_local(
        &mut self,
        at: At,
        active: &Lanes,
        detail: &Detail,
        access: Access,
        is_write: bool,
    ) -> Option<()> {
        let (bounds, warp) = (self.bounds(Space::Local, detail.object), self.warp_mut(at));
        let offset = warp.word(detail.args[0]).shared_by(at.lanes)?;
        let (word, words, shift) = (
            offset as usize / 4,
            usize::from(access.bytes.div_ceil(4)),
            offset % 4 * 8,
        );
        let is_usual = offset >= bounds.start
            && offset.checked_add(access.bytes.into())? <= bounds.end
            && offset % u32::from(access.align) == 0;
        (is_usual
            && warp
                .undefined
                .local
                .iter()
                .skip(word)
                .take(words)
                .all(Option::is_none))
        .then_some(())?;
        if warp.local.len() < word + 2 {
            warp.local.resize(word + 2, Lanes::default());
        }
        if is_write {
            let field =
                Lanes::new(|lane| active.0[lane] & (mask(8 * access.bytes) as u32) << shift);
            for (to, from) in warp.local[word..]
                .iter_mut()
                .zip(detail.args[1])
                .take(words)
            {
                to.blend(
                    &Lanes::new(|lane| warp.regs[from as usize].0[lane] << shift),
                    &field,
                );
            }
        } else {
            let loaded = [
                Lanes::new(|lane| warp.local[word].0[lane] >> shift),
                warp.local[word + 1],
            ];
            self.put_loaded(at, active, detail, access, &loaded);
        }
        Some(())
    }

    /// Takes the lanes a page at a time, and gives those that are left.
    #[inline(always)]
    fn access_global(&mut self, at: At, detail: &Detail, access: Access, is_write: bool) -> u32 {
        let mut rest = at.lanes;
        while rest != 0 {
            let warp = self.warp(at);
            let [low, high] = detail.args[0].map(|reg| &warp.regs[reg as usize]);
            let (address, low) = (warp.get(detail.args[0], first(rest)), *low);
            let (start, top) = ((address / PAGE * PAGE) as u32, (address >> 32) as u32);
            let lanes =
                Lanes::new(|lane| ((low.0[lane] ^ start) / PAGE as u32) | (high.0[lane] ^ top))
                    .mask_where(|difference| difference == 0)
                    & rest;
            let active = Lanes::of_mask(lanes);
            let Some(number) = self.device.page(address) else {
                break;
            };
            let page = &mut *self.device.pages[number];
            let slot = self.monitors.global.slot(page);
            let shadow = &mut self.monitors.global.pages[slot];
            let is_watched = shadow.is_watched();
            let is_plain = page.opaque.is_empty() && !(is_write && shadow.is_read_only());
            let Some((offsets, _)) =
                offsets_within(&low, &active, start, page.length, access).filter(|_| is_plain)
            else {
                break;
            };
            if let Some(footprint) = &mut shadow.footprint {
                for offset in each(lanes).map(|lane| offsets.0[lane]) {
                    footprint.add(offset..offset + u32::from(access.bytes), is_write, false);
                }
            }
            if !is_write {
                let words = gather_values(&page.data, &offsets, access);
                self.put_loaded(at.only(lanes), &active, detail, access, &words);
            }
            let stamp = Stamp {
                event: self.event(at.only(lanes)),
                site: detail.inst.0,
            };
            let span = || Span::new(stamp, &offsets, access.bytes, is_write);
            if !is_watched || self.monitors.global.enter_span(slot, span) {
                if is_write {
                    self.write_page(at.only(lanes), detail, number, &offsets, access);
                }
            } else {
                self.watch_global(
                    at.only(lanes),
                    detail,
                    (address / PAGE * PAGE, number),
                    &offsets,
                    access,
                );
            }
            rest &= !lanes;
        }
        rest
    }

    #[inline(always)]
    fn write_page(
        &mut self,
        at: At,
        detail: &Detail,
        number: usize,
        offsets: &Lanes,
        access: Access,
    ) {
        let (warp, data) = (
            &self.blocks[at.block].warps[at.warp],
            &mut self.device.pages[number].data,
        );
        let (start, bytes) = (offsets.0[0] as usize, usize::from(access.bytes));
        if at.lanes == u32::MAX
            && bytes == 4
            && *offsets == Lanes::new(|lane| (start + 4 * lane) as u32)
        {
            for (to, word) in data[start..start + 128]
                .chunks_exact_mut(4)
                .zip(&warp.word(detail.args[1]).0)
            {
                to.copy_from_slice(&word.to_le_bytes());
            }
        } else {
            for lane in each(at.lanes) {
                write_le(
                    &mut data[offsets.0[lane] as usize..][..bytes],
                    warp.get(detail.args[1], lane),
                );
            }
        }
        self.progress += 1;
    }

    #[inline(never)]
    fn watch_global(
        &mut self,
        at: At,
        detail: &Detail,
        (base, number): (u64, usize),
        offsets: &Lanes,
        access: Access,
    ) {
        let (block, grain, written) = (
            &self.blocks[at.block],
            self.monitors.global.grain,
            detail.args.get(1),
        );
        let visitor = Visitor {
            viewpoint: block.viewpoint(at.warp),
            stamp: Stamp {
                event: self.event(at),
                site: detail.inst.0,
            },
            since: 1,
            is_write: written.is_some(),
        };
        let page = &mut *self.device.pages[number];
        let (cells, overflow) = self.monitors.global.cells(page.shadow as usize);
        let mut conflicts: Vec<(usize, Conflict, u64)> = Vec::new();
        for lane in each(at.lanes) {
            let range =
                offsets.0[lane] as usize..offsets.0[lane] as usize + usize::from(access.bytes);
            let touched = range.start >> grain..=(range.end - 1) >> grain;
            for (index, cell) in touched.clone().zip(&mut cells[touched]) {
                visitor.visit(
                    lane,
                    (base >> grain) + index as u64,
                    cell,
                    overflow,
                    |conflict| {
                        conflicts.push((lane, conflict, super::read_le(&page.data[range.clone()])))
                    },
                );
            }
            if let Some(&value) = written {
                write_le(&mut page.data[range], block.warps[at.warp].get(value, lane));
            }
        }
        self.progress += u64::from(written.is_some());
        for (lane, conflict, before) in conflicts {
            let place = Place::Global {
                address: base + u64::from(offsets.0[lane]),
                page: number,
                bytes: access.bytes.into(),
            };
            self.race(
                self.actor(at, lane, detail),
                place,
                written.map(|&value| self.warp(at).get(value, lane) == before),
                conflict,
            );
        }
    }
}
