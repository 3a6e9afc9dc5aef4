//! The latest events of each agent that a thread comes after.
//!
//! A counter that every block releases gathers the events of the whole grid, and each block takes a copy. So they are
//! kept in a Patricia tree by block (Okasaki and Gill 1998), whose copies share all that they have not changed.

use super::order::{Agent, Event};
use crate::launch::scramble;
use smallvec::{SmallVec, smallvec};
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

/// The numbers of the blocks in one leaf differ in this many low bits at most.
const LEAF_BITS: u32 = 3;

type Events = SmallVec<[Event; 16]>;

thread_local! {
    /// What this thread's forks and their leaves take. A leaf counts for each fork that shares it.
    static BYTES_USED: Cell<u64> = const { Cell::new(0) };
}

pub(crate) fn bytes_used() -> u64 {
    BYTES_USED.get()
}

#[derive(Debug, Clone, Default)]
pub(super) enum Frontier {
    #[default]
    Empty,
    /// Sorted by agent, then newest first. An agent's entries share no lane and no time.
    Leaf(Rc<[Event]>),
    Fork(Rc<Fork>),
}

#[derive(Debug)]
pub(super) struct Fork {
    blocks: Blocks,
    /// Neither is empty.
    halves: [Frontier; 2],
    /// A hash of all its events, which tells equal forks that were built apart.
    digest: u64,
    /// The last few forks that it was joined with, and the results. Two counters that every block releases have no
    /// leaf in common, and each block joins them again.
    joins: RefCell<[[Weak<Fork>; 2]; 3]>,
}

/// The blocks whose numbers differ from that of `member` only in the low bits.
#[derive(Debug, Clone, Copy)]
struct Blocks {
    member: u32,
    bits: u32,
}

impl Blocks {
    fn half_of(self, block: u32) -> usize {
        (block >> (self.bits - 1) & 1) as usize
    }
}

fn leaf_number(event: &Event) -> u32 {
    event.agent.block() >> LEAF_BITS
}

fn of_agent(events: &[Event], agent: Agent) -> impl Iterator<Item = &Event> {
    events[events.partition_point(|event| event.agent < agent)..]
        .iter()
        .take_while(move |event| event.agent == agent)
}

/// Leaves out the events that others cover. All must belong in one leaf.
fn leaf(mut events: Events) -> Frontier {
    events.sort_by_key(|event| (event.agent, std::cmp::Reverse(event.time)));
    let mut kept = Events::new();
    for of_block in events.chunk_by(|a, b| a.agent.block() == b.agent.block()) {
        let floor = of_block
            .iter()
            .find(|event| event.agent == Agent::whole_block(event.agent.block()))
            .map_or(0, |event| event.time);
        for of_agent in of_block.chunk_by(|a, b| a.agent == b.agent) {
            let mut seen = 0;
            for event in of_agent {
                let lanes = event.lanes & !seen;
                if lanes == 0 || event.agent.is_warp() && event.time <= floor {
                    continue;
                }
                seen |= lanes;
                match kept.last_mut() {
                    Some(last) if (last.agent, last.time) == (event.agent, event.time) => {
                        last.lanes |= lanes
                    }
                    _ => kept.push(Event { lanes, ..*event }),
                }
            }
        }
    }
    match kept.is_empty() {
        true => Frontier::Empty,
        false => Frontier::Leaf(kept.as_slice().into()),
    }
}

impl Frontier {
    pub fn is_empty(&self) -> bool {
        matches!(self, Frontier::Empty)
    }

    /// All its events, if they are those of a few neighbouring blocks.
    #[inline(always)]
    pub fn only_leaf(&self) -> Option<&[Event]> {
        match self {
            Frontier::Leaf(events) => Some(events),
            _ => None,
        }
    }

