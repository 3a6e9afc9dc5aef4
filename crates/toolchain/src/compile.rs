//! Runs nvcc on one file.
//!
//! nvcc hands its arguments to a shell, so it never sees a project's text. It compiles a stub with a fixed name, and
//! the real file, the include paths and the defines reach the host preprocessor in a response file.

use crate::{Cache, Context, Error, Flags, Nvcc, Result, Roots, interrupt, overlay, torch};

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use tempfile::TempDir;

/// A file this fresh may change again without its time stamp moving.
const SETTLED_SECONDS: i64 = 2;
/// Included ahead of the user's file.
const PRELUDE: &str = include_str!("prelude.h");

pub struct Request<'a> {
    pub path: &'a Path,
    pub flags: &'a Flags,
    pub architecture: &'a str,
    /// Source to compile after the file, such as template instances.
    pub appendix: &'a str,
    /// Files to read as if they had these contents.
    pub replaced: &'a [(PathBuf, Vec<u8>)],
    /// Unoptimised code keeps one site for each barrier of the source.
    pub optimised: bool,
}

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
struct Dependency {
    path: PathBuf,
    hash: String,
    /// Size, inode and time of change, to save hashing it again.
    stamp: Option<[i64; 4]>,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Compiled {
    /// Names the request and the contents of all that the compiler read.
    pub key: String,
    dependencies: Vec<Dependency>,
    #[serde(skip)]
    ptx: Option<String>,
}

fn stamp(path: &Path) -> Option<[i64; 4]> {
    fs::metadata(path).ok().map(|meta| {
        [
            meta.size() as i64,
            meta.ino() as i64,
            meta.ctime(),
            meta.ctime_nsec(),
        ]
    })
}

fn hash(path: &Path) -> Option<String> {
    fs::read(path).ok().map(|bytes| Cache::key(&[&bytes]))
}

fn now() -> [i64; 2] {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    [elapsed.as_secs() as i64, elapsed.subsec_nanos().into()]
}

impl Compiled {
    /// Every file that the compiler read.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.dependencies
            .iter()
            .map(|dependency| dependency.path.as_path())
    }
}

impl Nvcc {
    fn home(&self) -> &Path {
        self.path.ancestors().nth(2).unwrap_or(&self.path)
    }

    /// The directory that holds the toolkit's own headers.
    pub fn headers(&self) -> PathBuf {
        self.home()
            .join("include")
            .canonicalize()
            .unwrap_or(self.home().join("include"))
    }

    pub fn roots(&self, source: &Path) -> Roots {
        Roots::new(source, Some(self.home()))
    }

    fn request_key(&self, request: &Request) -> String {
        let Request {
            path,
            flags,
            architecture,
            appendix,
            optimised,
            ..
        } = request;
        let environment = [
            "NVCC_APPEND_FLAGS",
            "NVCC_PREPEND_FLAGS",
            "NVCC_CCBIN",
            "CPATH",
            "CPLUS_INCLUDE_PATH",
        ]
        .map(std::env::var_os);
        let described = format!(
            "{:?}",
            (
                &self.version,
                path,
                flags,
                architecture,
                appendix,
                optimised,
                environment,
                PRELUDE
            )
        );
        Cache::key(&[self.roots(path).portable(&described).as_bytes()])
    }

    pub fn compile(&self, request: &Request, cache: &Cache) -> Result<Compiled> {
        let is_current = |dependency: &Dependency| {
            (dependency.stamp.is_some() && stamp(&dependency.path) == dependency.stamp)
                || hash(&dependency.path).as_ref() == Some(&dependency.hash)
        };
        let stored = cache
            .get(&self.request_key(request))
            .filter(|_| request.replaced.is_empty());
        match stored.and_then(|bytes| {
            serde_json::from_str::<Compiled>(&self.roots(request.path).local(&bytes)).ok()
        }) {
            Some(compiled) if compiled.dependencies.iter().all(is_current) => Ok(compiled),
            _ => self.compile_afresh(request, cache),
        }
    }

    /// The PTX is read only when asked for, since a cached result may make it needless.
    pub fn ptx(&self, request: &Request, compiled: &mut Compiled, cache: &Cache) -> Result<String> {
        match compiled
            .ptx
            .take()
            .or_else(|| Some(self.roots(request.path).local(&cache.get(&compiled.key)?)))
        {
            Some(ptx) => Ok(ptx),
            None => Ok(self.compile_afresh(request, cache)?.ptx.unwrap_or_default()),
        }
    }

