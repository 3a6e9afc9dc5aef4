//! A record of who met whom, for showing a run to a person.

use crate::execution::Execution;
use crate::faults::Occasion;

/// Barriers past this many are left out. Faults and hangs never are.
const MAX_EVENTS: usize = 20_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TraceKind {
    /// A barrier lets its threads go on.
    Release,
    /// Nothing can go on.
    Hang,
    /// The fault with this number shows for the first time.
    Fault(usize),
}

#[derive(Debug, Clone)]
pub struct TraceEvent {
    pub block: u32,
    pub kind: TraceKind,
    pub occasions: Vec<Occasion>,
    /// How many of [`crate::PipelineUse::events`] came before it.
    pub stage_events: usize,
}

impl Execution<'_> {
    #[inline]
    pub fn record(
        &mut self,
        block: usize,
        kind: TraceKind,
        occasions: impl FnOnce(&Self) -> Vec<Occasion>,
    ) {
        if self.options.traces
            && (kind != TraceKind::Release || self.monitors.trace.len() < MAX_EVENTS)
        {
            self.monitors.trace.push(TraceEvent {
                block: self.blocks[block].id,
                kind,
                occasions: occasions(self),
                stage_events: self.pipelines.usage.events.len(),
            });
        }
    }
}
