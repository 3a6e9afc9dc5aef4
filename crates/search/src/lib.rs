//! Looks for a launch that goes wrong, with no sizes, data or harness from the user.
//!
//! Most of the work is in not blaming the kernel for a guess. `grade` finds the guesses that a fault needs, and
//! `filters` holds the reasons for setting one aside.

// What a kernel's inputs are for.
mod bases;
mod dependence;
mod inputs;
mod probe;
mod ramps;
mod roles;
mod thread_tests;

// One launch.
mod box_sizes;
mod candidate;
mod known;
mod proved;
mod tensor_maps;
mod trial;

// Which launches to try.
mod cluster;
mod explore;
mod rings;
mod round;
mod settings;
mod shapes;
mod solve;
mod survey;
mod variations;

// What their faults mean.
mod filters;
mod grade;
mod overrun;
mod safe_if;
mod shrink;
mod unused;

use syncwise_analysis::{ParamFact, Proof, Races};
use syncwise_ir::{Kernel, Pos, Value};
use syncwise_sim::{Fault, Launch, Note, Outcome};

pub use filters::Filter;
pub use survey::search;

/// Says whether the configuration allows a launch, given each integer parameter's value and the block.
pub type Admits<'a> = &'a dyn Fn(&[Option<i64>], [u32; 3]) -> bool;

pub struct Request<'a> {
    pub kernel: &'a Kernel,
    pub proof: &'a Proof,
    pub races: &'a Races,
    /// Whether to spare the launches and the watching that a race proof makes needless.
    pub trusts_races: bool,
    /// The shapes that the kernel is known to be launched with. Empty if some must be guessed.
    pub blocks: &'a [[u32; 3]],
    pub grid: Option<[u32; 3]>,
    /// What the host code does.
    pub launches: &'a [syncwise_host::Launch],
    /// Constants that the kernel uses as its block's width.
    pub widths: &'a [u32],
    pub facts: &'a [ParamFact],
    pub admits: Admits<'a>,
    /// Each parameter's name, and whether the source declares it as a pointer.
    pub parameters: &'a [(String, Option<bool>)],
    /// Whether a position lies in the toolkit's headers.
    pub is_toolkit: &'a dyn Fn(Pos) -> bool,
    /// All its code is the toolkit's, so each fault is set aside. The search then ends with the first launch that finishes.
    pub is_all_toolkit: bool,
    /// Simulator steps for one shape of a proved kernel. An unproven one gets more.
    pub budget: u64,
    /// Whether to fill [`Search::tried`].
    pub keeps_launches: bool,
}

/// Something that a witness needs, and that nothing known fixes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Guess {
    Block,
    Grid,
    Cluster,
    /// The values from which the host works out the size of shared memory.
    SharedBytes,
    /// The sizes of the boxes that tensor copies move.
    TensorMaps,
    /// The order in which blocks start.
    BlockOrder,
    /// That the launch gets past checks in the host code which could not be solved.
    HostChecks,
    Input {
        /// A parameter's name, or a variable's symbol.
        name: String,
        /// The byte at which it lies in a struct.
        field: Option<u32>,
        /// What it points to is meant, and not its own value.
        is_contents: bool,
    },
}

#[derive(Debug, Clone)]
pub struct Witness {
    pub fault: Fault,
    pub launch: Launch,
    pub seed: u64,
    pub outcome: Outcome,
    pub waiting: Vec<Note>,
    /// The step limit that ended the run, if one did.
    pub step_limit: Option<u64>,
    pub guesses: Vec<Guess>,
    /// It needs no guess, or is a divergent barrier that needs only sizes.
    pub is_certain: bool,
    pub safe_if: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Search {
    pub witnesses: Vec<Witness>,
    pub set_aside: Vec<(Witness, Filter)>,
    /// Sites that the proof doubts because of arguments which the host constrains, and which ran cleanly.
    pub constrained_sites: Vec<Value>,
    /// Some launch ran to its end.
    pub finished: bool,
    /// How many of the kernel's shared-memory accesses were reached, and how many the known launches may make.
    pub shared_accesses: [usize; 2],
    /// Launches that ran cleanly, for comparing two versions of a kernel.
    pub samples: Vec<Launch>,
    /// Every valid launch that was explored, with its seed.
    pub tried: Vec<(Launch, u64)>,
}
