//! Vector clocks.

use smallvec::SmallVec;

/// A piece of work. Those of one lane come after each other: a lane is a stream, or a chain of a graph's nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub lane: u64,
    pub tick: u64,
}

/// The last work of each lane that something comes after.
#[derive(Debug, Clone, Default)]
pub struct Clock(SmallVec<[Stamp; 4]>);

impl Clock {
    pub fn tick(&self, lane: u64) -> u64 {
        let known = self.0.iter().find(|stamp| stamp.lane == lane);
        known.map_or(0, |stamp| stamp.tick)
    }

    pub fn add(&mut self, stamp: Stamp) {
        match self.0.iter_mut().find(|known| known.lane == stamp.lane) {
            Some(known) => known.tick = known.tick.max(stamp.tick),
            None => self.0.push(stamp),
        }
    }

    pub fn join(&mut self, other: &Clock) {
        other.stamps().for_each(|stamp| self.add(stamp));
    }

    pub fn stamps(&self) -> impl Iterator<Item = Stamp> {
        self.0.iter().copied()
    }

    pub fn retain(&mut self, keeps: impl Fn(Stamp) -> bool) {
        self.0.retain(|stamp| keeps(*stamp));
    }
}