    /// In the order of their agents.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        let mut open: SmallVec<[&Frontier; 4]> = smallvec![self];
        let leaves = std::iter::from_fn(move || {
            loop {
                match open.pop()? {
                    Frontier::Empty => {}
                    Frontier::Leaf(events) => return Some(&events[..]),
                    Frontier::Fork(fork) => open.extend(fork.halves.iter().rev()),
                }
            }
        });
        leaves.flatten().copied()
    }

    /// The only leaf that can hold a block's events.
    fn leaf_for(&self, block: u32) -> &[Event] {
        match self {
            Frontier::Empty => &[],
            Frontier::Leaf(events) => events,
            Frontier::Fork(fork) => fork.halves[fork.blocks.half_of(block)].leaf_for(block),
        }
    }

    /// The lanes of an event that it comes after.
    pub fn covers(&self, event: Event) -> u32 {
        let events = self.leaf_for(event.agent.block());
        let of_block = of_agent(events, Agent::whole_block(event.agent.block()))
            .filter(|_| event.agent.is_warp());
        of_agent(events, event.agent)
            .chain(of_block)
            .filter(|known| known.time > event.time)
            .fold(0, |lanes, known| lanes | known.lanes)
    }

    pub fn with(&self, more: impl IntoIterator<Item = Event>) -> Frontier {
        let mut more: Events = more.into_iter().collect();
        more.sort_by_key(leaf_number);
        let mut all = self.clone();
        for added in more.chunk_by(|a, b| leaf_number(a) == leaf_number(b)) {
            let mut events = Events::from_slice(added);
            all = match &all {
                Frontier::Leaf(known) if leaf_number(&known[0]) == leaf_number(&added[0]) => {
                    events.insert_from_slice(0, known);
                    leaf(events)
                }
                _ => all.join(&leaf(events)),
            };
        }
        all
    }

    fn blocks(&self) -> Option<Blocks> {
        match self {
            Frontier::Empty => None,
            Frontier::Leaf(events) => Some(Blocks {
                member: events[0].agent.block(),
                bits: LEAF_BITS,
            }),
            Frontier::Fork(fork) => Some(fork.blocks),
        }
    }

    fn digest(&self) -> u64 {
        let of_event = |event: &Event| {
            let who = u64::from(event.agent.block()) << 8 | u64::from(event.agent.place_in_block());
            scramble(
                scramble(0, who << 32 | u64::from(event.time)),
                event.lanes.into(),
            )
        };
        match self {
            Frontier::Empty => 0,
            Frontier::Leaf(events) => events.iter().map(of_event).fold(0, u64::wrapping_add),
            Frontier::Fork(fork) => fork.digest,
        }
    }

    fn is_shared_with(&self, other: &Frontier) -> bool {
        match (self, other) {
            (Frontier::Leaf(mine), Frontier::Leaf(theirs)) => Rc::ptr_eq(mine, theirs),
            (Frontier::Fork(mine), Frontier::Fork(theirs)) => Rc::ptr_eq(mine, theirs),
            _ => false,
        }
    }

    /// Gives one of the two itself if that covers the other, so that later joins end early.
    pub fn join(&self, other: &Frontier) -> Frontier {
        let (mine, theirs) = match (self.blocks(), other.blocks()) {
            (Some(mine), Some(theirs)) if !self.is_shared_with(other) => (mine, theirs),
            (None, _) => return other.clone(),
            _ => return self.clone(),
        };
        let bits = u32::BITS - (mine.member ^ theirs.member).leading_zeros();
        if bits > mine.bits.max(theirs.bits) {
            let (blocks, mut halves) = (Blocks { bits, ..mine }, [self.clone(), other.clone()]);
            halves.rotate_left(blocks.half_of(mine.member));
            return Frontier::Fork(Fork::new(blocks, halves));
        }
        match (self, other) {
            _ if mine.bits < theirs.bits => other.join(self),
            (Frontier::Fork(a), Frontier::Fork(b)) if mine.bits == theirs.bits => {
                Frontier::Fork(a.join(b))
            }
            (Frontier::Fork(fork), _) => fork.changed_at(theirs.member, |half| half.join(other)),
            _ => self.join_leaves(other),
        }
    }

    fn join_leaves(&self, other: &Frontier) -> Frontier {
        let [mine, theirs] = [self, other].map(|side| side.only_leaf().unwrap_or_default());
        if mine == theirs {
            // Always taking the same one lets copies come to share it.
            return if mine.as_ptr() < theirs.as_ptr() {
                self
            } else {
                other
            }
            .clone();
        }
        let joined = leaf(mine.iter().chain(theirs).copied().collect());
        let mut sides = [self, other].into_iter();
        let same = sides.find(|side| side.only_leaf() == joined.only_leaf());
        same.map_or(joined, Frontier::clone)
    }

    pub fn without_warps_of(&self, block: u32) -> Frontier {
        let is_dropped = |event: &Event| event.agent.block() == block && event.agent.is_threads();
        match self {
            Frontier::Fork(fork) => fork.changed_at(block, |half| half.without_warps_of(block)),
            Frontier::Leaf(events) if events.iter().any(is_dropped) => leaf(
                events
                    .iter()
                    .copied()
                    .filter(|event| !is_dropped(event))
                    .collect(),
            ),
            _ => self.clone(),
        }
    }
}

