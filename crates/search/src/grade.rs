//! Finds the guesses that a fault needs. A guess does not count if the fault shows for every friendly value of it.

use crate::candidate::{Candidate, contents};
use crate::dependence::{addresses, group_operands, guards, is_shared, written_address};
use crate::inputs::{Place, Slots, bit};
use crate::roles::{Role, SIZES, SIZES_AND_DIVISORS};
use crate::shapes::{Origin, Shape};
use crate::survey::{Explored, Graded};
use crate::trial::{Searcher, Trial, sites};
use crate::{Filter, Guess};
use std::rc::Rc;
use syncwise_host::Part;
use syncwise_ir::{Alu, Group, IntOp, Op, Rule, Value};
use syncwise_sim::{Fault, Outcome};

/// The search for guesses stops once it has named this many.
const MAX_NAMED: usize = 3;
/// How much longer a launch of the whole grid may take than the part that showed the fault.
const WHOLE_GRID_PATIENCE: u64 = 4;
/// Changing one scalar at a time cannot make more than this many fit each other.
const MAX_LAYOUT_SCALARS: u32 = 2;

/// One fault, the trial that stands for it, and the guesses found so far.
struct Grading<'a> {
    searcher: &'a Searcher<'a>,
    fault: &'a Fault,
    shape: Shape,
    start: Rc<Trial>,
    guesses: Vec<Guess>,
    slots: Vec<usize>,
    /// A shape that the search found free of the fault.
    safe_block: Option<[u32; 3]>,
}

