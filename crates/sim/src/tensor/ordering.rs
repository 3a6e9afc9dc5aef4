//! Races in tensor memory.
//!
//! The tensor cores take their work in the order in which it was started, and a warp's loads and stores keep theirs. Between
//! the two kinds, and between warps, it takes a `commit` or a `wait`, and then an ordinary signal. The fences around
//! that signal are not demanded: NVIDIA's own libraries leave them out.

use super::memory::{LANES, Region};
use crate::execution::Execution;
use crate::faults::{Excuse, Holder, Location};
use crate::lanes::each;
use crate::memory::Actor;
use crate::monitors::order::{Event, Reach};
use crate::monitors::shadow::Conflict;
use smallvec::SmallVec;
use syncwise_ir::{Space, Value};

/// No instruction touches fewer lanes.
const LANES_IN_CELL: usize = 16;
const CELLS_IN_COLUMN: usize = LANES / LANES_IN_CELL;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    /// `tcgen05.ld`, `st` and `dealloc`.
    Warp,
    TensorCore,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Touch {
    site: Value,
    /// When a warp started it.
    start: Event,
    unit: Unit,
    is_write: bool,
}

#[derive(Clone, Default)]
struct Cell {
    write: Option<Touch>,
    /// The latest since then of each warp and unit.
    reads: SmallVec<[Touch; 2]>,
}

#[derive(Default)]
pub(super) struct Shadow {
    /// Column by column.
    cells: Vec<Cell>,
    /// When each warp waited for its loads, and for its stores.
    waits: [[Vec<u32>; 2]; 32],
}

impl Shadow {
    pub fn note_wait(&mut self, warp: usize, stores: bool, time: u32) {
        self.waits[warp][usize::from(stores)].push(time);
    }

    /// Columns that are handed out afresh have no past.
    pub fn clear(&mut self, columns: std::ops::Range<usize>) {
        let end = columns.end * CELLS_IN_COLUMN;
        self.cells
            .resize(self.cells.len().max(end), Cell::default());
        self.cells[columns.start * CELLS_IN_COLUMN..end].fill(Cell::default());
    }

    /// Gives the distinct accesses that it may conflict with, each with a column.
    fn enter(&mut self, region: &Region, touch: Touch) -> Vec<(Touch, usize)> {
        let mut earlier: Vec<(Touch, usize)> = Vec::new();
        let groups = region.lanes.start / LANES_IN_CELL..region.lanes.end.div_ceil(LANES_IN_CELL);
        for column in region.columns.clone() {
            for cell in &mut self.cells[column * CELLS_IN_COLUMN..][groups.clone()] {
                let reads = cell.reads.iter().filter(|_| touch.is_write);
                for &other in cell.write.iter().chain(reads) {
                    if earlier.iter().rev().all(|&(known, _)| known != other) {
                        earlier.push((other, column));
                    }
                }
                let is_replaced =
                    |read: &Touch| (read.start.agent, read.unit) == (touch.start.agent, touch.unit);
                cell.reads
                    .retain(|read| !touch.is_write && !is_replaced(read));
                if touch.is_write {
                    cell.write = Some(touch);
                } else {
                    cell.reads.push(touch);
                }
            }
        }
        earlier
    }

    /// The wait that ended a load or a store.
    fn end_of(&self, touch: Touch) -> Option<Event> {
        let waits = &self.waits[touch.start.agent.warp_number()?][usize::from(touch.is_write)];
        let time = *waits.get(waits.partition_point(|&time| time <= touch.start.time))?;
        Some(Event {
            time,
            ..touch.start
        })
    }
}

impl Execution<'_> {
    /// The region must be allocated. `actor` has all the lanes that run the instruction.
    pub(super) fn watch_tensor_memory(
        &mut self,
        actor: Actor,
        region: &Region,
        unit: Unit,
        is_write: bool,
    ) {
        let touch = Touch {
            site: actor.site,
            start: self.event(actor.at),
            unit,
            is_write,
        };
        for (earlier, column) in self
            .tensor_memory_mut(region.block)
            .shadow
            .enter(region, touch)
        {
            if self.is_after(actor, touch, earlier, region.block) {
                continue;
            }
            let is_load = earlier.unit == Unit::Warp && !earlier.is_write;
            let excuse =
                (is_load && self.has_seen(actor, earlier.start)).then_some(Excuse::LoadNotAwaited);
            let location = Location {
                space: Space::Shared,
                holder: Holder::TensorMemory,
                offset: column as i64,
                holder_bytes: 0,
            };
            let actor = Actor {
                agent: performer(touch).agent,
                ..actor
            };
            let conflict = Conflict {
                event: performer(earlier),
                site: earlier.site,
                is_write: earlier.is_write,
            };
            let race = self.describe_race(actor, is_write, conflict, location);
            self.report_race(
                actor,
                crate::Race {
                    excuse,
                    is_asynchronous: true,
                    ..race
                },
            );
        }
    }

    /// A warp runs these instructions as one, so what any of its lanes knows of any lane of the other will do.
    fn has_seen(&self, actor: Actor, event: Event) -> bool {
        let viewpoint = self.blocks[actor.at.block].viewpoint(actor.at.warp);
        each(actor.at.lanes)
            .any(|lane| viewpoint.unordered_for(lane, event, Reach::ExecutionOnly) != event.lanes)
    }

    fn is_after(&self, actor: Actor, touch: Touch, earlier: Touch, block: usize) -> bool {
        if (touch.start.agent, touch.unit) == (earlier.start.agent, earlier.unit) {
            return true;
        }
        let end = match (earlier.unit, touch.unit) {
            (Unit::TensorCore, Unit::TensorCore) => Some(earlier.start),
            (Unit::TensorCore, Unit::Warp) => Some(performer(earlier)),
            (Unit::Warp, _) => self.blocks[block]
                .tensor_memory
                .as_ref()
                .and_then(|memory| memory.shadow.end_of(earlier)),
        };
        end.is_some_and(|end| self.has_seen(actor, end))
    }
}

fn performer(touch: Touch) -> Event {
    match touch.unit {
        Unit::Warp => touch.start,
        Unit::TensorCore => Event {
            agent: touch.start.agent.tensor_core(),
            ..touch.start
        },
    }
}
