//! Tensor copies, and the matrix instructions of Hopper and Blackwell.

mod accumulators;
mod boxes;
mod copy;
mod descriptor;
mod instruction;
mod map;
mod memory;
mod narrow;
mod operand;
mod ordering;
mod survey;
mod swizzle;
mod tensor_core;
mod warpgroup;

pub(crate) use accumulators::{AccumulatorUses, InFlight};
pub(crate) use copy::TensorAccess;
pub use map::{Corners, Element, MapBox, OpaqueBox, TensorMap, blank_map};
pub(crate) use memory::TensorMemoryState;
pub use survey::{BlankCopy, MapSurvey};
pub(crate) use warpgroup::SharedOperands;
