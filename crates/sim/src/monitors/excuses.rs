//! Tells apart the races that give the intended result on NVIDIA's hardware.

use super::order::{Event, Reach};
use super::shadow::Conflict;
use crate::execution::{At, Execution};
use crate::faults::Excuse;
use crate::lanes::first;
use crate::memory::{Actor, Address, Place};
use rustc_hash::{FxHashMap, FxHashSet};
use syncwise_ir::{Function, Matrix, Op, Order, Source, Value};

/// Forgetting only makes a harmless race look like any other.
const MAX_EQUAL_PLACES: usize = 1 << 16;
const MAX_EQUAL_WRITERS: usize = 64;
const MAX_EXCHANGES: usize = 12;

#[derive(Default)]
pub(super) struct Excuses {
    equal_writes: FxHashMap<Address, EqualWrites>,
    /// Whether a collective's operands depend on a load.
    dependences: FxHashMap<[Value; 2], bool>,
}

/// Threads that have raced to store one value to one place, with one instruction.
struct EqualWrites {
    site: Value,
    writers: Vec<Event>,
}

impl EqualWrites {
    fn add(&mut self, writer: Event) {
        let mut writers = self.writers.iter_mut();
        match writers.rfind(|known| (known.agent, known.time) == (writer.agent, writer.time)) {
            Some(known) => known.lanes |= writer.lanes,
            None => self.writers.push(writer),
        }
        if self.writers.len() > MAX_EQUAL_WRITERS {
            self.writers.remove(0);
        }
    }

    fn includes(&self, reader: Event, since: u32) -> bool {
        let own = self
            .writers
            .iter()
            .filter(|writer| writer.agent == reader.agent && writer.time >= since);
        own.fold(reader.lanes, |rest, writer| rest & !writer.lanes) == 0
    }
}

/// A warp's latest collectives that take a value, each with its time and lanes.
#[derive(Default)]
pub(crate) struct Exchanges {
    latest: [Option<(Value, u32, u32)>; MAX_EXCHANGES],
    newest: usize,
}

impl Execution<'_> {
    pub fn note_exchange(&mut self, at: At, site: Value) {
        self.monitors.time += 1;
        let time = self.monitors.time;
        let exchanges = &mut self.warp_mut(at).exchanges;
        if exchanges.latest[exchanges.newest].is_some_and(|(last, ..)| last != site) {
            exchanges.newest = (exchanges.newest + 1) % MAX_EXCHANGES;
        }
        exchanges.latest[exchanges.newest] = Some((site, time, at.lanes));
    }

    /// For a write, `keeps_value` says whether it left the value as it was.
    pub(super) fn excuse(
        &mut self,
        actor: Actor,
        place: Place,
        keeps_value: Option<bool>,
        earlier: Conflict,
    ) -> Option<Excuse> {
        if self.has_equal_values(actor, place, keeps_value, earlier) {
            return Some(Excuse::EqualValues);
        }
        let op = self.exe.kernel.function[actor.site].op;
        let earlier_op = self.exe.kernel.function[earlier.site].op;
        let is_tile_load = matches!(
            earlier_op,
            Op::Matrix(Matrix::Load { .. } | Matrix::LoadBytes { .. })
        );
        if is_tile_load && earlier.event.agent == actor.agent {
            Some(Excuse::ReadByWholeWarp)
        } else if keeps_value.is_some() {
            let is_spared = !earlier.is_write && self.has_collective_between(actor, earlier);
            is_spared.then_some(Excuse::CollectiveBetween)
        } else {
            let is_volatile = op
                .access()
                .is_some_and(|access| access.order == Order::Volatile);
            (is_volatile && self.lacks_acquire(actor, earlier)).then_some(Excuse::VolatileAfterPoll)
        }
    }

    fn has_equal_values(
        &mut self,
        actor: Actor,
        place: Place,
        keeps_value: Option<bool>,
        earlier: Conflict,
    ) -> bool {
        let Some(address) = self.address_of(place) else {
            return false;
        };
        let own = Event {
            agent: actor.agent,
            lanes: actor.at.lanes,
            time: self.monitors.time,
        };
        let (write_site, reader) = match keeps_value {
            Some(keeps_value) if earlier.is_write => {
                return self.note_racing_writes(address, (actor.site, own), keeps_value, earlier);
            }
            Some(false) => return false,
            Some(true) => (actor.site, earlier.event),
            None => (earlier.site, own),
        };
        // A write from before the block's last barrier may have been of another value.
        let block = &self.blocks[actor.at.block];
        let since = if reader.agent.block() == block.id {
            block.floor
        } else {
            0
        };
        let known = self.monitors.excuses.equal_writes.get(&address);
        known.is_some_and(|writes| writes.site == write_site && writes.includes(reader, since))
    }

    /// Says whether both are stores of the same value.
    fn note_racing_writes(
        &mut self,
        address: Address,
        (site, own): (Value, Event),
        keeps_value: bool,
        earlier: Conflict,
    ) -> bool {
        let is_store =
            |site: Value| self.exe.kernel.function[site].op.effects().result != Source::Memory;
        let is_equal = keeps_value && is_store(site) && is_store(earlier.site);
        let table = &mut self.monitors.excuses.equal_writes;
        if !is_equal || site != earlier.site {
            table.remove(&address);
            return is_equal;
        }
        if table.len() >= MAX_EQUAL_PLACES {
            table.clear();
        }
        let fresh = || EqualWrites {
            site,
            writers: Vec::new(),
        };
        let writes = table.entry(address).or_insert_with(fresh);
        if writes.site != site {
            *writes = fresh();
        }
        writes.add(earlier.event);
        writes.add(own);
        true
    }

    fn has_collective_between(&mut self, writer: Actor, read: Conflict) -> bool {
        if read.event.agent != writer.agent || !writer.agent.is_warp() {
            return false;
        }
        let (function, both) = (
            &self.exe.kernel.function,
            read.event.lanes | writer.at.lanes,
        );
        let latest = self.warp(writer.at).exchanges.latest;
        latest.into_iter().flatten().any(|(site, time, lanes)| {
            let known = self.monitors.excuses.dependences.entry([site, read.site]);
            time > read.event.time
                && both & !lanes == 0
                && *known.or_insert_with(|| depends_on(function, site, read.site))
        })
    }

    /// Whether an acquiring fence would have ordered the earlier access: this warp, or its block ahead of a barrier,
    /// has seen a signal that was released after it.
    pub(super) fn lacks_acquire(&self, actor: Actor, earlier: Conflict) -> bool {
        let block = &self.blocks[actor.at.block];
        block.warps.iter().enumerate().any(|(number, warp)| {
            let has_told_us = number == actor.at.warp || warp.fences.first_observed < block.floor;
            let lane = 1 << first(earlier.event.lanes);
            has_told_us
                && warp
                    .fences
                    .unacquired()
                    .any(|view| view.covers(earlier.event, Reach::AllMemory) & lane != 0)
        })
    }
}

/// Whether an instruction's operands are computed from a value.
fn depends_on(function: &Function, user: Value, wanted: Value) -> bool {
    let (mut open, mut seen) = (function[user].args.to_vec(), FxHashSet::default());
    while let Some(value) = open.pop() {
        if value == wanted {
            return true;
        }
        let inst = &function[value];
        if seen.insert(value)
            && matches!(inst.op, Op::Alu(_) | Op::Phi | Op::Result(_) | Op::Warp(_))
        {
            open.extend(&inst.args);
        }
    }
    false
}
