//! A strand's access to its own block's shared memory, where each lane must be entered in the shadow cells: atomics,
//! volatile accesses, those that may race, and those that leave their array.

use super::{Request, misfits};
use crate::block::Warp;
use crate::compile::Detail;
use crate::cost;
use crate::execution::{At, Execution, Flow};
use crate::lanes::{Lanes, each, first};
use crate::memory::Place;
use crate::memory::shared::Shared;
use crate::monitors::order::{Viewpoint, distance};
use crate::monitors::shadow::{Conflict, Visitor};
use crate::simd::widest;
use syncwise_ir::{Access, AtomicOp, Op, Order, Space, Ty};

impl Execution<'_> {
    /// A load or a store. Says whether it was made.
    #[inline(never)]
    pub(super) fn access_cells(&mut self, request: Request) -> Flow<bool> {
        let Some(offsets) = self.prepare_lanes(request)? else {
            return Ok(false);
        };
        let Request {
            at,
            detail,
            access,
            is_write,
        } = request;
        if access.order != Order::Plain {
            self.charge_lanes(at, cost::STRONG_ACCESS_LANE);
        }
        self.prepare_cells(request);
        let bytes = u32::from(access.bytes);
        let changes = self.visit_cells(request, &offsets, |shared, warp, lane| {
            if is_write {
                return shared.poke(offsets.0[lane], bytes, warp.content(detail.args[1], lane));
            }
            let content = shared.peek(offsets.0[lane], bytes, detail.inst);
            warp.set_content(detail.results[0], lane, content);
            false
        });
        self.progress += changes;
        Ok(true)
    }

    /// An atomic. Says whether it was made.
    pub fn update_cells(
        &mut self,
        at: At,
        detail: &Detail,
        access: Access,
        op: AtomicOp,
        ty: Ty,
    ) -> Flow<bool> {
        let warp = self.warp(at);
        let is_shared = |lane| Space::of(warp.get(detail.args[0], lane)) == Space::Shared;
        if !each(at.lanes).all(is_shared) || warp.undefined.lanes(detail.args[0]) & at.lanes != 0 {
            return Ok(false);
        }
        let request = Request {
            at,
            detail,
            access,
            is_write: true,
        };
        let Some(offsets) = self.prepare_lanes(request)? else {
            return Ok(false);
        };
        self.charge_lanes(at, cost::ATOMIC_LANE);
        let bytes = u32::from(access.bytes);
        let update = |shared: &mut Shared, warp: &mut Warp, lane: usize| {
            let old = shared.peek(offsets.0[lane], bytes, detail.inst);
            let new = warp.update(detail, lane, (op, ty), false, old);
            shared.poke(offsets.0[lane], bytes, new)
        };
        let array = self.bounds(Space::Shared, detail.object);
        let is_inside = |lane: usize| array.contains(&offsets.0[lane]);
        if detail.is_quiet && self.is_in_step(at) && each(at.lanes).all(is_inside) {
            let block = &mut self.blocks[at.block];
            for lane in each(at.lanes) {
                self.progress +=
                    u64::from(update(&mut block.shared, &mut block.warps[at.warp], lane));
            }
        } else {
            self.prepare_cells(request);
            self.progress += self.visit_cells(request, &offsets, update);
        }
        Ok(true)
    }

    /// Checks the bounds, and passes on what a strong access releases or acquires. Gives the offsets, unless each lane
    /// must go by itself.
    fn prepare_lanes(&mut self, request: Request) -> Flow<Option<Lanes>> {
        let Request {
            at,
            detail,
            access,
            is_write,
        } = request;
        // Each lane's release takes a tick of the clock.
        if detail
            .op
            .effects()
            .orders
            .is_some_and(|ordering| ordering.releases)
        {
            return Ok(None);
        }
        let offsets = *self.warp(at).word(detail.args[0]);
        let (whole, array) = (
            self.bounds(Space::Shared, None),
            self.bounds(Space::Shared, detail.object),
        );
        let Some(strays) = widest(
            #[inline(always)]
            |simd| {
                self.make_room_in_shared(simd, request, &offsets, whole)?;
                Some(misfits(simd, &offsets, array, access) & at.lanes)
            },
        ) else {
            return Ok(None);
        };
        if strays != 0 {
            // All lanes would report the same fault.
            let address = Space::Shared.window() | u64::from(offsets.0[first(strays)]);
            let actor = self.actor(at, first(strays), detail);
            self.locate(actor, address, access.bytes.into(), access.align.into())?;
        }
        if self.exe.facts.can_publish && detail.op.is_strong() {
            let observes = !matches!(detail.op, Op::Store(_)) && !access.is_reduction;
            for lane in each(at.lanes) {
                let (at, place) = (at.only(1 << lane), request.shared_place(&offsets, lane));
                if observes {
                    self.observe(at, place, detail.op);
                }
                if is_write {
                    self.publish(at, place, detail.op);
                }
            }
        }
        Ok(Some(offsets))
    }

    fn prepare_cells(&mut self, request: Request) {
        let shared = &mut self.blocks[request.at.block].shared;
        if shared.is_watched {
            shared.prepare_cells(request.detail.object, request.is_write);
        }
    }

    /// Lets each lane in turn make its access, which says whether it changed memory, and enters it in the cells.
    /// Gives the number of changes.
    #[inline(always)]
    pub(super) fn visit_cells(
        &mut self,
        request: Request,
        offsets: &Lanes,
        mut make: impl FnMut(&mut Shared, &mut Warp, usize) -> bool,
    ) -> u64 {
        let Request {
            at,
            detail,
            access,
            is_write,
        } = request;
        let (stamp, cluster_size) = (self.stamp(request), self.cluster_size() as u32);
        let block = &mut self.blocks[at.block];
        let (shared, warp) = (&mut block.shared, &mut block.warps[at.warp]);
        let mut changes = 0u32;
        for lane in each(at.lanes) {
            changes |= u32::from(make(shared, warp, lane)) << lane;
        }
        let visitor = Visitor {
            viewpoint: Viewpoint {
                agent: stamp.event.agent,
                floor: block.floor,
                block_view: &block.view,
                views: &warp.views,
            },
            stamp,
            since: shared.shadow.since,
            is_write,
        };
        let distance = |other| distance([other, stamp.event.agent.block()], cluster_size);
        let mut conflicts: Vec<(usize, Conflict)> = Vec::new();
        for lane in each(if shared.is_watched { at.lanes } else { 0 }) {
            for index in shared.shadow.cells(offsets.0[lane], access.bytes.into()) {
                let ((cell, overflow), number) = (shared.shadow.cell(index), index as u64);
                let found = |conflict| conflicts.push((lane, conflict));
                match detail.strength {
                    None => visitor.visit(lane, number, cell, overflow, found),
                    Some(strength) => visitor.visit_strong(
                        (lane, strength),
                        (number, cell),
                        overflow,
                        distance,
                        found,
                    ),
                }
            }
        }
        for (lane, conflict) in conflicts {
            let keeps_value = is_write.then_some(changes >> lane & 1 == 0);
            let place = request.shared_place(offsets, lane);
            self.race(self.actor(at, lane, detail), place, keeps_value, conflict);
        }
        changes.count_ones().into()
    }
}

impl Request<'_> {
    fn shared_place(&self, offsets: &Lanes, lane: usize) -> Place {
        Place::Shared {
            block: self.at.block,
            offset: offsets.0[lane],
            bytes: self.access.bytes.into(),
        }
    }
}
