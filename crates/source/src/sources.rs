//! The kernels that the user's files of one translation unit define.

use crate::{Definition, SourceFile};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Sources {
    pub kernels: Vec<(PathBuf, Definition)>,
}

impl Sources {
    pub fn new(texts: Vec<(PathBuf, Vec<u8>)>) -> Sources {
        let mut kernels = Vec::new();
        for (path, bytes) in texts {
            if String::from_utf8_lossy(&bytes).contains("__global__") {
                let defined = SourceFile::parse(path.clone(), bytes).kernels();
                kernels.extend(defined.into_iter().map(|kernel| (path.clone(), kernel)));
            }
        }
        Sources { kernels }
    }

    pub fn kernel_at(&self, path: &Path, line: u32) -> Option<&Definition> {
        self.kernels
            .iter()
            .find(|(file, kernel)| file == path && kernel.lines.contains(&line))
            .map(|(_, kernel)| kernel)
    }
}
