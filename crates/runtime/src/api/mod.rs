//! The functions that are implemented. Most serve the runtime and the driver at once, since their parameters agree.

mod blas;
mod copies;
mod devices;
mod errors;
mod graphs;
mod kernels;
mod launches;
mod lookup;
mod memory;
mod modules;
mod nodes;
mod streams;
mod tensor_maps;
mod virtual_memory;

pub use blas::{Blas, status as blas_status};
pub use devices::PRIMARY_CONTEXT;

use crate::call::Call;
use crate::channel::Subject;
use crate::error::Result;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

/// Each name that the library exports. A driver function has the CUDA version that brought it in.
const EXPORTS: &str = include_str!("../../exports.txt");

type Handler = fn(&mut Call) -> Result;
/// Each handler, after the names that it serves. A name that starts with `~` needs no context, and is not failed by a
/// sticky error.
type Table = &'static [(&'static str, Handler)];

const GROUPS: [(&str, Table); 14] = [
    ("Devices and contexts", devices::CALLS),
    ("Errors", errors::CALLS),
    ("Entry points", lookup::CALLS),
    ("Allocation", memory::CALLS),
    ("Virtual memory", virtual_memory::CALLS),
    ("Copies", copies::CALLS),
    ("Modules and libraries", modules::CALLS),
    ("Kernels and occupancy", kernels::CALLS),
    ("Launches", launches::CALLS),
    ("Tensor maps", tensor_maps::CALLS),
    ("Streams and events", streams::CALLS),
    ("Graphs", graphs::CALLS),
    ("Graph nodes", nodes::CALLS),
    ("cuBLAS", blas::CALLS),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Runtime,
    Driver,
    Blas,
}

pub struct Function {
    /// As it is exported, and without the suffix of a per-thread variant.
    symbol: &'static str,
    pub name: &'static str,
    pub api: Api,
    since: u32,
    /// Stream 0 is the thread's own.
    pub is_per_thread: bool,
    pub needs_device: bool,
    pub handler: Option<Handler>,
}

static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| {
    let mut handlers = FxHashMap::default();
    for &(names, handler) in GROUPS.iter().flat_map(|(_, table)| *table) {
        for name in names.split_whitespace() {
            handlers.insert(
                name.trim_start_matches('~'),
                (handler, !name.starts_with('~')),
            );
        }
    }
    let describe = |line: &'static str| {
        let (symbol, since) = line.split_once(' ').unwrap_or((line, "0"));
        let name = symbol.trim_end_matches("_ptsz").trim_end_matches("_ptds");
        let known = handlers.get(name);
        Function {
            symbol,
            name,
            api: match name.trim_start_matches('_') {
                name if name.starts_with("cuda") => Api::Runtime,
                name if name.starts_with("cublas") => Api::Blas,
                _ => Api::Driver,
            },
            since: since.parse().unwrap_or(0),
            is_per_thread: name != symbol,
            needs_device: known.is_some_and(|&(_, needs_device)| needs_device),
            handler: known.map(|&(handler, _)| handler),
        }
    };
    // The last stands for a request that is no call.
    EXPORTS.lines().chain([""]).map(describe).collect()
});

pub fn function(subject: Subject) -> &'static Function {
    let last = FUNCTIONS.len() - 1;
    match subject {
        Subject::Function(number) => &FUNCTIONS[number.min(last)],
        _ => &FUNCTIONS[last],
    }
}

/// For hints, and for settings that change only how fast a GPU is.
fn accept(_: &mut Call) -> Result {
    Ok(())
}

fn without_version(name: &str) -> &str {
    name.split_once("_v").map_or(name, |(plain, _)| plain)
}

/// The implemented calls, as a Markdown table.
pub fn manual_table() -> String {
    let mut text = String::from("| Group | Calls |\n|---|---|\n");
    for (title, table) in GROUPS {
        let names = table.iter().flat_map(|(names, _)| names.split_whitespace());
        let shown =
            names.map(|name| format!("`{}`", without_version(name.trim_start_matches('~'))));
        let sorted = Vec::from_iter(shown.collect::<std::collections::BTreeSet<_>>());
        text += &format!("| {title} | {} |\n", sorted.join(" "));
    }
    text
}

#[test]
fn each_implemented_name_is_exported_and_listed_once() {
    let mut seen = std::collections::HashSet::new();
    for (names, _) in GROUPS.iter().flat_map(|(_, table)| *table) {
        for name in names
            .split_whitespace()
            .map(|name| name.trim_start_matches('~'))
        {
            assert!(seen.insert(name), "{name} is listed twice");
            assert!(
                FUNCTIONS.iter().any(|function| function.symbol == name),
                "{name} is not exported"
            );
        }
    }
}
