//! `warp-mask`

use super::{Note, Occasion, Severity, ThreadsAt, UndefinedUse, Violation, Waiter};
use crate::threads::{BlockIndex, BlockThreads};
use std::fmt;
use syncwise_ir::{Pos, Rule};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WarpMask {
    Misuse(MaskMisuse, ThreadsAt),
    /// Lanes with one mask and one operation pair up, from these occasions.
    DifferentCalls {
        block: BlockIndex,
        occasions: Vec<Occasion>,
    },
    NeverJoined {
        absent: BlockThreads,
        waiters: Vec<Waiter>,
    },
    AbsentLaneValue(UndefinedUse),
    /// A warp finishes without an instruction that the rest of its warpgroup runs.
    WarpLeavesGroup {
        pos: Pos,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MaskMisuse {
    CallerNotInMask { lane: usize, mask: u32 },
    PartOfWarp { lanes: u32 },
    PartOfWarpgroup,
    AddressesDiffer,
}

impl fmt::Display for MaskMisuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CallerNotInMask { lane, mask } => {
                write!(
                    f,
                    "lane {lane} makes this call, but its mask {mask:#010x} leaves it out"
                )
            }
            Self::PartOfWarp { lanes } => {
                let count = lanes.count_ones();
                write!(
                    f,
                    "only {count} lanes run an instruction that needs the whole warp"
                )
            }
            Self::PartOfWarpgroup => write!(f, "only part of a warpgroup runs this instruction"),
            Self::AddressesDiffer => write!(f, "the lanes give different addresses or strides"),
        }
    }
}

impl Violation for WarpMask {
    fn rule(&self) -> Rule {
        Rule::WarpMask
    }

    /// PTX lets the two arms of a branch pair their calls. The programming guide does not.
    fn severity(&self) -> Severity {
        match self {
            Self::DifferentCalls { occasions, .. }
                if occasions
                    .iter()
                    .all(|other| other.trips == occasions[0].trips) =>
            {
                Severity::Warning
            }
            _ => Severity::Error,
        }
    }

    fn consequence(&self) -> &'static str {
        match self.severity() {
            Severity::Error => super::UNDEFINED_RESULT,
            _ => "sm_70 and later pair these calls up, but the programming guide asks for one call",
        }
    }

    fn message(&self) -> String {
        match self {
            Self::Misuse(misuse, _) => misuse.to_string(),
            Self::DifferentCalls { block, .. } => format!(
                "lanes of one mask{} meet at different calls",
                block.suffix()
            ),
            Self::NeverJoined { absent, .. } => {
                let verb = absent.set.verb("comes", "come");
                format!("this call waits for {absent}, which never {verb}")
            }
            Self::AbsentLaneValue(_) => "a value from a lane that did not take part is used".into(),
            Self::WarpLeavesGroup { .. } => MaskMisuse::PartOfWarpgroup.to_string(),
        }
    }

    fn notes(&self) -> Vec<Note> {
        match self {
            Self::Misuse(_, at) => at.notes(),
            Self::DifferentCalls { occasions, .. } => Occasion::notes(occasions),
            Self::NeverJoined { waiters, .. } => Waiter::notes(waiters),
            Self::AbsentLaneValue(used) => used.notes("this reads from an absent lane"),
            Self::WarpLeavesGroup { pos } => vec![Note::new(*pos, "a warp finishes without it")],
        }
    }

    fn help(&self) -> &'static str {
        match self {
            Self::Misuse(MaskMisuse::CallerNotInMask { .. }, _) | Self::NeverJoined { .. } => {
                "name the lanes that make the call, with a ballot taken ahead of the branch"
            }
            Self::Misuse(MaskMisuse::AddressesDiffer, _) => {
                "give every lane the same address and stride"
            }
            Self::Misuse(MaskMisuse::PartOfWarp { .. } | MaskMisuse::PartOfWarpgroup, _)
            | Self::DifferentCalls { .. }
            | Self::WarpLeavesGroup { .. } => {
                "move the call to where all of its threads reach it together"
            }
            Self::AbsentLaneValue(_) => {
                "keep that lane in the call with a neutral value, or do not use what it gave"
            }
        }
    }
}

pub(super) const PAGE: &str = r#"
A warp collective does not get the lanes that its mask names, or a value from an absent lane is used.

A `_sync` call waits for every live lane in its mask, and the caller must be in it. Lanes that have exited are not
waited for, but what a shuffle reads from one is undefined. `__activemask()` does not say who took a branch: take a
ballot ahead of it. Matrix instructions need the whole warp, or the whole warpgroup. Calls in the two arms of a branch that
pair up, with one operation and one mask, work on sm_70 and later and are only a warning.

Faulty:

```cuda
__global__ void spread(int* out) {
  int t = threadIdx.x, v = t;
  if (t % 32 < 8) v = __shfl_sync(0xffffffffu, v, 0);
  __syncthreads();
  out[t] = v;
}
```

Correct: name the lanes that make the call.

```cuda
__global__ void spread(int* out) {
  int t = threadIdx.x, v = t;
  unsigned lanes = __ballot_sync(0xffffffffu, t % 32 < 8);
  if (t % 32 < 8) v = __shfl_sync(lanes, v, 0);
  __syncthreads();
  out[t] = v;
}
```
"#;
