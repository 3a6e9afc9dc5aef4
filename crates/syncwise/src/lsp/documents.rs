//! The files that the editor has open. Its text is the truth, whatever the disk holds.

use crate::propose::real_path;
use crate::source_text::SourceText;
use gen_lsp_types::{Position, TextDocumentContentChangeEvent as Change, Uri};
use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone)]
pub struct Document {
    /// In the editor's own spelling, which may go through a link.
    pub uri: Uri,
    pub text: Arc<str>,
}

/// By each file's path without links.
pub type Documents = HashMap<PathBuf, Document>;

/// The path in `file:///a`, `file://localhost/a` or `file:/a`. `None` for any other scheme or host.
pub fn spelled_path(uri: &Uri) -> Option<PathBuf> {
    let (scheme, rest) = uri.0.split_once(':')?;
    let (host, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/')?),
        None => ("", rest),
    };
    let is_local = scheme.eq_ignore_ascii_case("file")
        && (host.is_empty() || host.eq_ignore_ascii_case("localhost"));
    let bytes = percent_encoding::percent_decode_str(path).collect();
    (is_local && path.starts_with('/')).then(|| OsString::from_vec(bytes).into())
}

pub fn path_of(uri: &Uri) -> Option<PathBuf> {
    spelled_path(uri).map(|path| real_path(&path))
}

pub fn saved_text(path: &Path) -> Option<String> {
    SourceText::of(&path.to_string_lossy()).map(|saved| saved.text.clone())
}

/// A position counts UTF-16 units, and one past the end of its line or of the text stands for that end.
fn offset(text: &str, position: Position) -> usize {
    let start: usize = text
        .split_inclusive('\n')
        .take(position.line as usize)
        .map(str::len)
        .sum();
    let line = text[start..].lines().next().unwrap_or_default();
    let mut units = 0;
    let is_reached = |(_, letter): &(usize, char)| {
        units += letter.len_utf16() as u32;
        units > position.character
    };
    start
        + line
            .char_indices()
            .find(is_reached)
            .map_or(line.len(), |(column, _)| column)
}

impl Document {
    pub fn apply(&mut self, change: Change) {
        self.text = match change {
            Change::TextDocumentContentChangeWholeDocument(whole) => whole.text.into(),
            Change::TextDocumentContentChangePartial(part) => {
                let [start, end] =
                    [part.range.start, part.range.end].map(|position| offset(&self.text, position));
                [
                    &self.text[..start],
                    &part.text,
                    &self.text[end.max(start)..],
                ]
                .concat()
                .into()
            }
        };
    }

    pub fn source(&self) -> SourceText {
        SourceText::new(self.text.as_bytes())
    }

    pub fn is_on_disk(&self, path: &Path) -> bool {
        saved_text(path).is_some_and(|saved| saved == self.source().text)
    }
}
