//! What the file's host code says about each kernel's launches.

use super::Module;
use crate::names::signature;
use crate::{Error, Result};
use std::collections::HashMap;
use syncwise_host::{COMPILER_OPTIONS, Launches, REPLACEMENTS, may_launch};
use syncwise_ir::Program;
use syncwise_toolchain::HostRecipe;

/// By the kernel's symbol in the PTX.
pub type HostCode = Result<HashMap<String, Launches>>;

impl Module<'_> {
    /// `None` if the kernel has no launch here, or the host code cannot be read.
    pub fn launches(&self, program: &Program, symbol: &str) -> Option<&Launches> {
        let host_code = self.host_code(program).as_ref().ok()?;
        host_code.get(symbol).filter(|found| !found.read.is_empty())
    }

    /// The host compiler runs on the first call.
    pub fn host_code(&self, program: &Program) -> &HostCode {
        self.host_code.get_or_init(|| self.read_host_code(program))
    }

    /// Why the host code could not be read, if that was tried.
    pub fn host_failure(&self) -> Option<&Error> {
        self.host_code.get()?.as_ref().err()
    }

    fn read_host_code(&self, program: &Program) -> HostCode {
        let mut texts = self.user_files().map(|(_, bytes)| bytes);
        if !texts.any(|bytes| may_launch(&String::from_utf8_lossy(&bytes))) {
            return Ok(HashMap::new());
        }
        let recipe = HostRecipe {
            replacements: REPLACEMENTS,
            options: COMPILER_OPTIONS,
        };
        let nvcc = self.session.nvcc()?;
        let dump = nvcc.host_dump(&self.request()?, &recipe, &self.session.cache)?;

        // The two compilers mangle internal linkage differently.
        let symbols = program.kernels();
        let signatures = symbols.iter().map(|symbol| signature(symbol));
        let numbers: HashMap<String, usize> = signatures.zip(0..).collect();
        let kernel_of = |symbol: &str| numbers.get(&signature(symbol)).copied();
        let launches = syncwise_host::read(&dump, symbols.len(), &kernel_of);
        Ok(symbols
            .into_iter()
            .map(String::from)
            .zip(launches)
            .collect())
    }
}
