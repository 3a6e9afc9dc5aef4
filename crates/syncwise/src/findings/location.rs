//! Places in the source.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Site,
    Call,
    Condition,
    Origin,
    /// Another barrier, access or use.
    Other,
}

/// A place in the source, or in the PTX if that has no line information.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Location {
    /// Relative to the working directory, if it lies below that.
    pub file: String,
    /// From 1.
    pub line: u32,
    /// From 1, in bytes.
    pub column: u32,
    /// What happens there.
    pub label: String,
    pub(crate) role: Role,
}

impl Location {
    pub(crate) fn line_key(&self) -> (&str, u32) {
        (&self.file, self.line)
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
