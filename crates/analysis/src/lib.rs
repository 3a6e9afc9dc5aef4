//! Which threads agree on each value, and from that a proof that each barrier and collective gets the threads it needs.

mod cause;
mod control;
mod explain;
mod form;
mod memory;
mod proof;
mod shape;
mod sites;
mod threads;
mod transfer;
mod uniformity;

pub use cause::{Step, StepKind};
pub use explain::{Explanation, LoopFacts};
pub use proof::{Analysis, ParamFact, Proof};
pub use shape::{Requirement, thread_index};
pub use sites::Doubt;
pub use threads::Level;
