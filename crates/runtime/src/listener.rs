//! What the runtime tells its owner.

use crate::{HostFrame, Memory};
use std::ops::Range;
use syncwise_ir::{Kernel, Value};
use syncwise_sim::{Fault, Launch, Note, Outcome};

/// Each fault and conflict comes once for each process.
pub trait Listener: Send + Sync {
    /// Whether to look for faults in a kernel's launches.
    fn checks(&self, symbol: &str) -> bool;
    fn launching(&self, symbol: &str);
    fn faulty(&self, launch: &Faulty);
    fn conflict(&self, conflict: &Conflict);
    /// A process is ended, since it needs what is not implemented.
    fn stopped(&self, reason: &str, frames: &[HostFrame]);
}

/// The call that issued some work.
pub struct Issued {
    pub call: &'static str,
    /// Innermost first.
    pub frames: Vec<HostFrame>,
}

pub enum Ending<'a> {
    Finished,
    /// With each place where threads wait.
    Hang(&'a [Note]),
    /// The GPU would stop with an error, for this cause.
    Failed(Option<&'a Note>),
    /// The simulator cannot go on, for this cause.
    Unsupported(&'a Note),
}

/// A launch that showed something new.
pub struct Faulty<'a> {
    pub ptx: &'a str,
    pub kernel: &'a Kernel,
    pub launch: &'a Launch,
    /// As it was before the launch.
    pub memory: &'a Memory,
    /// Where the module's variables are kept.
    pub variables: Vec<(&'a str, Range<u64>)>,
    pub issued: Issued,
    pub faults: Vec<&'a Fault>,
    pub outcome: Outcome,
    pub ending: Ending<'a>,
    /// What freed the memory at which the launch failed.
    pub freed_by: Option<Issued>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Hazard {
    /// Nothing orders the two.
    Unordered,
    /// The later is a dependent launch that has not yet waited for the earlier.
    BeforeWait,
    /// The earlier freed the memory.
    UseAfterFree,
    /// Both are one copy or product, whose result lies over its input.
    OverlapsItself,
    /// Both are one product, which leaves the device's memory.
    OutsideMemory,
}

/// One side of a conflict.
pub struct Party<'a> {
    /// `None` for the host's own access.
    pub stream: Option<String>,
    pub issued: Issued,
    /// The call that issued the callback in which the host makes its access.
    pub within: Option<Issued>,
    /// The kernel, and the instruction.
    pub site: Option<(&'a Kernel, Value)>,
    /// Such as `reads` or `frees`.
    pub verb: &'static str,
}

impl Party<'_> {
    pub fn is_in_graph(&self) -> bool {
        self.stream == crate::work::Place::Graph.name()
    }
}

pub struct Conflict<'a> {
    pub hazard: Hazard,
    pub earlier: Party<'a>,
    pub later: Party<'a>,
    /// Such as `byte 64 of 512 bytes of device memory`.
    pub place: String,
}
