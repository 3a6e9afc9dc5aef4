//! What only the CUDA source knows: kernel templates, parameter names and launch sites. It never sees PTX.

mod expression;
mod file;
mod launches;

pub use expression::Expression;
pub use file::{Definition, Parameter, SourceFile};
pub use launches::Sources;