impl Searcher<'_> {
    /// `own` is the shape whose trials have the fault. `explored` has every shape of the setting.
    pub fn grade(
        &self,
        fault: &Fault,
        own: &Explored,
        explored: &[Explored],
        is_over_limit: bool,
    ) -> Option<Graded> {
        let failing = own.1.trials.iter().filter_map(|(trial, is_friendly)| {
            let occurrence = self.occurrence(trial, fault)?;
            let hangs = trial.outcome == Outcome::Hang && !fault.is_about_data();
            let rank = (
                std::cmp::Reverse(occurrence.severity()),
                !is_friendly,
                !hangs,
                !trial.has_finished(),
            );
            Some((rank, trial, occurrence))
        });
        let ((_, is_awkward, ..), start, fault) = failing.min_by_key(|(rank, ..)| *rank)?;
        let mut grading = Grading {
            searcher: self,
            fault,
            shape: own.0,
            start: start.clone(),
            guesses: Vec::new(),
            slots: Vec::new(),
            safe_block: None,
        };
        let friendly = own
            .1
            .friendly()
            .find(|trial| trial.has_finished())
            .filter(|_| is_awkward);
        let mut outcome = match is_over_limit {
            _ if self.request.is_all_toolkit => Err(Filter::Toolkit),
            true => Err(Filter::TooMany),
            false => grading.find_guesses(explored, friendly, is_awkward),
        };
        let is_certain = outcome.is_ok() && grading.is_certain();
        let shown = match outcome {
            Ok(()) if !self.is_exhausted() => self.shrink(grading.start.clone(), fault),
            _ => grading.start.clone(),
        };
        let mut witness = shown.witness(self.occurrence(&shown, fault)?);
        if outcome.is_ok() && !is_certain && self.follows_from_divergence(fault, &own.1) {
            outcome = Err(Filter::FollowsDivergence);
        }
        if outcome.is_ok() {
            witness.safe_if = match grading.safe_block {
                Some([x, y, z]) => Some(format!(
                    "blockDim.x == {x} && blockDim.y == {y} && blockDim.z == {z}"
                )),
                None if self.is_exhausted() => None,
                None => self.safe_condition(fault, &own.1),
            };
        }
        witness.is_certain = is_certain;
        witness.guesses = grading.guesses;
        witness
            .guesses
            .extend(grading.slots.iter().map(|&slot| self.name(slot)));
        Some((witness, outcome.err()))
    }

    /// Whether a size ends a loop that all threads go through alike.
    fn bounds_uniform_loop(&self, slot: usize) -> bool {
        let (cfg, function) = (&self.request.kernel.cfg, self.function());
        let headers = function
            .block_ids()
            .filter(|&block| cfg.loop_headed_by(block).is_some());
        let mut tests =
            headers.map(|header| self.inputs.sources_of(function[header].end.condition()));
        tests.any(|test| test.scalars & bit(slot) != 0 && test.thread == 0)
    }

    /// Whether a scalar enters no address, and is compared only with other scalars. It cannot be a size.
    fn only_picks_a_mode(&self, slot: usize) -> bool {
        let function = self.function();
        let mut is_fixed = vec![false; function.insts.len()];
        for value in function.values() {
            let inst = &function[value];
            is_fixed[value.index()] = match inst.op {
                Op::Alu(_) => inst.args.iter().all(|arg| is_fixed[arg.index()]),
                op => matches!(op, Op::Const(_)) || self.inputs.slot(value).is_some(),
            };
            let is_comparison =
                matches!(inst.op, Op::Alu(Alu::Compare(_, ty, _)) if ty.bits() >= 32);
            if is_comparison
                && !is_fixed[value.index()]
                && self.inputs.sources[value.index()].scalars & bit(slot) != 0
            {
                return false;
            }
        }
        self.inputs.addressing.all() & bit(slot) == 0
    }

    pub fn is_guessed_input(&self, slot: usize) -> bool {
        self.inputs.slots[slot].role.is_pointer() || self.is_guessed(slot)
    }

    /// Whether a trial has a fault at the same places, be it graded or set aside.
    pub fn shows(&self, trial: &Trial, fault: &Fault) -> bool {
        let (_, site, other) = self.source_key(fault);
        trial.all_faults().any(|found| {
            let (rule, found_site, found_other) = self.source_key(found);
            let is_pair = [
                (found_site, found_other),
                (found_other.unwrap_or(found_site), Some(found_site)),
            ]
            .contains(&(site, other));
            rule.family() == fault.rule.family()
                && if fault.race().is_some() {
                    is_pair
                } else {
                    found_site == site
                }
        })
    }

    pub fn name(&self, number: usize) -> Guess {
        let (kernel, slot) = (self.request.kernel, &self.inputs.slots[number]);
        let (name, is_struct) = match slot.place {
            Place::Param(index) => {
                let is_struct = self.inputs.parameter(kernel, number).is_none();
                (&self.request.parameters[usize::from(index)].0, is_struct)
            }
            Place::Variable(id) => {
                let variable = &kernel.objects[id.index()];
                (&variable.name, variable.bytes * 8 > slot.bits.into())
            }
            Place::Array(id) => (&kernel.objects[id.index()].name, false),
            Place::Record(holder) | Place::Table(holder) => return self.name(holder),
        };
        Guess::Input {
            name: name.clone(),
            field: is_struct.then_some(slot.offset),
            is_contents: slot.role.is_pointer(),
        }
    }
}

