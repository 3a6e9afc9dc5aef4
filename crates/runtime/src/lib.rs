//! CUDA's runtime, driver and cuBLAS over the simulator.
//!
//! A small library (`library/`) takes the place of NVIDIA's in the program, and sends each call to a [`Server`].
//! Work runs as soon as it is issued, so results do not depend on timing. What might have overlapped on a GPU is
//! worked out from the order that streams, events and the host impose.

mod api;
mod call;
mod channel;
mod error;
mod gpu;
mod graph;
mod guest;
mod library;
mod listener;
mod memory;
mod modules;
mod order;
mod server;
mod streams;
mod work;

pub use api::manual_table;
pub use gpu::Gpu;
pub use guest::HostFrame;
pub use library::Library;
pub use listener::{Conflict, Ending, Faulty, Hazard, Issued, Listener, Party};
pub use memory::Memory;
pub use server::{Server, Settings};
