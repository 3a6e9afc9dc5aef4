//! Memory that is allocated and freed in a stream's order. It keeps its bytes until the host has waited for the free,
//! so that a use which races with that runs, and is reported.

use super::Operation;
use crate::call::Call;
use crate::memory::Kind;
use crate::order::{Clock, Use};
use std::sync::Arc;

const MAX_PENDING_FREES: usize = 64;

impl Call<'_> {
    pub(super) fn begin_lifetime(&mut self, address: u64, operation: &Arc<Operation>) {
        if let Some(allocation) = self.process.memory_mut().starting_at(address) {
            (allocation.allocated_by, allocation.freed_by) = (Some(operation.clone()), None);
            if allocation.kind == Kind::Pooled {
                self.process.pooled += allocation.bytes();
                self.process.most_pooled = self.process.most_pooled.max(self.process.pooled);
            }
        }
    }

    pub(super) fn end_lifetime(
        &mut self,
        address: u64,
        operation: &Arc<Operation>,
        clock: &mut Clock,
    ) {
        let Some(range) = self.process.memory.range_at(address) else {
            return;
        };
        if self.shared.settings.checks_order {
            self.check_uses(operation, clock, None, &[Use::plain(range, true)]);
        }
        if let Some(allocation) = self.process.memory_mut().starting_at(address) {
            allocation.freed_by = Some(operation.clone());
            let (kind, bytes) = (allocation.kind, allocation.bytes());
            if kind == Kind::Pooled {
                self.process.pooled = self.process.pooled.saturating_sub(bytes);
            }
            if kind != Kind::OfGraph {
                self.process.pending_frees.push_back(address);
            }
        }
        self.release_finished_frees();
    }

    /// The host frees memory without waiting for anything.
    pub fn free_at_once(&mut self, address: u64) {
        let operation = Arc::new(Operation::unordered(self.origin(), super::Place::Host));
        self.end_lifetime(address, &operation, &mut Clock::default());
    }

    pub fn release_finished_frees(&mut self) {
        let excess = self
            .process
            .pending_frees
            .len()
            .saturating_sub(MAX_PENDING_FREES);
        for turn in 0..self.process.pending_frees.len() {
            let address = self.process.pending_frees.pop_front().unwrap_or(0);
            let Some(free) = self
                .process
                .memory
                .at(address)
                .and_then(|found| found.freed_by.clone())
            else {
                continue;
            };
            if turn >= excess && self.process.history.is_pending(free.stamp) {
                self.process.pending_frees.push_back(address);
            } else {
                self.process
                    .memory_mut()
                    .remove(address, free.origin.clone());
            }
        }
    }
}
