//! The check of one version of a file. It runs as a child process, which a newer save can end at once.

use super::documents::{Documents, spelled_path};
use crate::config::Config;
use crate::explain::Explained;
use crate::session::BuildOptions;
use crate::wire;
use rustix::process::{Pid, Signal, kill_process};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;
use tempfile::NamedTempFile;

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
    pub path: PathBuf,
    /// What the editor had open when the check was asked for.
    pub documents: Documents,
    started: SystemTime,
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
    pub fn new(path: PathBuf, documents: Documents, settings: Arc<Settings>) -> Check {
        Check {
            path,
            documents,
            started: SystemTime::now(),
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
        let findings = &self.explained().as_ref().ok()?.report.findings;
        findings.iter().find(|finding| finding.repair.is_some())?;
        self.repaired
            .get_or_init(|| self.explain(&["--repairs"]).ok())
            .as_ref()
    }

    /// Whether a file, as the editor has it now or would open it, is still what was checked.
    pub fn is_current(&self, path: &Path, now: &Documents) -> bool {
        let modified = path.metadata().and_then(|meta| meta.modified());
        let is_untouched = modified.is_ok_and(|time| time <= self.started);
        match (self.documents.get(path), now.get(path)) {
            (Some(checked), Some(open)) => checked.text == open.text,
            (Some(checked), None) => checked.is_on_disk(path),
            (None, Some(open)) => is_untouched && open.is_on_disk(path),
            (None, None) => is_untouched,
        }
    }

    /// A file that gives the child the texts which are not the disk's, if there are any.
    fn unsaved_texts(&self) -> std::io::Result<Option<NamedTempFile>> {
        let mut texts = BTreeMap::new();
        for (path, document) in self
            .documents
            .iter()
            .filter(|(path, document)| !document.is_on_disk(path))
        {
            for name in [Some(path.clone()), spelled_path(&document.uri)]
                .into_iter()
                .flatten()
            {
                texts.insert(name, &*document.text);
            }
        }
        if texts.is_empty() {
            return Ok(None);
        }
        let file = NamedTempFile::new()?;
        std::fs::write(&file, serde_json::to_vec(&texts)?)?;
        Ok(Some(file))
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

    fn command(&self, more: &[&str], unsaved: Option<&Path>) -> std::io::Result<Command> {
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
        for (option, path) in [
            ("--config", config.as_deref()),
            ("-p", database.as_deref()),
            ("--unsaved", unsaved),
        ] {
            if let Some(path) = path {
                command.arg(option).arg(path);
            }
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
        let unsaved = self.unsaved_texts().map_err(failed)?;
        let mut progress = super::lock(&self.progress);
        if progress.is_cancelled {
            return Err("a newer check replaces this one".into());
        }
        let child = self
            .command(more, unsaved.as_ref().map(NamedTempFile::path))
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
