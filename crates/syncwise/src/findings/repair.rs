//! What a repair needs to know about a finding, and the patch that a finding may carry.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use syncwise_sim::Race;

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
