//! Where the fields of a tensor map lie in its 128 bytes.
//!
//! NVIDIA's layout is not documented, so this one is our own. Each field is a word, or two, with the value that
//! `tensormap.replace` gives it. That instruction is thus a plain store, and a map may be built up from zeros.

pub const BYTES: usize = 128;

/// Eight bytes.
pub const ADDRESS: usize = 0;
/// Eight bytes for each axis but the first.
pub const STRIDES: usize = 8;
/// These three have a word for each of five axes.
pub const SIZES: usize = 40;
pub const BOX: usize = 60;
pub const STEPS: usize = 80;
/// One less than the number of axes.
pub const RANK: usize = 100;
pub const ELEMENT: usize = 104;
pub const INTERLEAVE: usize = 108;
pub const SWIZZLE: usize = 112;
pub const SWIZZLE_ATOM: usize = 116;
pub const FILL: usize = 120;
/// Zero for a tiled map. No instruction changes it.
pub const KIND: usize = 124;
