//! These tests need nvcc, which is fetched if there is none.

mod cache;
mod device_only;
mod flags;

use std::path::PathBuf;
use std::sync::LazyLock;
use syncwise_toolchain::{Cache, Compiled, Error, Flags, Nvcc, Request};

static NVCC: LazyLock<Nvcc> = LazyLock::new(|| Nvcc::find(None, true, &|_| ()).unwrap());

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Folder {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    fn flags(&self, line: &str) -> Flags {
        let mut flags = Flags::default();
        flags
            .extend(&shlex::split(line).unwrap(), &self.path(""), false)
            .unwrap();
        flags
    }

    /// Compiles `k.cu`.
    fn compile(&self, flags: &Flags, cache: &Cache) -> Result<(String, Compiled), Error> {
        let request = Request {
            path: &self.path("k.cu"),
            flags,
            architecture: &flags.architecture().unwrap_or("sm_75".into()),
            appendix: "",
            replaced: &[],
            optimised: false,
        };
        let mut compiled = NVCC.compile(&request, cache)?;
        Ok((NVCC.ptx(&request, &mut compiled, cache)?, compiled))
    }
}
