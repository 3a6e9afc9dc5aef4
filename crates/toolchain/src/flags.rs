//! The compiler flags that change what a file means.

use crate::{Context, Error, Result};
use std::path::Path;

const MAX_OPTIONS_FILE_DEPTH: u32 = 16;

/// Options without a value that nvcc may get as they are.
const LANGUAGE: &str = "expt-relaxed-constexpr extended-lambda expt-extended-lambda use_fast_math allow-unsupported-compiler \
    rdc=true relocatable-device-code=true ftz=true ftz=false prec-div=true prec-div=false prec-sqrt=true prec-sqrt=false fmad=true fmad=false";

/// Options whose value is the next word, and must not be taken for an option itself.
const IGNORED_WITH_VALUE: &str = "o ccbin compiler-bindir Xptxas Xlinker Xcudafe Xcicc Xnvlink Xfatbin Xclang MF MT MQ x L l code gpu-code output-file";

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Flags {
    /// Option and value. These reach the preprocessor through a response file, which no shell reads.
    pub(crate) preprocessor: Vec<(&'static str, String)>,
    /// Words that are safe in a shell.
    pub(crate) compiler: Vec<String>,
    /// Such as `90` or `90a`.
    architectures: Vec<String>,
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    directory: &'a Path,
    /// nvcc splits values at commas, and other compilers do not.
    splits_commas: bool,
    /// The user's own flags go through even when unknown. A project's do not.
    is_trusted: bool,
    depth: u32,
}

fn is_shell_safe(word: &str) -> bool {
    word.chars()
        .all(|letter| letter.is_ascii_alphanumeric() || "-_=+.,:/".contains(letter))
}

impl Flags {
    /// Takes only known flags from a build command, and never its compiler.
    pub(crate) fn of_command(words: &[String], directory: &Path) -> Result<Flags> {
        let mut flags = Flags::default();
        let splits_commas = words.iter().take(2).any(|word| word.contains("nvcc"));
        flags.read(
            words.get(1..).unwrap_or_default(),
            Reader {
                directory,
                splits_commas,
                is_trusted: false,
                depth: 0,
            },
        )?;
        Ok(flags)
    }

    /// Adds flags from the command line, or with `is_trusted` unset, from a project's configuration.
    pub fn extend(&mut self, words: &[String], directory: &Path, is_trusted: bool) -> Result<()> {
        self.read(
            words,
            Reader {
                directory,
                splits_commas: true,
                is_trusted,
                depth: 0,
            },
        )
    }

    /// The highest architecture named, such as `sm_90a`.
    pub fn architecture(&self) -> Option<String> {
        let number = |name: &&String| {
            (
                name.trim_end_matches(char::is_alphabetic)
                    .parse::<u32>()
                    .unwrap_or(0),
                name.len(),
            )
        };
        self.architectures
            .iter()
            .max_by_key(number)
            .map(|name| format!("sm_{name}"))
    }

    /// Each `-D`, as name and text.
    pub fn defines(&self) -> impl Iterator<Item = (&str, &str)> {
        self.preprocessor
            .iter()
            .filter(|(option, _)| *option == "-D")
            .map(|(_, text)| text.split_once('=').unwrap_or((text, "1")))
    }

    fn read(&mut self, words: &[String], reader: Reader) -> Result<()> {
        let mut words = words.iter();
        while let Some(word) = words.next() {
            if let Some(file) = word.strip_prefix('@') {
                self.read_file(file, reader)?;
                continue;
            }
            let bare = word.trim_start_matches('-');
            let (name, joined) = bare
                .split_once('=')
                .map_or((bare, None), |(name, value)| (name, Some(value)));
            let short = ["-I", "-D", "-U", "-isystem", "-iquote"]
                .into_iter()
                .find(|option| word.starts_with(option) && word.len() > option.len());
            let (name, joined) = short.map_or((name, joined), |option| {
                (
                    &option[1..],
                    Some(word[option.len()..].trim_start_matches('=')),
                )
            });
            let mut value = || {
                joined
                    .or_else(|| words.next().map(String::as_str))
                    .unwrap_or_default()
            };
            match if word.starts_with('-') { name } else { "" } {
                "I" | "include-path" => self.paths("-I", value(), reader),
                "isystem" | "system-include" => self.paths("-isystem", value(), reader),
                "iquote" => self.paths("-iquote", value(), reader),
                "include" | "pre-include" => self.paths("-include", value(), reader),
                "D" | "define-macro" => self
                    .preprocessor
                    .extend(split(value(), reader).into_iter().map(|text| ("-D", text))),
                "U" | "undefine-macro" => self
                    .preprocessor
                    .extend(split(value(), reader).into_iter().map(|text| ("-U", text))),
                "options-file" | "optf" => split(value(), reader)
                    .iter()
                    .try_for_each(|file| self.read_file(file, reader))?,
                "std" => self.standard(value()),
                "arch" | "gpu-architecture" | "gencode" | "generate-code" | "cuda-gpu-arch"
                | "offload-arch" => self.note_architectures(value(), reader),
                "Xcompiler" | "compiler-options" => {
                    let passed: Vec<String> = value().split([',', ' ']).map(String::from).collect();
                    self.read(
                        &passed,
                        Reader {
                            is_trusted: false,
                            ..reader
                        },
                    )?;
                }
                _ if word.starts_with('-')
                    && LANGUAGE.split_whitespace().any(|known| known == bare) =>
                {
                    self.compiler.push(word.clone())
                }
                "dc" | "fgpu-rdc" => self.compiler.push("-rdc=true".into()),
                _ if reader.is_trusted && is_shell_safe(word) => self.compiler.push(word.clone()),
                _ if reader.is_trusted => {
                    return Err(Error(format!(
                        "the flag `{word}` has characters that nvcc would hand to a shell"
                    )));
                }
                ignored
                    if IGNORED_WITH_VALUE
                        .split_whitespace()
                        .any(|known| known == ignored) =>
                {
                    value();
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn paths(&mut self, option: &'static str, value: &str, reader: Reader) {
        let exists = reader.directory.join(value).exists();
        for path in split(
            value,
            Reader {
                splits_commas: reader.splits_commas && !exists,
                ..reader
            },
        ) {
            let full = reader.directory.join(&path);
            // A forced include may be meant to be found along the include path.
            self.preprocessor.push((
                option,
                if option == "-include" && !full.exists() {
                    path
                } else {
                    full.to_string_lossy().into_owned()
                },
            ));
        }
    }

    fn standard(&mut self, name: &str) {
        let year = match name.trim_start_matches("gnu++").trim_start_matches("c++") {
            "2a" | "2b" | "20" | "23" => "20",
            year @ ("11" | "14" | "17") => year,
            _ => return,
        };
        self.compiler.retain(|word| !word.starts_with("-std="));
        self.compiler.push(format!("-std=c++{year}"));
    }

    fn note_architectures(&mut self, value: &str, reader: Reader) {
        let names = value.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let numbers: Vec<String> = names
            .filter_map(|name| name.strip_prefix("sm_").or(name.strip_prefix("compute_")))
            .map(String::from)
            .collect();
        if reader.is_trusted {
            self.architectures.clear();
        }
        self.architectures.extend(numbers);
    }

    fn read_file(&mut self, name: &str, reader: Reader) -> Result<()> {
        let path = reader.directory.join(name);
        if reader.depth >= MAX_OPTIONS_FILE_DEPTH {
            return Err("options files name each other without end").about(&path);
        }
        let bytes = std::fs::read(&path).about(&path)?;
        let text = String::from_utf8_lossy(&bytes).replace('\r', "");
        let words = shlex::split(text.trim_start_matches('\u{feff}'))
            .ok_or("a quote is not closed")
            .about(&path)?;
        self.read(
            &words,
            Reader {
                depth: reader.depth + 1,
                ..reader
            },
        )
    }
}

/// Splits a list at commas that are not escaped, quoted or bracketed.
fn split(value: &str, reader: Reader) -> Vec<String> {
    let (mut items, mut item, mut depth, mut is_quoted) = (Vec::new(), String::new(), 0, false);
    for letter in value.chars() {
        is_quoted ^= letter == '"';
        depth += i32::from("(<".contains(letter)) - i32::from(")>".contains(letter));
        if letter == ',' && reader.splits_commas && item.ends_with('\\') {
            item.pop();
        } else if letter == ',' && reader.splits_commas && depth == 0 && !is_quoted {
            items.push(std::mem::take(&mut item));
            continue;
        }
        item.push(letter);
    }
    items
        .into_iter()
        .chain([item])
        .filter(|item| !item.is_empty())
        .collect()
}
