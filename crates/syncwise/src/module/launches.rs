//! What the source says about a kernel's launches.

use super::Module;
use crate::names::{demangle, template_numbers};
use syncwise_ir::Kernel;

impl Module<'_> {
    /// The shapes that the kernel's directives or launch sites give. Empty if they are not known.
    pub fn launch_shapes(&self, kernel: &Kernel) -> Vec<[u32; 3]> {
        let at_sites = || {
            Some(self.sources().blocks(
                self.definition(kernel)?,
                &template_numbers(&demangle(&kernel.symbol)),
            ))
        };
        kernel
            .required_block
            .map(|block| vec![block])
            .or_else(at_sites)
            .unwrap_or_default()
    }
}
