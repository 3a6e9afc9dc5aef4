//! Each rule's page, which is also the manual's.

use crate::words::nearest;
use crate::{Error, Result};
use syncwise_ir::Rule;

const MANUAL: &str = include_str!("../../rules.md");

/// In Markdown, with its heading.
pub fn page(rule: Rule) -> &'static str {
    let start = MANUAL.find(&format!("## {rule}\n")).unwrap_or(0);
    MANUAL[start..]
        .split_inclusive("\n## ")
        .next()
        .unwrap_or_default()
        .trim_end_matches(['#', ' ', '\n'])
}

/// The first paragraph, on one line.
pub fn summary(rule: Rule) -> String {
    page(rule)
        .split("\n\n")
        .nth(1)
        .unwrap_or_default()
        .replace('\n', " ")
}

pub fn named(name: &str) -> Result<Rule> {
    let hint = || nearest(name, Rule::ALL.into_iter().map(Rule::name));
    name.parse()
        .map_err(|()| Error(format!("`{name}` is neither a file nor a rule{}", hint())))
}

/// What comes between that and the examples.
pub fn reasoning(rule: Rule) -> &'static str {
    let prose = page(rule).split("\n\nFaulty").next().unwrap_or_default();
    prose.splitn(3, "\n\n").nth(2).unwrap_or_default()
}
