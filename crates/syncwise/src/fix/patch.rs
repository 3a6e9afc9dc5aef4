//! The difference between a file and its rewritten form.

use crate::findings::Edit;
use crate::paths::shown;
use crate::propose::{Changes, Files};
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices, group_diff_ops};
use std::ops::Range;
use std::path::PathBuf;

const CONTEXT_LINES: usize = 3;

pub struct Patch {
    /// With no link in it.
    pub path: PathBuf,
    pub reached: Reached,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

/// How a file came to be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Reached {
    /// A path that was given, or a database, led to it.
    AsInput,
    AsHeader,
    /// It is a header that was never included by its own name.
    ThroughLink,
}

fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').collect()
}

/// A name as `git apply` and `patch` read it.
fn header_name(side: &str, name: &str) -> String {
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
}

/// An empty range is named by the line before it.
fn hunk_range(rows: Range<usize>) -> String {
    format!(
        "{},{}",
        rows.start + usize::from(!rows.is_empty()),
        rows.len()
    )
}

fn write_lines(text: &mut Vec<u8>, sign: u8, lines: &[&[u8]]) {
    for line in lines {
        text.push(sign);
        text.extend(*line);
        if !line.ends_with(b"\n") {
            text.extend(b"\n\\ No newline at end of file\n");
        }
    }
}

impl Patch {
    /// One for each file that the changes alter, however many of the modules read it.
    pub fn all<'f>(modules: impl IntoIterator<Item = &'f Files>, changes: &Changes) -> Vec<Patch> {
        let mut patches: Vec<Patch> = Vec::new();
        for files in modules {
            for new in files.with(changes).changed() {
                let old = files
                    .get(&new.path)
                    .map(|old| old.bytes.clone())
                    .unwrap_or_default();
                if old != new.bytes && patches.iter().all(|known| known.path != new.path) {
                    let reached = if new.path == files.main {
                        Reached::AsInput
                    } else if new.spellings.contains(&new.path) {
                        Reached::AsHeader
                    } else {
                        Reached::ThroughLink
                    };
                    patches.push(Patch {
                        path: new.path.clone(),
                        reached,
                        old,
                        new: new.bytes.clone(),
                    });
                }
            }
        }
        patches
    }

    fn steps(&self) -> Vec<DiffOp> {
        capture_diff_slices(Algorithm::Myers, &lines(&self.old), &lines(&self.new))
    }

    /// A unified diff, in the file's own bytes.
    pub fn diff(&self) -> Vec<u8> {
        let (name, old, new) = (shown(&self.path), lines(&self.old), lines(&self.new));
        let mut text = format!(
            "--- {}\n+++ {}\n",
            header_name("a", &name),
            header_name("b", &name)
        )
        .into_bytes();
        for hunk in group_diff_ops(self.steps(), CONTEXT_LINES) {
            let Some(first) = hunk.first() else { continue };
            let [old_count, new_count] = [DiffOp::old_range, DiffOp::new_range]
                .map(|range| hunk.iter().map(|step| range(step).len()).sum::<usize>());
            let old_rows = first.old_range().start..first.old_range().start + old_count;
            let new_rows = first.new_range().start..first.new_range().start + new_count;
            text.extend(
                format!(
                    "@@ -{} +{} @@\n",
                    hunk_range(old_rows),
                    hunk_range(new_rows)
                )
                .bytes(),
            );
            for step in &hunk {
                if step.tag() == DiffTag::Equal {
                    write_lines(&mut text, b' ', &old[step.old_range()]);
                } else {
                    write_lines(&mut text, b'-', &old[step.old_range()]);
                    write_lines(&mut text, b'+', &new[step.new_range()]);
                }
            }
        }
        text
    }

    pub fn edits(&self) -> Vec<Edit> {
        let (new, mut edits, mut row) = (lines(&self.new), Vec::new(), 0);
        for step in self.steps() {
            let end = row + step.old_range().len() as u32;
            if step.tag() != DiffTag::Equal {
                let text = String::from_utf8_lossy(&new[step.new_range()].concat()).into();
                edits.push(Edit {
                    file: shown(&self.path),
                    start_line: row + 1,
                    end_line: end + 1,
                    text,
                });
            }
            row = end;
        }
        edits
    }
}
