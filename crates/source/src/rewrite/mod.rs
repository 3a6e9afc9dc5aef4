//! Proposes edits. It reads syntax only, so each proposal is a guess that the caller must compile and check.

mod guard;
mod masks;
mod padding;
mod races;
mod syntax;
mod unroll;
mod writer;

use std::collections::{BTreeMap, BTreeSet};

pub use races::RaceHints;

/// What the analysis found in one file, by line, over all instances of its kernels.
#[derive(Debug, Clone, Default)]
pub struct LineFacts {
    /// Lines that lead to a block barrier, with the functions that they call to get there.
    pub barriers: BTreeMap<u32, BTreeSet<String>>,
    /// Lines whose branches may split a block.
    pub block_splits: BTreeSet<u32>,
    pub warp_splits: BTreeSet<u32>,
    /// The functions that lead to a block barrier.
    pub functions: BTreeSet<String>,
    /// The same for the other files of the project.
    pub defined_elsewhere: BTreeSet<String>,
}

#[derive(Debug, Clone)]
pub struct Proposal {
    /// The whole file afterwards.
    pub bytes: Vec<u8>,
    /// What it does, as a phrase such as "move the barrier out of the `if`".
    pub action: String,
    /// It supplies a value that the source does not state.
    pub chooses_value: bool,
    /// Functions of other files that it now passes a flag to. Each needs [`crate::SourceFile::with_flag_parameter`].
    pub flagged: Vec<Callee>,
}

/// A function's name, and its number of parameters.
pub type Callee = (String, usize);

/// The error says why there is no proposal, and what a person can do.
pub type Proposals = Result<Vec<Proposal>, String>;

const IN_MACRO: &str =
    "the code is in a macro, or in syntax that cannot be followed: make the change by hand";
