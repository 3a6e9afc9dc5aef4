//! Tests of the rewriter alone, with no verification behind it.

mod annotated;
mod generate;
mod host;
mod random;
mod snapshots;
