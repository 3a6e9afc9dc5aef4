//! The difference between a file and its rewritten form, and writing it out.

use crate::findings::Edit;
use crate::paths::shown;
use crate::{Error, Result};
use similar::TextDiff;
use std::path::PathBuf;

pub struct Patch {
    pub path: PathBuf,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

impl Patch {
    /// A unified diff, in the file's own bytes.
    pub fn diff(&self) -> Vec<u8> {
        let name = shown(&self.path);
        let header = |side: &str| {
            let path = format!("{side}/{}", name.trim_start_matches('/'));
            let escaped = path
                .replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('\n', "\\n")
                .replace('\t', "\\t");
            if escaped != path {
                format!("\"{escaped}\"")
            } else if path.contains(' ') {
                path + "\t"
            } else {
                path
            }
        };
        let mut text = Vec::new();
        let diff = TextDiff::from_lines(&self.old[..], &self.new[..]);
        let _ = diff
            .unified_diff()
            .header(&header("a"), &header("b"))
            .to_writer(&mut text);
        text
    }

    pub fn edits(&self) -> Vec<Edit> {
        let [old, new] = [&self.old, &self.new].map(|text| {
            text.split_inclusive(|&byte| byte == b'\n')
                .collect::<Vec<_>>()
        });
        let steps = similar::capture_diff_slices(similar::Algorithm::Myers, &old, &new);
        let edit = |step: similar::DiffOp| Edit {
            file: shown(&self.path),
            start_line: step.old_range().start as u32 + 1,
            end_line: step.old_range().end as u32 + 1,
            text: String::from_utf8_lossy(&new[step.new_range()].concat()).into(),
        };
        steps
            .into_iter()
            .filter(|step| step.tag() != similar::DiffTag::Equal)
            .map(edit)
            .collect()
    }
}

/// Nothing is written if any of the files has changed since it was read.
pub fn write(patches: &[Patch]) -> Result<()> {
    if let Some(stale) = patches
        .iter()
        .find(|patch| std::fs::read(&patch.path).ok().as_ref() != Some(&patch.old))
    {
        return Err(Error(format!(
            "{} changed meanwhile, so nothing was written: run the command again",
            shown(&stale.path)
        )));
    }
    patches.iter().try_for_each(|patch| {
        syncwise_toolchain::write_whole(&patch.path, &[&patch.new])
            .map_err(|error| Error(format!("{}: {error}", shown(&patch.path))))
    })
}
