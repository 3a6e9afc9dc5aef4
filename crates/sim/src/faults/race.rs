//! `shared-race` and `global-race`

use super::{Holder, Location, Note, Severity, ThreadsAt, Violation};
use crate::threads::BlockIndex;
use syncwise_ir::{Pos, Rule, Space, Value};

/// The accesses and the location are those of one occurrence. The flags hold for every occurrence in the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Race {
    /// A write leads.
    pub accesses: [RacingAccess; 2],
    /// The first byte of the access that came second.
    pub location: Location,
    pub excuse: Option<Excuse>,
    /// The writer released its write and the other side saw the signal, but did not acquire it.
    pub lacks_acquire: bool,
    pub crosses_blocks: bool,
    pub within_warp: bool,
    /// One of the two is an asynchronous copy or matrix instruction.
    pub is_asynchronous: bool,
    /// They are ordered, but the later one goes through the async proxy, and no proxy fence lies between them.
    pub lacks_proxy_fence: bool,
}

/// Why a race gives the intended result on NVIDIA's hardware.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Excuse {
    /// Both write the same value, or the reader has itself written what the other thread writes.
    EqualValues,
    /// A write follows a read in one warp, and a collective between them used the value that was read.
    CollectiveBetween,
    /// A volatile read follows an atomic poll, and only the writer fences.
    VolatileAfterPoll,
    /// A lane writes what its own warp read with an `ldmatrix`, which all its lanes finish together.
    ReadByWholeWarp,
    /// Only a proxy fence is missing, and the ordinary access is a read.
    ReadBeforeProxy,
    /// Only `tcgen05.wait::ld` is missing.
    LoadNotAwaited,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RacingAccess {
    pub site: Value,
    pub pos: Pos,
    pub kind: AccessKind,
    /// `None` where operands decide the size.
    pub bytes: Option<u8>,
    pub block: BlockIndex,
    pub performer: Performer,
    /// It is no matrix instruction.
    pub is_copy: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    Write,
    Atomic,
    MbarrierInit,
    MbarrierInvalidate,
    MbarrierUse,
}

impl AccessKind {
    pub fn is_write(self) -> bool {
        !matches!(self, AccessKind::Read | AccessKind::MbarrierUse)
    }
}

/// Threads are given by linear id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Performer {
    Thread(usize),
    /// Asynchronous work that the thread started, and must wait for.
    WorkOf(usize),
    /// A bulk copy that completes on an mbarrier.
    BulkCopy,
}

impl Performer {
    pub fn thread(self) -> Option<usize> {
        match self {
            Performer::Thread(thread) | Performer::WorkOf(thread) => Some(thread),
            Performer::BulkCopy => None,
        }
    }
}

impl RacingAccess {
    fn noun(&self) -> &'static str {
        match (self.performer, self.kind.is_write()) {
            (Performer::Thread(_), true) => "a write",
            (Performer::Thread(_), false) => "a read",
            (_, true) if !self.is_copy => "an asynchronous write",
            (_, true) => "an asynchronous copy's write",
            (_, false) => "an asynchronous read",
        }
    }

    fn note(&self) -> Note {
        let verb = match self.kind {
            AccessKind::Read => "reads",
            AccessKind::Write => "writes",
            AccessKind::Atomic => "updates it",
            AccessKind::MbarrierInit => "initialises the mbarrier",
            AccessKind::MbarrierInvalidate | AccessKind::MbarrierUse => "uses the mbarrier",
        };
        let block = self.block.suffix();
        let label = match self.performer {
            Performer::Thread(thread) => format!("thread {thread}{block} {verb} here"),
            Performer::WorkOf(thread) => {
                let work = if self.is_copy {
                    "copy"
                } else {
                    "matrix instruction"
                };
                format!(
                    "thread {thread}{block} starts an asynchronous {work} here, which {verb} until it is waited for"
                )
            }
            Performer::BulkCopy => {
                format!("this asynchronous copy {verb} until its mbarrier completes")
            }
        };
        Note::new(self.pos, label)
    }
}

impl Race {
    pub fn has_equal_values(&self) -> bool {
        self.excuse == Some(Excuse::EqualValues)
    }

    /// For a caller that knows the source's name for the place, such as `tile[17]`.
    pub fn message_about(&self, place: &str) -> String {
        self.message_with(&format!("`{place}` in {} memory", self.space_name()))
    }

    fn space_name(&self) -> &'static str {
        if self.location.holder == Holder::TensorMemory {
            "tensor"
        } else if self.rule() == Rule::SharedRace {
            "shared"
        } else {
            "global"
        }
    }

    fn message_with(&self, memory: &str) -> String {
        let accesses = match self.accesses.map(|access| access.noun()) {
            ["a write", "a write"] => "two writes".into(),
            [first, second] => format!("{first} and {second}"),
        };
        if self.lacks_proxy_fence {
            return format!("no proxy fence lies between {accesses} of {memory}");
        }
        let reason = if self.lacks_acquire {
            ": the thread that signals has a fence, but the one that waits has none"
        } else {
            ""
        };
        format!("nothing orders {accesses} of {memory}{reason}")
    }

    pub(super) fn absorb(&mut self, later: Race) {
        let earlier = *self;
        // A fence would not mend what lacks an order as well.
        if (later.severity(), !later.lacks_proxy_fence)
            > (earlier.severity(), !earlier.lacks_proxy_fence)
        {
            *self = later;
        }
        self.within_warp = earlier.within_warp && later.within_warp;
        self.crosses_blocks = earlier.crosses_blocks && later.crosses_blocks;
    }
}

