//! `skipped-barrier`

use super::{Note, Severity, ThreadsAt, Violation};
use crate::threads::ThreadSet;
use syncwise_ir::{Pos, Rule};

#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "a run makes few of them")]
pub enum SkippedBarrier {
    InBlock {
        present: ThreadsAt,
        finished: ThreadSet,
    },
    InCluster {
        pos: Pos,
        missing: u32,
    },
}

impl Violation for SkippedBarrier {
    fn rule(&self) -> Rule {
        Rule::SkippedBarrier
    }

    fn severity(&self) -> Severity {
        Severity::Warning
    }

    fn message(&self) -> String {
        match self {
            Self::InBlock { present, finished } => {
                let count = present.threads.set.count();
                let (all, block) = (count + finished.count(), present.threads.block.suffix());
                format!("only {count} of {all} threads{block} reach this barrier")
            }
            Self::InCluster { missing, .. } => {
                format!("{missing} threads of the cluster finish without reaching this barrier")
            }
        }
    }

    fn notes(&self) -> Vec<Note> {
        match self {
            Self::InBlock { present, finished } => {
                let waiting = present.threads.set.with_verb("waits", "wait");
                let gone = finished.with_verb("has finished", "have finished");
                vec![Note::new(present.pos, format!("{waiting} here; {gone}"))]
            }
            Self::InCluster { pos, .. } => vec![Note::new(*pos, "the others wait here")],
        }
    }

    fn consequence(&self) -> &'static str {
        "NVIDIA's hardware tolerates this, but other back ends hang"
    }

    fn help(&self) -> &'static str {
        "let every thread reach the barrier, and leave after the last one"
    }
}

pub(super) const PAGE: &str = r#"
Some threads pass a barrier by, or return early, and finish.

NVIDIA's hardware stops waiting for threads that have exited, so this often works, and it is only ever a warning. The
programming guide both excuses and forbids it, and other back ends hang. A barrier added later in the kernel can turn
it into a `divergent-barrier`. Threads that leave also do not write their part of shared memory.

Faulty:

```cuda
__global__ void copy(int* out, int n) {
  __shared__ int cell[64];
  int t = threadIdx.x;
  if (t >= n) return;
  cell[t] = t;
  __syncthreads();
  out[t] = cell[0];
}
```

Correct: leave after the last barrier.

```cuda
__global__ void copy(int* out, int n) {
  __shared__ int cell[64];
  int t = threadIdx.x;
  cell[t] = t;
  __syncthreads();
  if (t < n) out[t] = cell[0];
}
```
"#;
