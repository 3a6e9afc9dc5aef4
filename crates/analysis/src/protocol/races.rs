//! Proves shared memory free of races with the order that a protocol establishes.

use super::{Plan, machine};
use crate::proof::{Analysis, Proof};
use crate::races::{Obstacle, RaceFree};
use crate::shape::Layout;
use syncwise_ir::Value;

impl Analysis<'_> {
    pub(crate) fn note_loose_barrier(&self, shape: [u32; 3], barrier: Option<Value>) {
        let mut known = self.protocol.loose_barriers.borrow_mut();
        known.extend(barrier.map(|barrier| (shape, barrier)));
    }

    /// A named barrier that is proved, though it has no fixed team.
    pub(crate) fn loose_barrier(&self, proof: &Proof) -> Option<Value> {
        let known = self.protocol.loose_barriers.borrow();
        let covered = known
            .iter()
            .filter(|(shape, _)| proof.requires.admits(**shape));
        covered.map(|(_, &barrier)| barrier).min()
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
        if !proof.doubts.is_empty() || !self.rests_on_protocol(proof) {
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
                None => Obstacle::TooLarge,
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
