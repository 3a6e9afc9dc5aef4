//! Reports as people read them.

pub mod snippet;
pub mod text;
