//! What all commands share: the options on compiling, the compiler, and the cache.

use crate::locate::shown;
use crate::{Error, Result};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use syncwise_toolchain::{Cache, Flags, Inputs, Nvcc};

pub const DEFAULT_ARCHITECTURE: &str = "sm_90";

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Compiling")]
pub struct BuildOptions {
    /// Architecture to compile for; may repeat [default: the database's highest, else sm_90]
    #[arg(long, value_name = "SM")]
    pub arch: Vec<String>,
    /// Take each file's flags from this compile_commands.json, or the one in this directory
    #[arg(short = 'p', value_name = "DATABASE")]
    pub database: Option<PathBuf>,
    /// Instantiate a kernel template, such as 'scan<float, 256>'; may repeat
    #[arg(long, value_name = "KERNEL")]
    pub instantiate: Vec<String>,
    /// Use the optimised build, which is far smaller for heavy template code but may copy or merge barriers
    #[arg(long)]
    pub optimised: bool,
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
    /// More flags for nvcc
    #[arg(last = true, value_name = "NVCC FLAGS")]
    pub flags: Vec<String>,
}

/// One file, to be read as PTX or compiled for one architecture.
#[derive(Debug, Clone)]
pub struct Job {
    pub path: PathBuf,
    pub is_ptx: bool,
    pub flags: Result<Flags>,
    pub architecture: String,
    database: Option<PathBuf>,
}

pub struct Session {
    pub options: BuildOptions,
    pub cache: Cache,
    inputs: Inputs,
    nvcc: OnceLock<Result<Nvcc>>,
}

/// A path that cannot be taken for an option.
fn as_argument(path: &Path) -> String {
    let text = shown(&std::path::absolute(path).unwrap_or(path.into()));
    if text.starts_with('-') || text.is_empty() { format!("./{text}") } else { text }
}

impl Session {
    pub fn new(options: BuildOptions) -> Result<Session> {
        Flags::default().extend(&options.flags, Path::new(""), true)?;
        let cache = if options.no_cache { Cache::default() } else { Cache::open() };
        Ok(Session { inputs: Inputs::new(options.database.as_deref())?, cache, options, nvcc: OnceLock::new() })
    }

    pub fn threads(&self) -> usize {
        self.options.jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from)
    }

    pub fn nvcc(&self) -> Result<&Nvcc> {
        let find =
            || Nvcc::find(self.options.nvcc.as_deref(), !self.options.no_fetch, &|news| eprintln!("syncwise: {news}"));
        self.nvcc.get_or_init(find).as_ref().map_err(Error::clone)
    }

    pub fn jobs(&self, paths: &[PathBuf]) -> Vec<Job> {
        let (here, mut jobs) = (std::env::current_dir().unwrap_or_default(), Vec::<Job>::new());
        for given in paths {
            let database = Some(given)
                .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
                .or(self.options.database.as_ref());
            for unit in self.inputs.expand(given) {
                let is_ptx = unit.is_ptx();
                let flags =
                    unit.flags.and_then(|mut flags| flags.extend(&self.options.flags, &here, true).map(|()| flags));
                let own = flags.as_ref().ok().and_then(Flags::architecture).unwrap_or(DEFAULT_ARCHITECTURE.into());
                let named = self
                    .options
                    .arch
                    .iter()
                    .filter(|_| !is_ptx)
                    .map(|name| format!("sm_{}", name.trim_start_matches("sm_").trim_start_matches("compute_")));
                for architecture in
                    Some(named.collect::<Vec<_>>()).filter(|named| !named.is_empty()).unwrap_or(vec![own])
                {
                    let is_repeat = |job: &Job| {
                        job.path == unit.path
                            && job.architecture == architecture
                            && job.flags.as_ref().ok() == flags.as_ref().ok()
                    };
                    if !jobs.iter().any(is_repeat) {
                        jobs.push(Job {
                            path: unit.path.clone(),
                            is_ptx,
                            flags: flags.clone(),
                            architecture,
                            database: database.cloned(),
                        });
                    }
                }
            }
        }
        jobs
    }

    /// The one job of a command that takes a single file.
    pub fn job(&self, path: &Path) -> Result<Job> {
        let mut jobs = self.jobs(&[path.into()]);
        if jobs.len() == 1 {
            Ok(jobs.remove(0))
        } else {
            Err(Error(format!("{}: this command takes one file and one architecture", path.display())))
        }
    }

    /// The words that make another command compile the job the same way: those that start it, and those that end it.
    pub fn replay_words(&self, job: &Job) -> [Vec<String>; 2] {
        let options = &self.options;
        let mut end: Vec<String> = Vec::new();
        let mut option = |name: &str, value: Option<String>| {
            end.extend(value.into_iter().flat_map(|value| [name.to_string(), value]))
        };
        if !job.is_ptx {
            option("--arch", (!options.arch.is_empty()).then(|| job.architecture.clone()));
            option("-p", job.database.as_deref().map(as_argument));
            option("--nvcc", options.nvcc.as_ref().map(|path| path.to_string_lossy().into_owned()));
            options.instantiate.iter().for_each(|instance| option("--instantiate", Some(instance.clone())));
            end.extend(options.optimised.then(|| "--optimised".to_string()));
            end.extend((!options.flags.is_empty()).then(|| "--".to_string()).into_iter().chain(options.flags.clone()));
        }
        [vec![as_argument(&job.path)], end]
    }
}
