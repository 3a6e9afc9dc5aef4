//! Races in shared memory. Each access must know of every earlier one that it conflicts with.

use super::knowledge::Event;
use super::lanes::Lanes;
use super::mbarriers::Use;
use super::state::{Actor, Place, State, Threads};
use super::{Machine, Stop};
use crate::protocol::Failure;
use crate::protocol::plan::{Access, Step};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use syncwise_ir::{Queue, Space, Value};

/// The accesses that some thread does not know of yet.
const MAX_EVENTS: usize = 1500;
/// Older groups of copies count as this old.
const MAX_AGE: u8 = 9;

/// Bytes of one block's shared memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Span {
    start: u64,
    end: u64,
    /// The lanes on whose behalf they are touched.
    lanes: u32,
}

/// One instruction's access, by some lanes of a warp.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Touch {
    site: Value,
    threads: Threads,
    access: Access,
    /// Sorted.
    spans: Rc<[Span]>,
    /// While it is in a queue, how many commits have followed it.
    age: u8,
}

pub type TouchId = usize;

#[derive(Default)]
pub struct Touches {
    all: Vec<Touch>,
    ids: FxHashMap<Touch, TouchId>,
}

impl Touches {
    fn add(&mut self, touch: Touch) -> TouchId {
        *self.ids.entry(touch).or_insert_with_key(|touch| {
            self.all.push(touch.clone());
            self.all.len() - 1
        })
    }
}

impl Span {
    fn overlaps(self, other: Span) -> bool {
        self.start < other.end && other.start < self.end
    }
}

impl Touch {
    /// The lanes of a later access that need this one ordered before them.
    fn conflicting_lanes(&self, later: &Touch, rank: impl Fn(usize) -> u32) -> u32 {
        let is_same_block = rank(self.threads.warp) == rank(later.threads.warp);
        if !is_same_block || !(self.access.is_write || later.access.is_write) {
            return 0;
        }
        let is_in_order = self.threads.warp == later.threads.warp
            && !self.access.is_deferred
            && self.access.is_async_proxy == later.access.is_async_proxy;
        let mut lanes = 0;
        for &span in later.spans.iter() {
            let is_own =
                |own: &Span| is_in_order && own.lanes == span.lanes && span.lanes.is_power_of_two();
            let mut earlier = self.spans.iter().take_while(|own| own.start < span.end);
            if earlier.any(|own| own.overlaps(span) && !is_own(own)) {
                lanes |= span.lanes;
            }
        }
        lanes
    }
}

