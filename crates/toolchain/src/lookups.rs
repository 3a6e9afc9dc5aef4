//! The files whose mere presence can change a compilation, though it did not read them.
//!
//! A new header hides an old one from further along the include path, or turns a `__has_include`. So the cache
//! keeps which of those exist, beside the contents of what was read.

use crate::read_regular;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub(crate) struct Lookups<'a> {
    /// All that the compiler read.
    pub read: &'a [&'a Path],
    /// Those of them that are the project's, whose directives are looked at.
    pub own: Vec<&'a Path>,
    /// The include path that the project gives.
    pub folders: Vec<PathBuf>,
    pub system_folders: Vec<PathBuf>,
    /// Headers that were looked for in vain.
    pub missing: &'a [String],
}

/// What follows each use of a word, if it names a header. `None` where a macro does.
fn headers_after<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = Option<&'a str>> {
    text.match_indices(word).filter_map(move |(at, _)| {
        let rest = text[at + word.len()..]
            .trim_start_matches("_next")
            .trim_start_matches([' ', '\t', '(']);
        let is_directive = text[..at].trim_end_matches([' ', '\t']).ends_with('#');
        match rest.strip_prefix(['"', '<']) {
            Some(name) => Some(name.split(['"', '>', '\n']).next()),
            None => is_directive.then_some(None),
        }
    })
}

impl Lookups<'_> {
    /// The files that could have answered one of the compiler's searches, other than those that did.
    pub fn unread_candidates(&self) -> Vec<PathBuf> {
        let (mut candidates, mut folders) = (BTreeSet::new(), self.folders.clone());
        let mut probed = self.missing.to_vec();
        for file in &self.own {
            let bytes = read_regular(file).unwrap_or_default();
            let (text, beside) = (String::from_utf8_lossy(&bytes), file.with_file_name(""));
            probed.extend(
                headers_after(&text, "__has_include")
                    .flatten()
                    .map(String::from),
            );
            for header in headers_after(&text, "include") {
                match header {
                    Some(name) if name.contains("..") => {
                        candidates.insert(beside.join(name));
                        probed.push(name.into());
                    }
                    Some(name) => _ = candidates.insert(beside.join(name)),
                    None => folders.push(beside.clone()),
                }
            }
        }
        for folder in folders.iter().chain(&self.system_folders) {
            candidates.extend(probed.iter().map(|name| folder.join(name)));
        }
        let spellings = if folders.is_empty() {
            BTreeMap::new()
        } else {
            self.spellings()
        };
        for folder in folders.iter().collect::<BTreeSet<_>>() {
            for (_, names) in spellings
                .iter()
                .filter(|(first, _)| folder.join(first).exists())
            {
                candidates.extend(names.iter().map(|name| folder.join(name)));
            }
        }
        for file in self.read {
            candidates.remove(*file);
        }
        candidates
            .into_iter()
            .filter(|path| path.is_file())
            .collect()
    }

    /// Each way to name a file that was read, as `b.h` and `a/b.h` name `/a/b.h`, by its first component.
    fn spellings(&self) -> BTreeMap<&Path, Vec<&Path>> {
        let mut spellings = BTreeMap::<&Path, Vec<&Path>>::new();
        for file in self.read {
            let mut rest = file.components();
            while rest.next().is_some() {
                let name = rest.as_path();
                if let Some(first) = name.iter().next().filter(|first| *first != "..") {
                    spellings.entry(Path::new(first)).or_default().push(name);
                }
            }
        }
        spellings
    }
}
