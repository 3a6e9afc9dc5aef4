//! Puts patches on the disk.

use super::patch::{Patch, Reached};
use crate::paths::shown;
use crate::propose::real_path;
use crate::{Error, Result};
use std::fs;
use std::path::PathBuf;

/// Where the user has asked for changes.
struct Bounds {
    /// Those that were named, or that a named file is in.
    folders: Vec<PathBuf>,
    /// A database or a configuration lists the inputs, which may be anywhere.
    has_list: bool,
}

impl Bounds {
    fn of(given: &[PathBuf]) -> Bounds {
        let here = std::env::current_dir().unwrap_or_default();
        let has_list = given.is_empty()
            || given
                .iter()
                .any(|path| path.extension().is_some_and(|end| end == "json"));
        let folder = |path: &PathBuf| match here.join(path) {
            path if path.is_dir() => real_path(&path),
            path => real_path(path.parent().unwrap_or(&here)),
        };
        let mut folders: Vec<PathBuf> = given.iter().map(folder).collect();
        folders.extend(has_list.then(|| here.clone()));
        Bounds { folders, has_list }
    }

    fn is_left_by_link(&self, patch: &Patch) -> bool {
        let is_inside = self
            .folders
            .iter()
            .any(|folder| patch.path.starts_with(folder));
        match patch.reached {
            Reached::AsInput => !is_inside && !self.has_list,
            Reached::ThroughLink => !is_inside,
            Reached::AsHeader => false,
        }
    }
}

fn objection(patch: &Patch, bounds: &Bounds) -> Option<String> {
    let name = shown(&patch.path);
    if bounds.is_left_by_link(patch) {
        return Some(format!(
            "a link leads to {name}, which is outside the paths given"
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
    let bounds = Bounds::of(given);
    if let Some(why) = patches.iter().find_map(|patch| objection(patch, &bounds)) {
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

#[test]
fn a_file_is_reported_although_a_later_one_fails() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let patches = folders.each_ref().map(|folder| {
        let path = folder.path().join("k.cu");
        fs::write(&path, "old").unwrap();
        Patch {
            path,
            reached: Reached::AsInput,
            old: b"old".into(),
            new: b"new".into(),
        }
    });
    let mut written = Vec::new();
    let result = write(&patches, &[], |patch| {
        written.push(patch.path.clone());
        fs::remove_dir_all(&folders[1]).unwrap();
    });
    assert!(result.is_err_and(|error| error.0.contains("could not be written")));
    assert_eq!(written, [patches[0].path.clone()]);
    assert_eq!(fs::read(&patches[0].path).unwrap(), b"new");
}
