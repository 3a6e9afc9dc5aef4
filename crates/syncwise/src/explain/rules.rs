//! Each rule's page, which is also the manual's.

use syncwise_ir::Rule;

const MANUAL: &str = include_str!("../../rules.md");

/// In Markdown, with its heading.
pub fn page(rule: Rule) -> &'static str {
    let start = MANUAL.find(&format!("## {rule}\n")).unwrap_or(0);
    MANUAL[start..].split_inclusive("\n## ").next().unwrap_or_default().trim_end_matches(['#', ' ', '\n'])
}

/// The first paragraph, on one line.
pub fn summary(rule: Rule) -> String {
    page(rule).split("\n\n").nth(1).unwrap_or_default().replace('\n', " ")
}
