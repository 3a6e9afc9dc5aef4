//! One job's PTX, with what its source says about the kernels in it.

mod launches;
mod memory_names;
mod parameters;
mod templates;

pub use launches::HostCode;
pub use parameters::Parameter;

use crate::job::{Input, Job};
use crate::locate::Locator;
use crate::names::{bare, demangle};
use crate::session::Session;
use crate::{Error, Result};
use std::collections::HashSet;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use syncwise_ir::{Kernel, Program};
use syncwise_source::{Definition, Sources};
use syncwise_toolchain::{
    Cache, Compiled, LeftOut, MAX_PTX_BYTES, Request, Roots, project_root, read_regular,
    refuse_utf16,
};

pub struct Module<'s> {
    session: &'s Session,
    pub job: &'s Job,
    /// Names everything that the module was made from.
    pub key: String,
    pub locator: Locator,
    replaced: Vec<(PathBuf, Vec<u8>)>,
    appendix: String,
    compiled: Option<Compiled>,
    given: Option<Vec<u8>>,
    sources: OnceLock<Sources>,
    /// The names that several kernels have.
    overloads: OnceLock<HashSet<String>>,
    host_code: OnceLock<launches::HostCode>,
    /// The host code, if it was compiled alongside the PTX.
    early_dump: Option<String>,
}

pub fn parse(ptx: &str) -> Result<Program<'_>> {
    syncwise_ptx::parse(ptx)
        .map(Program::new)
        .map_err(|error| Error(format!("its PTX cannot be read: {error}")))
}

impl<'s> Module<'s> {
    /// Compiles the job as if the `replaced` files had those contents.
    pub fn open(
        session: &'s Session,
        job: &'s Job,
        replaced: &[(PathBuf, Vec<u8>)],
    ) -> Result<Self> {
        let input = job.input.as_ref().map_err(Error::clone)?;

        let is_kept =
            |(path, _): &&(PathBuf, Vec<u8>)| replaced.iter().all(|(other, _)| other != path);
        let replaced = session
            .unsaved
            .iter()
            .filter(is_kept)
            .chain(replaced)
            .cloned()
            .collect();
        let locator = Locator {
            unit: job.path.clone(),
            headers: None,
        };
        let mut module = Module {
            session,
            job,
            key: String::new(),
            locator,
            replaced,
            appendix: String::new(),
            compiled: None,
            given: None,
            sources: OnceLock::new(),
            overloads: OnceLock::new(),
            host_code: OnceLock::new(),
            early_dump: None,
        };
        let unreadable = |error: std::io::Error| Error(error.to_string());
        module.given = match input {
            Input::Embedded(embedded) => {
                let mut stored = vec![0; embedded.stored.len()];
                let file = std::fs::File::open(&job.path).map_err(unreadable)?;
                file.read_exact_at(&mut stored, embedded.stored.start as u64)
                    .map_err(unreadable)?;
                // Its lines are those of the PTX, and not of the binary.
                module
                    .locator
                    .unit
                    .as_mut_os_string()
                    .push(format!("(ptx {})", embedded.unit + 1));
                Some(embedded.unpack(&stored)?)
            }
            _ if job.path.metadata().map_err(unreadable)?.len() > MAX_PTX_BYTES => {
                return Err(Error("it is larger than 2 GiB".into()));
            }
            Input::Ptx => Some(std::fs::read(&job.path).map_err(unreadable)?),
            Input::Source { .. } => {
                let source = read_regular(&job.path).map_err(unreadable)?;
                refuse_utf16(&source).map_err(unreadable)?;
                None
            }
        };
        if let Some(bytes) = &module.given {
            refuse_utf16(bytes).map_err(unreadable)?;
            module.key = Cache::key(&[bytes]);
            return Ok(module);
        }

        module.locator.headers = Some(session.nvcc()?.headers());
        module.compile()?;
        module.add_named_instances()?;
        Ok(module)
    }

