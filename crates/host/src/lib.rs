//! What the host code says of each launch. It never knows what a kernel does.
//!
//! The host compiler settles templates, macros and wrappers, and prints its optimised code. From that, each launch's
//! grid, block and arguments become expressions over shared unknowns, with the conditions under which it happens.

mod aliases;
mod bounds;
mod evaluate;
mod expression;
mod fields;
mod fit;
mod flow;
mod gimple;
mod instrument;
mod launch;
mod sites;
mod slice;
mod uids;
mod unseen;

pub use bounds::Bounds;
pub use instrument::{COMPILER_OPTIONS, REPLACEMENTS, may_launch};
pub use launch::{Launch, Part};
pub use sites::{Launches, read};