    fn compile_afresh(&self, request: &Request, cache: &Cache) -> Result<Compiled> {
        let started = now();
        let (ptx, files) = match self.invoke(request, &[]) {
            Err(error) if torch::is_missed(&error.0) => match torch::include_paths() {
                [] => Err(Error(format!(
                    "{error}\nthe `python3` on PATH has no torch: activate the environment that has"
                ))),
                paths => self.invoke(request, paths),
            },
            other => other,
        }?;

        let stamps: Vec<_> = files.iter().map(|path| stamp(path)).collect();
        let is_untouched = stamps
            .iter()
            .all(|stamp| stamp.is_some_and(|[.., seconds, nanos]| [seconds, nanos] < started));
        let describe = |(path, stamp): (PathBuf, Option<[i64; 4]>)| Dependency {
            hash: hash(&path).unwrap_or_default(),
            stamp: stamp.filter(|stamp| stamp[2] + SETTLED_SECONDS < started[0]),
            path,
        };
        let dependencies: Vec<Dependency> = files.into_iter().zip(stamps).map(describe).collect();
        let (request_key, roots) = (self.request_key(request), self.roots(request.path));
        let hashes: String = dependencies
            .iter()
            .map(|dependency| dependency.hash.as_str())
            .collect();
        let stored = roots.portable(&ptx);
        let key = Cache::key(&[request_key.as_bytes(), hashes.as_bytes(), stored.as_bytes()]);
        let mut compiled = Compiled {
            key,
            dependencies,
            ptx: None,
        };
        if let Some(manifest) = serde_json::to_string(&compiled)
            .ok()
            .filter(|_| is_untouched && request.replaced.is_empty())
        {
            cache.put(&compiled.key, stored.as_bytes());
            cache.put(&request_key, roots.portable(&manifest).as_bytes());
        }
        compiled.ptx = Some(ptx);
        Ok(compiled)
    }

    /// Writes the stub and the response file, and starts nvcc's command line.
    pub(crate) fn prepare(
        &self,
        request: &Request,
        last_paths: &[PathBuf],
    ) -> Result<(TempDir, Command)> {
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
        let added = last_paths
            .iter()
            .map(|path| ("-idirafter", path.as_path()))
            .chain([("-include", request.path)]);
        let added: Vec<_> = added
            .map(|(option, path)| (option, path.to_string_lossy().into_owned()))
            .collect();
        for (option, value) in request.flags.preprocessor.iter().chain(&added) {
            let value = if matches!(*option, "-D" | "-U") {
                value.clone()
            } else {
                seen(value)
            };
            // Joined to its option, so that a value cannot be read as an option or as another response file.
            response += &format!(
                "\"{option}{}\"\n",
                value.replace('\\', "\\\\").replace('"', "\\\"")
            );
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
        nvcc.args(if last_paths.is_empty() {
            Vec::new()
        } else {
            torch::language_options(request.flags)
        });
        Ok((scratch, nvcc))
    }

    fn invoke(&self, request: &Request, last_paths: &[PathBuf]) -> Result<(String, Vec<PathBuf>)> {
        let (scratch, mut nvcc) = self.prepare(request, last_paths)?;
        let (folder, mirror) = (scratch.path(), scratch.path().join("mirror"));
        let output = interrupt::output(nvcc.args(["-ptx", "unit.cu", "-o", "unit.ptx"]), folder)
            .about(&self.path)?;

        let unmirrored =
            |bytes: &[u8]| String::from_utf8_lossy(bytes).replace(&*mirror.to_string_lossy(), "");
        if !output.status.success() {
            let has_host_compiler = request
                .flags
                .compiler
                .iter()
                .any(|word| word.contains("ccbin"))
                || std::env::var_os("NVCC_CCBIN").is_some()
                || which::which("g++").is_ok();
            let said = unmirrored(&[output.stdout, output.stderr].concat());
            let lines: Vec<String> = said
                .trim()
                .lines()
                .filter(|line| !line.contains("unit.cu\""))
                .take(20)
                .map(|line| line.chars().take(300).collect())
                .collect();
            return Err(Error(match has_host_compiler {
                true => format!("it does not compile:\n{}", lines.join("\n")),
                false => "nvcc needs a host C++ compiler, and there is no g++ on PATH: install one, such as Debian's `g++` package".into(),
            }));
        }
        let [ptx, rule] = ["unit.ptx", "unit.d"]
            .map(|name| fs::read(folder.join(name)).about(&folder.join(name)));
        let files = prerequisites(&unmirrored(&rule?))
            .into_iter()
            .filter(|path| path.is_absolute())
            .collect();
        Ok((unmirrored(&ptx?), files))
    }
}

/// The files of a Make rule, as the preprocessor writes it.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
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
    files.sort();
    files.dedup();
    files
}