    fn request(&self) -> Result<Request<'_>> {
        let Ok(Input::Source {
            flags,
            architecture,
            optimised,
        }) = &self.job.input
        else {
            return Err(Error("it is not source code".into()));
        };
        Ok(Request {
            path: &self.job.path,
            flags,
            architecture,
            appendix: &self.appendix,
            replaced: &self.replaced,
            optimised: *optimised,
        })
    }

    fn compile(&mut self) -> Result<()> {
        let compiled = self
            .session
            .nvcc()?
            .compile(&self.request()?, &self.session.cache)?;
        (self.key, self.compiled) = (compiled.key.clone(), Some(compiled));
        Ok(())
    }

    /// Hands the text over. It is read from the cache only now.
    pub fn take_ptx(&mut self) -> Result<String> {
        let ptx = self.take_compiled_ptx()?;
        if self.job.is_source() && self.add_default_instances(&ptx) {
            return self.take_compiled_ptx();
        }
        Ok(ptx)
    }

    fn take_compiled_ptx(&mut self) -> Result<String> {
        let Some(mut compiled) = self.compiled.take() else {
            return Ok(String::from_utf8(self.given.take().unwrap_or_default())
                .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into()));
        };
        let ptx = self
            .session
            .nvcc()?
            .ptx(&self.request()?, &mut compiled, &self.session.cache);
        self.compiled = Some(compiled);
        ptx
    }

    /// `None` if it compiled as it is.
    pub fn left_out(&self) -> Option<&LeftOut> {
        Some(&self.compiled.as_ref()?.left_out).filter(|left_out| !left_out.is_empty())
    }

    pub fn note_overloads(&self, program: &Program) {
        self.overloads.get_or_init(|| {
            let mut seen = HashSet::new();
            let names = program.kernels().into_iter().map(demangle);
            names.filter(|name| !seen.insert(name.clone())).collect()
        });
    }

    /// Spares the host compiler, for a version that differs from another only in its device code.
    pub fn reuse_host_code(&self, host_code: HostCode) {
        let _ = self.host_code.set(host_code);
    }

    /// Whether only its symbol can name a kernel.
    pub fn is_overloaded(&self, name: &str) -> bool {
        self.overloads
            .get()
            .is_none_or(|names| names.contains(name))
    }

    pub fn roots(&self) -> Result<Roots> {
        Ok(if self.job.is_source() {
            self.session.nvcc()?.roots(&self.job.path)
        } else {
            Roots::new(&self.job.path, None)
        })
    }

    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.replaced
            .iter()
            .find(|(other, _)| other == path)
            .map(|(_, bytes)| bytes.clone())
            .or_else(|| read_regular(path).ok())
    }

    /// Repairs stay within the user's own project.
    pub fn may_edit(&self, path: &Path) -> bool {
        let is_near = path.starts_with(project_root(&self.job.path))
            || std::env::current_dir().is_ok_and(|here| path.starts_with(here));
        path == self.job.path
            || (is_near
                && !self.locator.is_toolkit(&path.to_string_lossy())
                && !self.job.config.excludes(path))
    }

    /// The files that the compiler read, without the toolkit's and the system's.
    pub fn user_files(&self) -> impl Iterator<Item = (PathBuf, Vec<u8>)> {
        let is_users = |path: &&Path| {
            !path.starts_with("/usr/lib") && !self.locator.is_toolkit(&path.to_string_lossy())
        };
        let files = self
            .compiled
            .iter()
            .flat_map(Compiled::files)
            .filter(is_users);
        files.filter_map(|path| Some((path.to_path_buf(), self.read(path)?)))
    }

    pub fn sources(&self) -> &Sources {
        self.sources
            .get_or_init(|| Sources::new(self.user_files().collect()))
    }

    fn definition(&self, kernel: &Kernel) -> Option<&Definition> {
        let start = kernel.frames(kernel.start()).last()?;
        self.sources()
            .kernel_at(Path::new(start.file?), start.line)
            .filter(|found| found.name == bare(&demangle(&kernel.symbol)))
    }

    pub fn is_toolkit_kernel(&self, kernel: &Kernel) -> bool {
        kernel
            .frames(kernel.start())
            .last()
            .and_then(|start| start.file)
            .is_some_and(|file| self.locator.is_toolkit(file))
    }
}
