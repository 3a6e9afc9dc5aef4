//! Mbarriers. Three rules make each use meet the same phase in every schedule:
//!
//! - whatever counts towards a phase comes after the phase has begun;
//! - a wait comes after the phase that it waits for has begun, and before the next one ends;
//! - whatever raises a phase's demands comes before one of its arrivals.

use super::decide::Groups;
use super::knowledge::{Deed, Event, Strength};
use super::lanes::Lanes;
use super::state::{Activity, Actor, Mbarrier, Place, PlaceId, State, Threads};
use super::{Machine, Stop};
use crate::protocol::Failure;
use crate::protocol::numbers::{Atom, Term, Token};
use crate::protocol::plan::{Expr, Step};
use syncwise_ir::memory::RANK_SHIFT;
use syncwise_ir::{Mbarrier as Op, Space, Value};

/// Of arrivals, and of bytes.
pub const MAX_COUNT: i128 = (1 << 20) - 1;

/// Some threads' use of one mbarrier.
#[derive(Clone, Copy)]
pub struct Use {
    pub threads: Threads,
    pub place: PlaceId,
    pub site: Value,
}

impl Use {
    pub fn fail<T>(self, reason: &str) -> Result<T, Failure> {
        Err(Failure::mismatch(self.site, reason))
    }
}

