//! `syncwise exec`.

use crate::project::{Outcome, Project, findings, items, nvcc};
use serde_json::Value;
use std::sync::LazyLock;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/runtime");
const ORDER: &str = include_str!("../runtime/order.cu");
const LATE: &str = include_str!("../runtime/late.cu");

pub fn exec(project: &Project, line: &str) -> (Outcome, Value) {
    let outcome = project.call(&format!("exec --report report.json {line}"));
    let text = std::fs::read(project.path("report.json")).unwrap_or_else(|_| panic!("{outcome:?}"));
    (outcome, serde_json::from_slice(&text).unwrap())
}

/// As a project's own build would, with NVIDIA's libraries.
fn build(project: &Project, name: &str, flags: &str) {
    let libraries = nvcc().ancestors().nth(2).unwrap().join("lib");
    let mut command = project.tool(nvcc(), &["-w", &format!("{name}.cu"), "-o", name]);
    command
        .args(flags.split(' '))
        .arg(format!("-L{}", libraries.display()));
    command.arg(format!(
        "-Xlinker=--disable-new-dtags,-rpath,{}",
        libraries.display()
    ));
    Outcome::of(&mut command).expect(0, &[]);
}

const SHARED: &str = "-arch=sm_90 -g -lineinfo -cudart=none -l:libcudart.so.13";

/// order.cu, built once.
static BUILT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let project = Project::with("order.cu", format!("#include \"{FOLDER}/order.cu\"\n"));
    build(&project, "order", SHARED);
    project.read("order")
});

fn with_order() -> Project {
    let project = Project::with("order", &*BUILT);
    // A child of another test's thread may still hold the file open, which would forbid running it.
    Outcome::of(&mut project.tool("install", &["order", "program"])).expect(0, &[]);
    project
}

#[test]
fn calls_answer_as_on_an_h100() {
    let (outcome, report) = exec(&Project::new(), &format!("{FOLDER}/calls.cu"));
    let recorded = include_str!("../runtime/calls.txt");
    let pairs = outcome.out.lines().zip(recorded.lines());
    let different: Vec<_> = pairs.filter(|(ours, theirs)| ours != theirs).collect();
    assert!(outcome.out == recorded, "{different:#?}\n{}", outcome.err);
    // The last parts go wrong on purpose.
    assert!(
        findings(&report)
            .iter()
            .all(|finding| finding.contains("out-of-bounds")),
        "{}",
        outcome.err
    );
    outcome.expect(1, &["assertion `value == 1` failed"]);
}

#[test]
fn matrix_products_are_exact() {
    let (outcome, _) = exec(
        &Project::new(),
        &format!("--flag -lcublas {FOLDER}/gemm.cu"),
    );
    assert_eq!(
        outcome.expect(0, &[]).out,
        include_str!("../runtime/gemm.txt")
    );
}

#[test]
fn each_missing_order_is_found_at_its_line_and_none_once_mended() {
    let (project, mut cases) = (with_order(), 0);
    for (line, text) in (1..).zip(ORDER.lines()) {
        let Some((name, rule)) = text
            .split_once(";  // ")
            .and_then(|(_, mark)| mark.split_once(": "))
        else {
            continue;
        };
        let (outcome, report) = exec(&project, &format!("./program {name}"));
        let is_named = |finding: &Value| {
            finding["rule"] == rule
                && items(&finding["locations"])
                    .iter()
                    .any(|at| at["line"] == line)
        };
        let all = items(&report["findings"]);
        assert!(
            all.len() == 1 && is_named(&all[0]) && outcome.status == 1,
            "{name}: {}",
            outcome.err
        );
        exec(&project, &format!("./program {name} mended"))
            .0
            .expect(0, &["0 errors"]);
        cases += 1;
    }
    assert_eq!(cases, ORDER.matches("\", [] {").count());
}

