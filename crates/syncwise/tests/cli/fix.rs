//! What patches look like, and how they reach the disk.

use crate::project::{MATMUL, Outcome, Project, SCAN};
use std::os::unix::fs::PermissionsExt;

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
