//! What all commands share: the options on compiling, the configuration, the compiler, and the cache.

use crate::config::Config;
use crate::paths::read_json;
use crate::{Error, Result};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use syncwise_toolchain::{Cache, Flags, Inputs, Nvcc};

/// Inlining recurses once for each nested call.
const STACK_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Compiling")]
pub struct BuildOptions {
    /// Architecture to compile for; may repeat [default: the database's highest, else sm_90]
    #[arg(long, value_name = "SM")]
    pub arch: Vec<String>,
    /// Take each file's flags from this compile_commands.json, or the one in this directory
    #[arg(short = 'p', value_name = "DATABASE")]
    pub database: Option<PathBuf>,
    /// Of a file's entries in the database, take only this one, counted from 1
    #[arg(long, value_name = "N")]
    pub entry: Option<std::num::NonZeroUsize>,
    /// Instantiate a kernel template, such as 'scan<float, 256>'; may repeat
    #[arg(long, value_name = "KERNEL")]
    pub instantiate: Vec<String>,
    /// Use the optimised build, which is far smaller for heavy template code but may copy or merge barriers
    #[arg(long)]
    pub optimised: bool,
    /// The configuration [default: the nearest syncwise.toml above each file, else above here]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The nvcc to use [default: from CUDA_HOME or PATH, else fetched once]
    #[arg(long, value_name = "PATH")]
    pub nvcc: Option<PathBuf>,
    /// Never download nvcc
    #[arg(long)]
    pub no_fetch: bool,
    /// Neither read nor write cached results
    #[arg(long)]
    pub no_cache: bool,
    /// Number of threads [default: one for each core]
    #[arg(short = 'j', long, value_name = "N")]
    pub jobs: Option<std::num::NonZeroUsize>,
    /// For the editor server: a JSON object of paths and the texts to read in their place
    #[arg(long, value_name = "FILE", hide = true)]
    pub unsaved: Option<PathBuf>,
    /// More flags for nvcc
    #[arg(last = true, value_name = "NVCC FLAGS")]
    pub flags: Vec<String>,
}

pub struct Session {
    pub options: BuildOptions,
    pub cache: Cache,
    /// The configuration that was named, or that the working directory falls under.
    pub project: Arc<Config>,
    pub inputs: Inputs,
    /// Files to read as if they had these contents.
    pub unsaved: Vec<(PathBuf, Vec<u8>)>,
    /// Other runs have the rest of the files.
    pub is_shard: bool,
    nvcc: OnceLock<Result<Nvcc>>,
}

impl Session {
    pub fn new(mut options: BuildOptions) -> Result<Session> {
        Flags::default().extend(&options.flags, Path::new(""), true)?;
        let unsaved: BTreeMap<PathBuf, String> = match &options.unsaved {
            Some(path) => read_json(path, "a list of unsaved files")?,
            None => BTreeMap::new(),
        };
        // The cache's keys name what is on the disk.
        let cache = if options.no_cache || !unsaved.is_empty() {
            Cache::default()
        } else {
            Cache::open()?
        };
        let found = options
            .config
            .clone()
            .or_else(|| Config::find(&std::env::current_dir().ok()?));
        let project = Arc::new(
            found
                .map(|path| Config::read(&path))
                .transpose()?
                .unwrap_or_default(),
        );
        options.database = options.database.or(project
            .database
            .as_ref()
            .map(|path| project.folder.join(path)));
        Ok(Session {
            inputs: Inputs::new(options.database.as_deref())?,
            cache,
            project,
            options,
            unsaved: unsaved
                .into_iter()
                .map(|(path, text)| (path, text.into()))
                .collect(),
            is_shard: false,
            nvcc: OnceLock::new(),
        })
    }

    pub fn threads(&self) -> usize {
        self.options
            .jobs
            .or(std::thread::available_parallelism().ok())
            .map_or(1, usize::from)
    }

    pub fn nvcc(&self) -> Result<&Nvcc> {
        let find = || {
            Nvcc::find(
                self.options.nvcc.as_deref(),
                !self.options.no_fetch,
                &|news| crate::terminal::say(&format!("syncwise: {news}")),
            )
        };
        self.nvcc.get_or_init(find).as_ref().map_err(Error::clone)
    }

    pub fn in_pool<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.threads())
            .stack_size(STACK_BYTES)
            .build();
        pool.map_err(|error| Error(format!("threads cannot be started: {error}")))?
            .install(|| guarded(work))
    }
}

/// A bug of ours costs only the piece of work that met it.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(Error(format!(
            "internal error: {}",
            message.unwrap_or_default()
        )))
    })
}
