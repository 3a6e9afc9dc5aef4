//! One job's PTX, with what its source says about the kernels in it.

use crate::locate::Locator;
use crate::names::{bare, demangle, template_numbers};
use crate::session::{Job, Session};
use crate::{Error, Result};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use syncwise_ir::{Kernel, Program};
use syncwise_source::{Definition, Sources};
use syncwise_toolchain::{Cache, Compiled, Request};

const MAX_PTX_BYTES: u64 = 2 << 30;

pub struct Module<'s> {
    session: &'s Session,
    pub job: &'s Job,
    /// Names everything that the module was made from.
    pub key: String,
    pub locator: Locator,
    replaced: &'s [(PathBuf, Vec<u8>)],
    appendix: String,
    compiled: Option<Compiled>,
    given: Option<Vec<u8>>,
    sources: OnceLock<Sources>,
}

/// A kernel parameter, as the source declares it if that is known.
#[derive(Debug, Clone)]
pub struct Parameter {
    pub name: String,
    pub declaration: String,
    pub is_pointer: Option<bool>,
}

pub fn parse(ptx: &str) -> Result<Program<'_>> {
    syncwise_ptx::parse(ptx).map(Program::new).map_err(|error| Error(format!("its PTX cannot be read: {error}")))
}

impl<'s> Module<'s> {
    /// Compiles the job as if the `replaced` files had those contents.
    pub fn open(session: &'s Session, job: &'s Job, replaced: &'s [(PathBuf, Vec<u8>)]) -> Result<Self> {
        job.flags.as_ref().map_err(Error::clone)?;
        let locator = Locator { unit: job.path.clone(), headers: None };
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
        };
        let size = job.path.metadata().map_err(|error| Error(error.to_string()))?.len();
        if size > MAX_PTX_BYTES {
            return Err(Error("it is larger than 2 GiB".into()));
        }
        if job.is_ptx {
            let bytes = std::fs::read(&job.path).map_err(|error| Error(error.to_string()))?;
            (module.key, module.given) = (Cache::key(&[&bytes]), Some(bytes));
            return Ok(module);
        }
        module.locator.headers = Some(session.nvcc()?.headers());
        module.compile()?;
        let defines =
            |instance: &&String| module.sources().kernels.iter().any(|(_, kernel)| kernel.name == bare(instance));
        let instances = session.options.instantiate.iter().filter(defines).enumerate();
        module.appendix = instances
            .map(|(number, instance)| format!("void* syncwise_instance_{number}() {{ return (void*)&{instance}; }}\n"))
            .collect();
        if !module.appendix.is_empty() {
            module.compile()?;
        }
        Ok(module)
    }

    fn request<'r>(&'r self, flags: &'r syncwise_toolchain::Flags) -> Request<'r> {
        let (job, optimised) = (self.job, self.session.options.optimised);
        Request {
            path: &job.path,
            flags,
            architecture: &job.architecture,
            appendix: &self.appendix,
            replaced: self.replaced,
            optimised,
        }
    }

    fn compile(&mut self) -> Result<()> {
        let compiled = self.session.nvcc()?.compile(&self.request(&self.job.flags.clone()?), &self.session.cache)?;
        (self.key, self.compiled) = (compiled.key.clone(), Some(compiled));
        Ok(())
    }

    /// Hands the text over. It is read from the cache only now.
    pub fn take_ptx(&mut self) -> Result<String> {
        let bytes = match self.compiled.take() {
            None => self.given.take().unwrap_or_default(),
            Some(mut compiled) => {
                let bytes = self.session.nvcc()?.ptx(
                    &self.request(&self.job.flags.clone()?),
                    &mut compiled,
                    &self.session.cache,
                )?;
                self.compiled = Some(compiled);
                bytes
            }
        };
        Ok(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }

    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.replaced
            .iter()
            .find(|(other, _)| other == path)
            .map(|(_, bytes)| bytes.clone())
            .or_else(|| std::fs::read(path).ok())
    }

    pub fn sources(&self) -> &Sources {
        self.sources.get_or_init(|| {
            let files = self
                .compiled
                .iter()
                .flat_map(Compiled::files)
                .filter(|path| !path.starts_with("/usr/lib") && !self.locator.is_toolkit(&path.to_string_lossy()));
            let texts = files.filter_map(|path| Some((path.to_path_buf(), self.read(path)?)));
            Sources::new(texts.collect(), self.job.flags.iter().flat_map(|flags| flags.defines()))
        })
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

    /// The shapes that the kernel's directives or launch sites give. Empty if they are not known.
    pub fn launch_shapes(&self, kernel: &Kernel) -> Vec<[u32; 3]> {
        let at_sites =
            || Some(self.sources().blocks(self.definition(kernel)?, &template_numbers(&demangle(&kernel.symbol))));
        kernel.required_block.map(|block| vec![block]).or_else(at_sites).unwrap_or_default()
    }

    pub fn parameters(&self, kernel: &Kernel) -> Vec<Parameter> {
        let declared = self
            .definition(kernel)
            .map(|found| &found.parameters)
            .filter(|declared| declared.len() == kernel.params.len());
        let describe = |(index, param): (usize, &syncwise_ir::Param)| match declared
            .map(|declared| &declared[index])
            .filter(|declared| !declared.name.is_empty())
        {
            Some(declared) => {
                let is_number = ["int", "long", "size_t", "double"].iter().any(|word| {
                    declared.text.split(' ').rev().skip(1).any(|part| part.trim_start_matches('u').starts_with(word))
                });
                let is_pointer = if declared.text.contains(['*', '[']) && !declared.text.contains('<') {
                    Some(true)
                } else {
                    is_number.then_some(false)
                };
                Parameter { name: declared.name.clone(), declaration: declared.text.clone(), is_pointer }
            }
            None => {
                let ty =
                    param.ty.map_or(format!("struct of {} bytes", param.bytes), |ty| format!("{ty:?}").to_lowercase());
                Parameter {
                    name: format!("arg{index}"),
                    declaration: format!("{ty} arg{index}"),
                    is_pointer: param.is_pointer.then_some(true),
                }
            }
        };
        kernel.params.iter().enumerate().map(describe).collect()
    }
}
