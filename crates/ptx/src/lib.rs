//! PTX text to syntax. Opcodes stay uninterpreted, so an unknown instruction parses like any other.

mod constant;
mod cursor;
mod module;
mod operand;
mod statement;
mod syntax;

pub use syntax::*;

/// Deepest nesting of braces or parentheses. Compilers stay under ten.
pub const MAX_NESTING: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Error {
    pub line: u32,
    pub message: String,
}

type Result<T> = std::result::Result<T, Box<Error>>;

pub fn parse(text: &str) -> std::result::Result<Module<'_>, Error> {
    cursor::Cursor::new(text.trim_start_matches('\u{feff}').trim_end_matches('\0'))
        .module()
        .map_err(|error| *error)
}
