//! A value in each lane of a warp.

use super::state::Threads;
use crate::protocol::numbers::Term;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lanes {
    Same(Term),
    /// An entry of the [`LaneTable`].
    Each(u32),
}

#[derive(Default)]
pub struct LaneTable {
    rows: Vec<[Term; 32]>,
    ids: FxHashMap<[Term; 32], u32>,
}

impl LaneTable {
    pub fn get(&self, value: Lanes, lane: usize) -> Term {
        match value {
            Lanes::Same(term) => term,
            Lanes::Each(id) => self.rows[id as usize][lane],
        }
    }

    pub fn add(&mut self, row: [Term; 32]) -> Lanes {
        if row.iter().all(|&term| term == row[0]) {
            return Lanes::Same(row[0]);
        }
        Lanes::Each(*self.ids.entry(row).or_insert_with(|| {
            self.rows.push(row);
            self.rows.len() as u32 - 1
        }))
    }

    /// The one form of all values that agree with this one in some lanes.
    pub fn within(&mut self, value: Lanes, lanes: u32) -> Lanes {
        let filler = self.get(value, lanes.trailing_zeros() as usize);
        self.blend(lanes, value, Lanes::Same(filler))
    }

    pub fn blend(&mut self, lanes: u32, inside: Lanes, outside: Lanes) -> Lanes {
        if inside == outside {
            return inside;
        }
        let pick = |lane: usize| [outside, inside][(lanes >> lane & 1) as usize];
        self.add(std::array::from_fn(|lane| self.get(pick(lane), lane)))
    }

    /// The threads that have each distinct term.
    pub fn groups(&self, value: Lanes, threads: Threads) -> SmallVec<[(Threads, Term); 2]> {
        if let Lanes::Same(term) = value {
            return smallvec![(threads, term)];
        }
        let mut groups = SmallVec::<[(Threads, Term); 2]>::new();
        for lane in threads.each_lane() {
            let term = self.get(value, lane);
            match groups.iter_mut().find(|group| group.1 == term) {
                Some(group) => group.0.lanes |= 1 << lane,
                None => groups.push((threads.only(1 << lane), term)),
            }
        }
        groups
    }
}
