//! Why a witnessed fault is no finding.

use serde::{Deserialize, Serialize};

/// The filter that set a fault aside.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SetAside {
    /// Such as `equal-values`.
    pub filter: String,
    /// What that means, in a sentence.
    pub reason: String,
}
