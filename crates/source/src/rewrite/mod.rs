//! Proposes edits. Each proposal is a guess that the caller must compile and verify.
//!
//! No rewrite changes the order in which a thread does things. Where one lets other threads work out an expression too,
//! that must be shown to be harmless: by the rules of the language, or by what the compiler made of its line.

mod completion;
mod constants;
mod effects;
mod facts;
mod fences;
mod guard;
mod layout;
mod masks;
mod names;
mod padding;
mod races;
mod survey;
mod syntax;
mod tidy;
mod trim;
mod types;
mod unroll;
mod writer;

use crate::{Macros, SourceFile};
use tree_sitter::Node;

pub use completion::Completion;
pub use facts::{LineFacts, Mark};
pub use races::RaceHints;
pub(crate) use survey::Survey;

/// A file, with what the preprocessor and the compiler make of it.
pub struct Code<'t> {
    file: &'t SourceFile,
    facts: &'t LineFacts,
    macros: &'t Macros,
    known: names::Known<'t>,
}

#[derive(Debug, Clone)]
pub struct Proposal {
    /// [`SourceFile::apply`] makes the new file from these, which costs far more than proposing them.
    edits: Vec<writer::Edit>,
    /// What it does, as a phrase such as "move the barrier out of the `if`".
    pub action: String,
    pub liberties: Liberties,
    /// Functions of other files that it now passes a flag to. Each needs [`Code::with_flag_parameter`].
    pub flagged: Vec<Callee>,
}

/// How a proposal means to change what a thread does, apart from when it waits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Liberties {
    /// It leaves lanes out of a collective's mask.
    pub narrows_masks: bool,
    /// It writes zeros to shared memory.
    pub fills_with_zeros: bool,
    /// It takes spare threads through a library's collective, with zeros for their values.
    pub pads_library_call: bool,
    /// It removes or weakens block barriers.
    pub drops_barriers: bool,
}

/// A function's name, and its number of parameters.
pub type Callee = (String, usize);

/// The error says why there is no proposal, and what a person can do.
pub type Proposals = Result<Vec<Proposal>, String>;

const IN_MACRO: &str =
    "the code is in a macro, or in syntax that cannot be followed: make the change by hand";

impl Liberties {
    pub fn and(self, other: Liberties) -> Liberties {
        Liberties {
            narrows_masks: self.narrows_masks || other.narrows_masks,
            fills_with_zeros: self.fills_with_zeros || other.fills_with_zeros,
            pads_library_call: self.pads_library_call || other.pads_library_call,
            drops_barriers: self.drops_barriers || other.drops_barriers,
        }
    }
}

impl Proposal {
    fn new(edits: Vec<writer::Edit>, action: impl Into<String>) -> Proposal {
        Proposal {
            edits,
            action: action.into(),
            liberties: Liberties::default(),
            flagged: Vec::new(),
        }
    }
}

impl<'t> Code<'t> {
    /// Fails if the compiler numbers the file's lines in another way than its syntax tree does.
    pub fn new(
        file: &'t SourceFile,
        facts: &'t LineFacts,
        macros: &'t Macros,
    ) -> Result<Code<'t>, String> {
        match file.survey().obstacle {
            Some(obstacle) => Err(obstacle.into()),
            None => Ok(Code::of(file, facts, macros)),
        }
    }

    fn of(file: &'t SourceFile, facts: &'t LineFacts, macros: &'t Macros) -> Code<'t> {
        Code {
            file,
            facts,
            macros,
            known: Default::default(),
        }
    }

    fn text(&self, node: Node) -> String {
        self.file.text(node)
    }
}
