//! An access outside an array of known size is an error only if no guess enters its address or leads to it.
//! It is a warning where the host works out the size or the block that causes it, or caps a size too high.

use crate::candidate::Candidate;
use crate::dependence::{addresses, guards};
use crate::inputs::bit;
use crate::shapes::{Origin, Shape};
use crate::survey::{Explored, Graded};
use crate::trial::{Searcher, Trial};
use crate::{Filter, Guess};
use syncwise_host::Part;
use syncwise_ir::Rule;
use syncwise_sim::Fault;

/// Values of a guard's size that would keep an index small.
const SMALL_SIZES: [i64; 3] = [1, 2, 32];

impl Searcher<'_> {
    pub fn grade_overrun(
        &self,
        fault: &Fault,
        trial: &Trial,
        shape: Shape,
        explored: &[Explored],
    ) -> Graded {
        let mut witness = trial.witness(fault);
        let is_ever_spared = explored
            .iter()
            .any(|(_, found)| self.reaches(&found.reached, fault));
        witness
            .guesses
            .extend(self.overrun_guess(fault, trial, shape, is_ever_spared));
        witness.is_certain =
            witness.guesses.is_empty() && !is_ever_spared && !self.is_shared_size_guessed(trial);
        let filter = match witness.guesses[..] {
            _ if witness.is_certain => None,
            _ if !is_ever_spared && self.outgrows_computed_size(fault, trial) => None,
            [Guess::Block]
                if self.is_hosts_largest(shape.block)
                    && self.overruns_whatever_the_inputs(trial) =>
            {
                None
            }
            [ref guess] if self.is_capped_too_high(fault, guess) => None,
            [Guess::Block] => Some(Filter::OtherShape),
            _ => Some(Filter::UnfitSizes),
        };
        if filter.is_none() && !witness.is_certain && witness.guesses.is_empty() {
            witness.guesses.push(Guess::SharedBytes);
        }
        (witness, filter)
    }

    /// Whether the host works the shared size out from all that the address depends on, and it is too small.
    fn outgrows_computed_size(&self, fault: &Fault, trial: &Trial) -> bool {
        let Some(host) = self.host.filter(|host| host.is_reachable()) else {
            return false;
        };
        let (kernel, inst) = (self.request.kernel, &self.function()[fault.site]);
        let mut objects = addresses(inst).filter_map(|address| kernel.pointers.object(address));
        let is_counted =
            |part: Part| host.constant(part).is_some() || host.relates(part, Part::SharedBytes);
        let mut inputs = self
            .inputs
            .members(self.inputs.sources_of(addresses(inst)).all());
        objects.any(|id| kernel.objects[id.index()].is_dynamic)
            && trial.launch.dynamic_shared > 0
            && host.constant(Part::SharedBytes).is_none()
            && host.is_open(Part::SharedBytes)
            && (0..3).all(|axis| is_counted(Part::Block(axis)))
            && inputs.all(|slot| self.host_part(slot).is_some_and(is_counted))
    }

    /// Whether the one guess is a size that a check of the host's lets through.
    fn is_capped_too_high(&self, fault: &Fault, guess: &Guess) -> bool {
        let in_address = self
            .inputs
            .sources_of(addresses(&self.function()[fault.site]));
        let is_the_guess = |slot: usize| {
            self.host_cap(slot).is_some()
                && self.name(slot) == *guess
                && in_address.all() & !bit(slot) == 0
        };
        !self.guesses_host_checks() && (0..self.inputs.slots.len()).any(is_the_guess)
    }

    fn is_hosts_largest(&self, block: [u32; 3]) -> bool {
        self.largest_computed_shape()
            .is_some_and(|largest| largest.block == block)
    }

    /// Whether a launch leaves an array at an address that no input enters. Its block is then too large.
    pub fn overruns_whatever_the_inputs(&self, trial: &Trial) -> bool {
        trial.faults.iter().any(|fault| {
            let sources = self
                .inputs
                .sources_of(addresses(&self.function()[fault.site]));
            fault.rule == Rule::OutOfBounds && sources.all() == 0 && sources.thread != 0
        })
    }

    fn is_shared_size_guessed(&self, trial: &Trial) -> bool {
        trial.launch.dynamic_shared > 0
            && self
                .host
                .is_none_or(|host| host.constant(Part::SharedBytes).is_none())
    }

    /// The first guess that is found. Those that need no further launch are looked for first.
    fn overrun_guess(
        &self,
        fault: &Fault,
        trial: &Trial,
        shape: Shape,
        is_ever_spared: bool,
    ) -> Option<Guess> {
        let guessed = |values: Vec<_>| {
            let slots = self.inputs.members(self.inputs.sources_of(values).all());
            slots.filter(|&slot| self.is_guessed_input(slot))
        };
        if let Some(slot) = guessed(addresses(&self.function()[fault.site]).collect()).next() {
            return Some(self.name(slot));
        }
        let is_spared_by =
            |candidate: Candidate| !self.shows(&self.run(&candidate, trial.limit), fault);
        let lone_thread = Candidate {
            block: [1; 3],
            ..trial.candidate.clone()
        };
        if shape.origin != Origin::Known
            && (is_ever_spared || self.host.is_some() || is_spared_by(lone_thread))
        {
            return Some(Guess::Block);
        }
        let is_grid_given = self.host.is_some() || self.request.grid.is_some();
        if trial.is_scaled_down() && is_spared_by(trial.candidate.with_grid(trial.whole_grid))
            || !is_grid_given && trial.candidate.grid != [1; 3]
        {
            return Some(Guess::Grid);
        }
        if self.guesses_host_checks() {
            return Some(Guess::HostChecks);
        }
        let may_keep_it_small = |&slot: &usize| {
            let is_spared = |size| {
                let changed = self.run(&trial.candidate.with(slot, size), trial.limit);
                self.reaches(&changed.reached, fault) && !self.shows(&changed, fault)
            };
            self.inputs.slots[slot].role.is_pointer() || SMALL_SIZES.into_iter().any(is_spared)
        };
        let mut deciding = guessed(guards(self.request.kernel, fault.site).collect());
        deciding.find(may_keep_it_small).map(|slot| self.name(slot))
    }
}
