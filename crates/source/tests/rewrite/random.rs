//! Every proposal for a random kernel must keep each thread's result. `REPAIRS` sets how many are tried, and `SEED` the first kernel.

use crate::annotated::Annotated;
use crate::generate::{PRELUDE, kernel};
use crate::host::digests;

const REPAIRS_IN_BATCH: usize = 400;

/// The kernel, then each of its repairs.
fn versions(seed: u64) -> Vec<String> {
    let source = kernel("k", seed);
    if !source.contains("guard") {
        return Vec::new();
    }
    let annotated = Annotated::read(&format!("{PRELUDE}{source}"));
    let proposals = annotated
        .proposals(annotated.text.as_bytes())
        .unwrap_or_default();
    let repaired = proposals
        .into_iter()
        .map(|(_, bytes)| String::from_utf8(bytes).unwrap());
    let all = std::iter::once(annotated.text.clone()).chain(repaired);
    all.map(|text| text.strip_prefix(PRELUDE).unwrap().into())
        .collect()
}

fn comments(text: &str) -> usize {
    text.matches("// if").count() + text.matches("/* ").count()
}

#[test]
fn repairs_keep_each_threads_result() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (wanted, first_seed) = (setting("REPAIRS", 200), setting("SEED", 0));
    let (mut seeds, mut done) = (first_seed as u64.., 0);
    while done < wanted {
        let (mut kernels, goal) = (Vec::new(), wanted.min(done + REPAIRS_IN_BATCH));
        while done < goal {
            let seed = seeds.next().unwrap();
            let versions = versions(seed);
            if versions.len() > 1 {
                done += versions.len() - 1;
                kernels.push((seed, versions));
            }
        }
        let all: Vec<_> = kernels
            .iter()
            .flat_map(|(_, versions)| versions)
            .map(|text| (text.as_str(), "k"))
            .collect();
        let mut results = digests(&all).into_iter();
        for (seed, versions) in &kernels {
            let (original, expected) = (&versions[0], results.next());
            for repaired in &versions[1..] {
                assert!(
                    results.next() == expected,
                    "seed {seed} changes a result:\n{original}{repaired}"
                );
                assert!(
                    comments(repaired) >= comments(original),
                    "seed {seed} loses a comment:\n{original}{repaired}"
                );
            }
        }
        println!(
            "{done} repairs of {} kernels agree",
            seeds.start - first_seed as u64
        );
    }
    assert!(
        seeds.start - (first_seed as u64) < 3 * wanted as u64,
        "too many kernels are refused"
    );
}
