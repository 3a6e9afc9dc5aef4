//! What only the CUDA source knows (templates, parameter names, launch sites), and edits to it. It never sees PTX.

mod conditionals;
mod expression;
mod file;
mod launches;
mod macros;
mod rewrite;

pub use expression::Expression;
pub use file::{Definition, Parameter, SourceFile};
pub use launches::Sources;
pub use macros::Macros;
pub use rewrite::{Code, Liberties, LineFacts, Mark, Proposal, Proposals, RaceHints};
