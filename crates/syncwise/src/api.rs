//! The library's front door: `check` and `run`, as builders.

use crate::Result;
use crate::check::{CheckOptions, check};
use crate::run::{RunOptions, run};
use crate::session::{BuildOptions, Session};
use crate::wire::{Report, RunReport};
use std::path::PathBuf;

/// Proves the kernels at a path right, or finds launches that go wrong. It is `syncwise check`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Check {
    path: PathBuf,
    options: CheckOptions,
    build: BuildOptions,
}

impl Check {
    /// A source or PTX file, a directory, a `compile_commands.json`, or a binary.
    pub fn new(path: impl Into<PathBuf>) -> Check {
        Check {
            path: path.into(),
            options: CheckOptions::default(),
            build: BuildOptions::default(),
        }
    }

    /// The block's shape, for every kernel.
    pub fn block(mut self, block: [u32; 3]) -> Check {
        self.options.block = Some(block);
        self
    }

    /// Only kernels whose name matches this glob.
    pub fn kernel(mut self, pattern: impl Into<String>) -> Check {
        self.options.kernel = Some(pattern.into());
        self
    }

    /// One more word for nvcc, such as `-DTILE=32` or `-arch=sm_80`.
    pub fn flag(mut self, flag: impl Into<String>) -> Check {
        self.build.flags.push(flag.into());
        self
    }

    /// A file that cannot be checked is no error: it is listed in [`Report::skipped`].
    pub fn report(self) -> Result<Report> {
        let session = Session::new(self.build)?;
        let mut report = check(&session, &session.jobs(&[self.path])?, &self.options)?.0;
        session.project.baseline().map_or(Ok(()), |path| {
            crate::adopt::baseline::apply(&mut report, &path)
        })?;
        Ok(Report::from_core(report))
    }
}

/// Runs one launch on the CPU. It is `syncwise run`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Run {
    options: RunOptions,
    build: BuildOptions,
}

impl Run {
    /// A launch of the kernel in a source or PTX file.
    pub fn new(file: impl Into<PathBuf>, grid: [u32; 3], block: [u32; 3]) -> Run {
        Run {
            options: RunOptions::new(file.into(), grid, block),
            build: BuildOptions::default(),
        }
    }

    /// The next parameter: a number, or any form that `--arg` takes, such as `zeros:256`.
    pub fn arg(mut self, spec: impl ToString) -> Run {
        self.options.args.push(spec.to_string());
        self
    }

    /// The kernel to run, if the file has several.
    pub fn kernel(mut self, name: impl Into<String>) -> Run {
        self.options.kernel = Some(name.into());
        self
    }

    /// Bytes of dynamic shared memory.
    pub fn shared(mut self, bytes: u32) -> Run {
        self.options.shared = bytes;
        self
    }

    /// Writes the buffer of parameter N to `argN.bin` in this folder.
    pub fn dump(mut self, folder: impl Into<PathBuf>) -> Run {
        self.options.dump = Some(folder.into());
        self
    }

    /// One more word for nvcc.
    pub fn flag(mut self, flag: impl Into<String>) -> Run {
        self.build.flags.push(flag.into());
        self
    }

    /// A launch that goes wrong is no error: see [`RunReport::outcome`] and [`RunReport::findings`].
    pub fn report(self) -> Result<RunReport> {
        run(&Session::new(self.build)?, &self.options).map(RunReport::from_core)
    }
}
