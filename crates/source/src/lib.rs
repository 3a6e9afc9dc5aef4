//! What only the CUDA source knows (templates, parameter names, launch sites), and edits to it. It never sees PTX.

mod conditionals;
mod expression;
mod file;
mod macros;
mod rewrite;
mod sources;

pub use expression::Expression;
pub use file::{Definition, Parameter, SourceFile};
pub use macros::Macros;
pub use rewrite::{Code, Completion, Liberties, LineFacts, Mark, Proposal, Proposals, RaceHints};
pub use sources::Sources;
