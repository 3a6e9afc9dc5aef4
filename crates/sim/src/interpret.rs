//! The inner loop: runs a warp's strands, as they split and come together, until one needs the scheduler.

use crate::block::Warp;
use crate::compile::{Code, Detail, Executable, Reg, Spin, Step};
use crate::execution::{At, Execution, Flow};
use crate::lanes::Lanes;
use crate::memory::shared::Shared;
use crate::monitors::journal::{Entry, Offsets};
use crate::monitors::order::Event;
use crate::monitors::shadow::Stamp;
use crate::simd::Simd;
use crate::sync::BarrierState;
use crate::turn::Pick;
use crate::vector;
use syncwise_ir::{Access, Block};

#[derive(Clone, Copy)]
pub(crate) enum Pause {
    /// The strand is ready to go on from this step.
    At(u32),
    /// The lanes in the mask go to the first step, and the others to the second.
    Split(u32, [u32; 2]),
    /// This step found that the strand only waits, so the others should run.
    Spins(u32),
    /// This step is the scheduler's to run.
    Before(u32),
    /// The whole warp has joined others at the block's barrier.
    Arrived,
}

/// Steps that a strand may run before other warps get a turn.
const TIME_SLICE: u64 = 1 << 16;

/// How far the running strand has got, and may get.
struct Course {
    pc: usize,
    lanes: u32,
    /// What it has cost.
    steps: u64,
    max_steps: u64,
    /// Other lanes of the warp are ready at this step.
    until: u32,
    /// What the strands before it have cost, and has not been charged yet.
    earlier_steps: u64,
    /// What is left of the warp's turn, before both of those.
    turn: u64,
}

impl Course {
    #[inline(always)]
    fn jump(&mut self, target: u32) -> Option<Pause> {
        self.pc = target as usize;
        (target >= self.until || self.steps > self.max_steps).then_some(Pause::At(target))
    }
}

/// All that the usual steps need, borrowed once for many of them.
struct Runner<'a> {
    simd: Simd,
    exe: &'a Executable<'a>,
    warp: &'a mut Warp,
    shared: &'a mut Shared,
    barrier: &'a mut BarrierState,
    event: Event,
    is_lockstep: bool,
    is_in_step: bool,
    is_only_warp: bool,
    dynamic_shared: u32,
    taken: &'a mut [[bool; 2]],
    progress: &'a mut u64,
}

impl<'a> Runner<'a> {
    /// Gives `None` ahead of a step that needs the whole execution.
    #[inline(always)]
    fn run(&mut self, course: &mut Course) -> Option<Pause> {
        loop {
            // Knowing that the first lane is lane 0, the compiler would take vectors apart to save a load.
            self.event.lanes = std::hint::black_box(course.lanes);
            let pause = if course.lanes == u32::MAX && !self.warp.undefined.is_tracking() {
                self.run_strand::<true>(course)?
            } else {
                self.run_strand::<false>(course)?
            };
            let Some(next) = self.next_strand(pause, course) else {
                return Some(pause);
            };
            course.earlier_steps += std::mem::take(&mut course.steps);
            (course.pc, course.lanes, course.until) = (next.pc as usize, next.lanes, next.until);
        }
    }

    /// After a strand has split or caught up with another, the lanes that go on in the same turn.
    #[inline(always)]
    fn next_strand(&mut self, pause: Pause, course: &Course) -> Option<Pick> {
        if course.earlier_steps + course.steps >= course.turn {
            return None;
        }
        match pause {
            Pause::At(pc) if pc == course.until => {
                let others = self.warp.pick(self.is_lockstep)?;
                let lanes = others.lanes | course.lanes;
                Some(Pick { lanes, ..others })
            }
            Pause::Split(taken, [yes, no]) => {
                let (pc, later) = (yes.min(no), yes.max(no));
                let lanes = if yes < no {
                    taken
                } else {
                    course.lanes & !taken
                };
                let until = course.until.min(later);
                if pc >= until {
                    return None;
                }
                self.warp.leave_ready(later, course.lanes & !lanes);
                Some(Pick { pc, lanes, until })
            }
            _ => None,
        }
    }

