//! What release 0.1.0 wrote still opens. See `fixtures/0.1.0/README.md`.

use crate::project::{Outcome, Project, items};
use serde_json::Value;

fn project() -> Project {
    let project = Project::new();
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/0.1.0");
    let [files, first, second] =
        ["project/.", "shard-1.json", "shard-2.json"].map(|name| format!("{fixtures}/{name}"));
    Outcome::of(&mut project.tool("cp", &["-r", &files, &first, &second, "."])).expect(0, &[]);
    project
}

/// Every key of `old` has the same value in `new`.
fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => {
            old.iter().all(|(key, value)| holds(&new[key], value))
        }
        (Value::Array(new), Value::Array(old)) => {
            old.iter().all(|old| new.iter().any(|new| holds(new, old)))
        }
        _ => new == old,
    }
}

#[test]
fn its_configuration_works_and_its_baseline_matches_races_that_now_point_elsewhere() {
    let project = project();
    let outcome = project
        .call("check --format json --deny warnings,stale")
        .expect(0, &[]);
    let report = outcome.json();
    assert_eq!(
        (
            items(&report["kernels"]).len(),
            items(&report["allowed"]).len()
        ),
        (9, 1)
    );
    let races = items(&report["baselined"])
        .iter()
        .filter(|finding| finding["rule"] == "shared-race");
    let files: Vec<&Value> = races.map(|race| &race["locations"][0]["file"]).collect();
    assert_eq!(files, ["src/races.cu"; 3]);
    assert!(!project.text("baseline.json").contains("as_shown"));

    // A baseline of today tells apart the races that go through one helper.
    project
        .call("check --write-baseline baseline.json")
        .expect(0, &[]);
    let source = project.text("src/races.cu");
    let another = "__global__ void another(int* out) {\n  __shared__ int c[2];\n  put(c, 0, (int)threadIdx.x);\n  out[threadIdx.x] = c[0];\n}";
    project
        .write("src/races.cu", source + another)
        .call("check")
        .expect(1, &["`another`", "1 error"]);
}

#[test]
fn its_shards_merge_with_nothing_lost() {
    let project = project();
    let merged = project
        .call("merge shard-1.json shard-2.json --format json")
        .expect(0, &[])
        .json();
    for name in ["shard-1.json", "shard-2.json"] {
        let mut shard: Value = serde_json::from_str(&project.text(name)).unwrap();
        assert!(serde_json::from_value::<syncwise::Report>(shard.clone()).is_ok());
        shard["shard"].take();
        assert!(holds(&merged, &shard), "{name}: {merged:#}");
    }
}
