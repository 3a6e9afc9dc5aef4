//! Keeps the crate's modules free of import circles.

use std::path::{Path, PathBuf};

/// Each module may use only those before it.
const ORDER: &str = "
    words terminal names elements paths source_text shape findings
    config session job locate module
    argument adopt propose check run exec explain fix
    wire view
    api lsp cli";

fn sources(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path.into()],
    }
}

/// The first name of each path that starts at the crate's root, with `crate::{a, b::c}` giving `a` and `b`.
fn modules_used(text: &str, root: &str) -> Vec<String> {
    let name = |path: &str| -> String {
        let is_part = |letter: &char| letter.is_alphanumeric() || *letter == '_';
        path.trim_start().chars().take_while(is_part).collect()
    };
    let mut used = Vec::new();
    for path in text.split(root).skip(1) {
        match path.strip_prefix('{') {
            Some(list) => used.extend(list.split(';').next().unwrap().split(',').map(name)),
            None => used.push(name(path)),
        }
    }
    used
}

#[test]
fn each_module_uses_only_those_before_it() {
    let rank = |name: &str| ORDER.split_whitespace().position(|module| module == name);
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for entry in folder.read_dir().unwrap() {
        let top = entry.unwrap().path();
        let module = top.file_stem().unwrap().to_str().unwrap();
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let own = rank(module).unwrap_or_else(|| panic!("give `{module}` a place in ORDER"));
        for file in sources(&top) {
            let text = std::fs::read_to_string(&file).unwrap();
            let mut used = modules_used(&text, "crate::");
            if file == top || file == top.join("mod.rs") {
                used.extend(modules_used(&text, "super::"));
            }
            for other in used {
                assert!(
                    rank(&other).is_none_or(|theirs| theirs <= own),
                    "{} uses `{other}`, which comes after `{module}`",
                    file.display()
                );
            }
        }
    }
}
