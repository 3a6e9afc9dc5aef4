//! Runs one launch on the CPU, a warp at a time, and reports what went wrong.

mod compile;
mod execute;
mod fault;
mod lanes;
mod launch;
mod machine;
mod matrix;
mod memory;
mod observe;
mod order;
mod parallel;
mod printf;
mod schedule;
mod stall;
mod sync;
mod trace;
mod undefined;

pub use compile::Executable;
pub use fault::{Crowd, Fault, Note, Outcome, Race};
pub use observe::{ActiveLanes, Executed, LaneValues, Observable, Observer};
pub use trace::{Happening, Moment, Party};

pub use launch::{Buffer, Fill, Launch, Model, Options, Run, buffer_address, check_block};
pub use undefined::describe as describe_opaque;
