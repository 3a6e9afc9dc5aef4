//! The atomic and volatile accesses of one shadow cell since its last weak write.

use super::order::Event;
use super::shadow::{Conflict, Stamp, Visitor};
use crate::compile::Strength;
use smallvec::SmallVec;
use syncwise_ir::Scope;

const MAX_ACCESSES: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct StrongAccess {
    pub stamp: Stamp,
    pub is_write: bool,
    pub strength: Strength,
}

/// Oldest first.
#[derive(Default)]
pub(crate) struct StrongHistory(SmallVec<[StrongAccess; 2]>);

impl StrongHistory {
    /// In PTX a write comes before all that follows a read which observes it, with or without a fence.
    pub fn check_weak(&self, visitor: &Visitor, lane: usize, found: &mut impl FnMut(Conflict)) {
        let mut follows_observer = false;
        for earlier in self.0.iter().rev() {
            if if earlier.is_write {
                !follows_observer
            } else {
                visitor.is_write
            } {
                visitor.check(lane, earlier.stamp, earlier.is_write, found);
            }
            let event = earlier.stamp.event;
            follows_observer |=
                earlier.strength.observes && visitor.unordered(lane, event) != event.lanes;
        }
    }

    /// Two strong accesses race only where the scope of one leaves out the other's thread.
    pub fn check_strong(
        &self,
        visitor: &Visitor,
        lane: usize,
        scope: Scope,
        distance: impl Fn(u32) -> Scope,
        found: &mut impl FnMut(Conflict),
    ) {
        for earlier in &self.0 {
            let common = scope.min(earlier.strength.scope);
            let is_too_narrow =
                common < Scope::Grid && common < distance(earlier.stamp.event.agent.block());
            if is_too_narrow && (earlier.is_write || visitor.is_write) {
                visitor.check(lane, earlier.stamp, earlier.is_write, found);
            }
        }
    }

    pub fn enter(&mut self, new: StrongAccess, is_ordered: impl Fn(Event) -> bool) {
        let (event, observes_writes) = (new.stamp.event, new.is_write && new.strength.observes);
        if let Some(last) = self.0.last_mut().filter(|_| !observes_writes)
            && (
                last.stamp.event.agent,
                last.stamp.event.time,
                last.stamp.site,
            ) == (event.agent, event.time, new.stamp.site)
        {
            last.stamp.event.lanes |= event.lanes;
            return;
        }
        let (all, mut kept) = (self.0.as_mut_slice(), 0);
        for place in 0..all.len() {
            let mut old = all[place];
            if (old.stamp.event.agent, old.stamp.site) == (event.agent, new.stamp.site) {
                old.stamp.event.lanes &= !event.lanes;
            }
            let is_needless = old.stamp.event.lanes == 0
                || (observes_writes && old.is_write)
                || (new.can_stand_for(&old) && is_ordered(old.stamp.event));
            all[kept] = old;
            kept += usize::from(!is_needless);
        }
        self.0.truncate(kept);
        if self.0.len() == MAX_ACCESSES {
            self.forget_one();
        }
        self.0.push(new);
    }

    /// Prefers an access that one like it from the same block follows, so that as many blocks as possible are remembered.
    fn forget_one(&mut self) {
        let kind = |access: &StrongAccess| (access.stamp.event.agent.block(), access.is_write);
        let is_followed_by_like = |pair: &[StrongAccess]| kind(&pair[0]) == kind(&pair[1]);
        let place = self.0.windows(2).position(is_followed_by_like).unwrap_or(0);
        // Without their observer, the writes before it would seem to race.
        if self.0.remove(place).strength.observes {
            let later = self
                .0
                .drain(place..)
                .collect::<SmallVec<[_; MAX_ACCESSES]>>();
            self.0.retain(|older| !older.is_write);
            self.0.extend(later);
        }
    }
}

impl StrongAccess {
    /// Whether whatever races with an access that is ordered before this one races with this one too.
    fn can_stand_for(&self, old: &StrongAccess) -> bool {
        (self.is_write || !old.is_write)
            && self.strength.scope <= old.strength.scope
            && (self.strength.observes || !old.strength.observes)
    }
}
