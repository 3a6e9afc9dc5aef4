//! Finds the headers that a PyTorch extension's build would add.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// Importing torch takes seconds, so the package is only located.
const SCRIPT: &str = "import importlib.util as u, sysconfig
print(u.find_spec('torch').submodule_search_locations[0]); print(sysconfig.get_path('include'))";

const FOLDERS: [&str; 4] = ["torch/", "ATen/", "c10/", "THC/"];

pub(crate) fn owns(header: &str) -> bool {
    FOLDERS.iter().any(|folder| header.starts_with(folder))
}

/// Empty if the Python on `PATH` has no torch.
pub(crate) fn include_paths() -> &'static [PathBuf] {
    static PATHS: OnceLock<Option<Vec<PathBuf>>> = OnceLock::new();
    let ask = || {
        // Run from elsewhere, since Python imports from its working directory and the project's files must not run.
        let output = Command::new("python3")
            .current_dir("/")
            .args(["-c", SCRIPT])
            .output()
            .ok()?;
        let text = String::from_utf8(output.stdout).ok()?;
        let (torch, python) = text.trim().split_once('\n')?;
        let own = ["include", "include/torch/csrc/api/include"]
            .map(|folder| Path::new(torch).join(folder));
        // torch's CUDA headers need libraries that come in its companion wheels.
        let wheels = std::fs::read_dir(Path::new(torch).with_file_name("nvidia"))
            .into_iter()
            .flatten()
            .flatten();
        let mut companions: Vec<PathBuf> =
            wheels.map(|wheel| wheel.path().join("include")).collect();
        companions.sort();
        Some(
            own.into_iter()
                .chain([python.into()])
                .chain(companions)
                .collect(),
        )
    };
    PATHS.get_or_init(ask).as_deref().unwrap_or_default()
}

/// What its headers need, unless the user has chosen a standard.
pub(crate) fn language_options(flags: &crate::Flags) -> Vec<&'static str> {
    let standard = flags
        .compiler
        .iter()
        .all(|word| !word.contains("std="))
        .then_some("-std=c++20");
    ["--expt-relaxed-constexpr"]
        .into_iter()
        .chain(standard)
        .collect()
}
