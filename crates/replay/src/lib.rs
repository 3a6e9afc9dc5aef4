//! Judges a patch by what it does, and never by its text.
//!
//! A kernel with a race or a divergent barrier has no defined result, but each of its threads has, given what it reads.
//! So the simulator runs the patched kernel, and `record` keeps what each thread did and got. Then `thread` runs each thread
//! of the original alone, and `matching` requires it to do the same. `launches` goes on until `coverage` is content.

mod block;
mod coverage;
mod fingerprint;
mod inputs;
mod launches;
mod matching;
mod objects;
mod outputs;
mod record;
mod stack;
mod thread;
mod trial;

use syncwise_ir::{Frame, Kernel, Pos};
use syncwise_sim::{Fault, Launch};

pub use coverage::{Coverage, Gap};
pub use fingerprint::is_same_code;
pub use launches::verify;

/// One of the two versions of a kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Side {
    Original,
    Patched,
}

/// What a patch may do besides adding barriers, votes, fences and waits.
#[derive(Clone, Copy, Default)]
pub struct Allowances<'a> {
    /// A collective's mask may lose the lanes that do not make the call.
    pub narrower_masks: bool,
    /// The original's block barriers need no counterpart.
    pub fewer_barriers: bool,
    /// A thread may store zeros to a shared variable before it first uses that.
    pub zero_fill: bool,
    /// At these places of the patched kernel, spare threads may use shared memory and warp collectives.
    pub spare_threads_in: Option<&'a dyn Fn(Pos) -> bool>,
}

/// For a frame on a line that the patch changes, the line whose coverage it counts towards.
pub type ChangedLine<'a> = &'a dyn Fn(Side, &Frame) -> Option<u32>;

pub struct Request<'a> {
    pub original: &'a Kernel,
    pub patched: &'a Kernel,
    /// Launches that the host could make, the most telling first. All others are derived from them.
    pub seeds: &'a [Launch],
    /// The axes along which the host may launch more blocks than the seeds have.
    pub open_axes: [bool; 3],
    pub changed_line: ChangedLine<'a>,
    pub allowances: Allowances<'a>,
    /// Simulator steps for all the derived launches together.
    pub budget: u64,
}

/// What the launches showed of a patch that none of them refuted.
#[derive(Debug, Default)]
pub struct Evidence {
    /// The launches that came to an end, and the threads that were replayed in them.
    pub launches: usize,
    pub threads: u64,
    /// Of these, the launches on which the whole original has a result too, which was the patch's.
    pub same_outputs: usize,
    /// The original used a value that no thread gave it, so that padding may have changed the result.
    pub original_lacks_values: bool,
    /// What still goes wrong in the patched kernel on the seeds and on the same with more blocks, and its races within a
    /// block on any launch: a barrier in the right place orders those whatever the arguments are.
    pub faults: Vec<(Fault, Launch)>,
    pub hang: Option<Launch>,
    pub coverage: Coverage,
}

#[derive(Debug)]
pub enum Rejection {
    /// The patch changes what the kernel does on this launch.
    Refuted {
        difference: Difference,
        launch: Box<Launch>,
    },
    /// The patched kernel runs this instruction, whose effect is not modelled.
    Unmodelled(Pos),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Difference {
    /// A thread, by its number in its block, takes different steps. `None` stands for its end.
    Thread {
        thread: u32,
        block: [u32; 3],
        original: Option<Step>,
        patched: Option<Step>,
    },
    /// A mask leaves out a lane that makes the call. The place is the original's.
    Mask(Pos),
    /// The original has a defined result, and the patch another, or none.
    Outputs,
    DividesByZero,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Step {
    pub pos: Pos,
    /// Such as "stores 0x4".
    pub action: String,
}
