//! Runs a launch on the CPU, a warp at a time, and reports what went wrong.
//!
//! A [`Device`] holds the memory that outlasts a launch. An execution holds the blocks and warps of one launch, and
//! its monitors watch them for faults.

mod block;
mod compile;
mod converged;
mod cost;
mod cycle;
mod device;
mod execution;
pub mod faults;
mod interpret;
mod lanes;
mod launch;
mod matrix;
mod memory;
mod monitors;
mod outcome;
mod outside;
mod parallel;
mod printf;
mod relevance;
mod schedule;
mod simd;
mod stall;
mod sync;
mod tensor;
mod threads;
mod turn;
mod undefined;
mod vector;

pub use compile::Executable;
pub use device::Device;
pub use faults::{Fault, FaultKind, Note, Race};
pub use launch::{
    Buffer, Fill, Launch, Model, Options, RaceFree, Run, buffer_address, check_block,
};
pub use monitors::footprint::Touch;
pub use monitors::observe::{ActiveLanes, Executed, LaneValues, Observable, Observer};
pub use monitors::pipeline::{PipelineUse, StageAction, StageEvent};
pub use monitors::trace::{TraceEvent, TraceKind};
pub use outcome::Outcome;
pub use outside::{Backing, Outside};
pub use tensor::{BlankCopy, Corners, Element, MapBox, MapSurvey, OpaqueBox, TensorMap, blank_map};
pub use threads::{BlockIndex, BlockThreads, ThreadSet};
pub use undefined::describe as describe_opaque;
