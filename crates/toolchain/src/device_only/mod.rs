//! Compiles the device code of a file whose host code cannot be built.
//!
//! Missing headers get stand-ins, and host code with errors is cut out of a copy of the file, round by round. Device
//! code is never changed: an error there fails the file.

mod cuts;
mod headers;
mod launches;

use crate::diagnostics::{Failure, include_advice};
use crate::invoke::Output;
use crate::{Context, Error, Flags, Nvcc, Request, Result, read_regular, torch};
use cuts::{Cuts, MARKER};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Each missing header takes a round of the preprocessor alone.
const MAX_HEADERS: usize = 100;
const MAX_ROUNDS_OF_CUTS: u32 = 16;

/// What a compilation did without.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct LeftOut {
    pub headers: Vec<String>,
    /// File, line, and what stands there.
    pub host_code: Vec<(PathBuf, u32, String)>,
}

impl LeftOut {
    pub fn is_empty(&self) -> bool {
        self.headers.is_empty() && self.host_code.is_empty()
    }

    /// Says so if a missing header is of no known host library, since it may then change the kernels too.
    pub fn doubt(&self) -> Option<String> {
        let header = self
            .headers
            .iter()
            .find(|header| !headers::is_host_library(header))?;
        Some(format!(
            "`{header}` was not found. The kernels were checked without it, but it may define macros that they test\nhelp: {}",
            include_advice(header)
        ))
    }
}

struct Attempt<'a> {
    nvcc: &'a Nvcc,
    request: &'a Request<'a>,
    flags: Flags,
    stand_ins: tempfile::TempDir,
    missing: Vec<String>,
    files: BTreeMap<PathBuf, Cuts>,
    rounds: u32,
}

impl Nvcc {
    /// Goes on from a compilation that failed.
    pub(crate) fn compile_device_code(
        &self,
        request: &Request,
        first: Failure,
    ) -> Result<(Output, LeftOut)> {
        let mut attempt = Attempt::new(self, request)?;
        let mut latest = None;
        while attempt.get_past(latest.as_ref().unwrap_or(&first)) {
            match attempt.compile()? {
                Err(failure) => latest = Some(failure),
                Ok(output) if attempt.is_usable(&output) => return Ok(attempt.finish(output)),
                Ok(_) => break,
            }
        }
        let source = attempt.read(request.path);
        Err(match latest.filter(|_| !attempt.missing.is_empty()) {
            None => first.worded(&source),
            Some(latest) => attempt.needs_headers(&latest),
        })
    }
}

impl<'a> Attempt<'a> {
    fn new(nvcc: &'a Nvcc, request: &'a Request<'a>) -> Result<Self> {
        let stand_ins = tempfile::Builder::new()
            .prefix("syncwise")
            .tempdir()
            .about(&std::env::temp_dir())?;
        let marker = stand_ins.path().join("syncwise_marker.h");
        std::fs::write(
            &marker,
            format!("extern \"C\" __host__ __device__ void {MARKER}();\n"),
        )
        .about(&marker)?;
        let mut flags = request.flags.clone();
        flags.add_path("-include", &marker);
        Ok(Attempt {
            nvcc,
            request,
            flags,
            stand_ins,
            missing: Vec::new(),
            files: BTreeMap::new(),
            rounds: 0,
        })
    }

    fn read(&self, path: &Path) -> Vec<u8> {
        match self
            .request
            .replaced
            .iter()
            .find(|(other, _)| other == path)
        {
            Some((_, text)) => text.clone(),
            None => read_regular(path).unwrap_or_default(),
        }
    }

    /// Whether there is something new to try.
    fn get_past(&mut self, failure: &Failure) -> bool {
        match failure.missing_header() {
            Some(header) => self.find_header(header) || self.stand_in_for(header),
            None => self.cut_host_code(failure),
        }
    }

