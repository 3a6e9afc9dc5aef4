//! `out-of-bounds`

use super::{Location, Note, ThreadsAt, Violation};
use std::fmt;
use syncwise_ir::{Rule, Space};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OutOfBounds {
    pub access: BadAccess,
    pub at: ThreadsAt,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadAccess {
    Misaligned {
        align: u32,
    },
    /// Before or after a buffer, a variable or an array.
    Outside(Location),
    /// Near no allocation, as through a null pointer.
    Unmapped {
        address: u64,
    },
    ConstantWrite,
    /// A bulk copy's size is no multiple of 16.
    BulkSize {
        bytes: u64,
    },
    /// The rule that a tensor copy, or its map, breaks.
    TensorRule(&'static str),
    /// Outside what is allocated.
    TensorMemory {
        lane: usize,
        column: usize,
    },
}

impl fmt::Display for BadAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Misaligned { align } => write!(
                f,
                "a misaligned access: the address is not a multiple of {align}"
            ),
            Self::Outside(location) => {
                let holder = match location.space {
                    Space::Shared => "shared array",
                    Space::Local => "local array",
                    Space::Global | Space::Const | Space::Param => "buffer",
                };
                let (offset, bytes) = (location.offset, location.holder_bytes);
                write!(
                    f,
                    "an access to byte {offset} of a {holder} of {bytes} bytes"
                )
            }
            Self::Unmapped { address } => write!(f, "an access to address {address:#x}"),
            Self::BulkSize { bytes } => write!(
                f,
                "a bulk copy of {bytes} bytes, which is not a multiple of 16"
            ),
            Self::TensorRule(rule) => write!(f, "this tensor copy breaks the rule that {rule}"),
            Self::TensorMemory { lane, column } => write!(
                f,
                "an access to lane {lane}, column {column} of tensor memory, which is not allocated"
            ),
            Self::ConstantWrite => write!(f, "a write to constant memory"),
        }
    }
}

impl Violation for OutOfBounds {
    fn rule(&self) -> Rule {
        Rule::OutOfBounds
    }

    fn message(&self) -> String {
        self.access.to_string()
    }

    fn notes(&self) -> Vec<Note> {
        self.at.notes()
    }

    fn help(&self) -> &'static str {
        match self.access {
            BadAccess::Misaligned { .. } => "align the address, or use narrower accesses",
            BadAccess::Outside(_) => "guard the index, or make the allocation larger",
            BadAccess::Unmapped { .. } => "pass a pointer to device memory",
            BadAccess::BulkSize { .. } => {
                "round the size up, or copy the rest with ordinary accesses"
            }
            BadAccess::TensorRule(_) => {
                "check the coordinates, and the arguments that the map was made with"
            }
            BadAccess::TensorMemory { .. } => {
                "allocate enough columns, and free them only after their last use"
            }
            BadAccess::ConstantWrite => "keep what the kernel changes in global or shared memory",
        }
    }
}

pub(super) const PAGE: &str = r#"
An access lies outside its allocation, or is misaligned.

Only `run` and `exec` report it. `check` takes it as a sign that the host would never make the launch.

Faulty, with a buffer of 256 bytes:

```cuda
__global__ void fill(int* out) {
  out[threadIdx.x + 1] = 1;
}
```

Correct:

```cuda
__global__ void fill(int* out) {
  out[threadIdx.x] = 1;
}
```
"#;