impl Fork {
    fn new(blocks: Blocks, halves: [Frontier; 2]) -> Rc<Fork> {
        let digest = halves[0].digest().wrapping_add(halves[1].digest());
        let fork = Fork {
            blocks,
            halves,
            digest,
            joins: RefCell::default(),
        };
        BYTES_USED.set(bytes_used() + fork.bytes());
        Rc::new(fork)
    }

    fn bytes(&self) -> u64 {
        let leaves = self.halves.iter().filter_map(Frontier::only_leaf);
        (size_of::<Fork>() + leaves.map(size_of_val).sum::<usize>()) as u64
    }

    /// Both must be for the same blocks.
    fn join(self: &Rc<Fork>, other: &Rc<Fork>) -> Rc<Fork> {
        let mut sides = [self, other];
        sides.sort_by_key(|side| Rc::as_ptr(side));
        let [first, second] = sides;
        if first.digest == second.digest {
            return first.clone();
        }
        let is_known = |[partner, _]: &&[Weak<Fork>; 2]| partner.as_ptr() == Rc::as_ptr(second);
        let known = first
            .joins
            .borrow()
            .iter()
            .find(is_known)
            .and_then(|[_, result]| result.upgrade());
        known.unwrap_or_else(|| {
            let halves = [0, 1].map(|half| first.halves[half].join(&second.halves[half]));
            let joined = Fork::new(first.blocks, halves);
            let same = sides.into_iter().find(|side| side.digest == joined.digest);
            let result = same.map_or(joined, Rc::clone);
            let mut joins = first.joins.borrow_mut();
            joins.rotate_right(1);
            joins[0] = [second, &result].map(Rc::downgrade);
            result
        })
    }

    fn has_halves(&self, [low, high]: &[Frontier; 2]) -> bool {
        self.halves[0].is_shared_with(low) && self.halves[1].is_shared_with(high)
    }

    fn with_halves(self: &Rc<Fork>, halves: [Frontier; 2]) -> Frontier {
        match halves {
            _ if self.has_halves(&halves) => Frontier::Fork(self.clone()),
            [Frontier::Empty, only] | [only, Frontier::Empty] => only,
            _ => Frontier::Fork(Fork::new(self.blocks, halves)),
        }
    }

    /// Changes the half in which a block belongs.
    fn changed_at(
        self: &Rc<Fork>,
        block: u32,
        change: impl FnOnce(&Frontier) -> Frontier,
    ) -> Frontier {
        let (mut halves, half) = (self.halves.clone(), self.blocks.half_of(block));
        halves[half] = change(&halves[half]);
        self.with_halves(halves)
    }
}

impl Drop for Fork {
    fn drop(&mut self) {
        BYTES_USED.set(bytes_used() - self.bytes());
    }
}

#[test]
fn a_frontier_covers_what_a_plain_list_of_its_events_does() {
    let mut random = fastrand::Rng::with_seed(1);
    for blocks in [4, 40, 3000] {
        let event = |random: &mut fastrand::Rng| match (random.u32(..blocks), random.u32(1..30)) {
            (block, time) if random.u8(..4) == 0 => Event {
                agent: Agent::whole_block(block),
                lanes: u32::MAX,
                time,
            },
            (block, time) => Event {
                agent: Agent::warp(block, random.usize(..2)),
                lanes: random.u32(1..16),
                time,
            },
        };
        let mut all = vec![(Frontier::Empty, Vec::<Event>::new())];
        for _ in 0..400 {
            let (mut tree, mut list) = all[random.usize(..all.len())].clone();
            let (other_tree, other_list) = &all[random.usize(..all.len())];
            match random.u8(..5) {
                0 | 1 => {
                    let added = [(); 3].map(|()| event(&mut random));
                    tree = tree.with(added);
                    list.extend(added);
                }
                2 if !list.is_empty() => {
                    let block = list[random.usize(..list.len())].agent.block();
                    tree = tree.without_warps_of(block);
                    list.retain(|event| event.agent.block() != block);
                }
                _ => {
                    tree = tree.join(other_tree);
                    list.extend(other_list);
                }
            }
            assert!(tree.events().is_sorted_by_key(|event| event.agent));
            for known in list.iter().chain(other_list).take(40) {
                let block = known.agent.block();
                let asked = Event {
                    agent: Agent::warp(block, random.usize(..2)),
                    ..event(&mut random)
                };
                let agents = [asked.agent, Agent::whole_block(block)];
                let later = list
                    .iter()
                    .filter(|event| agents.contains(&event.agent) && event.time > asked.time);
                assert_eq!(
                    tree.covers(asked),
                    later.fold(0, |lanes, event| lanes | event.lanes)
                );
            }
            all.push((tree, list));
        }
    }
}
