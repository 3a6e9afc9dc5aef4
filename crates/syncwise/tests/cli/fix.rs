//! What patches look like, and how they reach the disk.

use crate::project::{MATMUL, Outcome, Project, SCAN, items, nvcc};
use rayon::prelude::*;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

fn repaired(source: &str) -> String {
    let project = Project::with("k.cu", source);
    project
        .call("fix k.cu --block 64 --write")
        .expect(0, &["wrote k.cu"]);
    project.text("k.cu")
}

#[test]
fn the_diff_applies_and_keeps_every_other_byte() {
    let saved = |text: &str| {
        [
            b"\xef\xbb\xbf// caf\xe9\r\n".to_vec(),
            text.trim_end()
                .replace("  ", "\t")
                .replace('\n', "\r\n")
                .into(),
        ]
        .concat()
    };
    let project = Project::with("my dir/größe.cu", saved(MATMUL));
    project.write(
        "fix.patch",
        project.command(&["fix", "."]).output().unwrap().stdout,
    );
    Outcome::of(&mut project.tool("git", &["apply", "fix.patch"])).expect(0, &[]);
    assert_eq!(
        project.read("my dir/größe.cu"),
        saved(&MATMUL.replace("[x];\n  }", "[x];\n    __syncthreads();\n  }"))
    );
    assert_eq!(project.call("fix .").expect(0, &["0 repairs"]).out, "");
}

