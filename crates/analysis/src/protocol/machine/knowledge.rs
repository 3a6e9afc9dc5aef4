//! Happens-before, as who surely knows of each event that still matters.
//!
//! Only one schedule is followed. It speaks for all others because each arrival and wait is shown to be ordered so that it
//! meets the same phase in any of them (Sharma et al. 2015, "Verification of producer-consumer synchronization in GPU
//! programs").

use super::accesses::TouchId;
use super::state::{PlaceId, Threads};
use smallvec::{SmallVec, smallvec};
use std::collections::BTreeMap;
use std::rc::Rc;
use syncwise_ir::Value;

pub const MAX_PLACES: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    /// The barrier's current phase has begun.
    Begun(PlaceId),
    /// So has the one before it.
    BegunBefore(PlaceId),
    /// A mailbox has got the value that it holds.
    Written(PlaceId),
    /// A block has allocated its tensor memory.
    Allocated(u32),
    /// All of some threads have done something, which must precede the place's next change.
    Done(PlaceId, Deed, Threads),
    /// An access to shared memory is over.
    Touched(TouchId),
    /// A proxy fence has followed it.
    Fenced(TouchId),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deed {
    /// They have seen the last phase end.
    Looked,
    /// They have raised what the current phase waits for.
    Raised,
    /// They have read a mailbox, with this instruction.
    Read(Value),
}

/// What some synchronisation orders.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strength {
    Execution,
    Memory,
}

impl Strength {
    pub fn of(orders_memory: bool) -> Strength {
        [Strength::Execution, Strength::Memory][usize::from(orders_memory)]
    }

