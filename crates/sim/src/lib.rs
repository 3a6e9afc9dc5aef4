//! Runs one launch on the CPU, a warp at a time, and reports what went wrong.

mod compile;
mod execute;
pub mod faults;
mod lanes;
mod launch;
mod machine;
mod matrix;
mod memory;
mod observe;
mod order;
mod outcome;
mod parallel;
mod printf;
mod report;
mod schedule;
mod stall;
mod sync;
mod threads;
mod trace;
mod undefined;

pub use compile::Executable;
pub use faults::{Fault, FaultKind, Note, Race};
pub use launch::{Buffer, Fill, Launch, Model, Options, Run, buffer_address, check_block};
pub use observe::{ActiveLanes, Executed, LaneValues, Observable, Observer};
pub use outcome::Outcome;
pub use threads::{BlockIndex, BlockThreads, ThreadSet};
pub use trace::{TraceEvent, TraceKind};
pub use undefined::describe as describe_opaque;
