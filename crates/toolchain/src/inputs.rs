//! From the paths that the user names to the files to compile.

use crate::{Context, Error, Flags, Result, database};
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const SOURCES: [&str; 17] = [
    "cu", "cuh", "cuda", "cuinc", "hip", "h", "hh", "hpp", "hxx", "inl", "inc", "ipp", "tpp", "c",
    "cpp", "cc", "cxx",
];
/// Files that a source is made from, or that hold one in a string.
const SOURCE_HOLDERS: [&str; 5] = ["in", "j2", "jinja", "py", "ipynb"];

#[derive(Debug, Clone)]
pub struct Unit {
    /// Absolute.
    pub path: PathBuf,
    /// Or why the file cannot be compiled.
    pub flags: Result<Flags>,
    /// Counts the database's entries for this file, from 1.
    pub entry: usize,
    /// A database says that it is CUDA, whatever its name.
    pub(crate) is_listed: bool,
}

/// Knows the flags of a project's files.
#[derive(Default)]
pub struct Inputs {
    database: Vec<Unit>,
    /// The entries for each file.
    by_path: HashMap<PathBuf, Vec<usize>>,
    /// The first entry below each folder: of any stem, and of each.
    by_folder: HashMap<(PathBuf, Option<OsString>), usize>,
}

pub(crate) fn has_extension(path: &Path, wanted: &[&str]) -> bool {
    path.extension().is_some_and(|extension| {
        wanted
            .iter()
            .any(|wanted| extension.eq_ignore_ascii_case(wanted))
    })
}

/// A link to a folder elsewhere is followed, once. One to a folder that is walked anyway, or that lies above, is not.
fn paths_below(directory: &Path) -> Result<Vec<PathBuf>> {
    let (mut paths, mut folders, mut done) = (Vec::new(), vec![directory.to_path_buf()], 0);
    while let Some(folder) = folders.get(done).cloned() {
        done += 1;
        for entry in ignore::WalkBuilder::new(&folder)
            .sort_by_file_path(Ord::cmp)
            .build()
        {
            let entry = entry.about(&folder)?;
            if entry.path_is_symlink() && entry.path().is_dir() {
                let target = entry.path().canonicalize().about(entry.path())?;
                if !directory.starts_with(&target)
                    && folders.iter().all(|known| !target.starts_with(known))
                {
                    folders.push(target);
                }
            }
            paths.push(entry.into_path());
        }
    }
    Ok(paths)
}

/// The files below a directory that have device code.
pub fn sources_with_kernels(directory: &Path) -> Vec<PathBuf> {
    let mut paths = paths_below(directory).unwrap_or_default();
    paths.retain(|path| has_extension(path, &SOURCES) || has_extension(path, &SOURCE_HOLDERS));
    let read = |path: &PathBuf| {
        let mut text = crate::read_regular(path).unwrap_or_default();
        // Keywords then show in UTF-16 too.
        text.retain(|&byte| byte != 0);
        text
    };
    let texts: Vec<_> = paths.iter().map(read).collect();
    let answers = paths.into_iter().zip(crate::cpp::have_device_code(&texts));
    answers
        .filter_map(|(path, has_kernel)| has_kernel.then_some(path))
        .collect()
}

impl Unit {
    pub fn is_ptx(&self) -> bool {
        has_extension(&self.path, &["ptx"])
    }

    /// Whatever is neither source nor PTX may be a binary that carries some.
    pub fn is_binary(&self) -> bool {
        !self.is_ptx() && !self.is_listed && !has_extension(&self.path, &SOURCES)
    }
}

impl Inputs {
    pub fn new(database: Option<&Path>) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        if let Some(path) = database {
            inputs.database = database::read(path)?;
        }
        for (index, unit) in inputs.database.iter().enumerate() {
            inputs
                .by_path
                .entry(unit.path.clone())
                .or_default()
                .push(index);
            for folder in unit.path.ancestors().skip(1) {
                for stem in [None, unit.path.file_stem().map(OsString::from)] {
                    inputs
                        .by_folder
                        .entry((folder.into(), stem))
                        .or_insert(index);
                }
            }
        }
        Ok(inputs)
    }

    /// A directory gives its `.cu` and `.ptx` files, and its headers if it has nothing else.
    pub fn expand(&self, given: &Path) -> Vec<Unit> {
        let failed = |error| {
            vec![Unit {
                path: std::path::absolute(given).unwrap_or(given.into()),
                flags: Err(error),
                entry: 1,
                is_listed: false,
            }]
        };
        let found = match given.canonicalize() {
            Err(error) => return failed(Error(error.to_string())),
            Ok(path) if has_extension(&path, &["json"]) => database::read(&path),
            Ok(path) if path.is_dir() => self.walk(&path),
            Ok(path) if path.is_file() => Ok(self.units(path)),
            Ok(_) => Err(Error("it is neither a file nor a directory".into())),
        };
        match found {
            Ok(units) if units.is_empty() => failed(Error("it holds no CUDA file".into())),
            other => other.unwrap_or_else(failed),
        }
    }

    fn walk(&self, directory: &Path) -> Result<Vec<Unit>> {
        let paths = paths_below(directory)?;
        let with = |extensions: &[&str]| -> Vec<Unit> {
            paths
                .iter()
                .filter(|path| has_extension(path, extensions) && !path.is_dir())
                .flat_map(|path| self.units(path.clone()))
                .collect()
        };
        Ok(Some(with(&["cu", "ptx"]))
            .filter(|units| !units.is_empty())
            .unwrap_or_else(|| with(&["cuh"])))
    }

    /// A file that the database lacks, such as a header, takes the flags of its nearest neighbour.
    fn units(&self, path: PathBuf) -> Vec<Unit> {
        if let Some(listed) = self.by_path.get(&path) {
            return listed
                .iter()
                .map(|&index| self.database[index].clone())
                .collect();
        }
        let flags = match self.nearest(&path) {
            Some(&index) => self.database[index].flags.clone(),
            None => Ok(Flags::default()),
        };
        vec![Unit {
            path,
            flags,
            entry: 1,
            is_listed: false,
        }]
    }

    /// The first entry below the closest folder that has any, preferring one of the same stem.
    fn nearest(&self, path: &Path) -> Option<&usize> {
        let stem = path.file_stem()?;
        path.ancestors().find_map(|folder| {
            let namesake = self.by_folder.get(&(folder.into(), Some(stem.into())));
            namesake.or_else(|| self.by_folder.get(&(folder.into(), None)))
        })
    }
}
