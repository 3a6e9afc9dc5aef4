//! Configuration, allow comments, baselines, shards and annotations.

use crate::project::{MATMUL, Project, REDUCE, SCAN, findings, items};

#[test]
fn warnings_fail_only_when_denied() {
    let project = Project::with("src/scan.cu", SCAN);
    project.call("check src").expect(
        1,
        &[
            "error[divergent-barrier]",
            "src/scan.cu:8",
            "replay: syncwise run src/scan.cu",
            "`syncwise fix`",
        ],
    );
    project.write(
        "syncwise.toml",
        "paths = ['src']\n[rules]\ndivergent-barrier = 'warning'",
    );
    project
        .call("check")
        .expect(0, &["warning[divergent-barrier]"]);
    project.call("check --deny warnings").expect(1, &[]);
    project.write(
        "syncwise.toml",
        "\u{feff}paths = ['src']\r\n[rules]\r\ndivergent-barrier = 'off'\r\n",
    );
    project
        .call("check --deny warnings")
        .expect(0, &["0 errors, 0 warnings"]);
}

#[test]
fn the_configuration_chooses_files_flags_architectures_and_instances() {
    let project = Project::with(
        "lib/k.cu",
        "template <int N> __global__ void k(int* out) { if (threadIdx.x < N + MORE) __syncthreads(); }",
    );
    project.write("lib/old/broken.cu", "nonsense");
    let settings = "paths = ['lib']\nexclude = ['**/old']\nflags = ['-DMORE=1000']\narch = ['sm_80', 'sm_90']\n";
    project
        .write("syncwise.toml", settings)
        .call("check")
        .expect(0, &["nothing instantiates `k`"]);
    project.write(
        "syncwise.toml",
        format!("{settings}instantiate = ['k<24>']"),
    );
    project
        .call("check")
        .expect(0, &["2 kernels for sm_80 and sm_90: 2 proved"]);
    project
        .write("syncwise.toml", "\n exclued = []")
        .call("check lib")
        .expect(2, &["syncwise.toml:2:2", "did you mean `exclude`"]);
}

#[test]
fn assumptions_bind_both_the_proof_and_the_search() {
    let project = Project::with(
        "k.cu",
        "__global__ void k(int* out, int n) {\n  int i = blockIdx.x * 64 + threadIdx.x;\n  if (i >= n) return;\n  __syncthreads();\n  out[i] = 1;\n}",
    );
    let report = project.json("check k.cu --block 64");
    assert_eq!(findings(&report), ["warning skipped-barrier:4"]);
    project.write(
        "syncwise.toml",
        format!(
            "[kernels.k]\nblocks = [64]\nassume = [{}]",
            report["findings"][0]["safe_if"]
        ),
    );
    project
        .call("check k.cu --deny warnings")
        .expect(0, &["1 proved"]);
    project
        .write("syncwise.toml", "[kernels.k]\nassume = ['m > 0']")
        .call("check k.cu")
        .expect(2, &["`m`", "did you mean `n`"]);
}

#[test]
fn a_comment_allows_one_rule_at_one_site() {
    let with = |comment: &str| {
        Project::with(
            "scan.cu",
            SCAN.replacen("      __syncthreads();", comment, 1),
        )
        .call("check scan.cu --deny warnings")
    };
    with("__syncthreads(); // syncwise: allow(divergent-barrier) width is 128")
        .expect(0, &["1 more allowed by comments"]);
    with("/* syncwise: allow(divergent-barrier) width is 128 */\n// More.\n__syncthreads();")
        .expect(0, &[]);
    with("__syncthreads(); // syncwise: allow(divergent-barrier)")
        .expect(1, &["1 error", "without a reason"]);
    with("__syncthreads(); // syncwise: allow(shared-race) no")
        .expect(1, &["1 error", "scan.cu:8: `allow(shared-race)` is unused"]);
    with("__syncthreads(); // syncwise: allow(divergent) no")
        .expect(1, &["`divergent` is not a rule"]);
}

#[test]
fn a_baseline_survives_moved_lines_and_lets_new_findings_fail() {
    let project = Project::with("src/scan.cu", SCAN);
    project
        .write("syncwise.toml", "")
        .call("check src --write-baseline known.json")
        .expect(0, &["1 more in the baseline"]);
    project.write(
        "src/scan.cu",
        format!(
            "\n\n{}",
            SCAN.replace("  ", "\t").replace("();", " (); // wait")
        ),
    );
    project
        .call("check src --baseline known.json")
        .expect(0, &[]);
    project
        .write(
            "src/scan.cu",
            format!("{}{SCAN}", SCAN.replace("scan", "again")),
        )
        .write("syncwise.toml", "baseline = 'known.json'");
    assert_eq!(
        project.json("check src")["findings"][0]["kernels"][0],
        "again"
    );
    let before = project.text("known.json");
    project
        .write("other.cu", REDUCE)
        .call("check other.cu --no-search --write-baseline known.json")
        .expect(0, &[]);
    assert_eq!(project.text("known.json"), before);
    project
        .call("check src --write-baseline other.cu")
        .expect(2, &["other.cu: it is not a baseline"]);
}

#[test]
fn a_stored_baseline_of_version_1_still_matches() {
    let stored = r#"{"version": 1, "findings": [{"file": "scan.cu", "fingerprint": "3e24a11c41899f35:1", "rule": "divergent-barrier", "severity": "error"}]}"#;
    Project::with("scan.cu", SCAN)
        .write("known.json", stored)
        .call("check scan.cu --baseline known.json")
        .expect(0, &[]);
}

#[test]
fn merged_shards_equal_the_whole() {
    let project = Project::with("a.cu", SCAN);
    project.write("b.cu", MATMUL).write("c.cu", REDUCE);
    let mut shards = [1, 2].map(|index| project.json(&format!("check . --shard {index}/2")));
    assert_eq!(
        shards
            .each_ref()
            .map(|shard| items(&shard["kernels"]).len()),
        [2, 1]
    );
    for (shard, name) in shards.iter_mut().zip(["1.json", "2.json"]) {
        project.write(name, shard.to_string());
    }
    project
        .call("merge 2.json 1.json")
        .expect(1, &[&project.call("check .").out]);
    project
        .call("merge 1.json")
        .expect(2, &["each of the 2 shards"]);
    project
        .call("check . --shard 3/2")
        .expect(2, &["I from 1 to N"]);
}

#[test]
fn annotations_keep_a_name_as_text() {
    let outcome = Project::with("a,b::c%.cu", SCAN)
        .call("check . --format github")
        .expect(
            1,
            &["::error file=a%2Cb%3A%3Ac%25.cu,line=8,col=7,title=syncwise divergent-barrier::"],
        );
    assert_eq!(outcome.out.lines().count(), 2);
}
