//! Synchronisation of a part of the block: `__syncwarp`, and barriers with a count.

use super::walk::{State, Time, Walker};
use crate::threads::ThreadSet;
use std::rc::Rc;
use syncwise_ir::{Op, Value};

/// The meetings that a state remembers. Earlier ones order nothing.
const REMEMBERED: usize = 6;

/// For each thread, a number for the group that it meets, if it surely meets one.
pub(super) type Groups = Rc<[Option<u64>]>;

/// One time that groups of threads each met among themselves.
#[derive(Clone)]
pub(super) struct Meeting {
    pub time: Time,
    groups: Groups,
    /// The threads that have surely been there, if they are here now.
    attended: ThreadSet,
}

impl Meeting {
    /// Whether it orders what `earlier` did before it ahead of what `later` does now.
    pub fn orders(&self, earlier: usize, later: usize) -> bool {
        self.attended.contains(later)
            && self.groups[later].is_some()
            && self.groups[earlier] == self.groups[later]
    }
}

/// The meetings of threads that come by either of two ways.
pub(super) fn join(a: &State, b: &State) -> Vec<Meeting> {
    let mut joined = Vec::new();
    for (own, other) in [(a, b), (b, a)] {
        for meeting in &own.meetings {
            if joined
                .iter()
                .any(|known: &Meeting| known.time == meeting.time)
            {
                continue;
            }
            let theirs = other
                .meetings
                .iter()
                .find(|other| other.time == meeting.time);
            let attended = (0..own.active.0.len()).map(|warp| {
                let by_other_way = theirs.map_or(0, |theirs| theirs.attended.0[warp]);
                (meeting.attended.0[warp] | !own.active.0[warp])
                    & (by_other_way | !other.active.0[warp])
                    & (own.active.0[warp] | other.active.0[warp])
            });
            let attended = ThreadSet(attended.collect());
            joined.extend((!attended.is_empty()).then(|| Meeting {
                attended,
                ..meeting.clone()
            }));
        }
    }
    joined.sort_by_key(|meeting| meeting.time);
    joined
}

impl Walker<'_, '_> {
    pub(super) fn meet(&mut self, site: Value, state: &mut State) {
        if !self.groups.contains_key(&site) {
            let groups = self.groups_at(site);
            self.groups.insert(site, groups);
        }
        self.time += 1;
        state.meetings.push(Meeting {
            time: self.time,
            groups: self.groups[&site].clone(),
            attended: state.active.clone(),
        });
        state
            .meetings
            .drain(..state.meetings.len().saturating_sub(REMEMBERED));
    }

    fn groups_at(&self, site: Value) -> Groups {
        let (inst, threads) = (&self.kernel.function[site], &self.facts.threads);
        let (reach, together) = (
            &self.facts.reach[inst.block],
            self.facts.together[inst.block],
        );
        let [first, second] = [0, 1].map(|place| {
            inst.args
                .get(place)
                .and_then(|&arg| self.facts.concrete(arg))
        });
        let is_weakened = self.question.change_to(site).is_some();
        let key = |thread: usize| {
            let warp = (thread as u64 / 32) << 32;
            match inst.op {
                _ if !reach.contains(thread) => None,
                _ if is_weakened => Some(warp | u64::from(u32::MAX)),
                Op::Warp(_) => first.as_ref().map(|mask| warp | mask(thread)),
                _ => first.as_ref().map(|id| id(thread)),
            }
        };
        let mut groups: Vec<Option<u64>> = (0..threads.count).map(key).collect();
        let mut keys: Vec<u64> = groups.iter().flatten().copied().collect();
        keys.sort_unstable();
        keys.dedup();
        for group in keys {
            let members: Vec<usize> = (0..threads.count)
                .filter(|&thread| groups[thread] == Some(group))
                .collect();
            // Each must wait for all the others: a mask must name them, and a count must need them.
            let waits_for_all = match inst.op {
                Op::Barrier(_) if !is_weakened => second.as_ref().is_some_and(|count| {
                    count(members[0]) == members.len().next_multiple_of(32) as u64
                }),
                _ => members.iter().all(|member| group >> (member % 32) & 1 == 1),
            };
            if !waits_for_all
                || !members
                    .iter()
                    .all(|&member| threads.same_class(together, members[0], member))
            {
                members.into_iter().for_each(|member| groups[member] = None);
            }
        }
        groups.into()
    }
}
