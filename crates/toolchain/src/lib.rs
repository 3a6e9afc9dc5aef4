//! Finds or fetches nvcc, reads build flags, compiles to PTX, and caches the result. It never looks inside the PTX.

mod cache;
mod compile;
mod cpp;
mod database;
mod device_only;
mod diagnostics;
mod fatbin;
mod flags;
mod host;
mod inputs;
mod interrupt;
mod invoke;
mod lookups;
mod nvcc;
mod overlay;
mod program;
mod roots;
mod text;
mod torch;

pub use cache::Cache;
pub use compile::{Compiled, Request};
pub use cpp::{Template, has_kernel_in_string, macros_may_hide_templates, templates_with_defaults};
pub use device_only::LeftOut;
pub use fatbin::{Embedded, MAX_PTX_BYTES, embedded_ptx};
pub use flags::Flags;
pub use host::HostRecipe;
pub use inputs::{Inputs, Unit, sources_with_kernels};
pub use interrupt::{clean_up_on_interrupt, write_whole};
pub use nvcc::Nvcc;
pub use roots::{Roots, project_root};
pub use text::{read_regular, read_text, refuse_utf16};

/// A message for the user that names the cause.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

type Result<T> = std::result::Result<T, Error>;

trait Context<T> {
    fn about(self, path: &std::path::Path) -> Result<T>;
}

impl<T, E: std::fmt::Display> Context<T> for std::result::Result<T, E> {
    fn about(self, path: &std::path::Path) -> Result<T> {
        self.map_err(|error| Error(format!("{}: {error}", path.display())))
    }
}
