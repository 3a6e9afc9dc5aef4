//! `explain` and `warps`.

use crate::project::{Project, SCAN, findings, items};
use serde_json::json;
use syncwise::Rule;

#[test]
fn lines_and_loops_get_their_levels() {
    let report = Project::with("k.cu", SCAN).json("explain k.cu");
    let level = |line: u32| {
        &items(&report["lines"])
            .iter()
            .find(|known| known["line"] == line)
            .unwrap()["level"]
    };
    assert_eq!(
        [4, 6, 7, 8, 14].map(level),
        ["thread", "thread", "grid", "thread", "grid"]
    );
    let this = &report["loops"][0];
    assert_eq!(
        json!([
            this["line"],
            this["trip_count"],
            this["has_barrier"],
            this["unroll"]
        ]),
        json!([7, "grid", true, "unsafe"])
    );
}

#[test]
fn the_listing_tells_the_whole_story() {
    let project = Project::with("k.cu", SCAN);
    let said = [
        "grid    thread     6 |   if (t < width) {",
        "^ barrier: proved; the optimised build has 1 copy",
        "the hardware only counts",
        "(pascal)",
    ];
    project.call("explain k.cu").expect(1, &said);
    project
        .call("explain k.cu --line 8")
        .expect(1, &["because k.cu:6", "and k.cu:4: `threadIdx.x`"]);
    project
        .call("explain k.cu --line 1")
        .expect(2, &["k.cu:1: no kernel runs"]);
}

#[test]
fn each_rules_examples_are_what_they_claim() {
    for rule in Rule::ALL {
        let page = Project::new()
            .call(&format!("explain {rule}"))
            .expect(0, &[&format!("## {rule}")])
            .out;
        let examples: Vec<&str> = page
            .split("```")
            .filter_map(|part| part.strip_prefix("cuda"))
            .collect();
        let line = if rule == Rule::OutOfBounds {
            "run k.cu --grid 1 --block 64 --arg zeros:256"
        } else {
            "check k.cu --block 64"
        };
        let [faulty, correct] = [0, 1].map(|index| {
            let project = Project::with("k.cu", examples[index]);
            findings(&match rule {
                Rule::StreamRace => crate::exec::exec(&project, "k.cu").1,
                _ => project.json(line),
            })
        });
        assert!(
            faulty.iter().any(|finding| finding.contains(rule.name())) && correct.is_empty(),
            "{rule}: {faulty:?} {correct:?}"
        );
    }
    Project::new()
        .call("explain shared-rase")
        .expect(2, &["did you mean `shared-race`"]);
}

#[test]
fn warps_are_cut_with_x_fastest() {
    let project = Project::new();
    let warps = &project.json("warps --block 2,2,10")["warps"];
    assert_eq!(
        json!([warps[0][3], warps[1][0], items(&warps[1]).len()]),
        json!([[1, 1, 0], [0, 0, 8], 8])
    );
    project.call("warps --block 24,3").expect(
        0,
        &[
            "000000001111111111111111  <- straddles",
            "Warp 2 is partial",
        ],
    );
    project
        .call("warps --block 0")
        .expect(2, &["no GPU accepts"]);
}
