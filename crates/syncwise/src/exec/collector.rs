//! Gathers what the runtime reports, from all threads of all processes.

use super::ExecOptions;
use super::host_lines::HostLines;
use crate::findings::{Finding, Location, Report, Skipped};
use crate::locate::Locator;
use crate::names::{bare, demangle, matches};
use crate::session::{BuildOptions, Session};
use crate::terminal::say;
use crate::words::counted;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};
use syncwise_runtime::{Conflict, Faulty, HostFrame, Listener};

/// The program shares the terminal, so progress is a whole line now and then, and no bar.
const FIRST_PROGRESS: Duration = Duration::from_secs(15);
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

pub struct Collector {
    /// Without a cache: the server keeps it for ever, and a cache trims itself only when it is dropped.
    pub session: Session,
    pub options: ExecOptions,
    pub scratch: PathBuf,
    pub locator: Locator,
    pub host_lines: HostLines,
    /// Counts the launches that had something to report.
    pub incidents: AtomicU64,
    report: Mutex<Report>,
    /// How many launches there have been, and the symbol of the last.
    launches: Mutex<(u64, String)>,
    /// For each `--kernel`.
    has_matched: Vec<AtomicBool>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Collector {
    pub fn new(
        session: &Session,
        options: ExecOptions,
        scratch: &Path,
    ) -> crate::Result<Collector> {
        let given = Path::new(&options.command[0]);
        let is_source = given.extension().is_some_and(|extension| extension == "cu");
        let mut unit = given.as_os_str().to_owned();
        unit.push("(ptx)");
        let locator = Locator {
            unit: unit.into(),
            headers: is_source
                .then(|| session.nvcc().ok().map(|nvcc| nvcc.headers()))
                .flatten(),
        };
        Ok(Collector {
            has_matched: options
                .kernel
                .iter()
                .map(|_| AtomicBool::new(false))
                .collect(),
            host_lines: HostLines::new(locator.clone()),
            session: Session::new(BuildOptions {
                no_cache: true,
                ..session.options.clone()
            })?,
            options,
            scratch: scratch.into(),
            locator,
            incidents: AtomicU64::new(0),
            report: Mutex::default(),
            launches: Mutex::default(),
        })
    }

    pub fn with_progress<T>(&self, work: impl FnOnce() -> T) -> T {
        let (running, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let (started, mut pause) = (Instant::now(), FIRST_PROGRESS);
                while ended.recv_timeout(pause) == Err(mpsc::RecvTimeoutError::Timeout) {
                    self.show_progress(started.elapsed());
                    pause = LONGEST_SILENCE.min(2 * pause);
                }
            });
            let result = work();
            drop(running);
            result
        })
    }

    fn show_progress(&self, elapsed: Duration) {
        let (launches, last) = lock(&self.launches).clone();
        if launches > 0 {
            let (seconds, findings) = (
                elapsed.as_secs(),
                counted(lock(&self.report).findings.len(), "finding"),
            );
            say(&format!(
                "syncwise: {seconds} s, {findings}, launch {launches}: `{}`",
                bare(&demangle(&last))
            ));
        }
    }

    pub fn add(&self, mut finding: Finding) {
        crate::adopt::mark(&mut finding);
        let mut report = lock(&self.report);
        match finding.set_aside {
            Some(_) => report.set_aside.push(finding),
            None => report.findings.push(finding),
        }
    }

    /// Said at once, since the output of a test runner goes on.
    pub fn stop(&self, place: Option<&Location>, reason: &str) {
        let program = self.options.command[0].to_string_lossy();
        let skipped = Skipped {
            file: place.map_or(program.to_string(), |place| place.file.clone()),
            reason: reason.into(),
        };
        let mut report = lock(&self.report);
        if !report.skipped.contains(&skipped) {
            say(&format!(
                "error: {}: {reason}",
                place.map_or(program.to_string(), Location::to_string)
            ));
            report.skipped.push(skipped);
        }
    }

    pub fn unmatched_pattern(&self) -> Option<&str> {
        let mut patterns = self.options.kernel.iter().zip(&self.has_matched);
        patterns
            .find(|(_, has_matched)| !has_matched.load(Relaxed))
            .map(|(pattern, _)| pattern.as_str())
    }

    /// The report so far, and the number of launches.
    pub fn finish(&self) -> (Report, u64) {
        (
            std::mem::take(&mut lock(&self.report)),
            lock(&self.launches).0,
        )
    }
}

impl Listener for Collector {
    fn checks(&self, symbol: &str) -> bool {
        let mut is_wanted = self.options.kernel.is_empty() && !self.options.no_check;
        for (pattern, has_matched) in self.options.kernel.iter().zip(&self.has_matched) {
            if matches(pattern, symbol, &demangle(symbol)) {
                has_matched.store(true, Relaxed);
                is_wanted = true;
            }
        }
        is_wanted
    }

    fn launching(&self, symbol: &str) {
        let (count, last) = &mut *lock(&self.launches);
        *count += 1;
        symbol.clone_into(last);
    }

    fn faulty(&self, launch: &Faulty) {
        if let Err(error) = self.describe_launch(launch) {
            self.stop(None, &error.0);
        }
    }

    fn conflict(&self, conflict: &Conflict) {
        self.add(self.describe_conflict(conflict));
    }

    fn stopped(&self, reason: &str, frames: &[HostFrame]) {
        self.stop(self.host_lines.place(frames, "").as_ref(), reason);
    }
}
