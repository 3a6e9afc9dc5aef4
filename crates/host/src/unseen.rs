//! The values that a check may rule out without its code being seen.
//!
//! `if (n % 64) die();` and `check_size(n);` may never return, and nothing here says so.

use crate::flow::Flow;
use crate::gimple::{Call, Definition, Function, is_name_letter};
use crate::slice::Symbols;
use rustc_hash::FxHashSet;

/// How the symbols start of functions that return, and say nothing of a size: CUDA's, C's, C++'s and the markers.
const LIBRARY: [&str; 19] = [
    "cuda",
    "__cuda",
    "#syncwise",
    "syncwise",
    "_ZSt",
    "_ZNS",
    "_Zd",
    "_Zn",
    "printf",
    "fprintf",
    "__printf",
    "__fprintf",
    "put",
    "fput",
    "fwrite",
    "mem",
    "free",
    "malloc",
    "calloc",
];

pub(crate) fn is_library(callee: &str) -> bool {
    let name = callee.trim_start_matches("__builtin_");
    LIBRARY.iter().any(|start| name.starts_with(start))
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter| !is_name_letter(letter))
}

/// Without the marks for default values, which are not part of a name.
pub(crate) fn bare(word: &str) -> &str {
    names(word).next().unwrap_or(word)
}

/// Some texts' SSA names, and all that those are worked out from.
pub(crate) fn sources<'t>(function: &Function<'t>, texts: &[&'t str]) -> FxHashSet<&'t str> {
    let mut work: Vec<&str> = texts.iter().flat_map(|text| names(text)).collect();
    let mut found = FxHashSet::default();
    while let Some(name) = work.pop() {
        if !function.is_register(name) || !found.insert(name) {
            continue;
        }
        match function.definition(name) {
            Some(Definition::Assigned(text)) => work.extend(names(text)),
            Some(Definition::Phi { values, .. }) => {
                work.extend(values.iter().map(|(_, word)| bare(word)))
            }
            _ => {}
        }
    }
    found
}

/// What the calls ahead of a launch are given, and what decides whether they are made.
pub(crate) fn examined<'t>(
    function: &Function<'t>,
    flow: &Flow,
    file: &Symbols,
    (site, place): (usize, usize),
) -> FxHashSet<&'t str> {
    let may_not_return =
        |call: &&Call| !file.kernels.contains_key(call.callee) && !is_library(call.callee);
    let always: Vec<usize> =
        std::iter::successors(Some(site), |&block| flow.dominator(block)).collect();
    let mut texts = Vec::new();
    for &block in &flow.order[..=flow.rank[site]] {
        let this = &function.blocks[block];
        let end = if block == site {
            place
        } else {
            this.calls.len()
        };
        let ahead = this.calls[..end].iter();
        // A block with no way on is known to end the program, and its test is a condition of the launch.
        for call in ahead
            .filter(may_not_return)
            .filter(|_| block == site || !this.successors.is_empty())
        {
            texts.extend(&call.arguments);
            let mut inner = block;
            while !always.contains(&inner)
                && let Some(above) = flow.dominator(inner)
            {
                texts.extend(function.blocks[above].branch.map(|(test, _)| test));
                inner = above;
            }
        }
    }
    sources(function, &texts)
}
