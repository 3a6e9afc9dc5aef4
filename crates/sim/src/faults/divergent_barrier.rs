//! `divergent-barrier`

use super::{Note, Occasion, Violation, Waiter};
use crate::threads::BlockIndex;
use syncwise_ir::{Pos, Rule, Scope, Value};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DivergentBarrier {
    /// Threads of one block are on these occasions.
    InBlock {
        block: BlockIndex,
        occasions: Vec<Occasion>,
    },
    /// A block is on another occasion than the cluster's or the grid's other blocks.
    AcrossBlocks {
        group: Scope,
        block: BlockIndex,
        own: (Value, Pos),
        others: (Value, Pos),
    },
    GridSyncHangs {
        waiters: Vec<Waiter>,
    },
}

impl Violation for DivergentBarrier {
    fn rule(&self) -> Rule {
        Rule::DivergentBarrier
    }

    fn message(&self) -> String {
        match self {
            Self::InBlock { block, occasions } => {
                let mut shown = occasions.iter().take(Occasion::SHOWN);
                if shown.all(|occasion| occasion.site == occasions[0].site) {
                    format!(
                        "threads{} meet at this barrier in different iterations",
                        block.suffix()
                    )
                } else {
                    format!("threads{} wait at different barriers", block.suffix())
                }
            }
            Self::AcrossBlocks { group, .. } => {
                let group = if *group == Scope::Grid {
                    "grid"
                } else {
                    "cluster"
                };
                format!("threads of a {group} meet at different barriers")
            }
            Self::GridSyncHangs { .. } => {
                "not every block reaches this grid sync, or not all of them fit on the GPU at once"
                    .into()
            }
        }
    }

    fn notes(&self) -> Vec<Note> {
        match self {
            Self::InBlock { occasions, .. } => Occasion::notes(occasions),
            Self::AcrossBlocks {
                block, own, others, ..
            } => {
                let here = Note::new(own.1, format!("threads{} wait here", block.suffix()));
                let when = if own.0 == others.0 {
                    "in another iteration"
                } else {
                    "instead"
                };
                let there = Note::new(others.1, format!("others wait here {when}"));
                if others.0 < own.0 {
                    vec![there, here]
                } else {
                    vec![here, there]
                }
            }
            Self::GridSyncHangs { waiters } => Waiter::notes(waiters),
        }
    }

    fn help(&self) -> &'static str {
        "keep the condition around the work, and move the barrier to where every thread reaches it"
    }
}

pub(super) const PAGE: &str = r#"
Threads of a block, cluster or grid meet at different barriers, or at one barrier in different iterations or calls.

The hardware does not know which `__syncthreads()` you meant. It counts arrivals, so a thread's first call meets every
other thread's first call, wherever that is. Threads that skip a barrier do not "wait at the next one": they release
the wrong one. The kernel may hang, read data too early, or seem to work until the compiler unrolls a loop.

Equal totals are not enough. Two threads are at the same barrier only in the same iteration of each loop around it.

Faulty:

```cuda
__global__ void shift(int* out) {
  __shared__ int cell[64];
  int t = threadIdx.x;
  cell[t] = t;
  if (t > 0) {
    __syncthreads();
    out[t] = cell[t - 1];
  }
  __syncthreads();
}
```

Correct: keep the condition around the work, and take the barrier out of it.

```cuda
__global__ void shift(int* out) {
  __shared__ int cell[64];
  int t = threadIdx.x;
  cell[t] = t;
  __syncthreads();
  if (t > 0) out[t] = cell[t - 1];
}
```
"#;