#[test]
fn children_are_served_and_a_finding_appears_once() {
    let line =
        "sh -c './program atomics & ./program atomics; wait; ./program atomics mended; exit 7'";
    let (outcome, report) = exec(&with_order(), line);
    assert_eq!((outcome.status, findings(&report).len()), (1, 1));
    assert_eq!([&report["exit_status"], &report["launches"]], [7, 6]);
    exec(&Project::new(), "sh -c 'exit 7'")
        .0
        .expect(7, &["0 launches"]);
    exec(&Project::new(), "sh -c 'kill -9 $$'")
        .0
        .expect(137, &["signal 9"]);
}

#[test]
fn checking_can_be_narrowed_or_turned_off() {
    let project = with_order();
    project
        .call("exec --no-check ./program atomics")
        .expect(0, &["2 launches"]);
    project
        .call("exec --kernel count ./program atomics")
        .expect(0, &[]);
    project
        .call("exec --kernel count --kernel 'p*' ./program atomics")
        .expect(1, &[]);
    project
        .call("exec --kernel cuont ./program atomics")
        .expect(2, &["matches `cuont`"]);
    project
        .call("exec --no-check ./program overrun")
        .expect(1, &["byte 256 of a buffer of 256 bytes"]);
}

#[test]
fn findings_can_be_adopted_as_for_check() {
    let project = Project::with("late.cu", LATE);
    let said = [
        "error[stream-race]",
        "`produce` is launched here",
        "`consume` is launched here",
    ];
    project
        .call("exec --sarif log.sarif late.cu")
        .expect(1, &said);
    assert!(
        project
            .text("log.sarif")
            .contains("\"ruleId\": \"stream-race\"")
    );
    project
        .call("exec --write-baseline known.json late.cu")
        .expect(0, &[]);
    project
        .call("exec --baseline known.json late.cu")
        .expect(0, &["1 in the baseline"]);
    project.write("syncwise.toml", "[rules]\nstream-race = \"warning\"");
    project
        .call("exec late.cu")
        .expect(0, &["warning[stream-race]"]);
    project.call("exec --deny warnings late.cu").expect(1, &[]);
    let allowed = LATE.replace(
        "  consume<<<",
        "  // syncwise: allow(stream-race) a test\n  consume<<<",
    );
    project.write("late.cu", allowed);
    project
        .call("exec late.cu")
        .expect(0, &["1 allowed by comments"]);
    assert!(!project.call("check late.cu").out.contains("unused"));
}

#[test]
fn a_hang_ends_the_program_and_its_launch_can_be_run_again() {
    let source = r#"#include <cstdio>
        __constant__ int width;
        struct Pair { int* data; int extra; };
        __global__ void wait(int* data, int* inside, Pair pair) {
          if (threadIdx.x < width + *inside + pair.data[0] + pair.extra)
            for (int i = 0; i < width; i++) __syncthreads();
          __syncthreads();
        }
        int main() {
          int *data, value = 4;
          cudaMallocManaged(&data, 12);
          data[1] = data[2] = 4;
          cudaMemcpyToSymbol(width, &value, 4);
          puts("before");
          wait<<<1, 64>>>(data, data + 1, Pair{data + 2, 4});
          puts("after");
        }"#;
    let project = Project::with("k.cu", source);
    let (outcome, report) = exec(&project, "--save saved k.cu");
    assert_eq!(
        outcome
            .expect(1, &["divergent-barrier", "its process was ended"])
            .out,
        "before\n"
    );
    let replay = items(&report["findings"][0]["witness"]["replay"]);
    let words: Vec<&str> = replay.iter().filter_map(Value::as_str).collect();
    Outcome::of(&mut project.command(&words)).expect(1, &["threads 0..15", "outcome: hang"]);
    project
        .call(&format!("explain {} --block 64", words[1]))
        .expect(0, &["k.cu"]);
}

