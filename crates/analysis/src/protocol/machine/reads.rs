//! Values that come from outside a thread, such as the next tile that a scheduling warp has drawn.

use super::knowledge::{Deed, Event};
use super::lanes::Lanes;
use super::mbarriers::Use;

use super::state::{Actor, Place, State};
use super::{Machine, Stop};
use crate::protocol::Failure;
use crate::protocol::numbers::{Origin, Range, Term};
use crate::protocol::plan::{RESPONSE_BYTES, Source, Step};

impl Machine<'_> {
    pub fn read(
        &mut self,
        state: &mut State,
        actor: &mut Actor,
        step: &Step,
        source: Source,
    ) -> Result<(), Stop> {
        let inst = &self.analysis.kernel.function[step.site];

        let value = match source {
            Source::Unknown => {
                let (origin, range) = (Origin::Instruction(inst.op), Range::of_width(inst.bits));
                let row = std::array::from_fn(|_| {
                    let variable = self.fresh_variable();
                    self.terms.opaque(origin, &[variable], range)
                });
                self.lanes.add(row)
            }
            Source::Settled => {
                Lanes::Same(state.control.epochs[self.rank(actor.threads.warp) as usize])
            }
            Source::Countdown => {
                for this in self.uses(state, actor, step)? {
                    let count = self.open_mailbox(state, this)?;
                    let threads = self.shape.iter().product::<u32>() * self.blocks;
                    if self.terms.range(count).low < threads.into() {
                        this.fail("this count may run out while threads still use the mbarriers")?;
                    }
                }
                Lanes::Same(Term::ONE)
            }
            Source::Mailbox | Source::Response => {
                let mut all = Lanes::Same(Term::ZERO);
                for (threads, (rank, offset)) in
                    self.shared_addresses(state, actor, step.operands[0])?
                {
                    let within = if source == Source::Response {
                        offset % RESPONSE_BYTES
                    } else {
                        0
                    };
                    let place = self.place(Place::Shared(rank, offset - within), step.site)?;
                    let word = self.open_mailbox(
                        state,
                        Use {
                            threads,
                            place,
                            site: step.site,
                        },
                    )?;
                    all = self.lanes.blend(threads.lanes, Lanes::Same(word), all);
                }
                all
            }
        };
        self.give(actor, step, value);
        Ok(())
    }

    fn open_mailbox(&mut self, state: &mut State, this: Use) -> Result<Term, Failure> {
        let is_known = state
            .knowledge
            .knows(this.threads, Event::Written(this.place));
        let Some(&word) = state
            .control
            .mailboxes
            .get(&this.place)
            .filter(|_| is_known)
        else {
            return this.fail(
                "this read steers the protocol, and may come before the write that it needs",
            );
        };
        let deed = Deed::Read(this.site);
        let is_again = |event| matches!(event, Event::Done(_, own, readers) if own == deed && readers.warp == this.threads.warp && readers.lanes & this.threads.lanes != 0);
        if state.knowledge.deeds(this.place).any(is_again) {
            self.repeated_reads.insert(this.site);
        }
        let read = Event::Done(this.place, deed, this.threads);
        state.knowledge.note(read, this.threads);
        Ok(word)
    }

    fn refill_mailbox(&mut self, state: &mut State, this: Use, word: Term) -> Result<(), Failure> {
        let follows_write = state
            .knowledge
            .knows(this.threads, Event::Written(this.place));
        if !follows_write || !state.knowledge.settle(this.threads, this.place) {
            return this.fail(
                "this may overwrite a value that steers the protocol before it has been read",
            );
        }
        state.control.mailboxes.insert(this.place, word);
        Ok(())
    }

    pub fn post(&mut self, state: &mut State, actor: &Actor, step: &Step) -> Result<(), Stop> {
        let mut value = self.value(actor, step.operands[1])?;
        // A choice such as `more ? tile : -1` is made now, as its readers could not trace it back later.
        while let Lanes::Same(word) = value
            && let Some([truth, then, otherwise]) = self.terms.cases(word)
        {
            value = Lanes::Same(if self.decide(&state.facts, truth)? {
                then
            } else {
                otherwise
            });
        }
        let function = &self.analysis.kernel.function;
        let inst = &function[step.site];
        let is_whole = inst
            .op
            .access()
            .is_some_and(|access| 8 * access.bytes == function[inst.args[1]].bits);
        for this in self.uses(state, actor, step)? {
            let ([(_, word)], true) = (&self.lanes.groups(value, this.threads)[..], is_whole)
            else {
                return Ok(this.fail("the proof cannot tell what this store leaves")?);
            };
            self.refill_mailbox(state, this, *word)?;
            state
                .knowledge
                .note(Event::Written(this.place), this.threads);
        }
        Ok(())
    }

    /// The offset at which `try_cancel` answers, and what stands for its answer.
    pub fn response(
        &mut self,
        state: &mut State,
        actor: &Actor,
        step: &Step,
    ) -> Result<(u32, Term), Stop> {
        match self.shared_addresses(state, actor, step.operands[1])?[..] {
            [(threads, (_, offset))] if threads.count() == 1 => Ok((offset, self.fresh_variable())),
            _ => {
                Err(Failure::mismatch(step.site, "several threads may ask for work at once").into())
            }
        }
    }

    /// `signal` is the use of the mbarrier that announces the response.
    pub fn respond(
        &mut self,
        state: &mut State,
        signal: Use,
        at: Place,
        answer: Term,
    ) -> Result<(), Failure> {
        let place = self.place(at, signal.site)?;
        self.refill_mailbox(state, Use { place, ..signal }, answer)?;
        state.knowledge.note_at(Event::Written(place), signal.place);
        Ok(())
    }
}
