//! The check of one saved version of a file. It runs as a child process, which a newer save can end at once.

use crate::config::Config;
use crate::explain::Explained;
use crate::session::BuildOptions;
use crate::wire;
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};

/// The server's own options, parsed and as they were given.
pub struct Settings {
    pub build: BuildOptions,
    pub words: Vec<OsString>,
}

#[derive(Default)]
struct Progress {
    child: Option<Pid>,
    is_cancelled: bool,
}

pub struct Check {
    pub uri: String,
    pub path: PathBuf,
    settings: Arc<Settings>,
    progress: Mutex<Progress>,
    explained: OnceLock<Result<Explained, String>>,
    repaired: OnceLock<Option<Explained>>,
}

fn nearest_database(file: &Path) -> Option<PathBuf> {
    let places = file
        .ancestors()
        .skip(1)
        .flat_map(|folder| [folder.into(), folder.join("build")]);
    places
        .map(|folder: PathBuf| folder.join("compile_commands.json"))
        .find(|path| path.is_file())
}

impl Check {
    pub fn new(uri: &str, path: PathBuf, settings: Arc<Settings>) -> Check {
        Check {
            uri: uri.into(),
            path,
            settings,
            progress: Mutex::default(),
            explained: OnceLock::new(),
            repaired: OnceLock::new(),
        }
    }

    /// Waits for the result. The error is a message for the user.
    pub fn explained(&self) -> &Result<Explained, String> {
        self.explained.get_or_init(|| self.explain(&[]))
    }

    /// The same with verified repairs, which take several compilations more.
    pub fn repaired(&self) -> Option<&Explained> {
        self.explained()
            .as_ref()
            .ok()?
            .report
            .findings
            .iter()
            .find(|finding| finding.repair.is_some())?;
        self.repaired
            .get_or_init(|| self.explain(&["--repairs"]).ok())
            .as_ref()
    }

    pub fn cancel(&self) {
        let mut progress = super::lock(&self.progress);
        progress.is_cancelled = true;
        if let Some(child) = progress.child {
            let _ = kill_process(child, Signal::TERM);
        }
    }

    /// Nothing is done once it is cancelled, and it cannot be cancelled meanwhile.
    pub fn unless_cancelled(&self, action: impl FnOnce()) {
        let progress = super::lock(&self.progress);
        if !progress.is_cancelled {
            action();
        }
    }

    fn command(&self, more: &[&str]) -> std::io::Result<Command> {
        let build = &self.settings.build;
        let config = Config::find(&self.path).filter(|_| build.config.is_none());
        let configured = build
            .config
            .as_ref()
            .or(config.as_ref())
            .and_then(|path| Config::read(path).ok()?.database);
        let database = nearest_database(&self.path)
            .filter(|_| build.database.is_none() && configured.is_none());
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["explain", "--format=json", "--no-copies"])
            .args(more)
            .arg(&self.path);
        for (option, path) in [("--config", config), ("-p", database)] {
            command.args(
                path.iter()
                    .flat_map(|path| [option.as_ref(), path.as_os_str()]),
            );
        }
        command
            .args(&self.settings.words)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Ok(command)
    }

    fn explain(&self, more: &[&str]) -> Result<Explained, String> {
        let failed = |error| format!("the check cannot be run: {error}");
        let mut progress = super::lock(&self.progress);
        if progress.is_cancelled {
            return Err("a newer check replaces this one".into());
        }
        let child = self
            .command(more)
            .and_then(|mut command| command.spawn())
            .map_err(failed)?;
        progress.child = Some(Pid::from_child(&child));
        drop(progress);
        let output = child.wait_with_output().map_err(failed);
        super::lock(&self.progress).child = None;
        let output = output?;
        serde_json::from_slice(&output.stdout)
            .map(wire::Explained::into_core)
            .map_err(|_| {
                String::from_utf8_lossy(&output.stderr)
                    .trim()
                    .trim_start_matches("error: ")
                    .into()
            })
    }
}
