//! Finds the user's nvcc, or fetches NVIDIA's wheels once.

use crate::{Context, Error, Result, cache, interrupt};

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

const WHEELS: &str = "cuda-toolkit[nvcc,cccl,cudart,cublas,curand,nvtx,profiler]==13.0.3";
const FOLDER: &str = "cuda-13.0.3";
/// For a toolkit that came without them.
const HEADER_WHEELS: &str = "cuda-toolkit[nvtx,profiler]==13.0.3";
const HEADER_FOLDER: &str = "headers-13.0.3";
const HEADERS_IN_WHEELS: [&str; 4] = [
    "nvtx3/",
    "nvToolsExt",
    "cuda_profiler_api.h",
    "cudaProfiler.h",
];
const PROGRAM: &str = "nvidia/cu13/bin/nvcc";

#[derive(Debug, Clone)]
pub struct Nvcc {
    pub(crate) path: PathBuf,
    pub(crate) version: String,
    may_fetch: bool,
    more_headers: OnceLock<Option<PathBuf>>,
}

impl Nvcc {
    /// Tries the given path, `CUDA_HOME`, `PATH`, this program's Python environment, and the cache.
    ///  `announce` is told before a download starts.
    pub fn find(given: Option<&Path>, may_fetch: bool, announce: &dyn Fn(&str)) -> Result<Nvcc> {
        let home = std::env::var_os("CUDA_HOME").map(|home| Path::new(&home).join("bin/nvcc"));
        let path = match given {
            Some(given) => which::which(given).map_err(|_| {
                Error(format!(
                    "--nvcc {}: there is no such program",
                    given.display()
                ))
            })?,
            None => match home
                .filter(|path| path.is_file())
                .or_else(|| which::which("nvcc").ok())
                .or_else(installed_alongside)
            {
                Some(path) => path,
                None => fetched(&cache::root()?, may_fetch, announce)?,
            },
        };
        let version = String::from_utf8_lossy(
            &Command::new(&path)
                .arg("--version")
                .output()
                .about(&path)?
                .stdout,
        )
        .into();
        Ok(Nvcc {
            path: path.canonicalize().about(&path)?,
            version,
            may_fetch,
            more_headers: OnceLock::new(),
        })
    }

    /// Where to find a header of the toolkit's small wheels, which are fetched when one is first missed.
    pub(crate) fn more_headers(&self, header: &str) -> Vec<PathBuf> {
        if !HEADERS_IN_WHEELS
            .iter()
            .any(|start| header.starts_with(start))
        {
            return Vec::new();
        }
        let fetch = || {
            let folder = cache::root().ok()?.join(HEADER_FOLDER);
            let headers = folder.join("nvidia/cu13/include");
            if !headers.is_dir() && self.may_fetch {
                install(HEADER_WHEELS, &folder, &|| ()).ok()?;
            }
            Some(headers)
        };
        let own = self.headers();
        let fetched = match own.join(header).exists() || own.join("nvtx3").join(header).exists() {
            true => Some(own),
            false => self.more_headers.get_or_init(fetch).clone(),
        };
        // Since version 12.9, `nvToolsExt.h` is only in `nvtx3`.
        fetched
            .into_iter()
            .flat_map(|folder| [folder.join("nvtx3"), folder])
            .collect()
    }
}

/// The wheel's `cuda` extra puts nvcc among the packages of the environment that holds this program.
fn installed_alongside() -> Option<PathBuf> {
    let libraries = std::env::current_exe()
        .ok()?
        .ancestors()
        .nth(2)?
        .join("lib");
    let pythons = fs::read_dir(libraries).ok()?.flatten();
    pythons
        .map(|python| python.path().join("site-packages").join(PROGRAM))
        .find(|path| path.is_file())
}

fn fetched(root: &Path, may_fetch: bool, announce: &dyn Fn(&str)) -> Result<PathBuf> {
    let (folder, program) = (root.join(FOLDER), root.join(FOLDER).join(PROGRAM));
    if program.is_file() {
        return Ok(program);
    }
    if !may_fetch {
        return Err(Error(
            "no nvcc was found, and --no-fetch forbids fetching one: give --nvcc, set CUDA_HOME, or put nvcc on PATH"
                .into(),
        ));
    }
    let news = format!(
        "no nvcc was found: fetching {WHEELS} into {}, once",
        folder.display()
    );
    install(WHEELS, &folder, &|| announce(&news))?;
    Ok(program)
}

/// Does nothing if another process has made the folder meanwhile.
fn install(wheels: &str, folder: &Path, announce: &dyn Fn()) -> Result<()> {
    let python = which::which("python3").or_else(|_| which::which("python")).map_err(|_| {
        Error("no nvcc was found, and fetching one needs Python with pip: install Python 3, or the CUDA toolkit".into())
    })?;
    let root = &folder.with_file_name("");
    fs::create_dir_all(root).about(root)?;
    let lock = File::create(root.join("fetch.lock")).about(root)?;
    let was_there = folder.exists();
    lock.lock().about(root)?;
    if folder.exists() && !was_there {
        return Ok(());
    }
    announce();
    // Whatever a killed run left here is cleared, and the folder gets its real name only when it is whole.
    let staging = root.join("fetching");
    let _ = fs::remove_dir_all(&staging);
    let mut pip = Command::new(&python);
    pip.current_dir(root).args([
        "-m",
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        "--only-binary=:all:",
        "--retries=2",
        "--target",
    ]);
    let output = interrupt::output(pip.arg(&staging).arg(wheels), &staging).about(&python)?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error(format!(
            "pip could not fetch nvcc. Check that pip is installed and can reach its index, or install the CUDA toolkit and set CUDA_HOME. pip said: {}",
            said.trim().lines().last().unwrap_or_default()
        )));
    }
    let _ = fs::remove_dir_all(folder);
    fs::rename(&staging, folder).about(folder)
}