impl Violation for Race {
    fn rule(&self) -> Rule {
        if self.location.space == Space::Shared {
            Rule::SharedRace
        } else {
            Rule::GlobalRace
        }
    }

    fn severity(&self) -> Severity {
        match self.excuse {
            Some(Excuse::EqualValues | Excuse::ReadByWholeWarp) => Severity::Harmless,
            Some(
                Excuse::CollectiveBetween
                | Excuse::VolatileAfterPoll
                | Excuse::ReadBeforeProxy
                | Excuse::LoadNotAwaited,
            ) => Severity::Warning,
            None => Severity::Error,
        }
    }

    fn message(&self) -> String {
        self.message_with(&format!("the same {} memory", self.space_name()))
    }

    fn notes(&self) -> Vec<Note> {
        self.accesses.iter().map(RacingAccess::note).collect()
    }

    fn consequence(&self) -> &'static str {
        match self.excuse {
            Some(Excuse::EqualValues) => {
                "both write the same value, so today's hardware gives the intended result"
            }
            Some(Excuse::CollectiveBetween) => {
                "a collective between them needs the value, so today's hardware gives the intended result"
            }
            Some(Excuse::VolatileAfterPoll) => {
                "the read is volatile, so today's hardware gives the intended result"
            }
            Some(Excuse::ReadByWholeWarp) => {
                "the warp reads as one, so today's hardware gives the intended result"
            }
            Some(Excuse::ReadBeforeProxy) => {
                "a barrier orders the read, so today's hardware gives the intended result"
            }
            Some(Excuse::LoadNotAwaited) => {
                "the result is the intended one only if the thread uses all that it loaded before it signals"
            }
            None => "the GPU finishes, with a result that depends on timing",
        }
    }

    fn help(&self) -> &'static str {
        if self.lacks_proxy_fence {
            "add `fence.proxy.async` after the ordinary access, ahead of the barrier or the arrival that follows it"
        } else if self.location.holder == Holder::TensorMemory {
            "end the earlier access with `tcgen05.commit` or `tcgen05.wait`, and then signal the other thread"
        } else if self.lacks_acquire {
            "add `__threadfence()` after the atomic or the poll that says the data is ready"
        } else if self.has_equal_values() {
            "let one thread write, and pass a barrier before the others read"
        } else if self.is_asynchronous {
            "wait for the asynchronous work, and then pass a barrier"
        } else if self.crosses_blocks {
            "no block barrier orders two blocks: use atomics and fences of device scope, give each block its own place, or split the kernel"
        } else if self.within_warp {
            "put `__syncwarp()` between the two accesses, or give each thread its own place"
        } else {
            "put `__syncthreads()` between the two accesses, or give each thread its own place"
        }
    }
}

/// An access to the shared memory of a block that has finished.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FinishedBlock(pub ThreadsAt);

impl Violation for FinishedBlock {
    fn rule(&self) -> Rule {
        Rule::SharedRace
    }

    fn message(&self) -> String {
        "an access to the shared memory of a block that has finished".into()
    }

    fn notes(&self) -> Vec<Note> {
        self.0.notes()
    }

    fn consequence(&self) -> &'static str {
        "the GPU finishes, with a result that depends on timing"
    }

    fn help(&self) -> &'static str {
        "synchronise the cluster before any of its blocks finishes"
    }
}

pub(super) const SHARED_PAGE: &str = r#"
Two threads access the same shared memory, one of them writes, and nothing orders them.

Barriers, `__syncwarp`, mbarriers and release-acquire pairs order memory. Shuffles, votes, `volatile` and a fence on its
own do not, and lanes of a warp do not run in step. A barrier does not wait for an asynchronous copy. A volatile read
races like any other unless a loop polls it. An atomic races with a plain access, as in `if (t == 0) n = 0;` followed
by `atomicAdd(&n, 1);`.

Two kinds give the intended result on NVIDIA's hardware, and are never errors. In one, the threads all write the same
value, and any thread that reads it has written it too. In the other, a write follows a read within one warp, and a
shuffle or vote between them used the value that was read.

Faulty:

```cuda
__global__ void reverse(int* out) {
  __shared__ int cell[64];
  int t = threadIdx.x;
  cell[t] = t;
  out[t] = cell[63 - t];
}
```

Correct:

```cuda
__global__ void reverse(int* out) {
  __shared__ int cell[64];
  int t = threadIdx.x;
  cell[t] = t;
  __syncthreads();
  out[t] = cell[63 - t];
}
```
"#;

pub(super) const GLOBAL_PAGE: &str = r#"
Two threads access the same global memory, one of them writes, and nothing orders them.

To hand data to another block, the writer needs a fence ahead of its flag, and the reader a fence after it has seen the
flag. The scope of each must include the other block, and `red` sees nothing. Where only the writer has a fence, a
`volatile` read gets a warning and any other an error.

No block barrier orders two blocks. `check` leaves out a race that it could have caused by its own choice of sizes,
strides or indices; `run` reports every one.

Faulty:

```cuda
__global__ void total(int* sum) {
  *sum += threadIdx.x;
}
```

Correct:

```cuda
__global__ void total(int* sum) {
  atomicAdd(sum, threadIdx.x);
}
```
"#;
