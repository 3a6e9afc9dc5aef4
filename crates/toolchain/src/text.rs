//! Reading the files that a project names, which may be anything.

use std::io::{Error, Read, Result};
use std::path::Path;

/// Of a source file, a configuration or a database.
const MAX_BYTES: u64 = 256 << 20;

/// Refuses devices and pipes, which may never end, and what is too large to be a person's file.
pub fn read_regular(path: &Path) -> Result<Vec<u8>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(Error::other("it is not a regular file"));
    } else if metadata.len() > MAX_BYTES {
        return Err(Error::other("it is larger than 256 MiB"));
    }
    // Files under /proc claim to be empty.
    let mut bytes = Vec::new();
    std::fs::File::open(path)?
        .take(metadata.len())
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Names the encoding that Windows tools write by default, and that no compiler here reads.
pub fn refuse_utf16(bytes: &[u8]) -> Result<()> {
    match bytes {
        [0xff, 0xfe, ..]
        | [0xfe, 0xff, ..]
        | [1..=127, 0, 1..=127, 0, ..]
        | [0, 1..=127, 0, 1..=127, ..] => {
            Err(Error::other("it is encoded as UTF-16: save it as UTF-8"))
        }
        _ => Ok(()),
    }
}

/// Without its byte order mark. It may be a pipe, such as a shell's `<(...)`.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?
        .take(MAX_BYTES)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 == MAX_BYTES {
        return Err(Error::other("it is larger than 256 MiB"));
    }
    refuse_utf16(&bytes)?;
    Ok(String::from_utf8_lossy(&bytes)
        .trim_start_matches('\u{feff}')
        .into())
}
