//! What a run reports.

use syncwise_ir::{Pos, Rule, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    Hang,
    IllegalInstruction,
    Trap,
    MemoryFault,
    Limit,
    Unsupported,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        [
            "ok",
            "hang",
            "illegal-instruction",
            "trap",
            "memory-fault",
            "limit",
            "unsupported",
        ][self as usize]
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Note {
    pub pos: Pos,
    pub label: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub rule: Rule,
    pub site: Value,
    /// The other access of a race, or the instruction that used an undefined value.
    pub other: Option<Value>,
    pub message: String,
    /// The site first.
    pub notes: Vec<Note>,
    pub race: Option<Race>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Race {
    /// Both are writes, and always of the same value.
    pub writes_equal_values: bool,
    pub crosses_blocks: bool,
    pub within_warp: bool,
    /// `other` is an asynchronous copy, or `site` is.
    pub is_asynchronous: bool,
}

impl Race {
    /// What holds for this occurrence and for the earlier ones too.
    pub(crate) fn and(self, earlier: Option<Race>) -> Race {
        earlier.map_or(self, |earlier| Race {
            writes_equal_values: earlier.writes_equal_values && self.writes_equal_values,
            within_warp: earlier.within_warp && self.within_warp,
            crosses_blocks: earlier.crosses_blocks && self.crosses_blocks,
            ..earlier
        })
    }
}

/// A set of a block's threads, by linear id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Crowd(pub(crate) [u32; 32]);

impl FromIterator<usize> for Crowd {
    fn from_iter<I: IntoIterator<Item = usize>>(threads: I) -> Crowd {
        let mut crowd = Crowd::default();
        threads
            .into_iter()
            .for_each(|thread| crowd.0[thread / 32] |= 1 << (thread % 32));
        crowd
    }
}

impl Crowd {
    pub fn contains(&self, thread: usize) -> bool {
        self.0[thread / 32] >> (thread % 32) & 1 == 1
    }

    pub fn of(warp: usize, lanes: u32) -> Crowd {
        let mut crowd = Crowd::default();
        crowd.0[warp] = lanes;
        crowd
    }

    pub fn count(&self) -> u32 {
        self.0.iter().map(|lanes| lanes.count_ones()).sum()
    }

    /// The threads and a verb in agreement with them, such as "threads 0..15, 32 wait".
    pub fn with_verb(&self, singular: &str, plural: &str) -> String {
        format!(
            "{self} {}",
            if self.count() == 1 { singular } else { plural }
        )
    }
}

impl std::fmt::Display for Crowd {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const SHOWN: usize = 4;
        let threads: Vec<usize> = (0..1024).filter(|&thread| self.contains(thread)).collect();
        if let [first, second, _, _, .., last] = threads[..]
            && second > first + 1
            && threads
                .windows(2)
                .all(|pair| pair[1] - pair[0] == second - first)
        {
            return write!(f, "threads {first}, {second}, ..., {last}");
        }
        let runs: Vec<&[usize]> = threads.chunk_by(|a, b| a + 1 == *b).collect();
        let text = |run: &&[usize]| {
            if let [first, .., last] = run {
                format!("{first}..{last}")
            } else {
                run[0].to_string()
            }
        };
        let listed: Vec<String> = runs.iter().take(SHOWN).map(text).collect();
        write!(
            f,
            "thread{} {}",
            if threads.len() == 1 { "" } else { "s" },
            listed.join(", ")
        )?;
        match runs.iter().skip(SHOWN).map(|run| run.len()).sum() {
            0usize => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}
