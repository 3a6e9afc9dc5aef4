//! Sets of threads, and how a report names them.

use std::fmt;

/// A set of a block's threads, by linear id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ThreadSet([u32; 32]);

impl FromIterator<usize> for ThreadSet {
    fn from_iter<I: IntoIterator<Item = usize>>(threads: I) -> ThreadSet {
        let mut set = ThreadSet::default();
        for thread in threads {
            set.add(thread / 32, 1 << (thread % 32));
        }
        set
    }
}

impl ThreadSet {
    pub fn of(warp: usize, lanes: u32) -> ThreadSet {
        let mut set = ThreadSet::default();
        set.add(warp, lanes);
        set
    }

    pub fn add(&mut self, warp: usize, lanes: u32) {
        self.0[warp] |= lanes;
    }

    pub fn contains(&self, thread: usize) -> bool {
        self.0[thread / 32] >> (thread % 32) & 1 == 1
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..1024).filter(|&thread| self.contains(thread))
    }

    pub fn count(&self) -> u32 {
        self.0.iter().map(|lanes| lanes.count_ones()).sum()
    }

    /// The form of a verb that agrees with the threads.
    pub fn verb<'a>(&self, singular: &'a str, plural: &'a str) -> &'a str {
        if self.count() == 1 { singular } else { plural }
    }

    /// The threads and a verb in agreement with them, such as "threads 0..15, 32 wait".
    pub fn with_verb(&self, singular: &str, plural: &str) -> String {
        format!("{self} {}", self.verb(singular, plural))
    }
}

impl fmt::Display for ThreadSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const RUNS_SHOWN: usize = 4;
        let threads: Vec<usize> = self.iter().collect();
        if let [first, second, _, _, .., last] = threads[..]
            && second > first + 1
            && threads
                .windows(2)
                .all(|pair| pair[1] - pair[0] == second - first)
        {
            return write!(f, "threads {first}, {second}, ..., {last}");
        }
        f.write_str(self.verb("thread ", "threads "))?;
        let mut runs = threads.chunk_by(|a, b| a + 1 == *b);
        for (place, run) in runs.by_ref().take(RUNS_SHOWN).enumerate() {
            f.write_str(if place == 0 { "" } else { ", " })?;
            match run {
                [first, .., last] => write!(f, "{first}..{last}")?,
                _ => write!(f, "{}", run[0])?,
            }
        }
        match runs.map(<[usize]>::len).sum() {
            0usize => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

/// A block's place in its grid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BlockIndex {
    pub index: [u32; 3],
    pub grid: [u32; 3],
}

impl BlockIndex {
    /// " of block 1", or nothing if the grid has only one.
    pub fn suffix(self) -> String {
        match (self.grid, self.index) {
            ([1, 1, 1], _) => String::new(),
            ([_, 1, 1], [x, ..]) => format!(" of block {x}"),
            (_, [x, y, z]) => format!(" of block ({x}, {y}, {z})"),
        }
    }
}

/// Some threads of one block. It shows as "threads 0..3 of block 1".
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BlockThreads {
    pub block: BlockIndex,
    pub set: ThreadSet,
}

impl fmt::Display for BlockThreads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.set, self.block.suffix())
    }
}
