//! The library that stands in for NVIDIA's, and how a program is made to load it.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/library.so"));
const FILE: &str = "libcuda.so.1";
/// The loader sees that these are one file, and loads it once.
const OTHER_NAMES: [&str; 10] = [
    "libcuda.so",
    "libcudart.so",
    "libcudart.so.12",
    "libcudart.so.13",
    "libcublas.so",
    "libcublas.so.12",
    "libcublas.so.13",
    "libcublasLt.so",
    "libcublasLt.so.12",
    "libcublasLt.so.13",
];

/// A folder that holds the library under each of its names, and the server's socket.
#[derive(Clone)]
pub struct Library {
    folder: PathBuf,
}

impl Library {
    pub fn install(folder: &Path) -> io::Result<Library> {
        if !cfg!(target_arch = "x86_64") {
            return Err(io::Error::other("`exec` works only on x86-64"));
        }
        std::fs::write(folder.join(FILE), IMAGE)?;
        for name in OTHER_NAMES {
            std::os::unix::fs::symlink(FILE, folder.join(name))?;
        }
        Ok(Library {
            folder: folder.into(),
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.folder.join("socket")
    }

    pub(crate) fn is_at(file: &Path) -> bool {
        file.file_name().is_some_and(|name| name == FILE)
    }

    /// The search path serves `dlopen`. Preloading wins over a path that was fixed when the program was linked.
    pub fn impose_on(&self, command: &mut Command) {
        let settings: [(&str, OsString); 3] = [
            ("LD_LIBRARY_PATH", self.folder.clone().into()),
            ("LD_PRELOAD", self.folder.join(FILE).into()),
            ("ASAN_OPTIONS", "verify_asan_link_order=0".into()),
        ];
        for (name, mut value) in settings {
            if let Some(rest) = std::env::var_os(name).filter(|rest| !rest.is_empty()) {
                value.push(":");
                value.push(rest);
            }
            command.env(name, value);
        }
        command.env("SYNCWISE_SOCKET", self.socket());
    }
}
