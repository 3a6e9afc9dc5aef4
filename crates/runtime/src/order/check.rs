//! Finds the conflicts of each piece of work, and of the host, with what is pending.

use super::history::Overlap;
use super::{Access, Clock, Stamp, Use, meet, merged};
use crate::call::Call;
use crate::listener::{Conflict, Hazard, Party};
use crate::work::{Operation, Origin, Place};
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

/// A party to a conflict, with what it does.
pub type Side<'a> = (&'a Operation, Access);

fn verb((operation, access): Side) -> &'static str {
    match operation.origin.call {
        call if call.contains("Free") || call.contains("Unmap") => "frees",
        call if call.contains("alloc") || call.contains("Alloc") => "allocates",
        _ if access.is_write => "writes",
        _ => "reads",
    }
}

/// The later reads a flag that the earlier kernel sets after a fence, so it may know that kernel's writes to be done.
fn is_handshake(overlap: &Overlap) -> bool {
    let publishes = overlap
        .operation
        .kernel
        .as_ref()
        .is_some_and(|kernel| kernel.publishes);
    publishes && overlap.earlier.is_strong && overlap.earlier.is_write && overlap.later.is_strong
}

impl Call<'_> {
    /// Reports what the work's uses race with. `primary` is the kernel that a dependent launch may overtake.
    pub fn check_uses(
        &mut self,
        operation: &Operation,
        clock: &mut Clock,
        primary: Option<Stamp>,
        uses: &[Use],
    ) {
        let overlaps = self.process.history.overlaps(clock, uses);
        self.report_overlaps(Hazard::Unordered, operation, clock, overlaps);
        if let Some(primary) = primary {
            let early = uses.iter().filter(|used| used.access.is_before_wait);
            let mut overlaps = self.process.history.overlaps_with(primary, early);
            // A read ahead of the trigger is over. Only the wait makes a write visible, wherever it stands.
            overlaps.retain(|overlap| overlap.earlier.is_write || overlap.earlier.is_after_trigger);
            self.report_overlaps(
                Hazard::BeforeWait,
                operation,
                &mut Clock::default(),
                overlaps,
            );
        }
        self.check_lifetimes(operation, clock, uses);
    }

    /// A copy or a product reads and writes in no set order.
    pub fn check_own_overlap(&mut self, operation: &Operation, uses: &[Use]) {
        let [reads, writes] = [false, true].map(|is_write| {
            let own = uses.iter().filter(|used| used.access.is_write == is_write);
            merged(own.map(|used| used.bytes.clone()).collect())
        });
        let shared_byte = |read: &Range<u64>| {
            let write = writes.get(writes.partition_point(|write| write.end <= read.start))?;
            meet(read, write).then(|| read.start.max(write.start))
        };
        if let Some(address) = reads.iter().find_map(shared_byte) {
            let side = (operation, Access::default());
            self.report(Hazard::OverlapsItself, side, side, address);
        }
    }

    fn report_overlaps(
        &mut self,
        hazard: Hazard,
        operation: &Operation,
        clock: &mut Clock,
        overlaps: Vec<Overlap>,
    ) {
        for overlap in overlaps.iter().filter(|overlap| is_handshake(overlap)) {
            clock.join(&overlap.operation.after);
            clock.add(overlap.operation.stamp);
        }
        for overlap in overlaps {
            let is_ordered = self
                .process
                .history
                .is_before(overlap.operation.stamp, clock);
            if overlap.earlier.conflicts_with(overlap.later) && !is_ordered {
                let earlier = (&*overlap.operation, overlap.earlier);
                self.report(hazard, earlier, (operation, overlap.later), overlap.address);
            }
        }
    }

    /// Memory from a pool exists only between two points of a stream's order.
    fn check_lifetimes(&mut self, operation: &Operation, clock: &Clock, uses: &[Use]) {
        let (memory, mut checked) = (self.process.memory.clone(), 0..0);
        for used in uses {
            let address = used.bytes.start;
            let Some(allocation) = memory.at(address).filter(|_| !checked.contains(&address))
            else {
                continue;
            };
            checked = allocation.range.clone();
            let is_before = |other: &Operation| self.process.history.is_before(other.stamp, clock);
            let (hazard, other) = match (&allocation.freed_by, &allocation.allocated_by) {
                (Some(free), _) if is_before(free) => (Hazard::UseAfterFree, free),
                (Some(free), _) => (Hazard::Unordered, free),
                (None, Some(birth)) if !is_before(birth) => (Hazard::Unordered, birth),
                _ => continue,
            };
            self.report(
                hazard,
                (other, Access::default()),
                (operation, used.access),
                address,
            );
        }
    }

    pub fn report(&mut self, hazard: Hazard, earlier: Side, later: Side, address: u64) {
        let identity = |(operation, access): Side| {
            let kernel = operation
                .kernel
                .as_ref()
                .map(|kernel| &kernel.kernel().symbol);
            rustc_hash::FxBuildHasher.hash_one((&operation.origin, kernel, access.site))
        };
        if !self
            .process
            .reported
            .insert((identity(earlier), identity(later)))
        {
            return;
        }
        self.shared.listener.conflict(&Conflict {
            hazard,
            earlier: self.party(earlier),
            later: self.party(later),
            place: self.process.memory.describe(address),
        });
    }

    /// For work that is given an address which no allocation holds. Says whether one used to.
    pub fn report_if_freed(&mut self, user: &Arc<Origin>, address: u64, is_write: bool) -> bool {
        let memory = &self.process.memory;
        let Some(free) = memory
            .freed_by(address)
            .filter(|_| memory.at(address).is_none())
        else {
            return false;
        };
        let [free, user] =
            [free, user].map(|origin| Operation::unordered(origin.clone(), Place::Host));
        let access = Use::plain(0..0, is_write).access;
        self.report(
            Hazard::UseAfterFree,
            (&free, Access::default()),
            (&user, access),
            address,
        );
        true
    }

    fn party<'o>(&self, side: Side<'o>) -> Party<'o> {
        let (operation, access) = side;
        let kernel = operation.kernel.as_ref().zip(access.site);
        Party {
            stream: operation.place.name(),
            issued: self.issued(&operation.origin),
            site: kernel.map(|(kernel, site)| (kernel.kernel(), site)),
            within: operation
                .origin
                .within
                .as_ref()
                .map(|callback| self.issued(callback)),
            verb: verb(side),
        }
    }
}