#[test]
fn what_cannot_be_run_says_why() {
    let project = Project::with("late.cu", LATE);
    build(&project, "late", "-arch=sm_90");
    project
        .call("exec ./late")
        .expect(2, &["-cudart shared", "CMAKE_CUDA_RUNTIME_LIBRARY"]);
    build(
        &project,
        "late",
        &SHARED.replace("-arch=sm_90", "-gencode=arch=compute_90,code=sm_90"),
    );
    project
        .call("exec ./late")
        .expect(2, &["no PTX", "90-virtual"]);
    project.write("array.cu", "int main() {\n  cudaFreeArray(nullptr);\n}");
    project
        .call("exec array.cu")
        .expect(2, &["array.cu:2: `cudaFreeArray` is not implemented"]);
    project
        .call("exec ./absent")
        .expect(2, &["./absent: No such file"]);
    project
        .call("exec absent.cu")
        .expect(2, &["absent.cu: No such file"]);
    project
        .call("exec --arch sm_17 true")
        .expect(2, &["`sm_17` is none of"]);
    project.write("wrong.cu", "int main() { return x; }");
    project
        .call("exec wrong.cu")
        .expect(2, &["\"x\" is undefined"]);
}

#[test]
fn a_wait_for_the_host_is_not_taken_for_a_hang() {
    let source = "__global__ void wait(volatile int* flag) { while (!*flag) {} }
        int main(int count, char**) {
          int* flag;
          count > 1 ? cudaMalloc(&flag, 4) : cudaMallocHost(&flag, 4);
          wait<<<1, 1>>>(flag);
          *flag = 1;
        }";
    let project = Project::with("k.cu", source);
    project
        .call("exec k.cu")
        .expect(2, &["only the host or later work can set", "0 errors"]);
    project
        .call("exec k.cu device")
        .expect(1, &["error[deadlock]"]);
}

#[test]
fn names_and_flags_never_reach_a_shell() {
    let source =
        "#include <cstdio>\nint main(int, char** words) { printf(\"%s %s\", TEXT, words[1]); }";
    let project = Project::with("a b$(touch x)'.cu", source);
    let words = [
        "exec",
        "--flag",
        "-DTEXT=\"$(touch y)\"",
        "a b$(touch x)'.cu",
        "--report",
    ];
    assert_eq!(
        Outcome::of(&mut project.command(&words)).expect(0, &[]).out,
        "$(touch y) --report"
    );
}

/// `UPDATE=1 cargo test --test cli manual_lists` writes the table anew.
#[test]
fn the_manual_lists_each_call() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/calls.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let introduction = manual.split("| Group").next().unwrap();
    let expected = format!("{introduction}{}", syncwise_runtime::manual_table());
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(path, &expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == expected,
        "docs/calls.md differs from crates/runtime/src/api"
    );
}

#[test]
fn a_grid_sync_traps_unless_the_launch_is_cooperative() {
    let source = "#include <cooperative_groups.h>
#include <cstdio>
__global__ void k() { cooperative_groups::this_grid().sync(); }
int main() {
  cudaLaunchCooperativeKernel(k, 2, 32, nullptr);
  printf(\"%d\\n\", cudaDeviceSynchronize());
  k<<<2, 32>>>();
  printf(\"%d\\n\", cudaDeviceSynchronize());
}";
    let (outcome, _) = exec(&Project::with("k.cu", source), "k.cu");
    assert_eq!(outcome.out, "0\n719\n", "{}", outcome.err);
}

#[test]
fn a_product_must_keep_to_its_buffers_and_off_its_inputs() {
    let source = "#include <cublas_v2.h>
int main() {
  float *a, *c, one = 1;
  cublasHandle_t blas;
  cublasCreate(&blas), cudaMalloc(&a, 256), cudaMalloc(&c, 256);
  cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &one, a, 8, a, 8, &one, c, 8);
  cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &one, a, 8, c, 8, &one, c, 8);
  cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &one, a, 9, a, 8, &one, c, 8);
  return cudaDeviceSynchronize();
}";
    let (_, report) = exec(&Project::with("k.cu", source), "k.cu");
    let mut found = findings(&report);
    found.sort();
    assert_eq!(found, ["error out-of-bounds:8", "error stream-race:7"]);
    assert_eq!(report["exit_status"], 700 % 256);
}
