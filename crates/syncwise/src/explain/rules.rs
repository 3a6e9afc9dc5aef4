//! Each rule's page, which is also the manual's.

use crate::words::nearest;
use crate::{Error, Result};
use syncwise_ir::Rule;
use syncwise_sim::faults;

/// In Markdown, with its heading.
pub fn page(rule: Rule) -> String {
    format!("## {rule}\n\n{}", faults::page(rule))
}

/// The first paragraph, on one line.
pub fn summary(rule: Rule) -> String {
    let mut paragraphs = faults::page(rule).split("\n\n");
    paragraphs.next().unwrap_or_default().replace('\n', " ")
}

pub fn named(name: &str) -> Result<Rule> {
    let hint = || nearest(name, Rule::ALL.into_iter().map(Rule::name));
    name.parse()
        .map_err(|()| Error(format!("`{name}` is neither a file nor a rule{}", hint())))
}

/// What comes between that and the examples.
pub fn reasoning(rule: Rule) -> &'static str {
    let prose = faults::page(rule)
        .split("\n\nFaulty")
        .next()
        .unwrap_or_default();
    prose.split_once("\n\n").map_or("", |(_, rest)| rest)
}

/// `UPDATE=1 cargo test -p syncwise --lib manual` writes the file anew.
#[test]
fn the_manual_holds_each_page() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/rules.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let (introduction, _) = manual.split_once("## ").unwrap();
    let expected = format!("{introduction}{}\n", Rule::ALL.map(page).join("\n\n"));
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(path, expected).unwrap();
    } else {
        assert!(
            manual == expected,
            "rules.md differs from the pages in crates/sim/src/faults"
        );
    }
}
