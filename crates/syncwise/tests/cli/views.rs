//! A snapshot of each view. After a change that is meant, run these with `INSTA_UPDATE=always` and read the diff.
//!
//! `sample.ptx` is from `nvcc -ptx -lineinfo -Xcicc -O0`, and is checked in so that no version of nvcc changes them.

use crate::project::Project;
use insta::assert_snapshot;
use serde_json::Value;

fn project() -> Project {
    let project = Project::with("sample.cu", include_str!("views/sample.cu"));
    project.write("sample.ptx", include_str!("views/sample.ptx"));
    project
}

fn view(line: &str) -> String {
    let project = project();
    let outcome = project.call(line);
    assert_eq!(outcome.err, "");
    outcome
        .out
        .replace(project.path("").to_str().unwrap(), "/project/")
}

#[test]
fn check() {
    assert_snapshot!("text", view("check sample.ptx --block 64"));
    assert_snapshot!("json", view("check sample.ptx --block 64 --format json"));
    assert_snapshot!(
        "github",
        view("check sample.ptx --block 64 --format github")
    );
}

#[test]
fn sarif() {
    let mut log: Value = serde_json::from_str(&view(
        "check sample.ptx --block 64 --format sarif --kernel reverse",
    ))
    .unwrap();
    // These are the manual's pages.
    log["runs"][0]["tool"]["driver"]["rules"].take();
    assert_snapshot!(format!("{log:#}"));
}

#[test]
fn run() {
    let line = "run sample.ptx --kernel shift --grid 1 --block 64 --arg zeros:256";
    assert_snapshot!("run_text", view(line));
    assert_snapshot!("run_json", view(&format!("{line} --format json")));
}

#[test]
fn explain() {
    assert_snapshot!("listing", view("explain sample.ptx --block 64"));
}

#[test]
fn warps() {
    assert_snapshot!(view("warps --block 24,3"));
}

#[test]
fn page_data() {
    let project = project();
    project.call("check sample.ptx --block 64 --kernel shift --html page.html");
    let page = project.text("page.html");
    let data = page
        .split_once("application/json\">")
        .unwrap()
        .1
        .split("</script>")
        .next();
    assert_snapshot!(format!(
        "{:#}",
        serde_json::from_str::<Value>(data.unwrap()).unwrap()
    ));
}