    /// With `IS_PLAIN`, all lanes are active and none has held an undefined value.
    #[inline(always)]
    fn run_strand<const IS_PLAIN: bool>(&mut self, course: &mut Course) -> Option<Pause> {
        let (steps, lanes) = (&self.exe.steps[..], self.event.lanes);
        let is_tracking = !IS_PLAIN && self.warp.undefined.is_tracking();
        let mask = &Lanes::of_mask(if IS_PLAIN { u32::MAX } else { lanes });
        let active = if IS_PLAIN { None } else { Some(mask) };
        loop {
            let regs = &mut self.warp.regs[..];
            let step = loop {
                let step = &steps[course.pc];
                if is_tracking && step.code < Code::Divide {
                    self.warp.undefined.flow(step, regs, lanes);
                }
                // SAFETY: the warp's registers were made for this executable.
                if !unsafe { vector::steps::run(self.simd, step, regs, active) } {
                    break step;
                }
                course.pc += 1;
            };
            if is_tracking && self.reads_undefined(step) {
                return None;
            }
            match step.code {
                Code::Jump => {
                    course.steps += u64::from(step.cost);
                    match course.jump(step.dst) {
                        None => continue,
                        pause => return pause,
                    }
                }
                Code::Branch => match self.branch(step, course) {
                    None => continue,
                    pause => return pause,
                },
                Code::Repeat => {
                    if self.only_waits(&self.exe.spins[step.aux as usize]) {
                        return Some(Pause::Spins(course.pc as u32));
                    }
                }
                Code::LoadQuiet | Code::LoadShared => {
                    let is_quiet = step.code == Code::LoadQuiet && self.is_in_step;
                    let words = self.load_shared(step, !is_quiet && self.shared.is_watched)?;
                    self.put(step.dst, &words, active);
                }
                Code::LoadLocal => {
                    let words = *self.stack_word(step)?;
                    self.put(step.dst, &words, active);
                }
                Code::Divide => {
                    let detail = self.detail(step);
                    let words =
                        vector::evaluate::divide(self.simd, detail, &self.warp.regs, lanes)?;
                    self.put(detail.results[0][0], &words, active);
                }
                Code::StoreShared => self.store_shared(step, mask)?,
                Code::StoreLocal => {
                    let words = self.warp.regs[step.dst as usize];
                    self.stack_word(step)?.blend(&words, mask);
                }
                Code::Barrier => {
                    course.steps += u64::from(step.cost);
                    return Some(self.arrive(step, course.pc as u32));
                }
                Code::Other | Code::Exit | Code::Trap => {
                    course.steps += u64::from(step.cost);
                    return Some(Pause::Before(course.pc as u32));
                }
                _ => return None,
            }
            course.pc += 1;
        }
    }

    /// Whether a condition or an operand is undefined.
    #[inline(always)]
    fn reads_undefined(&self, step: &Step) -> bool {
        let read = match step.code {
            Code::Branch => self.warp.undefined.lanes([step.src[0]; 2]),
            Code::Divide
            | Code::LoadQuiet
            | Code::LoadShared
            | Code::LoadLocal
            | Code::StoreShared
            | Code::StoreLocal => {
                let args = self.detail(step).args.iter();
                args.fold(0, |lanes, &arg| lanes | self.warp.undefined.lanes(arg))
            }
            _ => 0,
        };
        read & self.event.lanes != 0
    }

    #[inline(always)]
    fn branch(&mut self, step: &Step, course: &mut Course) -> Option<Pause> {
        course.steps += u64::from(step.cost);
        let lanes = self.event.lanes;
        let taken = self.simd.nonzero(&self.warp.regs[step.src[0] as usize]) & lanes;
        let sides = &mut self.taken[step.src[3] as usize];
        if taken == 0 {
            sides[1] = true;
            course.jump(step.aux)
        } else if taken == lanes {
            sides[0] = true;
            course.jump(step.dst)
        } else {
            *sides = [true; 2];
            Some(Pause::Split(taken, [step.dst, step.aux]))
        }
    }

    #[inline(always)]
    fn arrive(&mut self, step: &Step, pc: u32) -> Pause {
        let (number, counters) = (self.event.agent.place_in_block(), &self.detail(step).trips);
        let is_whole = self.is_in_step && self.event.lanes == self.warp.launched;
        if is_whole
            && self
                .barrier
                .follow(self.simd, self.warp, number, pc, counters)
        {
            Pause::Arrived
        } else {
            Pause::Before(pc)
        }
    }

    /// Takes the end of a trip of a loop that may be a spin.
    #[inline(always)]
    fn only_waits(&mut self, spin: &Spin) -> bool {
        let mut moves = spin.has_hidden_state;
        for &[old, new] in &spin.state {
            let (old, new) = (&self.warp.regs[old as usize], &self.warp.regs[new as usize]);
            let changes = Lanes::new(|lane| old.0[lane] ^ new.0[lane]);
            moves |= self.simd.nonzero(&changes) & self.event.lanes != 0;
            if moves {
                break;
            }
        }
        *self.progress += u64::from(moves);
        !moves || spin.waits
    }

