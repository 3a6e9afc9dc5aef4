//! Paths as they are shown, and the text of the files that they name.

use crate::{Error, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use std::path::{Component, Path, PathBuf};

/// Removes `.` and `..` without touching the disk.
pub fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        if part != Component::ParentDir || tidy.file_name().is_none() || !tidy.pop() {
            tidy.push(part);
        }
        tidy
    })
}

/// Relative to the working directory, if it lies below that.
pub fn shown(path: &Path) -> String {
    let (path, here) = (tidy(path), std::env::current_dir().unwrap_or_default());
    path.strip_prefix(here)
        .unwrap_or(&path)
        .to_string_lossy()
        .into_owned()
}

/// A `file:` URI, or a relative reference.
pub fn uri(path: &Path) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'.')
        .remove(b'-')
        .remove(b'_')
        .remove(b'~');
    format!(
        "{}{}",
        if path.is_absolute() { "file://" } else { "" },
        percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED)
    )
}

/// `what` says what the file should be, for the error.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path, what: &str) -> Result<T> {
    let text = syncwise_toolchain::read_text(path)
        .map_err(|error| Error(format!("{}: {error}", path.display())))?;
    serde_json::from_str(&text)
        .map_err(|error| Error(format!("{}: it is not {what}: {error}", path.display())))
}
