//! Proves that mbarriers and counted barriers neither hang nor get out of step, for one block shape and every trip count.
//!
//! [`plan`] reduces the kernel to its waits, arrivals and copies. [`machine`] runs those for every warp of a cluster, with
//! sizes as unknowns, until no new state turns up. [`numbers`] is the arithmetic of those unknowns.

mod machine;
mod numbers;
mod plan;
mod races;
mod shapes;

pub(crate) use plan::is_part_of_protocol;

use crate::proof::Analysis;
use crate::shape::{Family, Layout};
use crate::sites::Doubt;
use plan::{Action, Plan, Source};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::{OnceCell, RefCell};
use syncwise_ir::{Op, Rule, Value};

/// Why a protocol is not proved.
#[derive(Debug, Clone)]
pub(crate) struct Failure {
    site: Value,
    rule: Rule,
    reason: String,
    /// The access that the site may race with.
    rival: Option<Value>,
}

const TOO_LARGE: &str = "this protocol has too many cases to prove";

impl Failure {
    fn deadlock(site: Value, reason: impl Into<String>) -> Failure {
        let (rule, reason) = (Rule::Deadlock, reason.into());
        Failure {
            site,
            rule,
            reason,
            rival: None,
        }
    }

    fn mismatch(site: Value, reason: impl Into<String>) -> Failure {
        let (rule, reason) = (Rule::BarrierMismatch, reason.into());
        Failure {
            site,
            rule,
            reason,
            rival: None,
        }
    }

    fn race(site: Value, rival: Value) -> Failure {
        let rival = Some(rival);
        Failure {
            rival,
            ..Failure::too_large(site)
        }
    }

    fn too_large(site: Value) -> Failure {
        Failure::deadlock(site, TOO_LARGE)
    }

    fn unknown_cluster(site: Value) -> Failure {
        let reason =
            "a protocol between blocks is proved only where the kernel states its cluster's shape";
        Failure::mismatch(site, reason)
    }
}

impl From<Failure> for Doubt {
    fn from(failure: Failure) -> Doubt {
        Doubt::new(failure.site, failure.rule, failure.reason)
    }
}

/// A protocol that is proved for one shape.
#[derive(Debug, Clone)]
pub(crate) struct Sound {
    /// Some thread may run each of its steps, so the shape leaves out no role.
    has_every_role: bool,
    /// The loads that may read one message twice.
    repeated_reads: FxHashSet<Value>,
}

/// What has been worked out of a kernel's protocol.
#[derive(Default)]
pub(crate) struct Protocol {
    plan: OnceCell<Result<Plan, Failure>>,
    by_shape: RefCell<FxHashMap<[u32; 3], Result<Sound, Failure>>>,
    loose_shapes: RefCell<Vec<[u32; 3]>>,
}

impl Analysis<'_> {
    /// The instruction that stands for the whole protocol.
    fn first_protocol_site(&self) -> Value {
        let op = |site: Value| self.kernel.function[site].op;
        let sites = self.meetings.iter().copied();
        let sites = sites.filter(|&site| is_part_of_protocol(op(site)));
        let is_block_barrier = |&site: &Value| crate::phases::is_block_barrier(self.kernel, site);
        sites.min_by_key(is_block_barrier).unwrap_or(Value(0))
    }

    fn plan(&self) -> Result<&Plan, Failure> {
        let make = || Plan::new(self, self.first_protocol_site(), false);
        self.protocol
            .plan
            .get_or_init(make)
            .as_ref()
            .map_err(Failure::clone)
    }

    pub(crate) fn prove_protocol(&self, shape: [u32; 3]) -> Result<Sound, Failure> {
        let mut known = self.protocol.by_shape.borrow_mut();
        let prove = || machine::check(self, self.plan()?, shape, self.first_protocol_site());
        known.entry(shape).or_insert_with(prove).clone()
    }

    /// Whether the loops that a read steers take a new message on each trip, from a sender that runs out of them.
    pub(crate) fn runs_out_of_messages(&self, read: Value, sound: &Sound) -> bool {
        let (function, cfg) = (&self.kernel.function, &self.kernel.cfg);
        let loops = |is_wanted: &dyn Fn(Value) -> bool| {
            let waits = self.waits.iter().filter(|wait| is_wanted(wait.site));
            waits
                .map(|wait| &cfg.loops[wait.waiting_loop])
                .collect::<Vec<_>>()
        };
        let is_in_wait = |&store: &Value| {
            loops(&|_| true)
                .iter()
                .any(|this| this.contains(function[store].block))
        };
        let is_finite = match self.source_of(read) {
            // The grid has only so many clusters.
            Some(Source::Response) => true,
            Some(Source::Mailbox) => !self.memory.writers(read).iter().any(is_in_wait),
            _ => false,
        };
        let mut steered = loops(&|site| site == read).into_iter();
        is_finite
            && !sound.repeated_reads.contains(&read)
            && steered.all(|this| cfg.dominates(function[read].block, this.latch))
    }

    fn source_of(&self, read: Value) -> Option<Source> {
        self.plan()
            .ok()?
            .steps()
            .find_map(|step| match step.action {
                Action::Read(source) if step.site == read => Some(source),
                _ => None,
            })
    }

    /// Whether a proved protocol keeps every write apart from a load, so that lanes which make it together agree.
    pub(crate) fn guards_read(&self, load: Value, family: Family) -> bool {
        let Layout::Exact(shape) = family.layout else {
            return false;
        };
        let has_mbarrier = |&site: &Value| matches!(self.kernel.function[site].op, Op::Mbarrier(_));

        self.meetings.iter().any(has_mbarrier)
            && matches!(
                self.source_of(load),
                Some(Source::Response | Source::Mailbox)
            )
            && self.prove_protocol(shape).is_ok()
    }

    /// The arithmetic that a proof of the protocol takes not to overflow.
    pub(crate) fn protocol_arithmetic(&self, shape: [u32; 3]) -> &[Value] {
        let is_proved = matches!(self.protocol.by_shape.borrow().get(&shape), Some(Ok(_)));
        match self.protocol.plan.get() {
            Some(Ok(plan)) if is_proved => &plan.steering,
            _ => &[],
        }
    }
}
