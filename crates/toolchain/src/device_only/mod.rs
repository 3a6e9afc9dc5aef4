//! Compiles the device code of a file whose host code cannot be built.
//!
//! Missing headers get stand-ins, and host code with errors is cut out of a copy of the file, round by round. Device
//! code is never changed: an error there fails the file.

mod cuts;
mod headers;
mod launches;

use crate::diagnostics::{Failure, include_advice};
use crate::invoke::Output;
use crate::{Context, Error, Nvcc, Request, Result, read_regular, torch};
use cuts::{Cuts, MARKER};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Each missing header takes a round of the preprocessor alone.
const MAX_HEADERS: usize = 100;
const MAX_ROUNDS_OF_CUTS: u32 = 16;
/// Starts the name of their scratch folder.
const STAND_INS: &str = "syncwise-stand-ins";

/// What a compilation did without.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct LeftOut {
    pub headers: Vec<String>,
    /// File, line, and what stands there.
    pub host_code: Vec<(PathBuf, u32, String)>,
    /// The compiler's first error in that code, with any advice.
    pub first_error: Option<String>,
    /// Some of that code launches a kernel, so what remains may misstate the launches.
    pub(crate) has_launches: bool,
    /// Where missing headers were found after all.
    folders: Vec<PathBuf>,
    uses_torch: bool,
    /// The files as they are after the cuts.
    edited: Vec<(PathBuf, Vec<u8>)>,
}

impl LeftOut {
    pub fn is_empty(&self) -> bool {
        self.headers.is_empty() && self.host_code.is_empty()
    }

    /// Gives the work a request that compiles as the one behind this did.
    pub(crate) fn apply<T>(
        &self,
        request: &Request,
        work: impl FnOnce(&Request) -> Result<T>,
    ) -> Result<T> {
        let mut flags = request.flags.clone();
        if self.uses_torch {
            flags.compiler.extend(
                torch::language_options(request.flags)
                    .into_iter()
                    .map(String::from),
            );
        }
        for folder in &self.folders {
            flags.add_path("-idirafter", folder);
        }
        let scratch = tempfile::Builder::new()
            .prefix(STAND_INS)
            .tempdir()
            .about(&std::env::temp_dir())?;
        let marker = scratch.path().join("syncwise_marker.h");
        std::fs::write(
            &marker,
            format!("extern \"C\" __host__ __device__ void {MARKER}();\n"),
        )
        .about(&marker)?;
        flags.add_path("-include", &marker);
        flags.add_path("-idirafter", scratch.path());
        for header in &self.headers {
            headers::write_stand_in(scratch.path(), header).about(Path::new(header))?;
        }
        let mut replaced = request.replaced.to_vec();
        replaced.retain(|(path, _)| self.edited.iter().all(|(other, _)| other != path));
        replaced.extend(self.edited.iter().cloned());
        work(&Request {
            flags: &flags,
            replaced: &replaced,
            ..*request
        })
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
    left_out: LeftOut,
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
        let mut attempt = Attempt {
            nvcc: self,
            request,
            left_out: LeftOut::default(),
            files: BTreeMap::new(),
            rounds: 0,
        };
        let source = attempt.read(request.path);
        let mut latest = None;
        while attempt.get_past(latest.as_ref().unwrap_or(&first)) {
            match attempt
                .left_out
                .apply(request, |request| self.invoke(request))?
            {
                Err(failure) => latest = Some(failure),
                Ok(output) if attempt.is_usable(&output) => return Ok(attempt.finish(output)),
                Ok(_) => return Err(first.worded(&source)),
            }
        }
        Err(match latest {
            Some(latest) if !attempt.left_out.headers.is_empty() => attempt.needs_headers(&latest),
            // The first failure was only a header that has been found since.
            Some(latest) if first.missing_header().is_some() => latest.worded(&source),
            _ => first.worded(&source),
        })
    }
}

fn is_stand_in(path: &Path) -> bool {
    path.iter()
        .any(|name| name.as_encoded_bytes().starts_with(STAND_INS.as_bytes()))
}

impl Attempt<'_> {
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
            self.left_out.uses_torch = true;
            torch::include_paths().to_vec()
        } else {
            self.nvcc.more_headers(header)
        };
        folders.retain(|folder| !self.left_out.folders.contains(folder));
        self.left_out.folders.extend_from_slice(&folders);
        !folders.is_empty()
    }

    fn stand_in_for(&mut self, header: &str) -> bool {
        let known = &mut self.left_out.headers;
        let is_possible = headers::stays_below(header)
            && known.len() < MAX_HEADERS
            && known.iter().all(|other| other != header);
        if is_possible {
            known.push(header.into());
        }
        is_possible
    }

    fn is_projects(&self, path: &Path) -> bool {
        path.is_absolute() && !self.nvcc.is_system(path) && path.is_file()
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
            self.request
                .flags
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
        self.left_out
            .first_error
            .get_or_insert_with(|| failure.first_error());
        self.left_out.edited = self
            .files
            .iter()
            .map(|(path, cuts)| (path.clone(), cuts.applied()))
            .collect();
        self.rounds += 1;
        widened > 0 && self.rounds <= MAX_ROUNDS_OF_CUTS
    }

    /// No device code was cut, and there is a kernel to make it worth while.
    fn is_usable(&self, output: &Output) -> bool {
        let defines_kernel = |path: &PathBuf| {
            self.is_projects(path)
                && memchr::memmem::find(&self.read(path), b"__global__").is_some()
        };
        let is_whole = self.left_out.headers.is_empty() && self.files.is_empty();
        let calls_marker = output
            .ptx
            .lines()
            .any(|line| line.starts_with(".extern .func") && line.contains(MARKER));
        is_whole
            || (!calls_marker
                && (output.ptx.contains(".entry") || output.files.iter().any(defines_kernel)))
    }

    fn finish(mut self, mut output: Output) -> (Output, LeftOut) {
        output.files.retain(|path| !is_stand_in(path));
        for (path, cuts) in &self.files {
            let described = cuts.described().into_iter();
            self.left_out
                .host_code
                .extend(described.map(|(line, what)| (path.clone(), line, what)));
            self.left_out.has_launches |= cuts.has_launches();
        }
        (output, self.left_out)
    }

    fn needs_headers(&self, latest: &Failure) -> Error {
        let missing = &self.left_out.headers;
        let help = match missing
            .iter()
            .find(|header| !headers::is_host_library(header))
        {
            Some(unknown) => include_advice(unknown),
            None if torch::owns(&missing[0]) => latest
                .macro_advice()
                .unwrap_or("activate a Python environment that has torch".into()),
            None => latest
                .macro_advice()
                .unwrap_or_else(|| include_advice(&missing[0])),
        };
        Error(format!(
            "it does not compile: `{}` cannot be found, and without that:\n{}\nhelp: {help}",
            missing.join("`, `"),
            latest.excerpt()
        ))
    }
}
