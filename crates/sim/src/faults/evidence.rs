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
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Waiter {
    pub pos: Pos,
    pub threads: BlockThreads,
    pub is_spinning: bool,
    /// For the first of them, if they spin on an mbarrier.
    pub awaits: Option<AwaitedPhase>,
}

/// The phase of an mbarrier that never completes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AwaitedPhase {
    /// In shared memory.
    pub offset: u32,
    /// As the source would spell it, such as `full[1]`.
    pub name: String,
    /// Its place among the mbarriers that the same wait has tested, if there are several.
    pub stage: Option<usize>,
    pub phase: u64,
    /// The arrivals that it lacks, and those that a phase takes.
    pub pending: u64,
    pub expected: u64,
    /// The bytes that it lacks. Negative if it got more than it was told to expect.
    pub bytes: i64,
    /// Threads that fed its last phase, or that of another stage, and have not fed this one.
    pub absent: Option<ThreadsAt>,
}

impl AwaitedPhase {
    fn describe(&self) -> String {
        let mut wants = Vec::new();
        match (self.pending, self.expected) {
            (0, _) => {}
            (_, 1) => wants.push("lacks its one arrival".into()),
            (pending, expected) => {
                wants.push(format!("lacks {pending} of its {expected} arrivals"))
            }
        }
        match self.bytes {
            0 => {}
            1.. => wants.push(format!("expects {} more bytes", self.bytes)),
            _ => wants.push(format!("got {} bytes more than it expects", -self.bytes)),
        }
        let stage = self
            .stage
            .map(|stage| format!(" (stage {stage})"))
            .unwrap_or_default();
        format!(
            "phase {} of `{}`{stage}, which {}",
            self.phase,
            self.name,
            wants.join(" and ")
        )
    }
}

impl Waiter {
    pub(crate) fn note(&self) -> Note {
        let verb = if self.is_spinning {
            self.threads.set.verb("spins", "spin")
        } else {
            self.threads.set.verb("waits", "wait")
        };
        let awaited = self
            .awaits
            .as_ref()
            .map(|awaited| format!(" for {}", awaited.describe()));
        Note::new(
            self.pos,
            format!(
                "{} {verb} here{}",
                self.threads,
                awaited.unwrap_or_default()
            ),
        )
    }

    pub(super) fn notes(all: &[Waiter]) -> Vec<Note> {
        let mut notes: Vec<Note> = all.iter().map(Waiter::note).collect();
        for awaited in all.iter().filter_map(|waiter| waiter.awaits.as_ref()) {
            if let Some(ThreadsAt { pos, threads }) = awaited.absent {
                let note = Note::new(
                    pos,
                    format!("{threads} should have arrived at `{}` here", awaited.name),
                );
                notes.extend((!notes.contains(&note)).then_some(note));
            }
        }
        notes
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
    /// The offset is a column.
    TensorMemory,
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
