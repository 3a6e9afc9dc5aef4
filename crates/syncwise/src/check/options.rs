//! The options that every command which checks kernels takes.

use crate::names::matches;
use crate::shape::extents;

pub const DEFAULT_BUDGET: u64 = 250_000;

#[derive(Debug, Clone, clap::Args)]
pub struct CheckOptions {
    /// The block's shape, for every kernel
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = extents)]
    pub block: Option<[u32; 3]>,
    /// The grid's shape, for every kernel
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = grid)]
    pub grid: Option<[u32; 3]>,
    /// Only kernels whose name matches
    #[arg(long, value_name = "GLOB")]
    pub kernel: Option<String>,
    /// Only prove: run no launches
    #[arg(long)]
    pub no_search: bool,
    /// Simulator steps to spend on each kernel and shape
    #[arg(long, value_name = "STEPS", default_value_t = DEFAULT_BUDGET, value_parser = clap::value_parser!(u64).range(1..1 << 40))]
    pub budget: u64,
    /// Check every fact of the proofs against every launch that the search tries. It is slow, and meant for finding bugs in syncwise
    #[arg(long)]
    pub audit: bool,
    /// Also work out who agrees on each line, and picture each witness.
    #[arg(skip)]
    pub explains: bool,
    /// Keep each kernel and its launches, to compare with another version.
    #[arg(skip)]
    pub keeps_kernels: bool,
}

fn grid(text: &str) -> Result<[u32; 3], String> {
    let [x, y, z] = extents(text)?;
    if x.min(y).min(z) == 0 || x > i32::MAX as u32 || y.max(z) > 65535 {
        return Err(
            "no GPU accepts this grid: each extent is at least 1, and y and z at most 65535".into(),
        );
    }
    Ok([x, y, z])
}

impl Default for CheckOptions {
    fn default() -> Self {
        CheckOptions {
            block: None,
            grid: None,
            kernel: None,
            no_search: false,
            budget: DEFAULT_BUDGET,
            audit: false,
            explains: false,
            keeps_kernels: false,
        }
    }
}

impl CheckOptions {
    pub fn selects(&self, symbol: &str, name: &str) -> bool {
        self.kernel
            .as_ref()
            .is_none_or(|pattern| matches(pattern, symbol, name))
    }
}
