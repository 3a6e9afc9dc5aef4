//! Happens-before between pieces of work, and between them and the host.
//!
//! All threads of the host count as one, since their own locks cannot be seen. That can hide a race, and never makes one.

mod check;
mod clock;
mod guard;
mod history;
mod host;

pub use clock::{Clock, Stamp};
pub use guard::{Guard, meet, merged};
pub use history::{Access, History, Use};
