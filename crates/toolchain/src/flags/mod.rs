//! The compiler flags that change what a file means, read as nvcc or clang reads them.

mod lists;

use crate::{Context, Error, Result, read_text};
use std::path::Path;

const MAX_OPTIONS_FILE_DEPTH: u32 = 16;

/// Options without a value that nvcc may get as they are.
const SWITCHES: &str = "expt-relaxed-constexpr extended-lambda expt-extended-lambda use_fast_math \
    allow-unsupported-compiler ewp extensible-whole-program";

/// Options whose value is `true` or `false`.
const BOOLEANS: &str = "ftz prec-div prec-sqrt fmad";

/// Options whose value is the next word, and must not be taken for an option itself.
const IGNORED_WITH_VALUE: &str = "o output-file ccbin compiler-bindir Xptxas ptxas-options Xlinker \
    linker-options Xcudafe Xcicc Xnvlink nvlink-options Xfatbin Xclang Xarch_host MF MT MQ L l";

/// Options of the host compiler that define macros, which device code sees too.
const HOST_SWITCHES: &str =
    "funsigned-char fsigned-char fopenmp ffast-math fno-exceptions fno-rtti";

/// These define `__OPTIMIZE__`, or leave it undefined.
const OPTIMISATIONS: &str = "O O0 O1 O2 O3 Os Og Ofast";

/// How the host compiler's options for an instruction set start. They define macros such as `__AVX2__`.
const INSTRUCTION_SETS: [&str; 9] = [
    "march", "mcpu", "mavx", "msse", "mssse", "mfma", "mf16c", "mbmi", "mpopcnt",
];

/// Options whose value may follow with nothing in between.
const PREFIXES: [&str; 7] = [
    "-I",
    "-D",
    "-U",
    "-isystem",
    "-iquote",
    "-idirafter",
    "-imacros",
];

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Flags {
    /// Option and value. These reach the preprocessor through a response file, which no shell reads.
    pub(crate) preprocessor: Vec<(&'static str, String)>,
    /// Words that are safe in a shell.
    pub(crate) compiler: Vec<String>,
    /// Such as `90` or `90a`.
    architectures: Vec<String>,
}

/// Who reads a word.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Nvcc,
    /// nvcc, in an options file, where it takes quotes off once more.
    NvccFile,
    /// The compiler that nvcc passes `-Xcompiler` on to.
    Host,
    Clang,
}

/// Where a list of words comes from.
#[derive(Clone, Copy)]
struct Origin<'a> {
    directory: &'a Path,
    dialect: Dialect,
    /// The user's own flags go through even when unknown. A project's do not.
    is_trusted: bool,
    depth: u32,
}