    /// Looks where a real build would: in the installed PyTorch, and in the toolkit's other wheels.
    fn find_header(&mut self, header: &str) -> bool {
        let mut folders = if torch::owns(header) {
            self.flags.compiler.extend(
                torch::language_options(&self.flags)
                    .into_iter()
                    .map(String::from),
            );
            torch::include_paths().to_vec()
        } else {
            self.nvcc.more_headers(header)
        };
        folders.retain(|folder| self.flags.include_folders().all(|known| known != folder));
        for folder in &folders {
            self.flags.add_path("-idirafter", folder);
        }
        !folders.is_empty()
    }

    fn stand_in_for(&mut self, header: &str) -> bool {
        self.missing.push(header.into());
        self.missing.len() <= MAX_HEADERS
            && headers::write_stand_in(self.stand_ins.path(), header).is_some()
    }

    fn is_projects(&self, path: &Path) -> bool {
        path.is_absolute()
            && !self.nvcc.is_system(path)
            && !path.starts_with(self.stand_ins.path())
            && path.is_file()
    }

    fn cut_host_code(&mut self, failure: &Failure) -> bool {
        let mut lines = BTreeMap::<PathBuf, BTreeSet<u32>>::new();
        for places in failure.errors() {
            if let Some((path, line)) = places.into_iter().find(|(path, _)| self.is_projects(path))
            {
                lines
                    .entry(path.canonicalize().unwrap_or(path))
                    .or_default()
                    .insert(line);
            }
        }
        let project_files = failure.files.iter().filter(|path| self.is_projects(path));
        let mut texts: Vec<Vec<u8>> = project_files.map(|path| self.read(path)).collect();
        texts.extend(
            self.flags
                .defines()
                .map(|(name, text)| format!("#define {name} {text}").into()),
        );
        let device_macros = cuts::device_macros(&texts);
        let mut widened = 0;
        for (path, lines) in lines {
            let text = self.read(&path);
            widened += self
                .files
                .entry(path)
                .or_insert_with(|| Cuts::new(text))
                .widen(&lines, &device_macros);
        }
        self.rounds += 1;
        widened > 0 && self.rounds <= MAX_ROUNDS_OF_CUTS
    }

    fn compile(&self) -> Result<std::result::Result<Output, Failure>> {
        let mut replaced = self.request.replaced.to_vec();
        replaced.retain(|(path, _)| !self.files.contains_key(path));
        replaced.extend(
            self.files
                .iter()
                .map(|(path, cuts)| (path.clone(), cuts.applied())),
        );
        let mut flags = self.flags.clone();
        flags.add_path("-idirafter", self.stand_ins.path());
        self.nvcc.invoke(&Request {
            flags: &flags,
            replaced: &replaced,
            ..*self.request
        })
    }

    /// No device code was cut, and there is a kernel to make it worth while.
    fn is_usable(&self, output: &Output) -> bool {
        let defines_kernel = |path: &PathBuf| {
            self.is_projects(path)
                && memchr::memmem::find(&self.read(path), b"__global__").is_some()
        };
        let is_whole = self.missing.is_empty() && self.files.is_empty();
        let calls_marker = output
            .ptx
            .lines()
            .any(|line| line.starts_with(".extern .func") && line.contains(MARKER));
        is_whole
            || (!calls_marker
                && (output.ptx.contains(".entry") || output.files.iter().any(defines_kernel)))
    }

    fn finish(self, mut output: Output) -> (Output, LeftOut) {
        output
            .files
            .retain(|path| !path.starts_with(self.stand_ins.path()));
        let mut host_code = Vec::new();
        for (path, cuts) in &self.files {
            host_code.extend(
                cuts.described()
                    .into_iter()
                    .map(|(line, what)| (path.clone(), line, what)),
            );
        }
        (
            output,
            LeftOut {
                headers: self.missing,
                host_code,
            },
        )
    }

    fn needs_headers(&self, latest: &Failure) -> Error {
        let unknown = self
            .missing
            .iter()
            .find(|header| !headers::is_host_library(header));
        let header = unknown.unwrap_or(&self.missing[0]);
        let help = match torch::owns(header) {
            true => "activate a Python environment that has torch".into(),
            false => include_advice(header),
        };
        Error(format!(
            "it does not compile: `{}` cannot be found, and without that:\n{}\nhelp: {help}",
            self.missing.join("`, `"),
            latest.excerpt()
        ))
    }
}
