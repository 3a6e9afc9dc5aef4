//! Proves shared memory free of races with the order that a protocol establishes.

use super::{Plan, TOO_LARGE, machine};
use crate::proof::{Analysis, Proof};
use crate::races::{Obstacle, RaceFree};
use crate::shape::Layout;
use syncwise_ir::{Async, Op};

impl Analysis<'_> {
    pub(crate) fn note_loose_barriers(&self, shape: [u32; 3]) {
        self.protocol.loose_shapes.borrow_mut().push(shape);
    }

    /// Whether some named barrier has no fixed team, and is proved only as a part of the protocol.
    pub(crate) fn has_loose_barriers(&self, shape: [u32; 3]) -> bool {
        self.protocol.loose_shapes.borrow().contains(&shape)
    }

    /// Whether some site of a proof rests on the protocol, and not on the threads' coming together.
    fn rests_on_protocol(&self, proof: &Proof) -> bool {
        let by_shape = self.protocol.by_shape.borrow();
        let mut proved = by_shape.iter().filter(|(_, outcome)| outcome.is_ok());
        proved.any(|(&shape, _)| proof.requires.admits(shape))
    }

    /// For a kernel whose barriers alone leave `obstacle` in the way. `known` are its blocks, if any are known.
    pub(crate) fn order_by_protocol(
        &self,
        proof: &Proof,
        known: &[[u32; 3]],
        obstacle: Obstacle,
    ) -> Result<RaceFree, Obstacle> {
        let required = proof
            .requires
            .0
            .iter()
            .filter_map(|family| match family.layout {
                Layout::Exact(shape) => Some(shape),
                _ => None,
            });
        let mut shapes = if known.is_empty() {
            required.collect()
        } else {
            known.to_vec()
        };
        if let Some(doubt) = proof.doubts.iter().find(|doubt| doubt.is_of_protocol) {
            return Err(Obstacle::Barrier(doubt.site));
        }
        let stores_in_bulk = self
            .kernel
            .ops()
            .any(|op| matches!(op, Op::Async(Async::BulkStore | Async::BulkReduce(..))));
        if !proof.doubts.is_empty() || !(stores_in_bulk || self.rests_on_protocol(proof)) {
            return Err(obstacle);
        }
        let site = self.first_protocol_site();
        let plan =
            Plan::new(self, site, true).map_err(|failure| Obstacle::Unmodelled(failure.site))?;
        let mut found = None;
        shapes.retain(|&shape| {
            let Err(failure) = machine::check(self, &plan, shape, site) else {
                return true;
            };
            found.get_or_insert(match failure.rival {
                Some(rival) => Obstacle::Pair([rival, failure.site], false),
                None if failure.reason == TOO_LARGE => Obstacle::TooLarge,
                None => Obstacle::Unmodelled(failure.site),
            });
            false
        });
        match found {
            Some(found) if shapes.is_empty() || !known.is_empty() => Err(found),
            _ if shapes.is_empty() => Err(obstacle),
            _ => Ok(RaceFree {
                shapes,
                ..RaceFree::default()
            }),
        }
    }
}
