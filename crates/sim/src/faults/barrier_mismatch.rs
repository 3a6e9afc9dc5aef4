//! `barrier-mismatch`

use super::{Note, ThreadsAt, Violation, Waiter};
use std::fmt;
use syncwise_ir::Rule;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BarrierMismatch {
    Misuse(BarrierMisuse, ThreadsAt),
    /// All that is left of the block has arrived, and the count is larger.
    CountTooLarge {
        count: u32,
        arrived: u32,
        waiters: Vec<Waiter>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BarrierMisuse {
    IdsDifferInWarp,
    CountsDifferInWarp,
    NoSuchId {
        id: u32,
    },
    BadCount {
        count: u32,
    },
    CountsDiffer {
        id: u32,
        counts: [u32; 2],
    },
    VoteMeetsPlain,
    EarlyArrival {
        id: u32,
    },
    SecondClusterArrival,
    MbarrierBadCount,
    MbarrierOutsideShared,
    MbarrierUninitialised,
    CopyMbarrierUninitialised,
    MbarrierEarlyArrival,
    MbarrierExcessArrival,
    MbarrierCompletedByNoComplete,
    BadColumnCount {
        count: usize,
    },
    AllocationAfterRelinquish,
    ColumnsNotAllocated,
    ColumnsNotFreed,
    /// `.cta_group::2` in a block that is alone, or the last of an odd number.
    PairWithoutPeer,
    /// `setmaxnreg.inc` to fewer registers, or `.dec` to more.
    RegistersMoveWrongWay {
        held: u32,
        wanted: u32,
    },
}

impl fmt::Display for BarrierMisuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::IdsDifferInWarp => {
                write!(
                    f,
                    "lanes of one warp name different barrier ids; x varies fastest within a warp"
                )
            }
            Self::CountsDifferInWarp => write!(f, "lanes of one warp give different thread counts"),
            Self::NoSuchId { id } => {
                write!(f, "barrier id {id} does not exist: ids run from 0 to 15")
            }
            Self::BadCount { count } => write!(
                f,
                "the barrier's count, {count}, is not a positive multiple of 32"
            ),
            Self::CountsDiffer {
                id,
                counts: [first, second],
            } => {
                write!(
                    f,
                    "warps give barrier {id} different counts: {first} and {second}"
                )
            }
            Self::VoteMeetsPlain => write!(f, "a voting barrier meets a plain one"),
            Self::EarlyArrival { id } => {
                write!(
                    f,
                    "nothing makes this arrival wait until barrier {id} has completed its last round"
                )
            }
            Self::SecondClusterArrival => write!(
                f,
                "a second arrival at the cluster's barrier, with no wait between"
            ),
            Self::MbarrierBadCount => {
                write!(f, "an mbarrier's count must lie between 1 and 2^20 - 1")
            }
            Self::MbarrierOutsideShared => write!(f, "an mbarrier must lie in shared memory"),
            Self::MbarrierUninitialised => write!(f, "this mbarrier has not been initialised"),
            Self::CopyMbarrierUninitialised => {
                write!(f, "this copy's mbarrier has not been initialised")
            }
            Self::MbarrierEarlyArrival => {
                write!(
                    f,
                    "nothing makes this arrival wait until the mbarrier has completed its last phase"
                )
            }
            Self::RegistersMoveWrongWay { held, wanted } => {
                let form = if wanted < held { "inc" } else { "dec" };
                write!(
                    f,
                    "`setmaxnreg.{form}` asks for {wanted} registers, but the warp has {held}"
                )
            }
            Self::BadColumnCount { count } => write!(
                f,
                "tensor memory comes in powers of two from 32 to 512 columns, not in {count}"
            ),
            Self::AllocationAfterRelinquish => write!(
                f,
                "this block has given up its right to allocate tensor memory"
            ),
            Self::ColumnsNotAllocated => {
                write!(f, "these columns of tensor memory are not allocated")
            }
            Self::ColumnsNotFreed => {
                write!(f, "the block finishes without freeing this tensor memory")
            }
            Self::PairWithoutPeer => write!(
                f,
                "this instruction is for a pair of blocks, and the cluster has no second one"
            ),
            Self::MbarrierExcessArrival => {
                write!(f, "more threads arrive than the mbarrier expects")
            }
            Self::MbarrierCompletedByNoComplete => {
                write!(f, "an arrival marked `noComplete` completes the phase")
            }
        }
    }
}

impl Violation for BarrierMismatch {
    fn rule(&self) -> Rule {
        Rule::BarrierMismatch
    }

    fn message(&self) -> String {
        match self {
            Self::Misuse(misuse, _) => misuse.to_string(),
            Self::CountTooLarge { count, arrived, .. } => {
                format!("this barrier waits for {count} threads, but only {arrived} can arrive")
            }
        }
    }

    fn notes(&self) -> Vec<Note> {
        match self {
            Self::Misuse(_, at) => at.notes(),
            Self::CountTooLarge { waiters, .. } => Waiter::notes(waiters),
        }
    }

    fn help(&self) -> &'static str {
        use BarrierMisuse::*;
        let Self::Misuse(misuse, _) = self else {
            return "give the barrier the number of threads that arrive at it";
        };
        match misuse {
            IdsDifferInWarp | NoSuchId { .. } => "give each warp one id from 0 to 15",
            CountsDifferInWarp | BadCount { .. } | CountsDiffer { .. } => {
                "give every thread the same count, which is 32 for each warp that arrives"
            }
            RegistersMoveWrongWay { .. } => {
                "use `.inc` to get more registers, and `.dec` to give some back"
            }
            BadColumnCount { .. } => "round the number of columns up to a power of two",
            AllocationAfterRelinquish => {
                "run `tcgen05.relinquish_alloc_permit` after the last allocation"
            }
            ColumnsNotAllocated | ColumnsNotFreed => {
                "let one warp run `tcgen05.dealloc` once for each allocation, on every path"
            }
            PairWithoutPeer => "launch clusters of an even number of blocks",
            VoteMeetsPlain => "use the same form of barrier in every warp, or different ids",
            EarlyArrival { .. } | SecondClusterArrival | MbarrierEarlyArrival => {
                "wait for the end of one round before arriving for the next"
            }
            MbarrierBadCount | MbarrierExcessArrival | MbarrierCompletedByNoComplete => {
                "initialise the mbarrier with the number of arrivals in one phase"
            }
            MbarrierOutsideShared | MbarrierUninitialised | CopyMbarrierUninitialised => {
                "initialise the mbarrier in shared memory, and pass a barrier before its first use"
            }
        }
    }
}

pub(super) const PAGE: &str = r#"
A named barrier or an mbarrier gets a wrong id, count or use.

Ids run from 0 to 15, and all lanes of a warp must name the same one. A warp arrives as a whole and counts as 32
threads. Warps are cut from the block with x varying fastest, so an id taken from `threadIdx.x` differs within a warp;
`syncwise warps` shows the layout. An arrival must also be ordered after the end of the barrier's last round.

Faulty:

```cuda
__global__ void halves(int* out) {
  asm volatile("bar.sync %0, 32;" ::"r"(1 + threadIdx.x % 2));
  out[threadIdx.x] = 1;
}
```

Correct: one id for each warp.

```cuda
__global__ void halves(int* out) {
  asm volatile("bar.sync %0, 32;" ::"r"(1 + threadIdx.x / 32));
  out[threadIdx.x] = 1;
}
```
"#;
