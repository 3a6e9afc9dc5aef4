//! The user's files of one module, as they are or with some of their functions rewritten.

use crate::job::Input;
use crate::module::Module;
use crate::paths::tidy;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use syncwise_source::{Macros, Proposal, SourceFile};

/// A file, and the number of one of its [`SourceFile::parts`]: a function, or what lies between two.
pub type PartId = (PathBuf, usize);
/// The new text of some parts. Changes to different functions combine, however they move each other's lines.
pub type Changes = BTreeMap<PartId, Arc<[u8]>>;

/// The one name of a file, whichever links lead to it.
pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| tidy(path))
}

pub struct Part {
    pub bytes: Arc<[u8]>,
    pub lines: RangeInclusive<u32>,
}

pub struct File {
    pub path: PathBuf,
    /// The paths by which the compiler reached it.
    pub spellings: Vec<PathBuf>,
    pub bytes: Vec<u8>,
    pub may_edit: bool,
    is_changed: bool,
    source: OnceLock<SourceFile>,
    parts: OnceLock<Vec<Part>>,
}

#[derive(Clone)]
pub struct Files {
    by_path: BTreeMap<PathBuf, Arc<File>>,
    pub macros: Arc<Macros>,
    /// The file that is compiled.
    pub main: PathBuf,
}

fn numbered(texts: impl Iterator<Item = Arc<[u8]>>) -> Vec<Part> {
    let mut line = 1;
    let part = |bytes: Arc<[u8]>| {
        let first = line;
        line += bytes.iter().filter(|&&byte| byte == b'\n').count() as u32;
        Part {
            bytes,
            lines: first..=line,
        }
    };
    texts.map(part).collect()
}

impl File {
    pub fn source(&self) -> &SourceFile {
        self.source
            .get_or_init(|| SourceFile::parse(self.path.clone(), self.bytes.clone()))
    }

    pub fn parts(&self) -> &[Part] {
        self.parts
            .get_or_init(|| numbered(self.source().parts().into_iter().map(Arc::from)))
    }

    /// The functions on a line, or else the part between two that holds it.
    pub fn parts_at(&self, line: u32) -> Vec<usize> {
        let parts = self.parts();
        let first = parts.partition_point(|part| *part.lines.end() < line);
        let mut found: Vec<usize> = (first..parts.len())
            .take_while(|&number| parts[number].lines.contains(&line))
            .collect();
        if found.len() > 1 {
            found.retain(|number| number % 2 == 1);
        }
        found
    }

    fn with(&self, changes: &Changes) -> File {
        let text = |(number, part): (usize, &Part)| {
            changes
                .get(&(self.path.clone(), number))
                .unwrap_or(&part.bytes)
                .clone()
        };
        let parts = numbered(self.parts().iter().enumerate().map(text));
        File {
            path: self.path.clone(),
            spellings: self.spellings.clone(),
            bytes: parts
                .iter()
                .flat_map(|part| part.bytes.iter().copied())
                .collect(),
            may_edit: self.may_edit,
            is_changed: true,
            source: OnceLock::new(),
            parts: OnceLock::from(parts),
        }
    }
}

impl Files {
    pub fn of(module: &Module) -> Files {
        let mut macros = Macros::default();
        if let Ok(Input::Source { flags, .. }) = &module.job.input {
            flags
                .defines()
                .for_each(|(name, body)| macros.define(name, body));
        }
        let mut by_path: BTreeMap<PathBuf, File> = BTreeMap::new();
        for (spelling, bytes) in module.user_files() {
            let (spelling, path) = (tidy(&spelling), real_path(&spelling));
            macros.read(&bytes);
            let file = by_path.entry(path.clone()).or_insert_with(|| File {
                path,
                spellings: Vec::new(),
                bytes,
                may_edit: false,
                is_changed: false,
                source: OnceLock::new(),
                parts: OnceLock::new(),
            });
            file.may_edit |= module.may_edit(&spelling);
            file.spellings.push(spelling);
        }
        Files {
            by_path: by_path
                .into_iter()
                .map(|(path, file)| (path, Arc::new(file)))
                .collect(),
            macros: Arc::new(macros),
            main: real_path(&module.job.path),
        }
    }

    pub fn get(&self, path: &Path) -> Option<&File> {
        self.by_path.get(path).map(Arc::as_ref)
    }

    pub fn with(&self, changes: &Changes) -> Files {
        let mut files = self.clone();
        for (path, file) in &mut files.by_path {
            if changes.keys().any(|(changed, _)| changed == path) {
                *file = Arc::new(file.with(changes));
            }
        }
        files
    }

    /// The functions on a line, if the file is the user's to edit.
    pub fn editable_parts_at(&self, path: &Path, line: u32) -> Vec<PartId> {
        let numbers = self
            .get(path)
            .filter(|file| file.may_edit)
            .map(|file| file.parts_at(line));
        numbers
            .into_iter()
            .flatten()
            .map(|number| (path.into(), number))
            .collect()
    }

    /// What a proposal does to a file. `None` if that then has other functions.
    pub fn changes_by(&self, path: &Path, proposal: &Proposal) -> Option<Changes> {
        let file = self.get(path)?;
        let rewritten = file
            .source()
            .rewritten(file.source().apply(proposal, &self.macros));
        let (old, new) = (file.parts(), rewritten.parts());
        let mut changes = Changes::new();
        for (number, (old, &new)) in old.iter().zip(&new).enumerate() {
            if *old.bytes != *new {
                changes.insert((path.into(), number), new.into());
            }
        }
        (old.len() == new.len()).then_some(changes)
    }

    pub fn changed(&self) -> impl Iterator<Item = &File> {
        self.by_path
            .values()
            .map(Arc::as_ref)
            .filter(|file| file.is_changed)
    }

    /// What the compiler must read in place of the disk's contents, under each name that it uses.
    pub fn replacements(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let mut replaced = Vec::new();
        for file in self.changed() {
            replaced.extend(
                file.spellings
                    .iter()
                    .map(|path| (path.clone(), file.bytes.clone())),
            );
        }
        replaced
    }
}
