//! The line of the user's own code that made a call, from the program's debug information.

use super::collector::lock;
use crate::findings::{Location, Role};
use crate::locate::Locator;
use crate::paths::shown;
use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use syncwise_runtime::HostFrame;

/// Where the code of libraries lies that only pass a call on.
const LIBRARY_MARKS: [&str; 6] = [
    "/rustc/",
    "/.cargo/registry/",
    "/tmpxft_",
    ".cudafe1.",
    "/sysdeps/",
    "/csu/",
];

pub struct HostLines {
    locator: Locator,
    /// For each frame, the file and line of its call, then those of the calls that it was inlined into.
    known: Mutex<HashMap<HostFrame, Vec<(String, u32)>>>,
}

/// binutils come with the compiler. Without them there is no line, as without debug information.
fn look_up(file: &Path, addresses: &[u64]) -> Vec<Vec<(String, u32)>> {
    let mut command = Command::new("addr2line");
    command.args(["--addresses", "--inlines", "-e"]).arg(file);
    let output = command
        .args(addresses.iter().map(|address| format!("{address:#x}")))
        .output();
    let text = output.map(|output| output.stdout).unwrap_or_default();
    let mut all: Vec<Vec<(String, u32)>> = Vec::new();
    for line in String::from_utf8_lossy(&text).lines() {
        let place = line
            .split(" (discriminator")
            .next()
            .and_then(|place| place.rsplit_once(':'));
        match (place, all.last_mut()) {
            (Some((file, number)), Some(places)) => {
                let number = number.parse().ok().filter(|&number| number > 0);
                places.extend(number.map(|number| (file.into(), number)));
            }
            _ => all.push(Vec::new()),
        }
    }
    all.resize(addresses.len(), Vec::new());
    all
}

impl HostLines {
    pub fn new(locator: Locator) -> HostLines {
        HostLines {
            locator,
            known: Mutex::default(),
        }
    }

    fn is_users(&self, file: &str) -> bool {
        let is_library =
            self.locator.is_toolkit(file) || LIBRARY_MARKS.iter().any(|mark| file.contains(mark));
        !is_library && Path::new(file).is_file()
    }

    /// The innermost frame in the user's own code.
    pub fn place(&self, frames: &[HostFrame], label: &str) -> Option<Location> {
        let mut known = lock(&self.known);
        for run in frames.chunk_by(|a, b| a.file == b.file) {
            if run.iter().any(|frame| !known.contains_key(frame)) {
                let addresses: Vec<u64> = run.iter().map(|frame| frame.address).collect();
                known.extend(run.iter().cloned().zip(look_up(&run[0].file, &addresses)));
            }
            let mut places = run.iter().flat_map(|frame| &known[frame]);
            if let Some((file, line)) = places.find(|(file, _)| self.is_users(file)) {
                return Some(Location {
                    file: shown(Path::new(file)),
                    line: *line,
                    column: 1,
                    label: label.into(),
                    role: Role::Call,
                });
            }
        }
        None
    }
}
