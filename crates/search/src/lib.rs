//! Looks for a launch that goes wrong, with no sizes, data or harness from the user.
//!
//! Most of the work is in not blaming the kernel for our own guesses: see `judge`.

mod bases;
mod explore;
mod inputs;
mod judge;
mod made_up;
mod probe;
mod ramps;
mod shapes;
mod solve;
mod trial;

use syncwise_analysis::{ParamFact, Proof};
use syncwise_ir::Kernel;
use syncwise_sim::{Fault, Launch, Note, Outcome};

/// Says whether the host could make a launch, given each integer parameter's value and the block.
pub type Admits<'a> = &'a dyn Fn(&[Option<i64>], [u32; 3]) -> bool;

pub struct Request<'a> {
    pub kernel: &'a Kernel,
    pub proof: &'a Proof,
    /// The shapes that the kernel is known to be launched with. Empty if they must be guessed.
    pub blocks: &'a [[u32; 3]],
    /// Constants that the kernel uses as its block's width.
    pub widths: &'a [u32],
    pub facts: &'a [ParamFact],
    pub admits: Admits<'a>,
    /// Each parameter's name, and whether the source declares it as a pointer.
    pub parameters: &'a [(String, Option<bool>)],
    /// Simulator steps for one shape of a proved kernel. An unproven one gets more.
    pub budget: u64,
}

#[derive(Debug, Clone)]
pub struct Witness {
    pub fault: Fault,
    pub launch: Launch,
    pub outcome: Outcome,
    pub waiting: Vec<Note>,
    /// The step limit that ended the run, if one did.
    pub step_limit: Option<u64>,
    /// Why this is only a warning: the guess that it rests on.
    pub guess: Option<String>,
    pub safe_if: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Search {
    pub witnesses: Vec<Witness>,
    /// Some launch ran to its end.
    pub finished: bool,
    /// How many of the kernel's shared-memory accesses were reached, and how many there are.
    pub shared_accesses: [usize; 2],
    /// Launches that ran cleanly, for comparing two versions of a kernel.
    pub samples: Vec<Launch>,
}

pub use judge::search;
