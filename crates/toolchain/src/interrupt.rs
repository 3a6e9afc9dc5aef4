//! Child processes and file writes that a Ctrl-C cannot leave half done.

use rustix::process::{Pid, Signal, kill_process_group};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

const INTERRUPTED: i32 = 130;

/// Each running child, and the scratch folder that it works in.
static CHILDREN: Mutex<Vec<(Pid, PathBuf)>> = Mutex::new(Vec::new());
/// Held for reading by whoever is writing a file.
static WRITING: RwLock<()> = RwLock::new(());
static IS_HANDLED: AtomicBool = AtomicBool::new(false);

fn children() -> MutexGuard<'static, Vec<(Pid, PathBuf)>> {
    CHILDREN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on, an interrupt or a termination ends the compilers too.
pub fn clean_up_on_interrupt() {
    let handler = || {
        let (children, _no_more_writes) = (children(), WRITING.write());
        for (group, scratch) in children.iter() {
            let _ = kill_process_group(*group, Signal::KILL);
            let _ = std::fs::remove_dir_all(scratch);
        }
        std::process::exit(INTERRUPTED);
    };
    IS_HANDLED.fetch_or(ctrlc::set_handler(handler).is_ok(), Ordering::Relaxed);
}

pub(crate) fn output(command: &mut Command, scratch: &Path) -> io::Result<Output> {
    // Without our handler, the terminal's own signal must still reach it.
    if IS_HANDLED.load(Ordering::Relaxed) {
        command.process_group(0);
    }
    let mut known = children();
    let child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let pid = Pid::from_child(&child);
    known.push((pid, scratch.into()));
    drop(known);
    let output = child.wait_with_output();
    children().retain(|(other, _)| *other != pid);
    output
}

/// Replaces or creates a file in one step. An existing file keeps its owner and permissions, and a link its target.
pub fn write_whole(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let existing = path.metadata().ok();
    if existing.as_ref().is_some_and(|meta| !meta.is_file()) {
        return std::fs::write(path, parts.concat());
    }
    let _writing = WRITING.read();
    let mut file = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(path.with_file_name(""))?;
    parts.iter().try_for_each(|part| file.write_all(part))?;
    if let Some(meta) = existing {
        // A new file would leave other hard links behind, and only root may give it to another owner.
        if meta.nlink() > 1 || fchown(file.as_file(), Some(meta.uid()), Some(meta.gid())).is_err() {
            return std::fs::write(path, parts.concat());
        }
        file.as_file().set_permissions(meta.permissions())?;
    }
    file.persist(path)?;
    Ok(())
}
