//! The host's own accesses to memory that work uses too, and the callbacks that it runs for streams.

use super::history::Overlap;
use super::{Clock, Use};
use crate::call::Call;
use crate::channel::{Order, Protection};
use crate::error::{Failure, Result};
use crate::guest::HOST_PAGE;
use crate::listener::Hazard;
use crate::memory::Kind;
use crate::work::{Operation, Origin, Place};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use syncwise_ir::{AtomicOp, Op};

const CALLBACK_PATIENCE: Duration = Duration::from_secs(60);
/// What a callback writes is found by comparing, in this many bytes of pinned and managed memory at most.
const MAX_COMPARED: u64 = 1 << 20;

/// What `library/faults.c` is told to do about a fault.
const FOREIGN: u64 = 0;
const RETRY: u64 = 1;
const STEP: u64 = 2;

/// What a kernel's access says of the host's, of which it cannot be told whether it is atomic or volatile.
enum Intent {
    /// As for a plain access, or an `atomicAdd` into a result.
    DeviceOnly,
    /// An update with the scope of the system.
    SharedCounter,
    Signal,
}

fn intent(overlap: &Overlap) -> Intent {
    let site = overlap.earlier.site.filter(|_| overlap.earlier.is_strong);
    let Some((kernel, site)) = overlap.operation.kernel.as_ref().zip(site) else {
        return Intent::DeviceOnly;
    };
    let op = kernel.kernel().function[site].op;
    let is_update = matches!(op, Op::Atomic(_, update, _) if update != AtomicOp::Exchange);
    if kernel.publishes || !is_update {
        Intent::Signal
    } else if op.access().is_some_and(|access| access.includes_host) {
        Intent::SharedCounter
    } else {
        Intent::DeviceOnly
    }
}

/// The runs of bytes that differ, in memory that starts at an address.
fn differences(start: u64, before: &[u8], after: &[u8]) -> Vec<Range<u64>> {
    let changed = (start..)
        .zip(before.iter().zip(after))
        .filter(|(_, (old, new))| old != new);
    super::merged(changed.map(|(address, _)| address..address + 1).collect())
}

impl Call<'_> {
    /// What this thread's own accesses come after, besides the work that is no longer pending.
    fn host_clock(&self) -> Clock {
        let callback = self.thread.callback.as_ref();
        callback
            .map_or(&self.process.called_back, |callback| &callback.after)
            .clone()
    }

    fn host_operation(&self, frames: &[u64]) -> Operation {
        let callback = self.thread.callback.as_ref();
        let origin = Origin {
            call: "",
            frames: frames.into(),
            within: callback.map(|callback| callback.origin.clone()),
        };
        Operation::unordered(
            Arc::new(origin),
            callback.map_or(Place::Host, |callback| callback.place),
        )
    }

    pub fn protect(&mut self) {
        let (clock, process) = (self.host_clock(), &mut *self.process);
        process
            .guard
            .apply(&process.history, &clock, &mut self.thread.channel);
    }

    /// Reports the host's writes to the edges of registered memory.
    pub fn check_snapshots(&mut self) {
        for (operation, access, address) in self.process.guard.changes(&self.process.memory) {
            if !self
                .process
                .history
                .is_before(operation.stamp, &self.host_clock())
            {
                // The write's own line is not known.
                let (host, write) = (self.host_operation(&[]), Use::plain(0..0, true).access);
                self.report(
                    Hazard::Unordered,
                    (&operation, access),
                    (&host, write),
                    address,
                );
            }
        }
    }

    /// The thread has touched a protected page, or is about to hand some bytes to a system call.
    pub fn judge_fault(&mut self) -> u64 {
        let [address, is_write, system_bytes] = self.request.arguments();
        let bytes = address..address.saturating_add(system_bytes.max(1));
        let Some(protection) = self.process.guard.protection_in(&bytes) else {
            return if system_bytes == 0 {
                self.judge_stray_fault(address, is_write != 0)
            } else {
                RETRY
            };
        };
        let used = [Use::plain(bytes.clone(), is_write != 0)];
        let overlaps = self.process.history.overlaps(&self.host_clock(), &used);
        // A system call cannot be stepped through: it would just fail.
        if overlaps.is_empty() && system_bytes == 0 && self.process.guard.may_step() {
            return STEP + protection as u64;
        }
        let host = self.host_operation(self.request.frames());
        for overlap in overlaps {
            match intent(&overlap) {
                Intent::DeviceOnly => {
                    let earlier = (&*overlap.operation, overlap.earlier);
                    self.report(
                        Hazard::Unordered,
                        earlier,
                        (&host, overlap.later),
                        overlap.address,
                    );
                }
                Intent::Signal if overlap.earlier.is_write => {
                    let mut polled = overlap.operation.after.clone();
                    polled.add(overlap.operation.stamp);
                    self.process.history.finish(&polled);
                }
                Intent::Signal | Intent::SharedCounter => {}
            }
        }
        self.process.guard.give_up_on(&bytes);
        self.protect();
        RETRY
    }

    /// The page is not one that is watched now.
    fn judge_stray_fault(&mut self, address: u64, is_write: bool) -> u64 {
        let page = address / HOST_PAGE * HOST_PAGE;
        if self
            .process
            .memory
            .kind_at(page)
            .is_some_and(Kind::is_in_host)
        {
            // Another thread has waited meanwhile, or a step has put back a protection that was lifted.
            self.thread
                .channel
                .order(Order::Protect(page..page + HOST_PAGE, Protection::Open));
            return RETRY;
        }
        let host = self.host_operation(self.request.frames());
        self.report_if_freed(&host.origin, address, is_write);
        FOREIGN
    }

    /// The thread runs the function as if it were the stream.
    pub fn call_back(
        &mut self,
        operation: &Arc<Operation>,
        function: u64,
        arguments: [u64; 3],
    ) -> Result {
        let before = self.host_memory();
        self.flush_printed();
        self.thread.callback = Some(operation.clone());
        self.protect();
        self.thread.channel.order(Order::Call(function, arguments));
        let be_patient = |call: &Call, patience| {
            call.thread
                .channel
                .set_patience(patience)
                .map_err(|_| Failure::Gone)
        };
        be_patient(self, Some(CALLBACK_PATIENCE))?;
        self.await_done()?;
        be_patient(self, None)?;
        self.check_snapshots();
        self.thread.callback = None;

        let mut writes = Vec::new();
        for ((start, old), (_, new)) in before
            .iter()
            .zip(self.host_memory())
            .filter(|(old, new)| **old != *new)
        {
            writes.extend(
                differences(*start, old, &new)
                    .into_iter()
                    .map(|bytes| Use::plain(bytes, true)),
            );
        }
        let process = &mut *self.process;
        process.history.record(operation, writes);
        process.called_back.join(&operation.after);
        process.called_back.add(operation.stamp);
        process
            .called_back
            .retain(|stamp| process.history.is_pending(stamp));
        self.protect();
        Ok(())
    }

    /// The address and contents of each pinned or managed buffer, as far as they fit.
    fn host_memory(&self) -> Vec<(u64, Vec<u8>)> {
        let (memory, mut room, mut all) = (&self.process.memory, MAX_COMPARED, Vec::new());
        for allocation in memory
            .all()
            .filter(|allocation| allocation.kind.is_in_host())
        {
            if let Some(rest) = room.checked_sub(allocation.bytes()) {
                all.extend(
                    memory
                        .contents(allocation.range.clone())
                        .map(|bytes| (allocation.range.start, bytes)),
                );
                room = rest;
            }
        }
        all
    }
}
