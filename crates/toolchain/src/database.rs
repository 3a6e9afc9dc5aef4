//! Reads `compile_commands.json`.

use crate::{Context, Flags, Result, Unit};
use std::path::{Path, PathBuf};

#[derive(serde::Deserialize)]
struct Entry {
    directory: PathBuf,
    file: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

/// The CUDA entries of a database, or of the one in a directory. An entry's flags may fail alone.
pub(crate) fn read(path: &Path) -> Result<Vec<Unit>> {
    let path = if path.is_dir() {
        path.join("compile_commands.json")
    } else {
        path.into()
    };
    let bytes = std::fs::read(&path).about(&path)?;
    let entries: Vec<Entry> =
        serde_json::from_str(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'))
            .map_err(|error| format!("not a compilation database: {error}"))
            .about(&path)?;
    let base = std::path::absolute(&path).about(&path)?;
    let unit = |entry: Entry| {
        let directory = base.with_file_name("").join(&entry.directory);
        let words = entry.arguments.or_else(|| shlex::split(&entry.command?));
        let says_cuda = |words: &Vec<String>| {
            words.windows(2).any(|pair| {
                matches!(
                    [&*pair[0], &*pair[1]],
                    ["-x", "cu" | "cuda"] | [_, "-xcuda" | "-x=cu"]
                )
            })
        };
        let is_cuda = entry
            .file
            .extension()
            .is_some_and(|extension| extension == "cu")
            || words.as_ref().is_some_and(says_cuda);
        let file = directory.join(entry.file);
        let flags = words
            .ok_or("its entry has no command that can be read")
            .about(&file)
            .and_then(|words| Flags::of_command(&words, &directory));
        is_cuda.then(|| Unit {
            path: file.canonicalize().unwrap_or(file),
            flags,
            is_listed: true,
        })
    };
    Ok(entries.into_iter().filter_map(unit).collect())
}
