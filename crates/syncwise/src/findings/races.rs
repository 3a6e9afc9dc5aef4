//! The verdicts on a kernel's races.

use serde::{Deserialize, Serialize};

/// What is known about races in one kind of memory.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RaceVerdict {
    /// There are none, for any arguments and memory.
    Proved,
    /// There are none if the arguments meet [`Races::assumes`].
    Conditional,
    /// A finding has a witness.
    Fault,
    /// None of these.
    #[default]
    Unproven,
}

/// Whether threads can touch the same bytes, one of them writing, with nothing to order them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Races {
    /// In shared memory.
    pub shared: RaceVerdict,
    /// In global memory, within and between blocks.
    pub global: RaceVerdict,
    /// Conditions on the arguments, as the configuration's `assume` takes them.
    pub assumes: Vec<String>,
    /// The conditions on `blockDim` and `gridDim` that these proofs need.
    pub requires: Vec<String>,
    /// Threads may write one place together, but only ever with the same value.
    pub equal_writes: bool,
    /// Why a kind of memory is unproven. If both are, this is about shared memory.
    pub reason: Option<String>,
}

impl RaceVerdict {
    /// As the JSON spells it.
    pub fn name(self) -> &'static str {
        match self {
            RaceVerdict::Proved => "proved",
            RaceVerdict::Conditional => "conditional",
            RaceVerdict::Fault => "fault",
            RaceVerdict::Unproven => "unproven",
        }
    }
}
