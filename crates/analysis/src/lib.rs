//! Which threads agree on each value, and from that a proof that each barrier and collective gets the threads it needs.

mod cause;
mod claims;
mod conditions;
mod control;
mod explain;
mod form;
mod inference;
mod memory;
mod parameter_copies;
mod phases;
mod premises;
mod proof;
mod protocol;
mod races;
mod shape;
mod sites;
mod sizes;
mod threads;
mod transfer;
mod uniformity;
mod waits;

pub use cause::{Step, StepKind};
pub use claims::{BlockClaim, Claims, Sharing, ValueClaim};
pub use explain::{Explanation, LoopFacts};
pub use proof::{Analysis, ParamFact, Proof};
pub use races::{Change, Condition, Launches, Obstacle, RaceFree, Races};
pub use shape::{Requirement, thread_index};
pub use sites::Doubt;
pub use threads::Level;
