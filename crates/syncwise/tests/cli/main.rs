//! The command, as its users run it. These tests need nvcc, which is fetched if there is none.

mod adoption;
mod builds;
mod cases;
mod explain;
mod fix;
mod hard_input;
mod lsp;
mod project;
mod random_repairs;
mod run;
mod search;
mod unroll;
