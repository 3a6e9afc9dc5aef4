//! The block shapes on which to try a protocol when no launch is known.

use super::TOO_LARGE;
use crate::proof::{Analysis, Proof};
use crate::shape::{Family, Layout};
use std::collections::BTreeSet;
use syncwise_ir::{Mbarrier, Op, Special};

const MAX_GUESSES: usize = 12;

impl Analysis<'_> {
    /// Tries the block that fills the kernel's bounds, or without those the sizes that its counts suggest.
    /// `general` is the attempt for all shapes, which a protocol has stopped.
    pub(crate) fn infer_for_protocol(&self, mut general: Proof) -> Proof {
        let mut exact = match self.shape_at_launch_bounds() {
            Some(family) => self.attempt(family),
            None => match self.on_suggested_widths() {
                Some(proof) => proof,
                None => return general,
            },
        };
        if exact.doubts.is_empty() {
            return exact;
        }
        // The guess gives the better reasons, but no warning may rest on it.
        let is_suspect = |site| {
            general
                .doubts
                .iter()
                .any(|old| old.site == site && old.is_suspect)
        };
        exact.doubts.retain(|doubt| !is_suspect(doubt.site));
        exact
            .doubts
            .iter_mut()
            .for_each(|doubt| doubt.is_suspect = false);
        general
            .doubts
            .retain(|old| exact.doubts.iter().all(|new| new.site != old.site));
        general.doubts.splice(0..0, exact.doubts);
        general
    }

    /// The proof for all the widths that have one, or else the attempt at one whose protocol is sound.
    fn on_suggested_widths(&self) -> Option<Proof> {
        let (mut families, mut failed) = (Vec::new(), None);
        for width in self.suggested_widths().into_iter().take(MAX_GUESSES) {
            let family = Family::of(Layout::Exact([width, 1, 1]));
            match self.prove_protocol([width, 1, 1]) {
                Ok(sound) if sound.has_every_role => match self.attempt(family) {
                    proof if proof.doubts.is_empty() => families.push(family),
                    proof => failed = Some(proof),
                },
                Err(failure) if failure.reason == TOO_LARGE => break,
                Ok(_) | Err(_) => {}
            }
        }
        match families.is_empty() {
            true => failed,
            false => Some(Proof::on(families)),
        }
    }

    /// Code that only numbers the threads reads `threadIdx.z` together with `threadIdx.x`.
    fn picks_barriers_by_layer(&self) -> bool {
        let function = &self.kernel.function;
        self.meetings.iter().any(|&site| {
            let inputs = self.dependences(function[site].args.iter().copied().take(1).collect());
            let uses = |axis| {
                let index = Op::Special(Special::ThreadIdx(axis));
                inputs.iter().any(|&value| function[value].op == index)
            };
            uses(2) && !uses(0)
        })
    }

    fn suggested_widths(&self) -> BTreeSet<u32> {
        let function = &self.kernel.function;
        let reads = |special| self.kernel.ops().any(|op| op == Op::Special(special));
        let is_two_dimensional = reads(Special::ThreadIdx(1)) && !reads(Special::ThreadIdx(2));
        if is_two_dimensional || self.picks_barriers_by_layer() {
            return BTreeSet::new();
        }
        let counts = function
            .values()
            .filter_map(|value| match function[value].op {
                Op::Barrier(_) | Op::Mbarrier(Mbarrier::Init) => {
                    function.constant(function[value].args[1])
                }
                _ => None,
            });
        let counts: BTreeSet<u64> = counts.filter(|count| (32..=1024).contains(count)).collect();
        let mut widths = BTreeSet::from([64, 128, 256]);
        if reads(Special::BlockDim(0)) {
            widths.extend([32, 512, 1024]);
        }
        // The counted threads alone, or with a warp or a warpgroup that serves them.
        for count in counts.iter().copied().chain([counts.iter().sum()]) {
            widths.extend([0, 32, 128].map(|more| (count as u32).next_multiple_of(32) + more));
        }
        widths.retain(|&width| {
            (64..=1024).contains(&width) || (width == 32 && reads(Special::BlockDim(0)))
        });
        widths
    }
}
