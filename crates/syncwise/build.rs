//! Names this build by its sources, so that cached results are shared between equal builds and no others.

use std::path::Path;

fn absorb(path: &Path, hasher: &mut blake3::Hasher) {
    let mut entries: Vec<_> = path
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    entries.sort();
    entries.iter().for_each(|entry| absorb(entry, hasher));
    hasher.update(&std::fs::read(path).unwrap_or_default());
}

fn main() {
    let mut hasher = blake3::Hasher::new();
    // A packaged crate has no siblings. There the version stands for them.
    for name in [
        "syncwise",
        "ptx",
        "ir",
        "analysis",
        "audit",
        "sim",
        "host",
        "search",
        "source",
        "toolchain",
    ] {
        let sources = Path::new("..").join(name).join("src");
        if sources.is_dir() {
            println!("cargo::rerun-if-changed={}", sources.display());
            absorb(&sources, &mut hasher);
        }
    }
    println!(
        "cargo::rustc-env=SYNCWISE_BUILD={}-{}",
        env!("CARGO_PKG_VERSION"),
        hasher.finalize()
    );
}
