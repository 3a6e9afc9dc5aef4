//! The command, as its users run it. These tests need nvcc, which is fetched if there is none.

mod adoption;
mod builds;
mod cases;
mod exec;
mod explain;
mod fix;
mod hard_input;
mod hostile_files;
mod instructions;
mod lsp;
mod project;
mod races;
mod random_repairs;
mod released;
mod reports;
mod run;
mod search;
mod tutorial;
mod unchecked;
mod unroll;
mod views;
