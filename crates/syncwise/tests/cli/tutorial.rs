//! Follows the tutorial, and finds each line that it shows in the real output.

use crate::project::{Outcome, Project, SCAN};
use std::path::Path;

const TUTORIAL: &str = include_str!("../../../../docs/tutorial.md");

fn blocks(language: &str) -> impl Iterator<Item = &str> {
    TUTORIAL
        .split("```")
        .filter_map(move |block| block.strip_prefix(language))
}

#[test]
fn the_tutorial_is_true() {
    assert!(SCAN.contains(blocks("cuda").next().unwrap()));
    let project = Project::with("scan.cu", SCAN);
    let folder = Path::new(env!("CARGO_BIN_EXE_syncwise")).with_file_name("");
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    for step in blocks("console").flat_map(|block| block.split("\n$ ").skip(1)) {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let mut shell = project.tool("sh", &["-c", &format!("exec 2>&1; {command}")]);
        for role in ["AUTHOR", "COMMITTER"] {
            shell
                .env(format!("GIT_{role}_NAME"), "test")
                .env(format!("GIT_{role}_EMAIL"), "test@example.com");
        }
        let printed = Outcome::of(shell.env("PATH", &path)).out;
        let mut lines = printed.lines();
        for line in shown.lines().filter(|line| *line != "...") {
            assert!(
                lines.any(|other| other == line),
                "{command}: no `{line}` in:\n{printed}"
            );
        }
    }
    Outcome::of(&mut project.tool("git", &["show", "HEAD"])).expect(0, &["+    if (in_range) {"]);
}
