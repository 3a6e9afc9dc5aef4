//! One launch on the simulator.

use super::Origin;
use crate::call::Call;
use crate::error::*;
use crate::listener::{Ending, Faulty};
use crate::memory::{Kind, pieces};
use crate::modules::Prepared;
use crate::order::{Access, Use};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;
use syncwise_ir::{Op, Rule, Space};
use syncwise_sim::faults::{BadAccess, FaultKind};
use syncwise_sim::{Fault, Fill, Launch, Note, Options, Outcome, Outside, RaceFree, Run, Touch};

pub struct KernelLaunch {
    /// The program's handle of the kernel.
    pub function: u64,
    pub kernel: Arc<Prepared>,
    pub launch: Launch,
    pub is_cooperative: bool,
    /// It is a programmatic dependent launch.
    pub may_start_early: bool,
}

fn bad_access(fault: &Fault) -> Option<BadAccess> {
    match &fault.kind {
        FaultKind::OutOfBounds(fault) => Some(fault.access),
        _ => None,
    }
}

/// The sticky error of a launch that fails on a GPU too.
fn error_of(kernel: &Prepared, run: &Run) -> Option<Code> {
    let function = &kernel.kernel().function;
    let is_assert = |cause: &Note| {
        let mut insts = function.values().map(|value| &function[value]);
        insts.any(|inst| inst.op == Op::AssertFailed && inst.pos == cause.pos)
    };
    match run.outcome {
        Outcome::Ok | Outcome::Hang | Outcome::Limit | Outcome::Unsupported => None,
        Outcome::IllegalInstruction => Some(ILLEGAL_INSTRUCTION),
        Outcome::Trap if run.cause.as_ref().is_some_and(is_assert) => Some(ASSERT),
        Outcome::Trap => Some(LAUNCH_FAILED),
        Outcome::MemoryFault => match run.faults.iter().rev().find_map(bad_access) {
            Some(BadAccess::Misaligned { .. }) => Some(MISALIGNED_ADDRESS),
            _ => Some(ILLEGAL_ADDRESS),
        },
    }
}

/// Each `__constant__` variable of a kernel: its name, where the kernel sees it, and where it is kept.
fn constants(kernel: &Prepared) -> impl Iterator<Item = (&str, u64, Range<u64>)> {
    let objects = kernel
        .kernel()
        .objects
        .iter()
        .filter(|object| object.space == Space::Const);
    objects.filter_map(|object| {
        let kept = kernel.module.variables.get(&object.name)?;
        Some((object.name.as_str(), object.address, kept.clone()))
    })
}

fn uses_of(kernel: &Prepared, touches: Vec<Touch>) -> Vec<Use> {
    let mut uses = Vec::with_capacity(touches.len());
    for touch in touches {
        let access = Access {
            site: Some(touch.site),
            is_write: touch.is_write,
            is_strong: touch.is_strong,
            is_before_wait: !touch.has_waited(),
            is_after_trigger: touch.has_triggered(),
        };
        if Space::of(touch.bytes.start) != Space::Const {
            uses.extend(Outside::covers(touch.bytes.start).then_some(Use {
                bytes: touch.bytes.clone(),
                access,
            }));
            continue;
        }
        for (_, window, kept) in constants(kernel) {
            let moved = |address: u64| (kept.start + address.saturating_sub(window)).min(kept.end);
            let bytes = moved(touch.bytes.start)..moved(touch.bytes.end);
            uses.extend((!bytes.is_empty()).then_some(Use { bytes, access }));
        }
    }
    uses
}

