//! The text of the files that reports point into.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

/// PTX may name any path as its source.
const MAX_BYTES: u64 = 64 << 20;

/// Size, inode and time of change.
type Stamp = (u64, u64, i64, i64);

/// Many findings point into one file, which is read again only if it changes.
static READ: Mutex<BTreeMap<String, (Stamp, Arc<SourceText>)>> = Mutex::new(BTreeMap::new());

/// A file as it is shown: without a byte order mark or carriage returns, and with other bytes than UTF-8 replaced.
pub struct SourceText {
    pub text: String,
    line_starts: Vec<usize>,
}

impl SourceText {
    /// `None` unless it is a regular file of a person's size.
    pub fn of(file: &str) -> Option<Arc<SourceText>> {
        let meta = Path::new(file)
            .metadata()
            .ok()
            .filter(|meta| meta.len() <= MAX_BYTES)?;
        let stamp = (meta.len(), meta.ino(), meta.ctime(), meta.ctime_nsec());
        let mut read = READ.lock().unwrap_or_else(PoisonError::into_inner);
        if read.get(file).is_none_or(|(known, _)| *known != stamp) {
            let bytes = syncwise_toolchain::read_regular(Path::new(file)).ok()?;
            read.insert(file.into(), (stamp, Arc::new(SourceText::new(&bytes))));
        }
        Some(read[file].1.clone())
    }

    pub fn new(bytes: &[u8]) -> SourceText {
        let text = String::from_utf8_lossy(bytes)
            .trim_start_matches('\u{feff}')
            .replace("\r\n", "\n");
        let breaks = text.match_indices('\n').map(|(at, _)| at + 1);
        SourceText {
            line_starts: [0].into_iter().chain(breaks).collect(),
            text,
        }
    }

    /// Without its line break. Lines count from 1.
    pub fn line_range(&self, number: u32) -> Option<Range<usize>> {
        let index = (number as usize).checked_sub(1)?;
        let start = *self
            .line_starts
            .get(index)
            .filter(|&&start| start < self.text.len())?;
        let end = self
            .line_starts
            .get(index + 1)
            .map_or(self.text.len(), |next| next - 1);
        Some(start..end)
    }

    pub fn line(&self, number: u32) -> Option<&str> {
        Some(&self.text[self.line_range(number)?])
    }
}