impl Machine<'_> {
    /// The rank and offset that an address has in each lane.
    pub fn shared_addresses(
        &mut self,
        state: &mut State,
        actor: &Actor,
        expr: Expr,
    ) -> Result<Groups<(u32, u32)>, Stop> {
        let mut addresses = Groups::new();
        for (threads, address) in self.numbers(state, actor, expr)? {
            let rank = match address as u32 >> RANK_SHIFT {
                0 => self.rank(threads.warp),
                _ if self.analysis.kernel.required_cluster.is_none() => {
                    return Err(Failure::unknown_cluster(self.site_of(actor)).into());
                }
                named => named - 1,
            };
            if Space::of(address as u64) != Space::Shared || rank >= self.blocks {
                let reason = "this address may lie outside the cluster's shared memory";
                return Err(Failure::mismatch(self.site_of(actor), reason).into());
            }
            addresses.push((threads, (rank, address as u32 & ((1 << RANK_SHIFT) - 1))));
        }
        Ok(addresses)
    }

    /// The mbarriers or words that a step's first operand names.
    pub fn uses(
        &mut self,
        state: &mut State,
        actor: &Actor,
        step: &Step,
    ) -> Result<Vec<Use>, Stop> {
        let (mut uses, site) = (Vec::new(), step.site);
        for (threads, (rank, offset)) in self.shared_addresses(state, actor, step.operands[0])? {
            let place = self.place(Place::Shared(rank, offset), site)?;
            uses.push(Use {
                threads,
                place,
                site,
            });
        }
        Ok(uses)
    }

    fn is_own(&self, this: Use) -> bool {
        matches!(self.places[this.place], Place::Shared(rank, _) if rank == self.rank(this.threads.warp))
    }

    /// The mbarrier, if the threads know that its current phase has begun.
    pub fn current<'s>(
        &self,
        state: &'s mut State,
        this: Use,
    ) -> Result<&'s mut Mbarrier, Failure> {
        let events = [Event::Begun(this.place), Event::Written(this.place)];
        let is_known = events
            .iter()
            .all(|&event| state.knowledge.knows(this.threads, event));
        match state.control.mbarriers.get_mut(&this.place) {
            Some(mbarrier) if is_known => {
                let activity = [Activity::Remote, Activity::Local][usize::from(self.is_own(this))];
                self.note_activity(mbarrier, activity);
                Ok(mbarrier)
            }
            Some(Mbarrier { phase: 1.., .. }) => {
                this.fail("nothing makes this wait until the mbarrier has completed its last phase")
            }
            _ => this.fail("nothing makes this wait until the mbarrier has been initialised"),
        }
    }

    pub fn note_activity(&self, mbarrier: &mut Mbarrier, activity: Activity) {
        if self.invalidates {
            mbarrier.activity = mbarrier.activity.max(activity);
        }
    }

    pub fn mbarrier(
        &mut self,
        state: &mut State,
        actor: &mut Actor,
        step: &Step,
        op: Op,
    ) -> Result<(), Stop> {
        let uses = self.uses(state, actor, step)?;
        let nothing = Lanes::Same(Term::ZERO);
        let (count, bytes) = match op {
            Op::Test { parity, .. } => return self.peek(state, actor, step, &uses, parity),
            Op::Init => (self.pinned(state, actor, step.operands[1])?, nothing),
            Op::Arrive { .. } => (
                self.pinned(state, actor, step.operands[1])?,
                self.bytes(state, actor, step.operands[2])?,
            ),
            Op::Expect | Op::Complete => (nothing, self.bytes(state, actor, step.operands[1])?),
            Op::Invalidate | Op::ArriveAfterCopies { .. } => (nothing, nothing),
        };
        let mut tokens = nothing;
        for this in uses {
            if let (Some(mbarrier), Some(_)) =
                (state.control.mbarriers.get(&this.place), step.result)
            {
                let token = self.token(this.place, mbarrier.parity(), false, !self.is_own(this));
                tokens = self.lanes.blend(this.threads.lanes, token, tokens);
            }
            self.update(state, this, op, count, bytes)?;
            self.try_to_complete(state, Some(actor), this)?;
        }
        self.give(actor, step, tokens);
        Ok(())
    }

    fn update(
        &mut self,
        state: &mut State,
        this: Use,
        op: Op,
        count: Lanes,
        bytes: Lanes,
    ) -> Result<(), Failure> {
        let counts = self.lanes.groups(count, this.threads);
        if matches!(op, Op::Arrive { .. }) && counts.iter().any(|own| self.terms.offset(own.1) < 1)
        {
            return this.fail("an arrival's count must be positive");
        }
        let [count, expected] = [count, bytes].map(|each| self.total(each, this.threads));
        let count = self.terms.offset(count);
        let raised = Event::Done(this.place, Deed::Raised, this.threads);
        match op {
            Op::Init => self.initialise(state, this, count)?,
            Op::Invalidate => self.invalidate(state, this)?,
            Op::Arrive {
                drops,
                releases,
                may_complete,
            } => {
                self.add_bytes(state, this, 1, expected)?;
                self.arrive(state, this, count, Strength::of(releases))?;
                let mbarrier = self.current(state, this)?;
                mbarrier.expected -= if drops { count as u32 } else { 0 };
                if !may_complete {
                    state.knowledge.note(raised, this.threads);
                }
            }
            Op::Expect => {
                self.add_bytes(state, this, 1, expected)?;
                state.knowledge.note(raised, this.threads);
            }
            Op::Complete => self.deliver(state, this, bytes)?,
            Op::ArriveAfterCopies { counted } => {
                let mbarrier = self.current(state, this)?;
                self.note_activity(mbarrier, Activity::Remote);
                self.announce_copies(state, this);
                match counted {
                    true => self.arrive(
                        state,
                        this,
                        this.threads.count().into(),
                        Strength::Execution,
                    )?,
                    false => state.knowledge.note(raised, this.threads),
                }
            }
            Op::Test { .. } => {}
        }
        Ok(())
    }

    /// A count of bytes, which may stay unknown unless tensor copies have to be matched with it.
    pub fn bytes(&mut self, state: &mut State, actor: &Actor, expr: Expr) -> Result<Lanes, Stop> {
        let mut value = self.value(actor, expr)?;
        let groups = self.lanes.groups(value, actor.threads);
        if self.copies_tensors && groups.iter().all(|group| self.is_enumerable(group.1)) {
            value = self.pinned(state, actor, expr)?;
        }
        Ok(self.lane_by_lane(&[value], |this, _, terms| this.terms.unsigned(terms[0], 32)))
    }

    fn total(&mut self, value: Lanes, threads: Threads) -> Term {
        let mut total = Term::ZERO;
        for (threads, term) in self.lanes.groups(value, threads) {
            total = self.terms.add_multiple(total, threads.count().into(), term);
        }
        total
    }

    fn initialise(&mut self, state: &mut State, this: Use, count: i128) -> Result<(), Failure> {
        let is_aligned =
            matches!(self.places[this.place], Place::Shared(_, offset) if offset % 8 == 0);
        if !(1..=MAX_COUNT).contains(&count) || !is_aligned || !self.is_own(this) {
            return this.fail("this mbarrier's count or address may not be valid");
        }
        let is_free = !state.control.mbarriers.contains_key(&this.place)
            && state
                .knowledge
                .knows(this.threads, Event::Begun(this.place));
        if !is_free || this.threads.count() > 1 {
            return this.fail("this mbarrier may be initialised twice");
        }
        let mbarrier = Mbarrier {
            expected: count as u32,
            pending: count as u32,
            bytes: Term::ZERO,
            phase: 0,
            activity: Activity::Settled,
        };
        self.write_mbarrier(state, this)?;
        state.control.mbarriers.insert(this.place, mbarrier);
        state.knowledge.clear(this.place);
        for event in [Event::Begun(this.place), Event::BegunBefore(this.place)] {
            state.knowledge.note(event, this.threads);
        }
        Ok(())
    }

    fn invalidate(&mut self, state: &mut State, this: Use) -> Result<(), Failure> {
        let knowledge = &mut state.knowledge;
        let is_idle = |mbarrier: Mbarrier| {
            let is_between_phases =
                mbarrier.pending == mbarrier.expected && mbarrier.bytes == Term::ZERO;
            (is_between_phases && knowledge.knows(this.threads, Event::Begun(this.place)))
                || (mbarrier.activity == Activity::Settled && mbarrier.phase > 0)
        };
        if !(state
            .control
            .mbarriers
            .remove(&this.place)
            .is_some_and(is_idle)
            && knowledge.settle(this.threads, this.place))
        {
            return this.fail("this mbarrier may still be in use");
        }
        knowledge.note(Event::Begun(this.place), this.threads);
        self.write_mbarrier(state, this)
    }

    pub fn invalidate_last(
        &mut self,
        state: &mut State,
        actor: &Actor,
        step: &Step,
    ) -> Result<(), Stop> {
        for this in self.uses(state, actor, step)? {
            if !self.is_own(this) || !state.control.mbarriers.contains_key(&this.place) {
                this.fail("this mbarrier may not have been initialised")?;
            }
        }
        Ok(())
    }

    pub fn arrive(
        &mut self,
        state: &mut State,
        this: Use,
        count: i128,
        strength: Strength,
    ) -> Result<(), Failure> {
        let mbarrier = self.current(state, this)?;
        if count > mbarrier.pending.into() {
            return this.fail("more threads may arrive than the mbarrier expects");
        }
        mbarrier.pending -= count as u32;
        let settles = [Deed::Looked, Deed::Raised];
        state
            .knowledge
            .release(this.threads, this.place, strength, &settles);
        Ok(())
    }

    fn add_bytes(
        &mut self,
        state: &mut State,
        this: Use,
        sign: i128,
        bytes: Term,
    ) -> Result<(), Failure> {
        let mbarrier = self.current(state, this)?;
        mbarrier.bytes = self.terms.add_multiple(mbarrier.bytes, sign, bytes);
        match self.terms.offset(mbarrier.bytes).abs() {
            ..=MAX_COUNT => Ok(()),
            _ => this.fail("an mbarrier cannot count this many bytes"),
        }
    }

    pub fn deliver(&mut self, state: &mut State, this: Use, bytes: Lanes) -> Result<(), Failure> {
        let total = self.total(bytes, this.threads);
        self.add_bytes(state, this, -1, total)?;
        for (threads, bytes) in self.lanes.groups(bytes, this.threads) {
            // The phase does not wait for a copy of nothing.
            if self.terms.range(bytes).low > 0 {
                state
                    .knowledge
                    .release(threads, this.place, Strength::Execution, &[Deed::Looked]);
            }
        }
        Ok(())
    }

    /// `running` is the actor that is out of the state.
    pub fn try_to_complete(
        &mut self,
        state: &mut State,
        running: Option<&mut Actor>,
        this: Use,
    ) -> Result<(), Failure> {
        let Some(mbarrier) = state.control.mbarriers.get_mut(&this.place) else {
            return Ok(());
        };
        let landing = &mut state.control.landing;
        if mbarrier.pending > 0 || mbarrier.bytes != Term::ZERO {
            let awaits_boxes =
                mbarrier.pending == 0 && self.boxes.are_in(&self.terms, mbarrier.bytes);
            if awaits_boxes && landing.iter().all(|known| known.0 != this.place) {
                landing.push((this.place, this.site));
            }
            return Ok(());
        }
        match state.knowledge.deeds(this.place).next() {
            Some(Event::Done(_, Deed::Looked, _)) => {
                return this
                    .fail("this may end a phase while a thread still waits for the one before");
            }
            Some(_) => {
                return this.fail("this may end a phase before it knows all that it must wait for");
            }
            None => {}
        }
        mbarrier.pending = mbarrier.expected;
        mbarrier.phase = if mbarrier.phase == 1 { 2 } else { 1 };
        let parity = mbarrier.parity();
        state.knowledge.end_phase(this.place);
        if self.has_tokens {
            for actor in state.control.actors.iter_mut().chain(running) {
                self.expire_tokens(actor, this.place, parity);
            }
        }
        Ok(())
    }

    pub fn token(
        &mut self,
        barrier: PlaceId,
        parity: bool,
        is_from_test: bool,
        is_stale: bool,
    ) -> Lanes {
        let token = Token {
            barrier,
            parity,
            is_from_test,
            is_stale,
        };
        Lanes::Same(self.terms.atom(Atom::Token(token)))
    }

    /// A phase of this parity has begun, so tokens for the last such phase would now be taken for it.
    fn expire_tokens(&mut self, actor: &mut Actor, barrier: PlaceId, parity: bool) {
        let is_outdated = |token: &Token| (token.barrier, token.parity) == (barrier, parity);
        if let Some(token) = actor.owes.as_mut().filter(|token| is_outdated(token)) {
            token.is_stale = true;
        }
        for (_, value) in &mut actor.roots {
            *value = self.lane_by_lane(&[*value], |this, _, terms| {
                match this.terms.only_part(terms[0]) {
                    Some((&Atom::Token(token), _)) if is_outdated(&token) => {
                        this.terms.atom(Atom::Token(Token {
                            is_stale: true,
                            ..token
                        }))
                    }
                    _ => terms[0],
                }
            });
        }
    }

    /// The parity of the phase that each use waits for.
    fn awaited(
        &mut self,
        state: &mut State,
        actor: &Actor,
        step: &Step,
        uses: &[Use],
        by_parity: bool,
    ) -> Result<Vec<(Use, bool)>, Stop> {
        let given = match by_parity {
            true => self.pinned(state, actor, step.operands[1])?,
            false => self.raw_value(actor, step.operands[1])?,
        };
        let mut awaited = Vec::new();
        for &this in uses {
            if !self.is_own(this) {
                return Ok(this.fail("a thread cannot wait at another block's mbarrier")?);
            }
            for (threads, term) in self.lanes.groups(given, this.threads) {
                let parity = match self.terms.as_atom(term) {
                    _ if by_parity => self.terms.offset(term) & 1 == 1,
                    Some(Atom::Token(token))
                        if token.barrier == this.place
                            && !token.is_stale
                            && !token.is_from_test =>
                    {
                        token.parity
                    }
                    _ => {
                        this.fail("this token may not be for the mbarrier's current or last phase")?
                    }
                };
                awaited.push((Use { threads, ..this }, parity));
            }
        }
        Ok(awaited)
    }

    /// Whether the threads know that the phase which a test would find has begun.
    fn is_in_time(&self, state: &mut State, this: Use, parity: bool) -> bool {
        let Some(mbarrier) = state.control.mbarriers.get_mut(&this.place) else {
            return false;
        };
        self.note_activity(mbarrier, Activity::Local);
        let event = match mbarrier.parity() == parity {
            true => Event::Begun(this.place),
            false => Event::BegunBefore(this.place),
        };
        state.knowledge.knows(this.threads, event)
            && state
                .knowledge
                .knows(this.threads, Event::Written(this.place))
    }

    /// A single test gives a token, which is good only for skipping a wait for the same phase.
    fn peek(
        &mut self,
        state: &mut State,
        actor: &mut Actor,
        step: &Step,
        uses: &[Use],
        by_parity: bool,
    ) -> Result<(), Stop> {
        let mut tokens = Lanes::Same(Term::ZERO);
        for (this, parity) in self.awaited(state, actor, step, uses, by_parity)? {
            if self.invalidates || !self.is_in_time(state, this, parity) {
                return Ok(this.fail("this test may come too early or too late for its phase")?);
            }
            let token = self.token(this.place, parity, true, false);
            tokens = self.lanes.blend(this.threads.lanes, token, tokens);
        }
        self.give(actor, step, tokens);
        Ok(())
    }

    pub fn wait(
        &mut self,
        state: &mut State,
        actor: &mut Actor,
        step: &Step,
        by_parity: bool,
        strength: Strength,
    ) -> Result<(), Stop> {
        let mut tested = actor.owes;
        if let Some(&flag) = step.operands.get(2) {
            match self.raw_value(actor, flag)? {
                Lanes::Same(Term::ZERO) => {}
                Lanes::Same(Term::ONE) if tested.is_none() => return Ok(()),
                Lanes::Same(term)
                    if tested.is_none()
                        && self.terms.as_atom(term).is_some()
                        && self.tested_token(term).is_some() =>
                {
                    tested = self.tested_token(term);
                }
                _ => return Err(Failure::deadlock(step.site, "this wait may be skipped").into()),
            }
        }
        let uses = self.uses(state, actor, step)?;
        let awaited = self.awaited(state, actor, step, &uses, by_parity)?;
        for &(this, parity) in &awaited {
            let is_for_this = |token: Token| {
                !token.is_stale && (token.barrier, token.parity) == (this.place, parity)
            };
            if !tested.is_none_or(is_for_this) {
                return Ok(this.fail("a test of another phase may skip this wait")?);
            }
            match state.control.mbarriers.get(&this.place).copied() {
                Some(mbarrier) if mbarrier.parity() == parity => return Err(Stop::Blocked),
                Some(_) if self.is_in_time(state, this, parity) => {}
                Some(Mbarrier { phase: 2.., .. }) => this.fail("this wait may take an older phase for the one that it means")?,
                _ => this.fail("this wait may come before the mbarrier is initialised, or take an older phase for its own")?,
            }
        }
        // A test that skipped this wait may have been a relaxed one.
        let strength = if tested.is_some() && self.has_relaxed_test {
            Strength::Execution
        } else {
            strength
        };
        for (this, _) in awaited {
            state.knowledge.acquire(this.threads, this.place, strength);
            state.knowledge.note(
                Event::Done(this.place, Deed::Looked, this.threads),
                this.threads,
            );
        }
        actor.owes = None;
        Ok(())
    }
}
