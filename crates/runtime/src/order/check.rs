//! Finds the conflicts of each piece of work, and of the host, with what is pending.

use super::history::Overlap;
use super::{Access, Clock, Stamp, Use};
use crate::call::Call;
use crate::channel::{Order, Protection};
use crate::guest::HOST_PAGE;
use crate::listener::{Conflict, Hazard, Party};
use crate::memory::Kind;
use crate::work::{Operation, Origin, Place};
use std::hash::BuildHasher;
use std::sync::Arc;
use syncwise_ir::{AtomicOp, Op};

/// What `library/faults.c` is told to do about a fault.
const FOREIGN: u64 = 0;
const RETRY: u64 = 1;
const STEP: u64 = 2;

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

/// Whether the host's access is atomic or volatile cannot be told. It is taken to be where the kernel's looks like a
/// signal, which a plain `atomicAdd` into a result does not.
fn is_meant_for_host(overlap: &Overlap) -> bool {
    let Some((kernel, site)) = overlap.operation.kernel.as_ref().zip(overlap.earlier.site) else {
        return false;
    };
    let is_update = matches!(kernel.kernel().function[site].op, Op::Atomic(_, update, _) if update != AtomicOp::Exchange);
    overlap.earlier.is_strong && (kernel.publishes || !is_update)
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

    fn party<'o>(&self, side: Side<'o>) -> Party<'o> {
        let (operation, access) = side;
        let kernel = operation.kernel.as_ref().zip(access.site);
        Party {
            stream: operation.place.name(),
            issued: self.issued(&operation.origin),
            site: kernel.map(|(kernel, site)| (kernel.kernel(), site)),
            verb: verb(side),
        }
    }

    fn host_operation(&self) -> Operation {
        let frames = self.request.frames().into();
        Operation::unordered(Arc::new(Origin { call: "", frames }), Place::Host)
    }

    /// Reports the host's writes to the edges of registered memory. `clock` is what it came after when it made them.
    pub fn check_snapshots(&mut self, clock: &Clock) {
        for (operation, access, address) in self.process.guard.changes(&self.process.memory) {
            if !self.process.history.is_before(operation.stamp, clock) {
                // The write's own line is not known.
                let host = Operation::unordered(Arc::default(), Place::Host);
                let write = Use::plain(0..0, true).access;
                self.report(
                    Hazard::Unordered,
                    (&operation, access),
                    (&host, write),
                    address,
                );
            }
        }
    }

    /// The thread has touched a protected page, having come after `clock`.
    pub fn judge_fault(&mut self, clock: &Clock) -> u64 {
        let [address, is_write] = self.request.arguments();
        let Some(protection) = self.process.guard.protection_at(address) else {
            // Another thread has waited meanwhile, or a step has put back a protection that was lifted.
            let page = address / HOST_PAGE * HOST_PAGE;
            if !self
                .process
                .memory
                .kind_at(page)
                .is_some_and(Kind::is_in_host)
            {
                return FOREIGN;
            }
            self.thread
                .channel
                .order(Order::Protect(page..page + HOST_PAGE, Protection::Open));
            return RETRY;
        };
        let used = [Use::plain(address..address + 1, is_write != 0)];
        let overlaps = self.process.history.overlaps(clock, &used);
        if overlaps.is_empty() && self.process.guard.may_step() {
            return STEP + protection as u64;
        }
        let host = self.host_operation();
        for overlap in overlaps {
            if !is_meant_for_host(&overlap) {
                let earlier = (&*overlap.operation, overlap.earlier);
                self.report(Hazard::Unordered, earlier, (&host, overlap.later), address);
            } else if overlap.earlier.is_write {
                let mut polled = overlap.operation.after.clone();
                polled.add(overlap.operation.stamp);
                self.process.history.finish(&polled);
            }
        }
        self.process.guard.give_up_on(address);
        self.protect(clock);
        RETRY
    }

    pub fn protect(&mut self, clock: &Clock) {
        let process = &mut *self.process;
        process
            .guard
            .apply(&process.history, clock, &mut self.thread.channel);
    }
}
