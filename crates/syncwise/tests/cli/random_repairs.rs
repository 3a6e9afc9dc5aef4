//! Random divergent kernels go through `fix`. Each that it repairs must be proved, and keep each thread's result when the host's
//! compiler runs it. `KERNELS` sets how many there are, and `SEED` the first.

#[path = "../../../source/tests/rewrite/generate.rs"]
mod generate;
#[path = "../../../source/tests/rewrite/host.rs"]
mod host;

use crate::project::{Project, items};
use generate::{PRELUDE, kernel};

const KERNELS_IN_FILE: u64 = 50;
const SEPARATOR: &str = "// next\n";

/// Gives the numbers of repairs and refusals.
fn trial(seeds: std::ops::Range<u64>) -> [usize; 2] {
    let names: Vec<String> = seeds.clone().map(|seed| format!("k{seed}")).collect();
    let originals: Vec<String> = names
        .iter()
        .zip(seeds)
        .map(|(name, seed)| kernel(name, seed))
        .collect();
    let project = Project::with(
        "k.cu",
        format!("{PRELUDE}{SEPARATOR}{}", originals.join(SEPARATOR)),
    );
    let fixed = project.json("fix k.cu --block 64 --write");
    assert!(items(&fixed["skipped"]).is_empty(), "{fixed}");
    for refusal in items(&fixed["refusals"]) {
        println!("refused: {}", refusal["reason"]);
    }

    let (text, checked) = (
        project.text("k.cu"),
        project.json("check k.cu --block 64 --no-search"),
    );
    let mut versions = Vec::new();
    for ((name, original), repaired) in names
        .iter()
        .zip(&originals)
        .zip(text.split(SEPARATOR).skip(1))
    {
        if repaired != original {
            let report = items(&checked["kernels"])
                .iter()
                .find(|report| report["name"] == **name)
                .unwrap();
            // A loop that tests memory may be a wait, for all that the proof knows.
            let is_wait = report["reason"]
                .as_str()
                .is_some_and(|reason| reason.contains("a loop waits"));
            assert!(
                report["verdict"] == "proved" || is_wait,
                "{report}\n{original}{repaired}"
            );
            versions.extend([(original.as_str(), name.as_str()), (repaired, name)]);
        }
    }
    for (digests, pair) in host::digests(&versions).chunks(2).zip(versions.chunks(2)) {
        assert_eq!(digests[0], digests[1], "{}{}", pair[0].0, pair[1].0);
    }
    [versions.len() / 2, items(&fixed["refusals"]).len()]
}

#[test]
fn repairs_are_proved_and_keep_each_threads_result() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, count) = (setting("SEED", 0), setting("KERNELS", 24));
    let (mut repaired, mut refused) = (0, 0);
    for start in (first..first + count).step_by(KERNELS_IN_FILE as usize) {
        let [repairs, refusals] = trial(start..(start + KERNELS_IN_FILE).min(first + count));
        (repaired, refused) = (repaired + repairs, refused + refusals);
        println!("{repaired} kernels repaired, {refused} findings refused");
    }
    assert!(repaired as u64 >= count / 3);
}
