//! The data that several kinds of fault share, and the notes that show it.

use crate::threads::{BlockThreads, ThreadSet};
use syncwise_ir::{ObjectId, Pos, Space, Value};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Note {
    pub pos: Pos,
    pub label: String,
}

impl Note {
    pub(crate) fn new(pos: Pos, label: impl Into<String>) -> Note {
        Note {
            pos,
            label: label.into(),
        }
    }
}

/// Threads that run one instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ThreadsAt {
    pub pos: Pos,
    pub threads: BlockThreads,
}

impl ThreadsAt {
    pub(super) fn notes(&self) -> Vec<Note> {
        vec![Note::new(self.pos, format!("{} here", self.threads))]
    }
}

/// Threads at one instruction, in one iteration of each loop around it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Occasion {
    /// `None` for a loop that spins without reading anything.
    pub site: Option<Value>,
    pub pos: Pos,
    /// Innermost first.
    pub trips: Vec<u32>,
    pub threads: ThreadSet,
}

impl Occasion {
    /// How many of them a report lists.
    pub(crate) const SHOWN: usize = 6;

    pub(super) fn notes(all: &[Occasion]) -> Vec<Note> {
        let mut notes = Vec::new();
        for occasion in all.iter().take(Occasion::SHOWN) {
            let visits = all.iter().filter(|other| other.site == occasion.site);
            let when = if visits.count() > 1 {
                let trips: Vec<String> = occasion.trips.iter().rev().map(u32::to_string).collect();
                format!(", in iteration {}", trips.join(" and inner iteration "))
            } else if notes.is_empty() {
                String::new()
            } else {
                " instead".into()
            };
            let who = occasion.threads.with_verb("waits", "wait");
            notes.push(Note::new(occasion.pos, format!("{who} here{when}")));
        }
        notes
    }
}

/// Threads that never get past a place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Waiter {
    pub pos: Pos,
    pub threads: BlockThreads,
    pub is_spinning: bool,
}

impl Waiter {
    pub(crate) fn note(&self) -> Note {
        let verb = if self.is_spinning {
            self.threads.set.verb("spins", "spin")
        } else {
            self.threads.set.verb("waits", "wait")
        };
        Note::new(self.pos, format!("{} {verb} here", self.threads))
    }

    pub(super) fn notes(all: &[Waiter]) -> Vec<Note> {
        all.iter().map(Waiter::note).collect()
    }
}

/// What makes an undefined value matter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Branch,
    Address,
    GlobalStore,
    Barrier,
    Mbarrier,
    Copy,
    Mask,
    ShuffleSource,
    Printed,
}

impl Usage {
    pub(crate) fn phrase(self) -> &'static str {
        match self {
            Usage::Branch => "decides a branch",
            Usage::Address => "forms an address",
            Usage::GlobalStore => "reaches global memory",
            Usage::Barrier => "reaches a barrier",
            Usage::Mbarrier => "steers an mbarrier",
            Usage::Copy => "steers a copy",
            Usage::Mask => "forms a mask",
            Usage::ShuffleSource => "picks a lane",
            Usage::Printed => "is printed",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UndefinedUse {
    /// The instruction that gave the value.
    pub origin: Pos,
    pub user: ThreadsAt,
    pub usage: Usage,
}

impl UndefinedUse {
    pub(super) fn notes(&self, origin_label: &str) -> Vec<Note> {
        let used = format!(
            "in {} the value {} here",
            self.user.threads,
            self.usage.phrase()
        );
        vec![
            Note::new(self.origin, origin_label),
            Note::new(self.user.pos, used),
        ]
    }
}

/// What a byte of memory belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    /// A variable or a stack slot of the kernel.
    Object(ObjectId),
    /// One of the launch's buffers.
    Buffer(usize),
    /// A state space as a whole, or the toolkit's own memory.
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Location {
    pub space: Space,
    pub holder: Holder,
    /// In bytes from the holder's start.
    pub offset: i64,
    /// The holder's size.
    pub holder_bytes: u64,
}
