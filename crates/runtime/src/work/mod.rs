//! What streams and graphs are made of, and how each piece is run.

mod gemm;
mod kernel;
mod pool;
mod transfer;

pub use gemm::{Element, Gemm, Matrix, Scalar, Stack};
pub use kernel::KernelLaunch;
pub use transfer::{Fill, Region, Transfer};

use crate::call::Call;
use crate::error::{INVALID_VALUE, Result, require};
use crate::graph::Plan;
use crate::modules::Prepared;
use crate::order::{Clock, Stamp};
use std::sync::Arc;
use std::time::Instant;

#[derive(Clone)]
pub enum Work {
    Kernel(Arc<KernelLaunch>),
    Copy(Transfer),
    Fill(Fill),
    Gemm(Arc<Gemm>),
    /// A function of the host, with its arguments.
    Callback(u64, [u64; 3]),
    /// Pooled memory, by its address.
    Allocate(u64),
    Free(u64),
    Record(u64),
    Wait(u64),
    Child(Arc<Plan>),
    /// A launch of a graph, by its instance.
    Instance(u64),
    Nothing,
}

impl Work {
    /// A copy onto itself changes nothing.
    fn needs_separate_buffers(&self) -> bool {
        match self {
            Work::Copy(transfer) => transfer.to.address != transfer.from.address,
            Work::Gemm(_) => true,
            _ => false,
        }
    }

    /// Where each buffer of a copy, a fill or a product starts, and whether it is written.
    fn buffers(&self) -> Vec<(u64, bool)> {
        match self {
            Work::Copy(transfer) => {
                vec![(transfer.from.address, false), (transfer.to.address, true)]
            }
            Work::Fill(fill) => vec![(fill.to.address, true)],
            Work::Gemm(gemm) => {
                let start = |matrix: &Matrix| match matrix.stack {
                    Stack::Strided(address, _) | Stack::Listed(address) => address,
                };
                vec![
                    (start(&gemm.a), false),
                    (start(&gemm.b), false),
                    (start(&gemm.c), true),
                ]
            }
            _ => Vec::new(),
        }
    }
}

/// The call that issued some work.
#[derive(Hash)]
pub struct Origin {
    pub call: &'static str,
    pub frames: Box<[u64]>,
    /// For the host's own access, the callback that makes it.
    pub within: Option<Arc<Origin>>,
}

#[derive(Clone, Copy)]
pub enum Place {
    Host,
    /// By its number, which is 0 for the default one.
    Stream(u64),
    Graph,
}

impl Place {
    pub fn name(self) -> Option<String> {
        match self {
            Place::Host => None,
            Place::Stream(0) => Some("the default stream".into()),
            Place::Stream(number) => Some(format!("stream {number}")),
            Place::Graph => Some("a graph".into()),
        }
    }
}

/// One run of a piece of work.
pub struct Operation {
    pub stamp: Stamp,
    /// What it comes after.
    pub after: Clock,
    pub place: Place,
    pub origin: Arc<Origin>,
    pub kernel: Option<Arc<Prepared>>,
}

impl Operation {
    /// One that is in no lane.
    pub fn unordered(origin: Arc<Origin>, place: Place) -> Operation {
        Operation {
            stamp: Stamp { lane: 0, tick: 0 },
            after: Clock::default(),
            place,
            origin,
            kernel: None,
        }
    }
}

impl Call<'_> {
    /// Runs work that comes after `clock`, and moves that on. `previous` is the kernel just ahead of it, if any.
    pub fn perform(
        &mut self,
        work: &Work,
        origin: &Arc<Origin>,
        (place, lane): (Place, u64),
        clock: &mut Clock,
        previous: Option<Stamp>,
    ) -> Result<Option<Stamp>> {
        if self.process.failure.is_some() {
            return Ok(None);
        }
        self.check_snapshots();
        for (address, is_write) in work.buffers() {
            require(
                !self.report_if_freed(origin, address, is_write),
                INVALID_VALUE,
            )?;
        }
        let launch = match work {
            Work::Kernel(launch) => Some(launch),
            _ => None,
        };
        let operation = Arc::new(Operation {
            stamp: self.process.history.stamp(lane),
            after: clock.clone(),
            place,
            origin: origin.clone(),
            kernel: launch.map(|launch| launch.kernel.clone()),
        });
        let uses = match work {
            Work::Kernel(launch) => self.run_kernel(launch, origin)?,
            Work::Copy(transfer) => transfer.run(&self.process.memory)?,
            Work::Fill(fill) => fill.run(&self.process.memory)?,
            Work::Gemm(gemm) => self.run_gemm(gemm, &operation)?,
            _ => self
                .run_control(work, &operation, clock)
                .map(|()| Vec::new())?,
        };
        // What the work itself changed is no write of the host's.
        self.process.guard.changes(&self.process.memory);
        if self.shared.settings.checks_order && !uses.is_empty() {
            let primary = previous.filter(|_| launch.is_some_and(|launch| launch.may_start_early));
            self.check_uses(&operation, clock, primary, &uses);
            if work.needs_separate_buffers() {
                self.check_own_overlap(&operation, &uses);
            }
            if self.process.memory.has_any_in_host() {
                self.process
                    .guard
                    .watch(&self.process.memory, &operation, &uses);
                self.protect();
            }
            self.process.history.record(&operation, uses);
        }
        clock.add(operation.stamp);
        Ok(Some(operation.stamp))
    }

    /// Work that uses no bytes itself.
    fn run_control(
        &mut self,
        work: &Work,
        operation: &Arc<Operation>,
        clock: &mut Clock,
    ) -> Result {
        match *work {
            Work::Callback(function, arguments) => {
                self.call_back(operation, function, arguments)?
            }
            Work::Allocate(address) => self.begin_lifetime(address, operation),
            Work::Free(address) => self.end_lifetime(address, operation, clock),
            Work::Record(event) => {
                let event = self.event(event)?;
                (event.clock, event.time, event.capture) =
                    (clock.clone(), Some(Instant::now()), None);
            }
            Work::Wait(event) => clock.join(&self.event(event)?.clock),
            Work::Child(ref plan) => self.run_plan(plan, clock)?,
            Work::Instance(handle) => {
                let instance = self.instance(handle)?;
                let plan = instance.plan.clone();
                clock.join(&instance.clock);
                self.run_plan(&plan, clock)?;
                let history = &self.process.history;
                clock.retain(|stamp| history.is_pending(stamp));
                self.instance(handle)?.clock = clock.clone();
            }
            _ => {}
        }
        Ok(())
    }
}
