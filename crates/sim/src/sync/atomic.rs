//! Atomics and fences. A fence and then a strong write releases; a strong read and then a fence acquires.

use crate::compile::Detail;
use crate::cost;
use crate::execution::{At, Execution, Flow};
use crate::faults::Usage;
use crate::lanes::{each, first};
use crate::memory::{Content, Place};
use crate::monitors::order::{LaneViews, View};
use syncwise_ir::eval::combine;
use syncwise_ir::{Access, AtomicOp, Order, Scope, Ty};

/// Each pair holds what counts within the block, and what counts beyond it.
#[derive(Default)]
pub(crate) struct Fences {
    /// What the lane's last fence released.
    released: [LaneViews; 2],
    /// What its strong reads saw, for the next fence to acquire.
    observed: [LaneViews; 2],
}

impl Fences {
    /// What a relaxed arrival hands on, thanks to an earlier fence.
    pub fn released_widely(&self, lanes: u32) -> View {
        self.released[1].joined(lanes)
    }
}

/// What a strong read of a location learns.
#[derive(Default)]
pub(crate) struct Published {
    for_all: View,
    /// For threads of this block only.
    for_block: (u32, View),
}

impl Execution<'_> {
    fn location(&self, place: Place) -> Option<(u32, u64)> {
        match place {
            Place::Local { .. } => None,
            Place::Shared { block, offset, .. } => Some((self.blocks[block].id, offset.into())),
            Place::Global { address, .. } => Some((0, address)),
        }
    }

    pub fn fence(&mut self, at: At, scope: Scope) {
        let reach = 1 + usize::from(scope > Scope::Block);
        let warp = self.warp_mut(at);
        for observed in &mut warp.fences.observed[..reach] {
            observed
                .split(at.lanes)
                .into_iter()
                .for_each(|(lanes, view)| warp.views.add(lanes, &view));
            observed.set(at.lanes, View::default());
        }
        // Lanes that fence together stay unordered among themselves, so each releases only its own past.
        for lane in each(at.lanes) {
            let view = self.release(at.only(1 << lane));
            self.warp_mut(at).fences.released[..reach]
                .iter_mut()
                .for_each(|released| released.set(1 << lane, view.clone()));
        }
        self.charge_lanes(at, cost::FENCE_LANE);
    }

    /// An update keeps what earlier writers published there. A store replaces it.
    pub fn publish(&mut self, at: At, place: Place, access: Access, is_update: bool) {
        let Some(location) = self
            .location(place)
            .filter(|_| access.order != Order::Plain)
        else {
            return;
        };
        let [mut near, mut far] = [0, 1].map(|reach| {
            self.warp(at).fences.released[reach]
                .of(first(at.lanes))
                .cloned()
                .unwrap_or_default()
        });
        if access.order.releases() {
            near = self.release(at);
            far = near.clone();
        }
        let (block, is_wide) = (self.blocks[at.block].id, access.scope > Scope::Block);
        if near.is_empty() {
            self.monitors
                .published
                .remove(&location)
                .filter(|_| is_update)
                .map(|kept| self.monitors.published.insert(location, kept));
            return;
        }
        let published = self.monitors.published.entry(location).or_default();
        if !is_update {
            *published = Published::default();
        }
        published.for_block = (
            block,
            if published.for_block.0 == block {
                published.for_block.1.join(&near)
            } else {
                near
            },
        );
        if is_wide {
            published.for_all = published.for_all.join(&far);
        }
    }

    pub fn observe(&mut self, at: At, place: Place, access: Access) {
        let Some(published) = self
            .location(place)
            .filter(|_| access.order != Order::Plain)
            .and_then(|location| self.monitors.published.get(&location))
        else {
            return;
        };
        let block = &mut self.blocks[at.block];
        let near = if published.for_block.0 == block.id {
            published.for_block.1.clone()
        } else {
            View::default()
        };
        let far = if access.scope > Scope::Block {
            published.for_all.clone()
        } else {
            View::default()
        };
        let warp = &mut block.warps[at.warp];
        for (view, observed) in [near, far].iter().zip(&mut warp.fences.observed) {
            if access.order.acquires() {
                &mut warp.views
            } else {
                observed
            }
            .add(at.lanes, view);
        }
    }

    pub fn atomic(
        &mut self,
        at: At,
        detail: &Detail,
        access: Access,
        op: AtomicOp,
        ty: Ty,
    ) -> Flow {
        self.use_operand(at, detail, 0, Usage::Address)?;
        self.charge_lanes(at, cost::ATOMIC_LANE);
        for lane in each(at.lanes) {
            let actor = self.actor(at, lane, detail);
            let place = self.locate(
                actor,
                self.warp(at).get(detail.args[0], lane),
                access.bytes.into(),
                access.align.into(),
            )?;
            self.observe(actor.at, place, access);
            let old = self.peek(actor, place);
            let [operand, replacement] =
                [1, detail.args.len() - 1].map(|place| self.content(at, detail.args[place], lane));
            let value = combine(
                op,
                ty,
                matches!(place, Place::Global { .. }),
                [old.value, operand.value, replacement.value],
            );
            let undefined = operand
                .undefined
                .or(replacement.undefined)
                .or(old.undefined.filter(|_| op != AtomicOp::Exchange));
            self.write(
                actor,
                place,
                Content {
                    value,
                    undefined: undefined.map(|(_, origin)| (u64::MAX, origin)),
                },
            )?;
            self.publish(actor.at, place, access, true);
            self.set_content(at, detail.results[0], lane, old);
        }
        Ok(())
    }
}