/// The flags of one command, as they are read.
#[derive(Default)]
struct Reader {
    /// nvcc gives these to the preprocessor ahead of its own, wherever they stand.
    from_host: Vec<(&'static str, String)>,
    preprocessor: Vec<(&'static str, String)>,
    compiler: Vec<String>,
    /// The last `-arch`.
    architecture: Option<String>,
    /// Those of each `-gencode`.
    generated: Vec<String>,
    says_cuda: bool,
    is_debug: bool,
    optimises_debug: bool,
}

fn is_shell_safe(word: &str) -> bool {
    word.chars()
        .all(|letter| letter.is_ascii_alphanumeric() || "-_=+.,:/".contains(letter))
}

fn is_in(table: &str, name: &str) -> bool {
    table.split_whitespace().any(|known| known == name)
}

fn defines_host_macros(name: &str) -> bool {
    INSTRUCTION_SETS.iter().any(|start| name.starts_with(start))
}

/// A launcher such as `ccache` may come first, so all words ahead of the first option count.
fn is_clang(command: &[String]) -> bool {
    let mut programs = command.iter().take_while(|word| !word.starts_with('-'));
    let names_clang = programs.any(|word| {
        let name = word.rsplit('/').next().unwrap_or(word);
        name.starts_with("clang") && !name.ends_with(".cu")
    });
    let is_clangs =
        |word: &String| word.starts_with("--cuda-") || word.starts_with("--offload-arch");
    names_clang || command.iter().any(is_clangs)
}

/// The flags that a command gives nvcc by setting a variable ahead of it.
fn from_environment(command: &[String], setting: &str) -> Vec<String> {
    let values = command.iter().filter_map(|word| word.strip_prefix(setting));
    values.filter_map(shlex::split).flatten().collect()
}

/// An option's name without its dashes, and the value that is joined to it.
fn name_and_value(word: &str) -> (&str, Option<&str>) {
    for prefix in PREFIXES {
        if let Some(value) = word.strip_prefix(prefix).filter(|value| !value.is_empty()) {
            return (&prefix[1..], Some(value.trim_start_matches('=')));
        }
    }
    if let Some(value) = word.strip_prefix("-Wp,") {
        return ("Wp", Some(value));
    }
    if !word.starts_with('-') {
        return ("", None);
    }
    let bare = word.trim_start_matches('-');
    match bare.split_once('=') {
        Some((name, value)) => (name, Some(value)),
        None => (bare, None),
    }
}

/// The numbers of the architectures that a value names, such as `90a` for `compute_90a`.
fn architectures_in(value: &str) -> impl Iterator<Item = String> {
    let names = value.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    names.filter_map(|name| match name.split_once('_')? {
        ("sm" | "compute" | "lto", number) => Some(number.into()),
        _ => None,
    })
}

impl Flags {
    /// Takes only known flags from a build command, and never its compiler. Also says whether it has `-x cu`.
    pub(crate) fn of_command(words: &[String], directory: &Path) -> Result<(Flags, bool)> {
        let mut flags = Flags::default();
        let mut dialect = Dialect::Nvcc;
        if is_clang(words) {
            dialect = Dialect::Clang;
            // clang allows both without being asked.
            flags.compiler = vec![
                "--expt-relaxed-constexpr".into(),
                "--extended-lambda".into(),
            ];
        }
        let origin = Origin {
            directory,
            dialect,
            is_trusted: false,
            depth: 0,
        };
        let mut reader = Reader::after(&flags);
        reader.read(&from_environment(words, "NVCC_PREPEND_FLAGS="), origin)?;
        reader.read(words.get(1..).unwrap_or_default(), origin)?;
        reader.read(&from_environment(words, "NVCC_APPEND_FLAGS="), origin)?;
        let says_cuda = reader.says_cuda;
        flags.add(reader);
        Ok((flags, says_cuda))
    }

    /// Adds flags from the command line, or with `is_trusted` unset, from a project's configuration.
    pub fn extend(&mut self, words: &[String], directory: &Path, is_trusted: bool) -> Result<()> {
        let mut reader = Reader::after(self);
        reader.read(
            words,
            Origin {
                directory,
                dialect: Dialect::Nvcc,
                is_trusted,
                depth: 0,
            },
        )?;
        if is_trusted && (reader.architecture.is_some() || !reader.generated.is_empty()) {
            self.architectures.clear();
        }
        self.add(reader);
        Ok(())
    }

    fn add(&mut self, reader: Reader) {
        if reader.is_debug && !reader.optimises_debug {
            // `-G` itself would only make the PTX three times as large.
            self.preprocessor.push(("-D", "__CUDACC_DEBUG__".into()));
        }
        self.preprocessor.extend(reader.from_host);
        self.preprocessor.extend(reader.preprocessor);
        self.compiler = reader.compiler;
        self.architectures.extend(reader.generated);
        self.architectures.extend(reader.architecture);
    }

    /// The highest architecture named, such as `sm_90a`.
    pub fn architecture(&self) -> Option<String> {
        let height = |name: &&String| {
            let number = name.trim_end_matches(char::is_alphabetic);
            (number.parse::<u32>().unwrap_or(0), name.len())
        };
        let highest = self.architectures.iter().max_by_key(height)?;
        Some(format!("sm_{highest}"))
    }

    /// Each `-D`, as name and text.
    pub fn defines(&self) -> impl Iterator<Item = (&str, &str)> {
        self.preprocessor
            .iter()
            .filter(|(option, _)| *option == "-D")
            .map(|(_, text)| text.split_once('=').unwrap_or((text, "1")))
    }

    pub(crate) fn add_path(&mut self, option: &'static str, path: &Path) {
        self.preprocessor
            .push((option, path.to_string_lossy().into()));
    }

    /// The folders that are searched for headers.
    pub(crate) fn include_folders(&self) -> impl Iterator<Item = &Path> {
        self.preprocessor
            .iter()
            .filter(|(option, _)| ["-I", "-isystem", "-iquote", "-idirafter"].contains(option))
            .map(|(_, folder)| Path::new(folder))
    }
}

impl Reader {
    fn after(flags: &Flags) -> Reader {
        Reader {
            compiler: flags.compiler.clone(),
            ..Reader::default()
        }
    }

    fn read(&mut self, words: &[String], origin: Origin) -> Result<()> {
        let mut words = words.iter();
        while let Some(word) = words.next() {
            if let Some(file) = word.strip_prefix('@') {
                self.read_response_file(file, origin)?;
                continue;
            }
            let (name, joined) = name_and_value(word);
            let mut value = || joined.or_else(|| Some(words.next()?)).unwrap_or_default();
            let is_host = origin.dialect == Dialect::Host;
            match name {
                "I" | "include-path" | "include-directory" => self.paths("-I", value(), origin),
                "isystem" | "system-include" => self.paths("-isystem", value(), origin),
                "iquote" => self.paths("-iquote", value(), origin),
                "idirafter" => self.paths("-idirafter", value(), origin),
                "include" | "pre-include" => self.paths("-include", value(), origin),
                "imacros" => self.paths("-imacros", value(), origin),
                "D" | "define-macro" => self.macros("-D", value(), origin),
                "U" | "undefine-macro" => self.macros("-U", value(), origin),
                "std" => self.standard(value()),
                _ if is_in(HOST_SWITCHES, name) => {
                    self.compiler.push(format!("-Xcompiler=-{name}"))
                }
                _ if defines_host_macros(name) && is_shell_safe(word) => {
                    self.compiler.push(format!("-Xcompiler={word}"))
                }
                "O" | "optimize" if origin.is_nvcc() => self.optimise(value(), origin),
                _ if is_in(OPTIMISATIONS, name) => self.optimise(&name[1..], origin),
                "Wp" => {
                    let passed: Vec<String> = value().split(',').map(String::from).collect();
                    self.read_for_host(&passed, origin)?;
                }
                _ if is_host
                    && origin.is_trusted
                    && name.starts_with(['f', 'm'])
                    && is_shell_safe(word) =>
                {
                    self.compiler.push(format!("-Xcompiler={word}"));
                }
                _ if is_host => {}
                "Xcompiler" | "compiler-options" => {
                    let passed = lists::host_words(value(), origin.dialect == Dialect::NvccFile);
                    self.read_for_host(&passed, origin)?;
                }
                "options-file" | "optf" => {
                    for file in origin.items(value()) {
                        self.read_options_file(&file, origin)?;
                    }
                }
                "arch" | "gpu-architecture" => self.architecture = architectures_in(value()).next(),
                "gencode" | "generate-code" => {
                    // The source is compiled for `arch`. `code` only says what is made of that PTX.
                    let arch = value().split_once("arch=").unwrap_or_default().1;
                    self.generated.extend(architectures_in(arch).next());
                }
                "cuda-gpu-arch" | "offload-arch" => {
                    self.generated.extend(architectures_in(value()))
                }
                "code" | "gpu-code" => {
                    value();
                }
                "rdc" | "relocatable-device-code" => self.set("-rdc=", value()),
                "dc" | "device-c" | "fgpu-rdc" | "fcuda-rdc" => self.set("-rdc=", "true"),
                "dw" | "device-w" | "fno-gpu-rdc" => self.set("-rdc=", "false"),
                "x" | "language" => self.says_cuda = ["cu", "cuda"].contains(&value()),
                "xcu" | "xcuda" => self.says_cuda = true,
                "G" | "device-debug" => self.is_debug = true,
                "dopt" => self.optimises_debug = value() == "on",
                "default-stream" => {
                    let model = value();
                    if model == "per-thread" {
                        self.macros("-D", "CUDA_API_PER_THREAD_DEFAULT_STREAM=1", origin);
                    }
                }
                _ if is_in(BOOLEANS, name) => self.set(&format!("-{name}="), value()),
                _ if is_in(SWITCHES, name) && joined.is_none() => self.compiler.push(word.clone()),
                _ if origin.is_trusted && is_shell_safe(word) => self.compiler.push(word.clone()),
                _ if origin.is_trusted => {
                    return Err(Error(format!(
                        "the flag `{word}` has characters that nvcc would hand to a shell"
                    )));
                }
                _ if is_in(IGNORED_WITH_VALUE, name) => {
                    value();
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn read_for_host(&mut self, words: &[String], origin: Origin) -> Result<()> {
        self.read(
            words,
            Origin {
                dialect: Dialect::Host,
                ..origin
            },
        )
    }

    fn push(&mut self, option: &'static str, value: String, origin: Origin) {
        match origin.dialect {
            Dialect::Host => self.from_host.push((option, value)),
            _ => self.preprocessor.push((option, value)),
        }
    }

    fn macros(&mut self, option: &'static str, value: &str, origin: Origin) {
        for text in lists::rejoin_macros(origin.items(value)) {
            self.push(option, text, origin);
        }
    }

    fn paths(&mut self, option: &'static str, value: &str, origin: Origin) {
        let paths = match origin.directory.join(value).exists() {
            true => vec![value.to_string()],
            false => origin.items(value),
        };
        for path in paths {
            let path = path.trim_matches('"');
            let full = origin.directory.join(path);
            // A forced include may be meant to be found along the include path.
            let is_searched = ["-include", "-imacros"].contains(&option) && !full.exists();
            let value = if is_searched {
                path.into()
            } else {
                full.to_string_lossy().into_owned()
            };
            self.push(option, value, origin);
        }
    }

    /// The last value of a boolean option counts.
    fn set(&mut self, option: &str, value: &str) {
        if ["true", "false"].contains(&value) {
            self.compiler.retain(|word| !word.starts_with(option));
            self.compiler.push(format!("{option}{value}"));
        }
    }

    /// nvcc takes a digit, and leaves other levels to the host compiler.
    fn optimise(&mut self, level: &str, origin: Origin) {
        if origin.is_nvcc() && ["0", "1", "2", "3"].contains(&level) {
            self.compiler.retain(|word| !word.starts_with("-O"));
            self.compiler.push(format!("-O{level}"));
        } else if is_in(OPTIMISATIONS, &format!("O{level}")) {
            self.compiler.push(format!("-Xcompiler=-O{level}"));
        }
    }

    fn standard(&mut self, name: &str) {
        let year = match name.trim_start_matches("gnu++").trim_start_matches("c++") {
            "2a" | "2b" | "2c" | "20" | "23" | "26" => "20",
            "1z" => "17",
            year @ ("03" | "11" | "14" | "17") => year,
            _ => return,
        };
        self.compiler.retain(|word| !word.starts_with("-std="));
        self.compiler.push(format!("-std=c++{year}"));
    }

    fn read_options_file(&mut self, name: &str, origin: Origin) -> Result<()> {
        let words = lists::options_file_words(&origin.text_of(name)?);
        let inner = Origin {
            dialect: Dialect::NvccFile,
            depth: origin.depth + 1,
            ..origin
        };
        self.read(&words, inner)
    }

    /// `@FILE`, which has the quoting of a shell.
    fn read_response_file(&mut self, name: &str, origin: Origin) -> Result<()> {
        let words = shlex::split(&origin.text_of(name)?)
            .ok_or("a quote is not closed")
            .about(&origin.directory.join(name))?;
        self.read(
            &words,
            Origin {
                depth: origin.depth + 1,
                ..origin
            },
        )
    }
}

impl Origin<'_> {
    fn is_nvcc(&self) -> bool {
        matches!(self.dialect, Dialect::Nvcc | Dialect::NvccFile)
    }

    /// nvcc takes a list wherever other compilers take one value.
    fn items(&self, value: &str) -> Vec<String> {
        match self.dialect {
            Dialect::Nvcc => lists::split(value, false),
            Dialect::NvccFile => lists::split(value, true),
            Dialect::Host | Dialect::Clang => vec![value.into()],
        }
    }

    fn text_of(&self, options_file: &str) -> Result<String> {
        let path = self.directory.join(options_file);
        if self.depth >= MAX_OPTIONS_FILE_DEPTH {
            return Err("options files name each other without end").about(&path);
        }
        Ok(read_text(&path).about(&path)?.replace('\r', ""))
    }
}
