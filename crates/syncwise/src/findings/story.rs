//! A witness as a person looks at it: its end on each hardware model, and its steps.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Story {
    pub models: Vec<Ending>,
    /// What the steps show.
    pub title: String,
    pub block: u32,
    /// Threads that do the same at every step.
    pub lanes: Vec<String>,
    pub lanes_left_out: usize,
    pub steps: Vec<Scene>,
    pub steps_left_out: usize,
    /// The first two calls that meet on the hardware and should not.
    pub pairing: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ending {
    pub model: String,
    pub hardware: String,
    pub outcome: String,
    pub meaning: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scene {
    /// `barrier`, `fault`, `hang`, a race's `write` or `read`, or a pipeline's `wait`, `arrive`, `load`, `store` or `multiply`.
    pub kind: String,
    /// The source asks for it. Otherwise it is what the hardware does.
    #[serde(default)]
    pub is_intended: bool,
    pub caption: String,
    /// One for each lane. `None` where it takes no part.
    pub cells: Vec<Option<Cell>>,
    /// The mbarrier and the phase that a step of a pipeline waits for or feeds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cell {
    pub file: String,
    pub line: u32,
    /// How many barrier calls the lane has made, this one included. Hardware pairs calls by this number.
    pub call: usize,
}
