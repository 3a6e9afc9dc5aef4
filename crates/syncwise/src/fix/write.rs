//! Puts patches on the disk.

use super::patch::Patch;
use crate::paths::shown;
use crate::propose::real_path;
use crate::{Error, Result};
use std::fs;
use std::path::PathBuf;

/// The folders that the user has named, or named a file in. With no path, the working directory.
fn folders(given: &[PathBuf]) -> Vec<PathBuf> {
    let here = std::env::current_dir().unwrap_or_default();
    let folder = |path: &PathBuf| match here.join(path) {
        path if path.is_dir() => real_path(&path),
        path if path
            .extension()
            .is_some_and(|extension| extension == "json") =>
        {
            syncwise_toolchain::project_root(&real_path(&path)).to_path_buf()
        }
        path => real_path(path.parent().unwrap_or(&here)),
    };
    if given.is_empty() {
        vec![here.clone()]
    } else {
        given.iter().map(folder).collect()
    }
}

fn objection(patch: &Patch, folders: &[PathBuf]) -> Option<String> {
    let name = shown(&patch.path);
    if let Some(link) = &patch.link
        && !folders.iter().any(|folder| patch.path.starts_with(folder))
    {
        return Some(format!(
            "{} is a link to {name}, which is outside the paths given",
            shown(link)
        ));
    }
    if fs::read(&patch.path).ok().as_ref() != Some(&patch.old) {
        return Some(format!("{name} changed meanwhile"));
    }
    // Replacing a file needs only its folder to be writable, so the file's own permissions must be asked.
    let is_marked = fs::metadata(&patch.path).is_ok_and(|meta| meta.permissions().readonly());
    let is_denied = fs::File::options().append(true).open(&patch.path).is_err();
    (is_marked || is_denied).then(|| format!("{name} is read-only"))
}

/// A repair may span files, so nothing is written if any of them is seen to be unfit. `wrote` hears of each file as it is done.
pub fn write(patches: &[Patch], given: &[PathBuf], mut wrote: impl FnMut(&Patch)) -> Result<()> {
    let folders = folders(given);
    if let Some(why) = patches.iter().find_map(|patch| objection(patch, &folders)) {
        return Err(Error(format!(
            "{why}, so nothing was written; without --write the diff is printed"
        )));
    }
    for patch in patches {
        let failed = |error| {
            Error(format!(
                "{} could not be written: {error}",
                shown(&patch.path)
            ))
        };
        syncwise_toolchain::write_whole(&patch.path, &[&patch.new]).map_err(failed)?;
        wrote(patch);
    }
    Ok(())
}