#[test]
fn writing_keeps_permissions_and_links() {
    let project = Project::with("real.cu", SCAN);
    std::fs::set_permissions(project.path("real.cu"), PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink("real.cu", project.path("link.cu")).unwrap();
    project.call("fix link.cu --write").expect(
        0,
        &[
            "move the condition inside the loop",
            "verified: the outputs are those of",
        ],
    );
    assert!(project.path("link.cu").is_symlink() && project.text("real.cu") != SCAN);
    assert_eq!(
        project
            .path("real.cu")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o640
    );
    project
        .call("check real.cu --deny warnings")
        .expect(0, &["1 proved"]);
}

#[test]
fn a_strided_loop_gets_a_bound_for_the_whole_block() {
    let text = repaired(
        "__global__ void k(int* out, int n) {\n  for (int i = threadIdx.x; i < n; i += blockDim.x) {\n    out[i] = i;  // why\n    __syncthreads();\n  }\n}\n",
    );
    assert!(
        text.contains("for (int i_base = 0; i_base < n; i_base += blockDim.x) {")
            && text.contains("out[i] = i;  // why"),
        "{text}"
    );
}

#[test]
fn spare_threads_go_through_a_function_in_a_header() {
    let project = Project::with(
        "step.cuh",
        "__device__ void step(int* out, int i) {\n  out[i] += 1;\n  __syncthreads();\n}\n",
    );
    project.write("k.cu", "#include \"step.cuh\"\n__global__ void k(int* out, int n) {\n  int i = threadIdx.x;\n  if (i < n) step(out, i);\n}\n");
    project
        .call("fix k.cu --block 64 --write")
        .expect(0, &["wrote k.cu", "wrote step.cuh"]);
    assert!(
        project
            .text("step.cuh")
            .contains("if (active) out[i] += 1;")
    );
}

#[test]
fn a_mask_comes_from_a_ballot() {
    let text = repaired(
        "__global__ void k(int* out) {\n  int t = threadIdx.x, v = t;\n  if (t % 32 < 8) v = __shfl_sync(0xffffffffu, v, 0);\n  __syncthreads();\n  out[t] = v;\n}\n",
    );
    assert!(
        text.contains("lanes = __ballot_sync(0xffffffffu, t % 32 < 8);")
            && text.contains("__shfl_sync(lanes, v, 0)"),
        "{text}"
    );
}

#[test]
fn a_repair_that_chooses_a_value_needs_unsafe() {
    let project = Project::with(
        "k.cu",
        "__global__ void k(int* out) {\n  __shared__ int cell[64];\n  if (threadIdx.x < 48) cell[threadIdx.x] = 1;\n  __syncthreads();\n  out[threadIdx.x] = cell[63 - threadIdx.x];\n}\n",
    );
    assert_eq!(
        project
            .call("fix k.cu --block 64")
            .expect(1, &["with --unsafe it will fill `cell`"])
            .out,
        ""
    );
    project
        .call("fix k.cu --block 64 --unsafe")
        .expect(0, &["+    cell[slot] = {};"]);
}

#[test]
fn what_has_no_repair_says_what_to_do() {
    let project = Project::with(
        "k.cu",
        "#define STEP(t) if (t < 5) { __syncthreads(); }\n__global__ void k() {\n  STEP(threadIdx.x)\n  __syncthreads();\n}\n",
    );
    project
        .call("fix k.cu --block 64")
        .expect(1, &["no repair", "macro", "by hand"]);
    let mailbox = Project::with(
        "k.cu",
        include_str!("../cases/reported/mailbox-reused-without-ack.bad.cu"),
    );
    mailbox
        .call("fix k.cu --block 96")
        .expect(1, &["no repair", "wait for a signal"]);
}

#[test]
fn directives_and_braces_keep_the_files_style() {
    let head = "__global__ void k(int* out, int n)\n{\n#if 1\n    int t = threadIdx.x;\n#endif\n";
    let text = repaired(&format!(
        "{head}    if (t < n)\n    {{\n        out[t] = 1;\n        out[t] += 2;\n        __syncthreads();\n    }}\n}}\n"
    ));
    assert_eq!(
        text,
        format!(
            "{head}    if (t < n)\n    {{\n        out[t] = 1;\n        out[t] += 2;\n    }}\n    __syncthreads();\n}}\n"
        )
    );
}

/// What a patch must make `out[index]`, on the launch in its file's second line.
type Expected = fn(i32) -> i32;

const AWKWARD: [(&str, Expected); 14] = [
    ("argument-effect-for-all", |t| (t < 32).into()),
    ("auto-promoted", |t| if t < 40 { 4 } else { 0 }),
    ("destructor-early", |t| (48 - t).max(0)),
    ("float-ballot", |t| t % 2 * 16),
    ("group-mask-lost", |t| (t / 16 == 1 && t % 4 != 0).into()),
    ("hoist-past-aliased-store", |t| if t < 48 { 49 } else { 0 }),
    ("hoist-past-lambda", |t| if t < 48 { 49 } else { 0 }),
    ("hoist-past-method", |t| if t < 48 { 49 } else { 0 }),
    ("macro-load-unguarded", |t| {
        if t < 48 { 3 * (50 - t) } else { 0 }
    }),
    ("macro-names-renamed-variable", |t| {
        if t < 40 { 79 - 2 * t } else { 0 }
    }),
    ("nan-test-flipped", |_| 1),
    ("negative-loop-start", |t| (t < 100).into()),
    ("pragma-deletes-line", |_| 0),
    ("split-truncates", |t| 15 * t),
];

/// Runs the command in a file's second line, and gives the launch that follows it there.
fn patch_awkward(name: &str) -> (Project, String) {
    let path = format!(
        "{}/../replay/tests/patches/{name}.cu",
        env!("CARGO_MANIFEST_DIR")
    );
    let source = std::fs::read_to_string(path).unwrap();
    let recipe = source
        .lines()
        .nth(1)
        .unwrap()
        .trim_start_matches("// syncwise ");
    let (command, launch) = recipe.split_once("; then run with ").unwrap();
    let project = Project::with(&format!("{name}.cu"), &source);
    project
        .call(&format!("{command} --write"))
        .expect(0, &["wrote", "verified: each of"]);
    (project, launch.into())
}

#[test]
fn awkward_kernels_get_right_patches() {
    AWKWARD.par_iter().for_each(|(name, expected)| {
        let (project, launch) = patch_awkward(name);
        project
            .call(&format!("run {name}.cu {launch} --dump ."))
            .expect(0, &["0 errors, 0 warnings"]);
        let words = project.read("arg0.bin");
        let checked = if *name == "negative-loop-start" {
            128
        } else {
            64
        };
        for (word, index) in words.chunks(4).zip(0..checked) {
            assert_eq!(
                word,
                expected(index).to_le_bytes(),
                "out[{index}] of {name}"
            );
        }
    });
    let (project, _) = patch_awkward("unsigned-counter-wraps");
    assert_eq!(
        project
            .text("unsigned-counter-wraps.cu")
            .matches("+= 1")
            .count(),
        32
    );
}

/// The lines that the repair of a file adds and removes.
fn diff_of(source: &str, options: &str) -> Vec<String> {
    let diff = Project::with("k.cu", source)
        .call(&format!("fix k.cu {options}"))
        .expect(0, &["verified"])
        .out;
    let changed = diff
        .lines()
        .skip(2)
        .filter(|line| line.starts_with(['+', '-']));
    changed.map(String::from).collect()
}

#[test]
fn one_barrier_or_fence_goes_where_it_is_needed() {
    let beside_equal_writes = include_str!("../repairs/race-beside-equal-writes.cu");
    assert_eq!(diff_of(beside_equal_writes, ""), ["+    __syncthreads();"]);
    let bulk_store = include_str!("../repairs/bulk-store-wait.cu");
    assert_eq!(
        diff_of(bulk_store, "--block 128"),
        ["+    __syncthreads();"]
    );
    let last_block = include_str!("../faults/last-block-one-fence.cu");
    assert_eq!(diff_of(last_block, ""), ["+    __threadfence();"]);
}

#[test]
fn a_warps_barrier_is_not_enough_if_some_argument_crosses_warps() {
    let kernel = |partner: &str| {
        format!(
            "__global__ void k(int* d, int n) {{\n  __shared__ int s[64];\n  int t = threadIdx.x;\n  s[t] = d[t];\n  d[t] = s[t ^ {partner}];\n}}\n"
        )
    };
    assert_eq!(diff_of(&kernel("1"), "--block 64"), ["+  __syncwarp();"]);
    assert_eq!(
        diff_of(&kernel("(n % 1000 == 777 ? 32 : 1)"), "--block 64"),
        ["+  __syncthreads();"]
    );
}

#[test]
fn a_barrier_that_leaves_the_race_between_blocks_is_refused() {
    let project = Project::with("k.cu", include_str!("../repairs/race-across-blocks.cu"));
    for options in ["", "--block 32"] {
        let outcome = project.call(&format!("fix k.cu {options}"));
        assert!(
            outcome.out.is_empty() && outcome.err.contains("no repair: global-race"),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_patch_that_no_launch_covers_needs_unsafe_and_is_labelled() {
    let source = "__global__ void k(int* out, int n) {\n  int t = threadIdx.x;\n  if (t >= n) return;\n  if (out[t] * out[t] * 7 == 1 << 30) return;\n  out[t] += 1;\n  __syncthreads();\n}\n";
    let project = Project::with("k.cu", source);
    assert_eq!(
        project
            .call("fix k.cu --block 64")
            .expect(0, &["cannot be verified", "both ways"])
            .out,
        ""
    );
    let shown = project
        .call("fix k.cu --block 64 --unsafe")
        .expect(0, &["unverified: no launch", "+  "]);
    assert!(!shown.err.contains(" verified:"), "{shown:?}");
}

#[test]
fn an_error_that_cannot_be_traced_to_source_is_still_counted() {
    let project = Project::with("line.cu", format!("#line 200 \"gone.cu\"\n{SCAN}"));
    project
        .write("shifted.cu", format!("#line 200\n{SCAN}"))
        .write("cr.cu", SCAN.replace('\n', "\r"))
        .write("k.cu", SCAN);
    Outcome::of(&mut project.tool(nvcc(), &["-ptx", "-lineinfo", "k.cu"])).expect(0, &[]);
    std::fs::remove_file(project.path("k.cu")).unwrap();
    for (name, cause) in [
        ("line.cu", "`#line`"),
        ("shifted.cu", "`#line`"),
        ("cr.cu", "bare CR"),
        ("k.ptx", "only CUDA source"),
    ] {
        let count = items(&project.json(&format!("check {name} --block 128"))["findings"]).len();
        let left = format!("0 repairs, {count} finding");
        project
            .call(&format!("fix {name} --block 128"))
            .expect(1, &[cause, &left]);
    }
}

#[test]
fn a_latin_1_line_in_a_hunk_keeps_its_bytes() {
    let saved = |text: &str| {
        text.replace("[x];", "[x]; // caf\u{e9}")
            .chars()
            .map(|letter| letter as u8)
            .collect::<Vec<_>>()
    };
    let project = Project::with("k.cu", saved(MATMUL));
    project.write(
        "fix.patch",
        project.command(&["fix", "k.cu"]).output().unwrap().stdout,
    );
    Outcome::of(&mut project.tool("git", &["apply", "fix.patch"])).expect(0, &[]);
    assert_eq!(
        project.read("k.cu"),
        saved(&MATMUL.replace("[x];\n  }", "[x];\n    __syncthreads();\n  }"))
    );
}

#[test]
fn a_link_and_its_target_are_one_file_and_a_link_may_not_lead_out() {
    let project = Project::with("src/real.cu", SCAN);
    std::os::unix::fs::symlink("real.cu", project.path("src/link.cu")).unwrap();
    let diff = project
        .call("fix src/link.cu src/real.cu")
        .expect(0, &["1 repair, 0 findings"])
        .out;
    assert_eq!(diff.matches("+++ ").count(), 1);
    assert!(diff.contains("+++ b/src/real.cu"));

    project.write("other/keep", "");
    std::os::unix::fs::symlink("../src/real.cu", project.path("other/out.cu")).unwrap();
    project
        .call("fix other/out.cu --write")
        .expect(2, &["a link leads to src/real.cu", "nothing was written"]);
    assert_eq!(project.text("src/real.cu"), SCAN);
}

#[test]
fn writing_refuses_a_read_only_file_and_keeps_the_owner() {
    let project = Project::with("a.cu", SCAN);
    project.write("b.cu", MATMUL);
    let set_mode = |mode| {
        std::fs::set_permissions(project.path("b.cu"), PermissionsExt::from_mode(mode)).unwrap()
    };
    set_mode(0o444);
    project
        .call("fix . --write")
        .expect(2, &["b.cu is read-only, so nothing was written"]);
    assert!(project.text("a.cu") == SCAN && project.text("b.cu") == MATMUL);

    set_mode(0o644);
    // Only root can give a file away. For anyone else the owner is their own.
    let _ = std::os::unix::fs::chown(project.path("b.cu"), Some(4321), Some(4321));
    let owner = || {
        project
            .path("b.cu")
            .metadata()
            .map(|meta| (meta.uid(), meta.gid()))
            .unwrap()
    };
    let before = owner();
    project
        .call("fix . --write")
        .expect(0, &["wrote a.cu", "wrote b.cu"]);
    assert_eq!(owner(), before);
}

#[test]
fn help_names_no_repair_that_does_not_fit() {
    let project = Project::with("k.cu", include_str!("../repairs/peer-block-exits.cu"));
    let outcome = project
        .call("check k.cu --block 64")
        .expect(1, &["a block that has finished"]);
    assert!(!outcome.out.contains("syncwise fix"), "{outcome:?}");
}

#[test]
fn a_patch_that_leaves_a_deadlock_is_refused() {
    let project = Project::with("k.cu", include_str!("../repairs/phase-restarts.cu"));
    let outcome = project.call("fix k.cu --block 128");
    assert!(
        outcome.out.is_empty() && outcome.err.contains("still hangs"),
        "{outcome:?}"
    );
}
