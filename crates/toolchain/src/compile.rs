//! Compiles one file to PTX, through the cache.

use crate::cpp::{Template, templates_in};
use crate::invoke::PRELUDE;
use crate::lookups::Lookups;
use crate::{Cache, Flags, LeftOut, Nvcc, Result, Roots, torch};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// A file this fresh may change again without its time stamp moving.
const SETTLED_SECONDS: i64 = 2;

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
    /// See [`Lookups`].
    #[serde(default)]
    unread_candidates: Vec<PathBuf>,
    #[serde(default)]
    pub left_out: LeftOut,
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
    crate::read_regular(path)
        .ok()
        .map(|bytes| Cache::key(&[&bytes]))
}

pub(crate) fn now() -> [i64; 2] {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    [elapsed.as_secs() as i64, elapsed.subsec_nanos().into()]
}

impl Compiled {
    fn is_untouched_since(&self, time: [i64; 2]) -> bool {
        let candidates = self.unread_candidates.iter().map(PathBuf::as_path);
        let is_older = |[.., seconds, nanos]: [i64; 4]| [seconds, nanos] < time;
        self.files()
            .chain(candidates)
            .all(|path| stamp(path).is_some_and(is_older))
    }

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

    /// Whether a header is the toolkit's or the system's.
    pub(crate) fn is_system(&self, path: &Path) -> bool {
        let toolkit = ["bin", "include", "targets"].map(|folder| self.home().join(folder));
        let system = ["/usr/include", "/usr/lib"].map(PathBuf::from);
        toolkit
            .iter()
            .chain(&system)
            .any(|folder| path.starts_with(folder))
    }

    fn unread_candidates(&self, request: &Request, compiled: &Compiled) -> Vec<PathBuf> {
        let read: Vec<&Path> = compiled.files().collect();
        let mut folders: Vec<PathBuf> =
            request.flags.include_folders().map(PathBuf::from).collect();
        for list in ["CPATH", "CPLUS_INCLUDE_PATH"]
            .into_iter()
            .filter_map(std::env::var_os)
        {
            folders.extend(std::env::split_paths(&list));
        }
        let missing = &compiled.left_out.headers;
        let mut system_folders = vec![
            self.headers(),
            "/usr/include".into(),
            "/usr/local/include".into(),
        ];
        if missing.iter().any(|header| torch::owns(header)) {
            system_folders.extend_from_slice(torch::include_paths());
        }
        system_folders.extend(missing.iter().flat_map(|header| self.more_headers(header)));
        let own = read
            .iter()
            .copied()
            .filter(|path| !self.is_system(path))
            .collect();
        Lookups {
            read: &read,
            own,
            folders,
            system_folders,
            missing,
        }
        .unread_candidates()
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
        match self.stored(request, cache) {
            Some(compiled) => Ok(compiled),
            None => self.compile_afresh(request, cache),
        }
    }

    /// The cache's entry, if a compilation would read the same today.
    pub fn stored(&self, request: &Request, cache: &Cache) -> Option<Compiled> {
        let bytes = cache
            .get(&self.request_key(request))
            .filter(|_| request.replaced.is_empty())?;
        let compiled: Compiled =
            serde_json::from_str(&self.roots(request.path).local(&bytes)).ok()?;
        let is_current = |dependency: &Dependency| {
            (dependency.stamp.is_some() && stamp(&dependency.path) == dependency.stamp)
                || hash(&dependency.path).as_ref() == Some(&dependency.hash)
        };
        let as_set = |paths: &[PathBuf]| {
            paths
                .iter()
                .cloned()
                .collect::<std::collections::BTreeSet<_>>()
        };
        let is_valid = compiled.dependencies.iter().all(is_current)
            && as_set(&self.unread_candidates(request, &compiled))
                == as_set(&compiled.unread_candidates);
        is_valid.then_some(compiled)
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

    /// The kernel templates of the user's files, with macros expanded.
    pub fn templates(&self, request: &Request, compiled: &Compiled) -> Result<Vec<Template>> {
        let preprocess = |request: &Request| self.preprocess(request);
        let text = compiled.left_out.apply(request, preprocess)?;
        Ok(templates_in(&text, |path| {
            path.is_absolute() && !self.is_system(path)
        }))
    }

    fn compile_afresh(&self, request: &Request, cache: &Cache) -> Result<Compiled> {
        let started = now();
        let (output, left_out) = match self.invoke(request)? {
            Ok(output) => (output, LeftOut::default()),
            Err(failure) => self.compile_device_code(request, failure)?,
        };
        let stored = self.roots(request.path).portable(&output.ptx);
        let made = (output.files, left_out);
        Ok(Compiled {
            ptx: Some(output.ptx),
            ..self.remember(request, started, made, stored.as_bytes(), cache)
        })
    }

    /// Caches what a compiler made of these files, unless one of them has changed since it started.
    pub(crate) fn remember(
        &self,
        request: &Request,
        started: [i64; 2],
        (files, left_out): (Vec<PathBuf>, LeftOut),
        stored: &[u8],
        cache: &Cache,
    ) -> Compiled {
        let describe = |path: PathBuf| Dependency {
            stamp: stamp(&path).filter(|stamp| stamp[2] + SETTLED_SECONDS < started[0]),
            hash: hash(&path).unwrap_or_default(),
            path,
        };
        let dependencies: Vec<Dependency> = files.into_iter().map(describe).collect();
        let (request_key, roots) = (self.request_key(request), self.roots(request.path));
        let hashes: String = dependencies
            .iter()
            .map(|dependency| dependency.hash.as_str())
            .collect();
        let mut compiled = Compiled {
            key: Cache::key(&[request_key.as_bytes(), hashes.as_bytes(), stored]),
            dependencies,
            unread_candidates: Vec::new(),
            left_out,
            ptx: None,
        };
        if request.replaced.is_empty() {
            compiled.unread_candidates = self.unread_candidates(request, &compiled);
            let manifest = serde_json::to_string(&compiled).unwrap_or_default();
            if compiled.is_untouched_since(started) {
                cache.put(&compiled.key, stored);
                cache.put(&request_key, roots.portable(&manifest).as_bytes());
            }
        }
        compiled
    }
}
