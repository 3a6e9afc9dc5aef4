//! Transformations that change a function in place.

pub(crate) mod layout;
pub(crate) mod pair_addresses;
pub(crate) mod promote;
pub(crate) mod prune;
pub(crate) mod ssa;
pub(crate) mod structure;
pub(crate) mod unroll;
