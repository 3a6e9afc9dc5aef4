//! What a repair needs to know about a finding, and the patch that a finding may carry.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use syncwise_ir::{Async, Kernel, Matrix, Op, Space, TensorMemory};
use syncwise_sim::faults::{FaultKind, Holder, Performer, RacingAccess, WarpMask};
use syncwise_sim::{Fault, Race};
use syncwise_source::Completion;

/// A place in the user's code, then the calls that lead to it.
pub type Chain = Vec<(PathBuf, u32)>;

#[derive(Debug, Clone, Default)]
pub struct Lead {
    /// The site's, then for a race the other access's.
    pub chains: Vec<Chain>,
    /// The function that holds the site.
    pub function: String,
    pub race: Option<Race>,
    /// Threads part because they read a flag while it is written, so the race is the thing to mend.
    pub follows_from_race: bool,
    pub remedy: Remedy,
}

/// The kind of edit that fits a fault.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Remedy {
    /// Bring all threads to the barrier.
    #[default]
    Guard,
    /// Leave absent lanes out of the mask.
    Mask,
    /// `awaits_copy` says that the write is a `cp.async`, which its thread must wait for first.
    Barrier {
        awaits_copy: bool,
    },
    /// Order two blocks through the atomic that they use.
    Fence,
    /// Fence or wait for one of a race's two accesses.
    Complete {
        access: usize,
        with: Completion,
    },
    ZeroFill,
    /// No edit fits, and this is what a person should do.
    ByHand(&'static str),
}

/// The access of a race that an instruction of its own thread can end, and that instruction.
fn completion(kernel: &Kernel, race: &Race) -> Option<(usize, Completion)> {
    let needed = |access: &RacingAccess| {
        let is_ordinary = matches!(access.performer, Performer::Thread(_));
        match kernel.function[access.site].op {
            _ if race.lacks_proxy_fence => is_ordinary.then_some(Completion::ProxyFence {
                is_shared: race.location.space == Space::Shared && !race.crosses_blocks,
            }),
            Op::Async(Async::BulkStore | Async::BulkReduce(..) | Async::TensorStore(..)) => {
                Some(Completion::BulkStore {
                    reads_only: !access.kind.is_write(),
                })
            }
            Op::Matrix(Matrix::GroupMultiply(_)) => Some(Completion::GroupMultiply),
            Op::TensorMemory(TensorMemory::Load(_)) => Some(Completion::TensorLoad),
            Op::TensorMemory(TensorMemory::Store(_)) => Some(Completion::TensorStore),
            _ => None,
        }
    };
    (0..)
        .zip(&race.accesses)
        .find_map(|(place, access)| Some((place, needed(access)?)))
}

impl Remedy {
    pub fn of(kernel: &Kernel, fault: &Fault) -> Remedy {
        match &fault.kind {
            FaultKind::DivergentBarrier(_) | FaultKind::SkippedBarrier(_) => Remedy::Guard,
            FaultKind::WarpMask(WarpMask::NeverJoined { .. } | WarpMask::DifferentCalls { .. }) => {
                Remedy::Mask
            }
            FaultKind::UninitShared(_) => Remedy::ZeroFill,
            FaultKind::Race(race) if race.has_equal_values() => Remedy::ByHand(fault.help()),
            FaultKind::Race(race) if let Some((access, with)) = completion(kernel, race) => {
                Remedy::Complete { access, with }
            }
            FaultKind::Race(race) if race.location.holder == Holder::TensorMemory => {
                Remedy::ByHand(fault.help())
            }
            FaultKind::Race(race) if race.crosses_blocks || race.lacks_acquire => Remedy::Fence,
            FaultKind::Race(race) => {
                let write = kernel.function[race.accesses[0].site].op;
                Remedy::Barrier {
                    awaits_copy: matches!(write, Op::Async(Async::Copy { .. })),
                }
            }
            _ => Remedy::ByHand(fault.help()),
        }
    }
}

/// The verified patch of the files that a finding's repair touches.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Suggestion {
    pub action: String,
    pub verified: Vec<String>,
    pub diff: String,
    pub edits: Vec<Edit>,
}

impl Suggestion {
    /// An edit that spans bytes which are not UTF-8 would lose them if it were applied as text.
    pub fn is_text(&self) -> bool {
        self.edits
            .iter()
            .all(|edit| !edit.text.contains(char::REPLACEMENT_CHARACTER))
    }
}

/// Replaces whole lines, from `start_line` up to but not including `end_line`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub file: String,
    pub start_line: u32,
    pub end_line: u32,
    pub text: String,
}
