//! Reads `compile_commands.json`.

use crate::inputs::has_extension;
use crate::{Context, Flags, Result, Unit, read_text};
use std::collections::HashMap;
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
    let entries: Vec<Entry> = serde_json::from_str(&read_text(&path).about(&path)?)
        .map_err(|error| format!("not a compilation database: {error}"))
        .about(&path)?;
    let folder = std::path::absolute(&path).about(&path)?.with_file_name("");
    let mut units: Vec<Unit> = entries
        .into_iter()
        .filter_map(|entry| unit(entry, &folder))
        .collect();
    let mut counts = HashMap::<PathBuf, usize>::new();
    for unit in &mut units {
        let count = counts.entry(unit.path.clone()).or_default();
        *count += 1;
        unit.entry = *count;
    }
    Ok(units)
}

/// `None` for an entry that is not CUDA.
fn unit(entry: Entry, folder: &Path) -> Option<Unit> {
    let directory = folder.join(&entry.directory);
    let file = directory.join(entry.file);
    let words = entry
        .arguments
        .or_else(|| shlex::split(entry.command.as_ref()?));
    let command = words
        .as_ref()
        .map(|words| words.join(" "))
        .or(entry.command);
    let read = match words {
        Some(ref words) if let Some(variable) = words.iter().find(|word| word.starts_with('$')) => {
            Err(format!(
                "its command has `{variable}`, which was never expanded"
            ))
            .about(&file)
        }
        Some(words) => Flags::of_command(&words, &directory),
        None => Err("its entry has no command that can be read").about(&file),
    };
    let says_cuda = match &read {
        Ok((_, says_cuda)) => *says_cuda,
        // It is kept, to be reported, if it may be CUDA.
        Err(_) => command.is_some_and(|text| {
            ["nvcc", "cuda", "-x cu"]
                .iter()
                .any(|word| text.contains(word))
        }),
    };
    (says_cuda || has_extension(&file, &["cu"])).then(|| Unit {
        path: file.canonicalize().unwrap_or(file),
        flags: read.map(|(flags, _)| flags),
        entry: 1,
        is_listed: true,
    })
}