impl Grading<'_> {
    fn find_guesses(
        &mut self,
        explored: &[Explored],
        friendly: Option<&Rc<Trial>>,
        is_awkward: bool,
    ) -> Result<(), Filter> {
        if self.shape.origin != Origin::Known {
            self.compare_shapes(explored, is_awkward)?;
            self.presume_shape(explored);
        }
        if let Some(friendly) = friendly {
            self.undo_each_change(friendly);
        }
        if self.fault.rule == Rule::GlobalRace {
            self.check_layout()?;
        }
        if self.fault.rule == Rule::WarpMask
            && matches!(self.slots[..], [slot] if self.searcher.is_padded_size(slot))
        {
            return Err(Filter::PaddedSize);
        }
        self.vary_inputs();
        if self.fault.rule == Rule::GlobalRace {
            self.check_layout()?;
        }
        self.check_sorted_data()?;
        self.check_filled_stages()?;
        self.vary_grid();
        self.confirm_on_whole_grid()?;
        self.add_standing_guesses();
        Ok(())
    }

    /// One exception: a divergent barrier is certain where all that it needs is sizes that nothing rules out.
    /// A size that the host reads from memory may be fixed where it was written.
    fn is_certain(&self) -> bool {
        let searcher = self.searcher;
        let is_size = |&slot: &usize| {
            SIZES.contains(&searcher.inputs.slots[slot].role)
                && searcher
                    .inputs
                    .parameter(searcher.request.kernel, slot)
                    .is_some()
                && searcher.host.is_none_or(|host| {
                    searcher
                        .host_part(slot)
                        .is_some_and(|part| host.is_open(part))
                })
                && (0..1 << 30).contains(&self.start.candidate.values[slot])
        };
        let is_grid_size =
            |guess: &Guess| *guess == Guess::Grid && searcher.inputs.block_axes.contains(&true);
        match self.fault.rule {
            Rule::DivergentBarrier => {
                self.guesses.iter().all(is_grid_size) && self.slots.iter().all(is_size)
            }
            _ => self.guesses.is_empty() && self.slots.is_empty(),
        }
    }

    fn add(&mut self, guess: Guess) {
        if !self.guesses.contains(&guess) {
            self.guesses.push(guess);
        }
    }

    fn run(&self, candidate: &Candidate) -> Rc<Trial> {
        self.searcher.run(candidate, self.start.limit)
    }

    /// Whether a launch gets to the fault's instructions and ends without it.
    fn is_cleared_by(&self, candidate: &Candidate) -> bool {
        let trial = self.run(candidate);
        // Sizes large enough to keep an array's rows apart may be too large to finish with.
        let has_ended = trial.outcome == Outcome::Ok
            || self.fault.rule == Rule::GlobalRace && self.start.has_finished();
        trial.is_valid
            && has_ended
            && self.searcher.reaches(&trial.reached, self.fault)
            && !self.searcher.shows(&trial, self.fault)
    }

    fn compare_shapes(&mut self, explored: &[Explored], is_awkward: bool) -> Result<(), Filter> {
        let (fault, own) = (self.fault, self.shape);
        let is_alike = |other: &Fault| {
            other.site == fault.site || !fault.is_about_data() && !other.is_about_data()
        };
        let place = explored.iter().position(|(shape, _)| *shape == own);
        for (turn, (shape, found)) in explored.iter().enumerate() {
            if found.faults().any(is_alike) || !self.searcher.reaches(&found.reached, fault) {
                continue;
            }
            let is_likelier = match fault.is_about_data() {
                _ if own.origin == Origin::Computed || self.searcher.is_block_computed() => false,
                true => !is_awkward,
                false => shape.is_implied() && !own.is_implied(),
            };
            let has_run = found.has_finished() || Some(turn) < place;
            if is_likelier && shape.is_telling && has_run && found.friendly_faults() == 0 {
                self.add(Guess::Block);
                return Err(Filter::OtherShape);
            }
            if shape.is_telling || shape.is_implied() || self.searcher.may_be_for_one_warp() {
                self.add(Guess::Block);
                // A single row would only leave `threadIdx.y` unused.
                let keeps_axes = shape.block[1] > 1 || own.block[1] == 1;
                let is_clean = found.has_finished() && found.friendly_faults() == 0;
                if !is_awkward && shape.is_telling && is_clean && keeps_axes {
                    self.safe_block.get_or_insert(shape.block);
                }
            }
        }
        match fault.rule {
            Rule::GlobalRace if !self.guesses.is_empty() || self.needs_this_many_threads() => {
                Err(Filter::OtherShape)
            }
            _ => Ok(()),
        }
    }

    /// Threads that a kernel was never meant to have repeat each other's work, or run into the next block's.
    fn needs_this_many_threads(&self) -> bool {
        let width = if self.start.candidate.threads() > 32 {
            32
        } else {
            8
        };
        let smaller = Candidate {
            block: [width, 1, 1],
            ..self.start.candidate.clone()
        };
        self.shape.origin != Origin::Bound && !self.searcher.shows(&self.run(&smaller), self.fault)
    }

    /// Some faults are just what a wrong block causes, and the right one may be a shape that was not tried.
    fn presume_shape(&mut self, explored: &[Explored]) {
        let (searcher, fault) = (self.searcher, self.fault);
        let function = searcher.function();
        let counts_threads = |value: Value| match function[value].op.effects().meets {
            Some(Group::Block) => function.constant(function[value].args[1]) != Some(0),
            group => group == Some(Group::Mbarrier),
        };
        let is_typical = match fault.rule {
            Rule::UninitShared => true,
            Rule::SharedRace if fault.other == Some(fault.site) => true,
            Rule::BarrierMismatch | Rule::Deadlock => function.values().any(counts_threads),
            _ => false,
        };
        let reaching = explored
            .iter()
            .filter(|(_, found)| searcher.reaches(&found.reached, fault));
        let is_uncompared = reaching.count() < 2 && fault.is_about_data();
        let may_be_for_one_thread =
            searcher.inputs.thread_axes == [false; 3] && fault.race().is_some();
        if self.shape.origin != Origin::Bound && (is_typical || is_uncompared)
            || may_be_for_one_thread
        {
            self.add(Guess::Block);
        }
    }

    /// For a fault that friendly inputs did not show: which of the differences from them it needs.
    fn undo_each_change(&mut self, friendly: &Trial) {
        let (start, usual) = (&self.start.candidate, &friendly.candidate);
        let changed: Vec<usize> = (0..start.values.len())
            .filter(|&slot| start.values[slot] != usual.values[slot])
            .collect();
        let is_gone =
            |candidate: &Candidate| !self.searcher.shows(&self.run(candidate), self.fault);
        let is_needed = |&slot: &usize| is_gone(&start.with(slot, usual.values[slot]));
        let needed: Vec<usize> = changed.iter().copied().filter(is_needed).collect();
        let needs_grid =
            needed.is_empty() && start.grid != usual.grid && is_gone(&start.with_grid(usual.grid));
        self.slots = if needed.is_empty() && !needs_grid {
            changed
        } else {
            needed
        };
        if needs_grid {
            self.add(Guess::Grid);
        }
    }

    fn address_sources(&self) -> crate::dependence::Sources {
        let places = sites(self.fault).flat_map(|site| addresses(&self.searcher.function()[site]));
        self.searcher.inputs.sources_of(places)
    }

    /// A race in global memory that any scalar can cure says only that the guessed layout overlaps itself.
    fn check_layout(&self) -> Result<(), Filter> {
        let is_scalar = |&slot: &usize| {
            let role = self.searcher.inputs.slots[slot].role;
            !role.is_pointer()
                && !matches!(role, Role::Flag | Role::Float(_))
                && !self.searcher.only_picks_a_mode(slot)
        };
        let is_intricate = self.layout_scalars().count_ones() > MAX_LAYOUT_SCALARS;
        if is_intricate || self.slots.iter().any(is_scalar) && !self.is_fitted_by_host(is_scalar) {
            Err(Filter::UnfitSizes)
        } else {
            Ok(())
        }
    }

    /// Whether no guess scales the address, and the host works the grid out from every scalar that the race needs.
    fn is_fitted_by_host(&self, is_scalar: impl Fn(&usize) -> bool) -> bool {
        let searcher = self.searcher;
        let needed = self.slots.iter().copied().filter(is_scalar);
        let mut slots = needed.chain(searcher.inputs.members(self.address_sources().scalars));
        let is_fitted = |slot: usize| {
            let tied = searcher.host.zip(searcher.host_part(slot));
            !searcher.is_guessed_input(slot)
                || tied.is_some_and(|(host, part)| {
                    (0..3).any(|axis| host.relates(part, Part::Grid(axis)))
                })
        };
        self.layout_scalars() == 0 && slots.all(is_fitted)
    }

    /// The guessed scalars that scale or divide an index which differs between threads, blocks or trips.
    fn layout_scalars(&self) -> Slots {
        let (searcher, function) = (self.searcher, self.searcher.function());
        let mut work: Vec<Value> = sites(self.fault)
            .flat_map(|site| addresses(&function[site]))
            .collect();
        let mut is_used = vec![false; function.insts.len()];
        while let Some(value) = work.pop() {
            if !std::mem::replace(&mut is_used[value.index()], true)
                && searcher.inputs.slot(value).is_none()
            {
                work.extend(&function[value].args);
            }
        }
        let (mut varies, mut scalars) = (vec![false; function.insts.len()], 0);
        for value in function.values().filter(|value| is_used[value.index()]) {
            let inst = &function[value];
            varies[value.index()] = match inst.op {
                _ if searcher.inputs.slot(value).is_some() => false,
                Op::Const(_) | Op::Address(_) => false,
                Op::Alu(_) => inst.args.iter().any(|arg| varies[arg.index()]),
                _ => true,
            };
            let is_sum = matches!(inst.op, Op::Alu(Alu::Int(IntOp::Add | IntOp::Sub, _)));
            if varies[value.index()] && !is_sum && inst.args.len() > 1 {
                let fixed = inst.args.iter().copied().filter(|arg| !varies[arg.index()]);
                scalars |= searcher.inputs.sources_of(fixed).scalars;
            }
        }
        searcher
            .inputs
            .members(scalars)
            .filter(|&slot| searcher.is_guessed(slot))
            .fold(0, |all, slot| all | bit(slot))
    }

    /// What decides where the fault's instructions act, whether they run, and whether what would prevent it does.
    fn relevant_slots(&self) -> Slots {
        let (kernel, function) = (self.searcher.request.kernel, self.searcher.function());
        let fills_shared = |value: Value| {
            self.fault.rule == Rule::UninitShared
                && written_address(&function[value])
                    .is_some_and(|address| is_shared(kernel, address))
        };
        let preventers = function
            .values()
            .filter(|&value| function[value].op.is_sync() || fills_shared(value));
        let (mut deciding, mut last_block) = (Vec::new(), None);
        for site in sites(self.fault).chain(preventers) {
            let inst = &function[site];
            deciding.extend(addresses(inst).chain(group_operands(inst).iter().copied()));
            if last_block.replace(inst.block) != Some(inst.block) {
                deciding.extend(guards(kernel, site));
            }
        }
        // The lane that a shuffle reads may come from an input too.
        let operands = function[self.fault.site].args.iter().skip(2).copied();
        self.searcher
            .inputs
            .sources_of(deciding.into_iter().chain(operands))
            .all()
    }

    /// The scalars that end a loop around both accesses. A smaller value could hide a race between trips.
    fn common_loop_bounds(&self) -> Slots {
        let (cfg, function) = (&self.searcher.request.kernel.cfg, self.searcher.function());
        let mut tests = Vec::new();
        for block in function.block_ids() {
            let Some(inner) = cfg.loop_of(block) else {
                continue;
            };
            let is_inside = |block| cfg.loops_around(block).any(|around| around == inner);
            let is_exit = !function[block]
                .end
                .successors()
                .iter()
                .all(|&next| is_inside(next));
            if is_exit && sites(self.fault).all(|site| is_inside(function[site].block)) {
                tests.extend(function[block].end.condition());
            }
        }
        self.searcher.inputs.sources_of(tests).scalars
    }

    fn friendly_values(&self, slot: usize, is_in_address: bool, may_shrink: bool) -> Vec<i64> {
        use contents::{COUNTING, ONES, SPREAD, ZEROS};
        let start = &self.start.candidate;
        let (now, threads, width) = (
            start.values[slot],
            start.threads(),
            i64::from(start.block[0]),
        );
        let mut values = self.searcher.friendly_values(slot);
        match self.searcher.inputs.slots[slot].role {
            Role::Buffer(_) => values = vec![COUNTING, SPREAD, ONES, ZEROS],
            Role::Counter => values.clear(),
            Role::Flag => values.push(0),
            Role::Float(_) => values.push(1),
            // As an offset past the block's part, and as a mask.
            Role::Offset | Role::Other => values.extend([0, threads, 8 * threads, 1023]),
            Role::BlockWidth => values.extend([width, threads]),
            Role::Stride => values.extend([threads, 4096]),
            Role::Size | Role::PowerOfTwo | Role::Divisor => {
                values.push(now.saturating_mul(4));
                values.extend(
                    [width, threads, 32]
                        .into_iter()
                        .filter(|&size| may_shrink || size > now),
                );
                // A row that is longer than the step between rows runs into the next one.
                if is_in_address && self.searcher.bounds_uniform_loop(slot) {
                    let is_self_race =
                        self.fault.race().is_some() && self.fault.other == Some(self.fault.site);
                    values.extend((may_shrink || is_self_race).then_some(2));
                    values.extend(is_self_race.then_some(1));
                }
                if is_in_address && self.fault.rule == Rule::GlobalRace {
                    values.extend([now.max(1).saturating_mul(64), 4096]);
                }
            }
        }
        values
    }

    /// Whether no launch was found that gets another value past the host's checks. The guess is then untested.
    fn could_not_vary(&self, slot: usize, values: &[i64]) -> bool {
        let (searcher, start) = (self.searcher, &self.start.candidate);
        let Some((host, part)) = searcher.host.zip(searcher.host_part(slot)) else {
            return false;
        };
        let now = start.values[slot];
        let is_allowed = |value: &&i64| {
            host.bounds(part)
                .is_none_or(|bounds| bounds.nearest(**value) != now)
        };
        let mut others = values.iter().filter(is_allowed).peekable();
        !searcher.inputs.slots[slot].role.is_pointer()
            && !(0..3).any(|axis| host.relates(part, Part::Block(axis)))
            && others.peek().is_some()
            && others.all(|&value| searcher.conform(&start.with(slot, value)).0.values[slot] == now)
    }

    /// Whether the fault lies in a mode that the host picks in a way that was not read, and so may never pick.
    fn needs_unread_mode(&self, slot: usize, values: &[i64]) -> bool {
        let searcher = self.searcher;
        let is_unread = searcher.host.is_some_and(|host| {
            searcher
                .host_argument(slot)
                .is_none_or(|part| !host.is_open(part))
        });
        let is_spared = |&value: &i64| {
            let trial = self.run(&self.start.candidate.with(slot, value));
            trial.is_valid && trial.outcome == Outcome::Ok && !searcher.shows(&trial, self.fault)
        };
        matches!(
            searcher.inputs.slots[slot].role,
            Role::Flag | Role::Float(_)
        ) && is_unread
            && values.iter().any(is_spared)
    }

    fn vary_inputs(&mut self) {
        let (searcher, start) = (self.searcher, self.start.candidate.clone());
        let in_address = self.address_sources();
        let repeating = if self.fault.race().is_some() {
            self.common_loop_bounds() & !in_address.scalars
        } else {
            0
        };
        let repeating = repeating | searcher.lone_trip_count();
        let mut relevant: Vec<usize> = searcher.inputs.members(self.relevant_slots()).collect();
        relevant.retain(|&slot| searcher.is_guessed_input(slot) && !self.slots.contains(&slot));
        for &slot in &relevant {
            if self.slots.len() >= MAX_NAMED {
                return;
            }
            let values = self.friendly_values(
                slot,
                in_address.all() & bit(slot) != 0,
                repeating & bit(slot) == 0,
            );
            let mut changed = values.iter().map(|&value| start.with(slot, value));
            // An input that there is no time to vary stays a guess.
            if changed.any(|candidate| searcher.is_exhausted() || self.is_cleared_by(&candidate))
                || self.could_not_vary(slot, &values)
                || self.needs_unread_mode(slot, &values)
            {
                self.slots.push(slot);
            }
        }
        // Sizes may fit only when they change together.
        let doubled = searcher.with_all(&start, SIZES_AND_DIVISORS, |size| size.saturating_mul(2));
        let mut square = start.clone();
        relevant.retain(|&slot| SIZES_AND_DIVISORS.contains(&searcher.inputs.slots[slot].role));
        for &slot in relevant.iter().filter(|&&slot| repeating & bit(slot) == 0) {
            square.values[slot] = start.block[0].into();
        }
        if self.slots.is_empty() && (self.is_cleared_by(&doubled) || self.is_cleared_by(&square)) {
            self.slots = relevant.into_iter().take(MAX_NAMED).collect();
        }
    }

    /// Threads that each test their own part of an array may be meant to find one match, as sorted data would give.
    fn check_sorted_data(&self) -> Result<(), Filter> {
        let is_cured = |&slot: &usize| {
            self.searcher.inputs.slots[slot].role.is_pointer()
                && self.is_cleared_by(&self.start.candidate.with(slot, contents::COUNTING))
        };
        let is_self_race = self.fault.race().is_some() && self.fault.other == Some(self.fault.site);
        let is_guarded = self.address_sources().contents == 0;
        if is_self_race && is_guarded && self.slots.iter().any(is_cured) {
            Err(Filter::MadeUpIndices)
        } else {
            Ok(())
        }
    }

    /// A pipeline works in whole tiles, so sizes that the host would not give leave parts of them unwritten.
    fn check_filled_stages(&self) -> Result<(), Filter> {
        let searcher = self.searcher;
        let needs_sizes = !self.slots.is_empty()
            || !searcher.unvaried_pipeline_inputs().is_empty()
            || searcher.maps.borrow().is_ambiguous;
        match self.fault.rule {
            Rule::UninitShared if needs_sizes && searcher.is_pipeline() => Err(Filter::UnfitSizes),
            _ => Ok(()),
        }
    }

    /// Where the host or the user gives a grid, several blocks are no guess, except along an axis that may always have one.
    fn vary_grid(&mut self) {
        let ignored = self.searcher.ignored_axes();
        let uses_ignored = (0..3).any(|axis| ignored[axis] && self.start.candidate.grid[axis] > 1);
        let is_given =
            self.searcher.host.is_some() && !uses_ignored || self.searcher.request.grid.is_some();
        let alone = self.start.candidate.with_grid([1; 3]);
        if !is_given
            && self.start.candidate != alone
            && !self.searcher.shows(&self.run(&alone), self.fault)
        {
            self.add(Guess::Grid);
        }
    }

    /// A part of the grid can repeat a loop that the whole would not. Larger sizes may repeat it after all.
    fn confirm_on_whole_grid(&mut self) -> Result<(), Filter> {
        let (searcher, start) = (self.searcher, self.start.clone());
        if !start.is_scaled_down() {
            return Ok(());
        }
        let whole = start.candidate.with_grid(start.whole_grid);
        let factor = crate::known::block_count(start.whole_grid).min(1 << 20) as i64;
        let larger = searcher.with_all(&whole, SIZES, |size| {
            size.saturating_mul(factor).min(1 << 30)
        });
        let mut has_finished = false;
        for candidate in [
            Candidate {
                seed: 0,
                ..whole.clone()
            },
            larger,
            Candidate { seed: 1, ..whole },
        ] {
            let trial = searcher.run(&candidate, start.limit * WHOLE_GRID_PATIENCE);
            if trial.is_valid
                && !trial.is_scaled_down()
                && searcher.occurrence(&trial, self.fault).is_some()
            {
                self.start = trial;
                return Ok(());
            }
            has_finished |= trial.outcome == Outcome::Ok;
        }
        self.add(Guess::Grid);
        let is_between_blocks = self.fault.race().is_some_and(|race| race.crosses_blocks);
        if has_finished || !is_between_blocks {
            Err(Filter::UnfitSizes)
        } else {
            Ok(())
        }
    }

    /// Guesses that no launch can vary.
    fn add_standing_guesses(&mut self) {
        let searcher = self.searcher;
        if searcher.is_cluster_guessed && searcher.uses_cluster(&self.start.reached) {
            self.add(Guess::Cluster);
        }
        if searcher.needs_inferred_maps(&self.start, self.fault) {
            self.add(Guess::TensorMaps);
        }
        if searcher.guesses_host_checks() {
            self.add(Guess::HostChecks);
        }
        if self.fault.rule == Rule::Deadlock && self.start.candidate.seed != 0 {
            self.add(Guess::BlockOrder);
        }
        if self.slots.is_empty() {
            self.slots.extend(
                searcher
                    .unvaried_pipeline_inputs()
                    .into_iter()
                    .take(MAX_NAMED),
            );
        }
        let polled = searcher
            .polled_address(self.fault.site)
            .filter(|_| self.fault.rule == Rule::Deadlock);
        let counters = searcher.index_buffers(self.fault) & searcher.inputs.counter_arrays;
        for slot in searcher
            .inputs
            .members(polled.map_or(counters, |address| searcher.inputs.bases_of(address)))
        {
            if !self.slots.contains(&slot) {
                self.slots.push(slot);
            }
        }
    }
}
