//! A view of the file system in which some files have other contents, so that a patch can be compiled before it is applied.

use std::io;
use std::path::{Path, PathBuf};

/// Mirrors the directories above each replaced file under `root`, with links to everything else in them.
pub(crate) fn build(root: &Path, replaced: &[(PathBuf, Vec<u8>)]) -> io::Result<()> {
    for (path, contents) in replaced {
        std::fs::create_dir_all(inside(root, path).with_file_name(""))?;
        std::fs::write(inside(root, path), contents)?;
    }
    for directory in replaced
        .iter()
        .flat_map(|(path, _)| path.ancestors().skip(1))
    {
        for entry in std::fs::read_dir(directory).into_iter().flatten().flatten() {
            let link = inside(root, &entry.path());
            if link.symlink_metadata().is_err() {
                std::os::unix::fs::symlink(entry.path(), link)?;
            }
        }
    }
    Ok(())
}

pub(crate) fn inside(root: &Path, path: &Path) -> PathBuf {
    path.strip_prefix("/")
        .map_or(path.into(), |relative| root.join(relative))
}
