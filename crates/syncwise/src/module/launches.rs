//! What the file's host code says about each kernel's launches.

use super::Module;
use crate::job::{Input, Job};
use crate::names::signature;
use crate::session::Session;
use crate::{Error, Result};
use std::collections::HashMap;
use syncwise_host::{COMPILER_OPTIONS, Launches, REPLACEMENTS, may_launch};
use syncwise_ir::Program;
use syncwise_toolchain::{HostRecipe, Request, read_regular};

/// By the kernel's symbol in the PTX.
pub type HostCode = Result<HashMap<String, Launches>>;

const RECIPE: HostRecipe = HostRecipe {
    replacements: REPLACEMENTS,
    options: COMPILER_OPTIONS,
};

/// The file as it is on disk: neither a repair nor an added instance changes a launch.
fn host_request(job: &Job) -> Option<Request<'_>> {
    let Ok(Input::Source {
        flags,
        architecture,
        optimised,
    }) = &job.input
    else {
        return None;
    };
    Some(Request {
        path: &job.path,
        flags,
        architecture,
        appendix: "",
        replaced: &[],
        optimised: *optimised,
    })
}

impl<'s> Module<'s> {
    /// As [`Module::open`]. Where both must be compiled, an idle thread takes the host code meanwhile.
    pub fn open_with_host(session: &'s Session, job: &'s Job) -> Result<Self> {
        let has_launch = || {
            read_regular(&job.path).is_ok_and(|bytes| may_launch(&String::from_utf8_lossy(&bytes)))
        };
        let open = || Module::open(session, job, &[]);
        let Some(request) = host_request(job).filter(|_| has_launch()) else {
            return open();
        };
        let nvcc = session.nvcc()?;
        if nvcc.stored(&request, &session.cache).is_some() {
            return open();
        }
        let (module, dump) = rayon::join(open, || nvcc.compile_host(&request, &RECIPE));
        Ok(Module {
            early_dump: dump.ok(),
            ..module?
        })
    }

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
        let (nvcc, cache) = (self.session.nvcc()?, &self.session.cache);
        let request = host_request(self.job).ok_or(Error("it is not source code".into()))?;
        let dump = nvcc.host_dump(&request, &RECIPE, cache, self.early_dump.as_deref())?;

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
