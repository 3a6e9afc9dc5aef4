//! Reports as people and other tools read them.

pub mod exec;
pub mod explain;
pub mod fix;
pub mod github;
pub mod html;
mod races;
pub mod sarif;
pub mod snippet;
pub mod summary;
pub mod text;
pub mod warps;