impl Call<'_> {
    pub(super) fn run_kernel(&mut self, work: &KernelLaunch, origin: &Origin) -> Result<Vec<Use>> {
        let (kernel, settings) = (&*work.kernel, &self.shared.settings);
        self.shared.listener.launching(&kernel.kernel().symbol);
        let mut launch = work.launch.clone();
        launch.is_cooperative = work.is_cooperative;
        for (name, _, kept) in constants(kernel) {
            let bytes = self.process.memory.contents(kept).unwrap_or_default();
            launch
                .variables
                .push((name.into(), Fill::Bytes(bytes.into())));
        }
        launch.outside = Some(Outside(self.process.memory.clone()));
        let options = Options {
            max_steps: settings.max_steps,
            max_bytes: u64::MAX,
            threads: settings.threads,
            keeps_footprint: kernel.is_checked || self.process.memory.has_any_in_host(),
            race_free: RaceFree {
                shared: !kernel.is_checked,
                global: !kernel.is_checked,
            },
            ..Options::default()
        };
        let mut run = kernel.executable().run(&launch, options);
        run.refuse_opaque(kernel.kernel());
        self.refuse_outside_signal(kernel, &mut run);
        self.process.printed += &run.output;
        self.tell_listener(kernel, &launch, &run, origin);
        self.process.failure = error_of(kernel, &run);
        match run.outcome {
            Outcome::Ok => {}
            Outcome::Hang | Outcome::Limit | Outcome::Unsupported => {
                return Err(Failure::Stuck(run.outcome));
            }
            _ => return Ok(Vec::new()),
        }
        let touches = run.touches();
        self.store(&run, &touches)?;
        Ok(if kernel.is_checked {
            uses_of(kernel, touches)
        } else {
            Vec::new()
        })
    }

    /// Work runs to its end before the next starts. So a kernel that spins on a flag which it never sets, and which the
    /// host or another stream could, need not hang on a GPU.
    fn refuse_outside_signal(&self, kernel: &Prepared, run: &mut Run) {
        let deadlock = run.faults.iter().find(|fault| fault.rule == Rule::Deadlock);
        let Some(poll) = deadlock
            .map(|fault| fault.site)
            .filter(|_| run.outcome == Outcome::Hang)
        else {
            return;
        };
        let touches = run.touches();
        let is_written = |flag: &Touch| {
            let mut writes = touches
                .iter()
                .filter(|touch| touch.is_write && touch.site != poll);
            writes.any(|write| crate::order::meet(&write.bytes, &flag.bytes))
        };
        let has_other_streams = self.process.streams.all.len() > 1;
        let may_be_set = |flag: &Touch| {
            let is_in_host = self
                .process
                .memory
                .kind_at(flag.bytes.start)
                .is_some_and(Kind::is_in_host);
            flag.site == poll
                && !flag.is_write
                && !is_written(flag)
                && (is_in_host || has_other_streams)
        };
        if touches.iter().any(may_be_set) {
            run.faults.retain(|fault| fault.rule != Rule::Deadlock);
            run.outcome = Outcome::Unsupported;
            run.cause = Some(Note {
                pos: kernel.kernel().function[poll].pos,
                label: "it waits for a flag that only the host or later work can set, and here each launch runs to its end first".into(),
            });
        }
    }

    /// Other threads may be using the host's memory, so only the very bytes that were written go there.
    fn store(&self, run: &Run, touches: &[Touch]) -> Result {
        let (memory, mut in_host) = (&self.process.memory, FxHashMap::default());
        for (address, bytes) in run.outside_pages() {
            match memory
                .kind_at(address + bytes.len() as u64 - 1)
                .is_some_and(Kind::is_in_host)
            {
                true => drop(in_host.insert(address / Outside::PAGE, bytes)),
                false => memory.write(address, bytes)?,
            }
        }
        let written = touches
            .iter()
            .filter(|touch| touch.is_write && !in_host.is_empty());
        for bytes in crate::order::merged(written.map(|touch| touch.bytes.clone()).collect()) {
            let mut data = Vec::new();
            for (page, offsets) in pieces(bytes.start, bytes.end - bytes.start, Outside::PAGE) {
                data.extend(in_host.get(&page).map_or(&[][..], |bytes| &bytes[offsets]));
            }
            memory.guest.write(bytes.start, &data)?;
        }
        Ok(())
    }

    fn tell_listener(&mut self, kernel: &Prepared, launch: &Launch, run: &Run, origin: &Origin) {
        let ending = match (run.outcome, &run.cause) {
            (Outcome::Ok, _) if run.faults.is_empty() || !kernel.is_checked => return,
            (Outcome::Ok, _) => Ending::Finished,
            (Outcome::Hang, _) => Ending::Hang(&run.waiting),
            (Outcome::Limit | Outcome::Unsupported, Some(cause)) => Ending::Unsupported(cause),
            (_, cause) => Ending::Failed(cause.as_ref()),
        };
        let name = FxBuildHasher.hash_one(&kernel.kernel().symbol);
        let is_new = |fault: &&Fault| {
            let key = FxBuildHasher.hash_one((fault.key(), fault.severity() as u8));
            self.process.reported.insert((name, key))
        };
        let faults: Vec<&Fault> = run.faults.iter().filter(is_new).collect();
        if faults.is_empty() && run.outcome == Outcome::Ok {
            return;
        }
        let freed_by = faults.iter().find_map(|fault| match bad_access(fault)? {
            BadAccess::Unmapped { address } => self.process.memory.freed_by(address),
            _ => None,
        });
        self.shared.listener.faulty(&Faulty {
            ptx: kernel.ptx(),
            kernel: kernel.kernel(),
            launch,
            memory: &self.process.memory,
            variables: kernel
                .module
                .variables
                .iter()
                .map(|(name, range)| (name.as_str(), range.clone()))
                .collect(),
            issued: self.issued(origin),
            faults,
            outcome: run.outcome,
            ending,
            freed_by: freed_by.map(|origin| self.issued(origin)),
        });
    }
}
