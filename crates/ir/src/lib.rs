//! One typed SSA function for each kernel, with all calls inlined. The analysis and the simulator share it.

mod alu;
mod builder;
mod cfg;
mod decode;
pub mod eval;
mod fold;
mod function;
mod inline;
mod kernel;
mod matrix;
pub mod memory;
mod op;
mod passes;
mod pointers;
mod position;
mod print;
mod program;
mod ranges;
mod rule;
mod verify;
mod waits;

pub use alu::*;
pub use cfg::{Cfg, Loop, LoopId};
pub use function::{Block, BlockData, Function, Inst, Terminator, Value};
pub use kernel::{Kernel, Param};
pub use matrix::*;
pub use memory::{Object, ObjectId, Space};
pub use op::*;
pub use pointers::{Pointer, Pointers, Target};
pub use position::{Frame, Pos};
pub use program::{Error, Program};
pub use ranges::{Interval, Ranges};
pub use rule::Rule;
pub use verify::verify;
pub use waits::{LoopExit, loop_exits};