impl Machine<'_> {
    pub fn access(
        &mut self,
        state: &mut State,
        actor: &Actor,
        step: &Step,
        access: Access,
    ) -> Result<(), Stop> {
        let spans = self.spans(state, actor, step, access)?;
        let announcers = match step.operands.get(2) {
            Some(&mbarrier) => self.shared_addresses(state, actor, mbarrier)?.into_vec(),
            None => Vec::new(),
        };
        let (site, threads) = (step.site, actor.threads);
        let touch = Touch {
            site,
            threads,
            access,
            spans,
            age: 0,
        };
        let id = self.check_touch(state, touch)?;
        match announcers[..] {
            [] if access.is_deferred => state.knowledge.note_unknown(Event::Touched(id)),
            [] => self.note_touch(state, id),
            [(_, (rank, offset))] => {
                let barrier = self.place(Place::Shared(rank, offset), site)?;
                state.knowledge.note_at(Event::Touched(id), barrier);
            }
            _ => return Err(Failure::too_large(site).into()),
        }
        Ok(())
    }

    /// An unknown address is split into cases if the lanes share it. Otherwise it stands for all that it may be.
    fn spans(
        &mut self,
        state: &mut State,
        actor: &Actor,
        step: &Step,
        access: Access,
    ) -> Result<Rc<[Span]>, Stop> {
        let mut addresses = self.value(actor, step.operands[0])?;
        let groups = self.lanes.groups(addresses, actor.threads);
        let first = groups[0].1;
        let move_together = groups
            .iter()
            .all(|group| self.terms.parts(group.1) == self.terms.parts(first));
        if move_together && self.terms.constant(first).is_none() && self.is_enumerable(first) {
            addresses = self.pinned(state, actor, step.operands[0])?;
        }
        let sizes = match step.operands.get(1) {
            Some(&bytes) => self.value(actor, bytes)?,
            None => Lanes::Same(self.terms.number(access.bytes.into())),
        };
        let mut spans = Vec::new();
        for lane in actor.threads.only(access.addressing_lanes).each_lane() {
            let [address, size] =
                [addresses, sizes].map(|value| self.terms.range(self.lanes.get(value, lane)));
            let window = i128::from(Space::Shared.window());
            let (start, end) = (address.low - window, address.high + size.high - window);
            if start < 0 || end > 1 << 24 || size.low < 0 {
                return Err(Failure::mismatch(step.site, "its bytes are not known").into());
            }
            let lanes = if access.is_collective {
                actor.threads.lanes
            } else {
                1 << lane
            };
            spans.push(Span {
                start: start as u64,
                end: end as u64,
                lanes,
            });
        }
        spans.sort_unstable();
        Ok(spans.into())
    }

    fn check_touch(&mut self, state: &State, touch: Touch) -> Result<TouchId, Failure> {
        if touch.access.is_write && touch.spans.windows(2).any(|pair| pair[0].overlaps(pair[1])) {
            return Err(Failure::race(touch.site, touch.site));
        }
        let rank = self.rank(touch.threads.warp);
        let is_on_mbarrier = |&place: &usize| match self.places[place] {
            Place::Shared(own, offset) if own == rank => touch
                .spans
                .iter()
                .any(|span| span.overlaps(word_at(offset, 0))),
            _ => false,
        };
        if state.knowledge.len() > MAX_EVENTS || state.control.mbarriers.keys().any(is_on_mbarrier)
        {
            return Err(Failure::too_large(touch.site));
        }
        self.work += state.knowledge.len() as u64 / 2;
        for id in state.knowledge.touches() {
            let earlier = &self.touches.all[id];
            let lanes = earlier.conflicting_lanes(&touch, |warp| self.rank(warp));
            let needs_fence = touch.access.is_async_proxy && !earlier.access.is_async_proxy;
            if lanes != 0 && needs_fence && earlier.access.is_deferred {
                return Err(Failure::race(touch.site, earlier.site));
            }
            let needed = match needs_fence {
                true => Event::Fenced(id),
                false => Event::Touched(id),
            };
            if !state.knowledge.knows(touch.threads.only(lanes), needed) {
                return Err(Failure::race(touch.site, earlier.site));
            }
        }
        Ok(self.touches.add(touch))
    }

    fn note_touch(&self, state: &mut State, id: TouchId) {
        state
            .knowledge
            .note(Event::Touched(id), self.touches.all[id].threads);
        self.await_fence(state, id);
    }

    fn await_fence(&self, state: &mut State, id: TouchId) {
        if self.copies_in_bulk {
            state.knowledge.note_unknown(Event::Fenced(id));
        }
    }

    /// An mbarrier's word is written when it is initialised and when it is invalidated. It must not be live.
    pub fn write_mbarrier(&mut self, state: &mut State, this: Use) -> Result<(), Failure> {
        if let (true, Place::Shared(_, offset)) = (self.plan.has_accesses, self.places[this.place])
        {
            let Use { site, threads, .. } = this;
            let spans = Rc::new([word_at(offset, threads.lanes)]);
            let access = Access::plain(true, 8);
            let id = self.check_touch(
                state,
                Touch {
                    site,
                    threads,
                    access,
                    spans,
                    age: 0,
                },
            )?;
            self.note_touch(state, id);
            state.knowledge.note(Event::Written(this.place), threads);
        }
        Ok(())
    }

    /// The accesses that some threads have in a queue.
    fn queued(&self, state: &State, threads: Threads, queue: Queue) -> Vec<TouchId> {
        let is_queued = |&id: &TouchId| {
            let touch = &self.touches.all[id];
            threads.include(touch.threads) && touch.access.queue == Some(queue)
        };
        let mut queued: Vec<TouchId> = state.knowledge.touches().filter(is_queued).collect();
        queued.sort_by_key(|&id| std::cmp::Reverse(self.touches.all[id].age));
        queued
    }

    pub fn commit_group(&mut self, state: &mut State, threads: Threads, queue: Queue) {
        for id in self.queued(state, threads, queue) {
            let mut touch = self.touches.all[id].clone();
            touch.age = MAX_AGE.min(touch.age + 1);
            let older = self.touches.add(touch);
            state
                .knowledge
                .rename(Event::Touched(id), Event::Touched(older));
        }
    }

    /// What has finished counts as an access that the threads make now.
    pub fn wait_for_groups(
        &mut self,
        state: &mut State,
        threads: Threads,
        queue: Queue,
        pending: u8,
    ) {
        for id in self.queued(state, threads, queue) {
            let mut touch = self.touches.all[id].clone();
            if touch.age > pending {
                (touch.age, touch.access.queue, touch.access.is_deferred) = (0, None, false);
                let done = self.touches.add(touch);
                let doers = self.touches.all[done].threads;
                state
                    .knowledge
                    .rename(Event::Touched(id), Event::Touched(done));
                state.knowledge.credit(Event::Touched(done), doers);
                self.await_fence(state, done);
            }
        }
    }

    /// The mbarrier's phase waits for the threads' copies.
    pub fn announce_copies(&self, state: &mut State, this: Use) {
        for id in self.queued(state, this.threads, Queue::Copy) {
            state.knowledge.entrust(Event::Touched(id), this.place);
        }
    }
}

fn word_at(offset: u32, lanes: u32) -> Span {
    let start = u64::from(offset);
    Span {
        start,
        end: start + 8,
        lanes,
    }
}
