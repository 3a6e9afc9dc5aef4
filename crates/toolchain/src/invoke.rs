//! Runs nvcc on one file.
//!
//! nvcc hands its arguments to a shell, so it never sees a project's text. It compiles a stub with a fixed name, and
//! the real file, the include paths and the defines reach the host preprocessor in a response file.

use crate::diagnostics::Failure;
use crate::{Context, Error, Nvcc, Request, Result, interrupt, overlay};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// Included ahead of the user's file.
pub(crate) const PRELUDE: &str = include_str!("prelude.h");

pub(crate) struct Output {
    pub ptx: String,
    /// All that the compiler read.
    pub files: Vec<PathBuf>,
}

impl Nvcc {
    /// Writes the stub and the response file, and starts nvcc's command line.
    pub(crate) fn prepare(&self, request: &Request) -> Result<(TempDir, Command)> {
        let is_architecture = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_digit())
                && name.chars().all(|letter| letter.is_ascii_alphanumeric())
        };
        if !request
            .architecture
            .strip_prefix("sm_")
            .is_some_and(is_architecture)
        {
            return Err(Error(format!(
                "`{}` is not an architecture such as sm_90",
                request.architecture
            )));
        }
        let scratch = tempfile::Builder::new()
            .prefix("syncwise")
            .tempdir()
            .about(&std::env::temp_dir())?;
        let (folder, mirror) = (scratch.path(), scratch.path().join("mirror"));
        overlay::build(&mirror, request.replaced).about(&mirror)?;
        let seen = |path: &str| {
            if request.replaced.is_empty() {
                path.into()
            } else {
                overlay::inside(&mirror, Path::new(path))
                    .to_string_lossy()
                    .into_owned()
            }
        };
        let mut response =
            String::from("-MD -MF unit.d -MT unit -include cuda_runtime.h -include ./prelude.h\n");
        let file = ("-include", request.path.to_string_lossy().into_owned());
        for (option, value) in request.flags.preprocessor.iter().chain([&file]) {
            let value = if matches!(*option, "-D" | "-U") {
                value.clone()
            } else {
                seen(value)
            };
            response += &quoted(option, &value);
        }
        fs::write(folder.join("unit.rsp"), response)
            .and_then(|()| fs::write(folder.join("unit.cu"), request.appendix))
            .and_then(|()| fs::write(folder.join("prelude.h"), PRELUDE))
            .about(folder)?;

        let mut nvcc = Command::new(&self.path);
        nvcc.current_dir(folder).env("TMPDIR", folder).args([
            "-lineinfo",
            "-w",
            "-Xcompiler",
            "@unit.rsp",
            "-arch",
            request.architecture,
        ]);
        nvcc.args(if request.optimised {
            &[][..]
        } else {
            &["-Xcicc", "-O0"]
        })
        .args(&request.flags.compiler);
        // ptxas would only read the finished PTX over. That takes a third of the time, and fails on a quote in a file's name.
        nvcc.args(["-Xptxas", "--version"]);
        Ok((scratch, nvcc))
    }

    /// The file as the device compiler reads it.
    pub(crate) fn preprocess(&self, request: &Request) -> Result<String> {
        let (scratch, mut nvcc) = self.prepare(request)?;
        let (folder, mirror) = (scratch.path(), scratch.path().join("mirror"));
        interrupt::output(nvcc.args(["-E", "unit.cu", "-o", "unit.ii"]), folder)
            .about(&self.path)?;
        let bytes = fs::read(folder.join("unit.ii")).about(&self.path)?;
        Ok(String::from_utf8_lossy(&bytes).replace(&*mirror.to_string_lossy(), ""))
    }

    /// The inner error is the source's fault.
    pub(crate) fn invoke(&self, request: &Request) -> Result<std::result::Result<Output, Failure>> {
        let (scratch, mut nvcc) = self.prepare(request)?;
        let (folder, mirror) = (scratch.path(), scratch.path().join("mirror"));
        let output = interrupt::output(nvcc.args(["-ptx", "unit.cu", "-o", "unit.ptx"]), folder)
            .about(&self.path)?;
        let unmirrored =
            |bytes: &[u8]| String::from_utf8_lossy(bytes).replace(&*mirror.to_string_lossy(), "");
        let read = |name: &str| fs::read(folder.join(name)).about(&folder.join(name));
        let files = read("unit.d").map(|rule| prerequisites(&unmirrored(&rule)));
        if output.status.success() {
            return Ok(Ok(Output {
                ptx: unmirrored(&read("unit.ptx")?),
                files: files?,
            }));
        } else if !has_host_compiler(request) {
            return Err(Error("nvcc needs a host C++ compiler, and there is no g++ on PATH: install one, such as Debian's `g++` package".into()));
        }
        let files = files.unwrap_or_default();
        for file in files.iter().filter(|file| !self.is_system(file)) {
            crate::refuse_utf16(&crate::read_regular(file).unwrap_or_default()).about(file)?;
        }
        Ok(Err(Failure {
            said: unmirrored(&[output.stdout, output.stderr].concat()),
            files,
        }))
    }
}

/// A line of a response file. The value is joined to its option, so that it cannot be read as an option or as another file.
pub(crate) fn quoted(option: &str, value: &str) -> String {
    let escaped = value.replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{option}{escaped}\"\n")
}

fn has_host_compiler(request: &Request) -> bool {
    request
        .flags
        .compiler
        .iter()
        .any(|word| word.contains("ccbin"))
        || std::env::var_os("NVCC_CCBIN").is_some()
        || which::which("g++").is_ok()
}

/// The files of a Make rule, as the preprocessor writes it.
pub(crate) fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let escaped = rule
        .replace("\\\n", " ")
        .replace("\\ ", "\0")
        .replace("\\#", "#")
        .replace("$$", "$");
    let mut files: Vec<PathBuf> = escaped
        .split_ascii_whitespace()
        .skip(1)
        .map(|word| word.replace('\0', " ").into())
        .collect();
    // The others are in the scratch folder.
    files.retain(|path| path.is_absolute());
    files.sort();
    files.dedup();
    files
}