    fn carries(self, event: Event) -> bool {
        self == Strength::Memory
            || !matches!(
                event,
                Event::Written(_) | Event::Touched(_) | Event::Fenced(_)
            )
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Places([u64; MAX_PLACES / 64]);

impl Places {
    fn contains(&self, place: PlaceId) -> bool {
        self.0[place / 64] >> (place % 64) & 1 == 1
    }

    fn set(&mut self, place: PlaceId, is_member: bool) {
        self.0[place / 64] &= !(1 << (place % 64));
        self.0[place / 64] |= u64::from(is_member) << (place % 64);
    }

    fn common(&self, other: &Places) -> Places {
        Places(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }
}

#[derive(Clone, PartialEq, Eq)]
struct Holders {
    /// For each warp.
    lanes: SmallVec<[u32; 16]>,
    /// Threads that each know their own part of it.
    doers: Option<Threads>,
    /// The barriers whose current phase cannot end before the event.
    open: Places,
    /// Those whose last phase ended after it.
    closed: Places,
}

impl Holders {
    /// Whether the event precedes something that all these threads take part in.
    fn reach(&self, threads: Threads) -> bool {
        self.doers.is_some_and(|doers| threads.include(doers))
            || self.lanes[threads.warp] & threads.lanes != 0
    }

    fn include(&self, threads: Threads) -> bool {
        threads.lanes & !self.lanes[threads.warp] == 0
    }
}

/// An event that is not listed is known to all.
#[derive(Clone, Default)]
pub struct Knowledge {
    warps: usize,
    events: BTreeMap<Event, Rc<Holders>>,
}

impl Knowledge {
    pub fn new(warps: usize) -> Knowledge {
        let events = BTreeMap::new();
        Knowledge { warps, events }
    }

    pub fn len(&self) -> usize {
        self.events.len()
    }

    fn add(&mut self, event: Event) -> &mut Holders {
        let nobody = Rc::new(Holders {
            lanes: smallvec![0; self.warps],
            doers: None,
            open: Places::default(),
            closed: Places::default(),
        });
        Rc::make_mut(self.events.entry(event).insert_entry(nobody).into_mut())
    }

    /// Notes an event that these threads bring about together. It replaces any earlier one of its name.
    pub fn note(&mut self, event: Event, threads: Threads) {
        self.add(event);
        self.credit(event, threads);
    }

    /// Each of the threads now knows that its own part of an event is over.
    pub fn credit(&mut self, event: Event, threads: Threads) {
        let Some(holders) = self.events.get_mut(&event).map(Rc::make_mut) else {
            return;
        };
        holders.doers = Some(threads);
        if threads.count() == 1 || matches!(event, Event::Allocated(_)) {
            holders.lanes[threads.warp] |= threads.lanes;
        }
    }

    pub fn note_unknown(&mut self, event: Event) {
        self.add(event);
    }

    /// A barrier's current phase now waits for an event that is still to come.
    pub fn entrust(&mut self, event: Event, barrier: PlaceId) {
        if let Some(holders) = self.events.get_mut(&event) {
            Rc::make_mut(holders).open.set(barrier, true);
        }
    }

    pub fn rename(&mut self, from: Event, to: Event) {
        if let Some(holders) = self.events.remove(&from) {
            self.events.insert(to, holders);
        }
    }

    fn forget(&mut self, event: Event) {
        self.events.remove(&event);
    }

    pub fn touches(&self) -> impl Iterator<Item = TouchId> {
        let events = self.events.range(Event::Touched(0)..);
        events.map_while(|entry| match *entry.0 {
            Event::Touched(id) => Some(id),
            _ => None,
        })
    }

    /// The threads order the accesses that they know of before those in the async proxy.
    pub fn fence(&mut self, threads: Threads) {
        for id in self.touches().collect::<Vec<_>>() {
            let touched = &self.events[&Event::Touched(id)];
            let lanes = touched.lanes[threads.warp] & threads.lanes;
            let doers = touched.doers.filter(|&doers| threads.include(doers));
            if let Some(fenced) = self.events.get_mut(&Event::Fenced(id)).map(Rc::make_mut) {
                fenced.lanes[threads.warp] |= lanes;
                fenced.doers = fenced.doers.or(doers);
            }
        }
    }

    /// Forgets the accesses that all of some threads know of.
    pub fn forget_touches(&mut self, everyone: &[Threads]) {
        for id in self.touches().collect::<Vec<_>>() {
            let events = [Event::Touched(id), Event::Fenced(id)];
            let are_known =
                |&threads: &Threads| events.iter().all(|&event| self.knows(threads, event));
            if everyone.iter().all(are_known) {
                events.into_iter().for_each(|event| self.forget(event));
            }
        }
    }

    /// Notes an event that comes before the end of a barrier's current phase.
    pub fn note_at(&mut self, event: Event, barrier: PlaceId) {
        self.add(event).open.set(barrier, true);
    }

    /// Whether each of the threads knows.
    pub fn knows(&self, threads: Threads, event: Event) -> bool {
        let holders = self.events.get(&event);
        holders.is_none_or(|holders| holders.include(threads))
    }

    pub fn meet(&mut self, threads: Threads, strength: Strength) {
        for (&event, holders) in &mut self.events {
            if strength.carries(event) && !holders.include(threads) && holders.reach(threads) {
                Rc::make_mut(holders).lanes[threads.warp] |= threads.lanes;
            }
        }
    }

    /// The threads do something that a barrier's current phase waits for. `settles` names the deeds that this puts
    /// safely before its end.
    pub fn release(&mut self, threads: Threads, to: PlaceId, strength: Strength, settles: &[Deed]) {
        self.events.retain(|&event, holders| {
            if !strength.carries(event) || !holders.reach(threads) {
                return true;
            }
            if !holders.open.contains(to) {
                Rc::make_mut(holders).open.set(to, true);
            }
            !matches!(event, Event::Done(place, deed, _) if place == to && settles.contains(&deed))
        });
    }

    /// The threads have seen a barrier's last phase end.
    pub fn acquire(&mut self, threads: Threads, from: PlaceId, strength: Strength) {
        for (&event, holders) in &mut self.events {
            if holders.closed.contains(from) && strength.carries(event) && !holders.include(threads)
            {
                Rc::make_mut(holders).lanes[threads.warp] |= threads.lanes;
            }
        }
    }

    pub fn end_phase(&mut self, barrier: PlaceId) {
        for holders in self.events.values_mut() {
            if holders.open.contains(barrier) && !holders.closed.contains(barrier) {
                Rc::make_mut(holders).closed.set(barrier, true);
            }
        }
        match self.events.remove(&Event::Begun(barrier)) {
            Some(holders) => self.events.insert(Event::BegunBefore(barrier), holders),
            None => self.events.remove(&Event::BegunBefore(barrier)),
        };
        let holders = self.add(Event::Begun(barrier));
        holders.open.set(barrier, true);
        holders.closed.set(barrier, true);
    }

    /// Each place of a queue hands on what the one before it did, and the first what it has been given.
    pub fn shift(&mut self, queue: &[PlaceId]) {
        for holders in self.events.values_mut() {
            let mut closed = holders.closed;
            let mut is_held = holders.open.contains(queue[0]);
            for &place in queue {
                closed.set(place, is_held);
                is_held = holders.closed.contains(place);
            }
            if closed != holders.closed {
                Rc::make_mut(holders).closed = closed;
            }
        }
    }

    /// A barrier starts afresh, and hands on nothing from its earlier life.
    pub fn clear(&mut self, barrier: PlaceId) {
        for holders in self.events.values_mut() {
            if holders.open.contains(barrier) {
                let holders = Rc::make_mut(holders);
                holders.open.set(barrier, false);
                holders.closed.set(barrier, false);
            }
        }
    }

    /// The deeds at a place that nothing has settled yet.
    pub fn deeds(&self, place: PlaceId) -> impl Iterator<Item = Event> {
        let nobody = Threads { warp: 0, lanes: 0 };
        let [first, end] = [place, place + 1].map(|place| Event::Done(place, Deed::Looked, nobody));
        self.events.range(first..end).map(|entry| *entry.0)
    }

    /// Forgets the deeds at a place, if each of the threads knows of them all.
    pub fn settle(&mut self, threads: Threads, place: PlaceId) -> bool {
        let deeds: Vec<Event> = self.deeds(place).collect();
        let are_known = deeds.iter().all(|&deed| self.knows(threads, deed));
        for deed in deeds.iter().filter(|_| are_known) {
            self.events.remove(deed);
        }
        are_known
    }

    /// Keeps only what holds in both. Says whether anything was lost.
    pub fn weaken(&mut self, other: &Knowledge) -> bool {
        let mut has_changed = false;
        for (&event, theirs) in &other.events {
            let Some(own) = self.events.get_mut(&event) else {
                self.events.insert(event, theirs.clone());
                has_changed = true;
                continue;
            };
            let lanes = own.lanes.iter().zip(&theirs.lanes);
            let common = Holders {
                lanes: lanes.map(|(own, theirs)| own & theirs).collect(),
                doers: own.doers.filter(|_| own.doers == theirs.doers),
                open: own.open.common(&theirs.open),
                closed: own.closed.common(&theirs.closed),
            };
            if common != **own {
                (*own, has_changed) = (Rc::new(common), true);
            }
        }
        has_changed
    }
}