    #[inline(always)]
    fn detail(&self, step: &Step) -> &'a Detail {
        &self.exe.details[step.aux as usize]
    }

    #[inline(always)]
    fn put(&mut self, reg: Reg, words: &Lanes, active: Option<&Lanes>) {
        if let Some(active) = active {
            self.warp.regs[reg as usize].blend(words, active);
            self.warp.undefined.define([reg; 2], self.event.lanes);
        } else {
            self.warp.regs[reg as usize] = *words;
        }
    }

    #[inline(always)]
    fn stack_word(&mut self, step: &Step) -> Option<&mut Lanes> {
        let (bounds, word) = (step.bounds(0), Access::plain(None, 4));
        let offset =
            self.warp
                .common_slot(self.simd, step.src[0], self.event.lanes, bounds, word)?;
        let word = offset as usize / 4;
        self.warp
            .is_stack_defined(word)
            .then(|| &mut self.warp.local[word])
    }

    #[inline(always)]
    fn load_shared(&mut self, step: &Step, is_watched: bool) -> Option<Lanes> {
        let (simd, lanes) = (self.simd, self.event.lanes);
        let (offsets, bounds) = (
            &self.warp.regs[step.src[0] as usize],
            step.bounds(self.dynamic_shared),
        );
        if !is_watched
            && let Some(words) = self
                .shared
                .read_from_line(simd, offsets, lanes, bounds.clone())
        {
            return Some(words);
        }
        let start = self.shared.start_of_words(simd, offsets, lanes, bounds)?;
        let words = self.shared.read_words(simd, start, lanes)?;
        (!is_watched || self.admit(step, start, false)).then_some(words)
    }

    #[inline(always)]
    fn store_shared(&mut self, step: &Step, active: &Lanes) -> Option<()> {
        let (offsets, bounds) = (
            &self.warp.regs[step.src[0] as usize],
            step.bounds(self.dynamic_shared),
        );
        let start = self
            .shared
            .start_of_words(self.simd, offsets, self.event.lanes, bounds)?;
        self.admit(step, start, true).then_some(())?;
        self.shared
            .write_words(start, &self.warp.regs[step.dst as usize], active);
        *self.progress += 1;
        Some(())
    }

    /// Offers the journal an access to consecutive words.
    #[inline(always)]
    fn admit(&mut self, step: &Step, start: u32, is_write: bool) -> bool {
        let detail = self.detail(step);
        let entry = Entry {
            stamp: Stamp::new(self.event, detail.inst),
            object: detail.object,
            bytes: 4,
            is_write,
        };
        let synced = self.warp.last_sync(self.event.agent);
        self.shared.admit(
            self.simd,
            entry,
            Offsets::Consecutive(start),
            synced,
            self.is_only_warp,
        )
    }
}

impl Execution<'_> {
    /// Runs until the turn's `end` at most. Gives the last strand's lanes too, and the next step at which others are ready.
    #[inline(always)]
    pub fn run_strands(
        &mut self,
        simd: Simd,
        warp: At,
        Pick { pc, lanes, until }: Pick,
        end: u64,
    ) -> Flow<(Pause, u32, u32)> {
        let exe = self.exe;
        let mut course = Course {
            pc: pc as usize,
            lanes,
            steps: 0,
            max_steps: TIME_SLICE.min(self.options.max_steps),
            until,
            earlier_steps: 0,
            turn: 0,
        };
        let pause = loop {
            course.turn = end.saturating_sub(self.steps);
            let pause = self.runner(simd, warp).run(&mut course);
            if let Some(pause) = pause {
                break pause;
            }
            self.charge(warp, std::mem::take(&mut course.earlier_steps));
            // Copying an `At` just after its fields were written would stall the processor, so each use makes its own.
            let (step, lanes) = (&exe.steps[course.pc], course.lanes);
            let (at, active) = (|| warp.only(lanes), || Lanes::of_mask(lanes));
            let detail = || &exe.details[step.aux as usize];
            match step.code {
                Code::Branch => {
                    self.use_condition(at(), step)?;
                    match self.runner(simd, at()).branch(step, &mut course) {
                        Some(pause) => break pause,
                        None => continue,
                    }
                }
                Code::Divide | Code::Evaluate => self.evaluate(at(), &active(), detail()),
                Code::ShowInstruction => self.show_instruction(at(), detail()),
                Code::ShowBlock => self.show_block(at(), Block(step.aux)),
                _ => self.load_or_store(at(), detail())?,
            }
            course.pc += 1;
        };
        self.charge(warp, course.earlier_steps + course.steps);
        Ok((pause, course.lanes, course.until))
    }

    #[inline(always)]
    fn charge(&mut self, warp: At, steps: u64) {
        self.steps += steps;
        if !self.is_clock_stopped {
            self.blocks[warp.block].clock += steps;
        }
    }

    #[inline(always)]
    fn runner(&mut self, simd: Simd, at: At) -> Runner<'_> {
        let (event, is_in_step) = (self.event(at), self.is_in_step(at));
        let block = &mut self.blocks[at.block];
        Runner {
            simd,
            exe: self.exe,
            is_in_step,
            is_only_warp: block.warps.len() == 1,
            warp: &mut block.warps[at.warp],
            shared: &mut block.shared,
            barrier: &mut block.barriers[0],
            event,
            is_lockstep: self.options.model.is_lockstep(),
            dynamic_shared: self.launch.dynamic_shared,
            taken: &mut self.monitors.coverage.taken,
            progress: &mut self.progress,
        }
    }
}
