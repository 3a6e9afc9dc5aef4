//! Reads what a failed compilation said, and words it for the user.

use crate::Error;
use std::path::PathBuf;

const MAX_LINES: usize = 20;
const MAX_LINE_LENGTH: usize = 300;

/// A compilation that failed.
#[derive(Debug)]
pub(crate) struct Failure {
    pub said: String,
    /// What the preprocessor read, if it got through.
    pub files: Vec<PathBuf>,
}

impl Failure {
    /// The preprocessor stops at the first.
    pub fn missing_header(&self) -> Option<&str> {
        self.said.lines().find_map(|line| {
            let rest = line.split_once(": fatal error: ")?.1;
            rest.strip_suffix(": No such file or directory")
        })
    }

    /// For each error its place, then the places that instantiated the template which it is in.
    pub fn errors(&self) -> Vec<Vec<(PathBuf, u32)>> {
        let mut errors: Vec<Vec<(PathBuf, u32)>> = Vec::new();
        for line in self.said.lines() {
            if let Some(place) = error_place(line) {
                errors.push(vec![place]);
            } else if let Some(places) = errors.last_mut()
                && let Some((number, file)) = instantiation_place(line)
            {
                places.push((file.map_or(places[0].0.clone(), PathBuf::from), number));
            }
        }
        errors
    }

    /// The first of the compiler's lines.
    pub fn excerpt(&self) -> String {
        let lines = self
            .said
            .trim()
            .lines()
            .filter(|line| !line.contains("unit.cu\""));
        let shortened = lines
            .take(MAX_LINES)
            .map(|line| line.chars().take(MAX_LINE_LENGTH).collect());
        shortened
            .collect::<Vec<String>>()
            .join("\n")
            .trim_end()
            .into()
    }

    /// `source` is the text of the file that was compiled.
    pub fn worded(&self, source: &[u8]) -> Error {
        let help = self.advice(&String::from_utf8_lossy(source));
        let help = help
            .map(|advice| format!("\nhelp: {advice}"))
            .unwrap_or_default();
        Error(format!("it does not compile:\n{}{help}", self.excerpt()))
    }

    fn advice(&self, source: &str) -> Option<String> {
        if let Some(header) = self.missing_header() {
            return Some(include_advice(header));
        }
        if self.said.contains("Unsupported gpu architecture") {
            return Some("this nvcc cannot compile for that architecture. Version 12 has those before sm_75: name it with --nvcc".into());
        }
        let uses_threads = ["threadIdx", "__syncthreads", "__shared__"]
            .iter()
            .any(|word| source.contains(word));
        let has_function = ["__global__", "__device__"]
            .iter()
            .any(|word| source.contains(word));
        if uses_threads && !has_function {
            return Some("this looks like part of a kernel: put it inside `__global__ void kernel(PARAMETERS) { ... }`".into());
        }
        self.macro_advice().or_else(|| {
            let name = self.said.lines().find_map(undefined_name)?;
            let header = match name.trim_start_matches('_').trim_end_matches('2') {
                "half" => "cuda_fp16.h",
                "nv_bfloat16" => "cuda_bf16.h",
                name if name.contains("int") && name.ends_with("_t") => "cstdint",
                _ => "common.cuh",
            };
            Some(format!("declare `{name}`, or name the header that does after `--`, as in `-- -include {header}`"))
        })
    }

    /// For an undefined name that looks like a constant, and is not one of PyTorch's.
    pub fn macro_advice(&self) -> Option<String> {
        let is_constant = |name: &&str| {
            // Such as `MPI_Comm`.
            let is_type = name.contains('_') && name.contains(char::is_lowercase);
            let is_torchs = ["TORCH_", "AT_", "C10_"]
                .iter()
                .any(|start| name.starts_with(start));
            name.trim_start_matches('_').starts_with(char::is_uppercase) && !is_torchs && !is_type
        };
        let name = self
            .said
            .lines()
            .find_map(undefined_name)
            .filter(is_constant)?;
        Some(format!(
            "if your build defines `{name}` as a macro, give its value after `--`, as in `-- -D{name}=256`"
        ))
    }

    /// The first error's message, on one line.
    pub fn first_error(&self) -> String {
        let message = self
            .said
            .lines()
            .find_map(|line| Some(line.split_once("): error")?.1.split_once(": ")?.1));
        let message: String = message
            .unwrap_or_default()
            .chars()
            .take(MAX_LINE_LENGTH)
            .collect();
        match self.macro_advice() {
            Some(advice) => format!("{message}; {advice}"),
            None => message,
        }
    }
}

pub(crate) fn include_advice(header: &str) -> String {
    format!(
        "give the folder that holds `{header}` after `--`, as in `-- -Iinclude`, or your build's flags with `-p build`"
    )
}

/// From `FILE(LINE): error: ...`.
fn error_place(line: &str) -> Option<(PathBuf, u32)> {
    let (file, number) = line.split_once("): error")?.0.rsplit_once('(')?;
    Some((file.into(), number.parse().ok()?))
}

/// From `instantiation of "..." at line LINE of FILE`, which leaves out the error's own file.
fn instantiation_place(line: &str) -> Option<(u32, Option<&str>)> {
    let place = line
        .rsplit_once(" at line ")
        .filter(|_| line.contains("instantiation of"))?
        .1;
    match place.trim().split_once(" of ") {
        Some((number, file)) => Some((number.parse().ok()?, Some(file))),
        None => Some((place.trim().parse().ok()?, None)),
    }
}

fn undefined_name(line: &str) -> Option<&str> {
    line.split_once("error: identifier \"")?
        .1
        .strip_suffix("\" is undefined")
}
