//! Integers that may be unknown: their terms, what instructions make of them, and what follows from tests on them.

mod instructions;
mod linear;
mod operations;
mod solver;
mod term;

pub use instructions::Operand;
pub use solver::{MAX_TELLING_BOUND, Solver};
pub use term::{Atom, AtomId, Origin, Range, Term, Terms, Token, gcd};
