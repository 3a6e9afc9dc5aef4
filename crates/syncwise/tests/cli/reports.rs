//! A report leads with the answer.

use crate::project::{MATMUL, Outcome, Project, SCAN, findings, items};

#[test]
fn a_race_names_its_element_and_both_threads() {
    let source = "#define COLUMNS 8
struct Pair { int a, b; };
template <class T> __global__ void k(int* out, int which) {
  __shared__ T tile[4][COLUMNS + 1], line[32];
  __shared__ Pair pairs[4];
  __shared__ int flag;
  extern __shared__ double more[];
  int t = threadIdx.x;
  if (t != 3 && t != 40) return;
  if (which == 0) tile[2][5] = t;
  if (which == 1) line[17] = t;
  if (which == 2) pairs[1].b = t;
  if (which == 3) flag = t;
  if (which == 4) more[6] = t;
  if (which == 5) out[17] = t;
}
template __global__ void k<float>(int*, int);";
    let project = Project::with("k.cu", source);
    let names = [
        "`tile[2][5]`",
        "`line[17]`",
        "`pairs + 12 bytes`",
        "`flag`",
        "`more[6]`",
        "`out + 68 bytes`",
    ];
    for (which, name) in names.into_iter().enumerate() {
        let line =
            format!("run k.cu --grid 1 --block 64 --shared 64 --arg zeros:256 --arg {which}");
        project
            .call(&line)
            .expect(1, &[name, "thread 3 writes", "thread 40 writes"]);
    }
}

#[test]
fn a_race_through_helpers_is_shown_in_the_kernel() {
    let source = "__device__ void c(int* p, int v) { *p = v; }
__device__ void b(int* p, int v) { c(p, v); }
__device__ void a(int* p, int v) { b(p, v); }
__global__ void one(int* out) { a(out, threadIdx.x); }
__global__ void two(int* out) { a(out + 1, threadIdx.x); }
__device__ void own(int* out) { out[threadIdx.x / 2] = threadIdx.x; }
__global__ void three(int* out) { own(out); }";
    let report = Project::with("k.cu", source).json("check k.cu --block 64");
    assert_eq!(
        findings(&report),
        [
            "error global-race:4",
            "error global-race:5",
            "error global-race:6"
        ]
    );
    assert!(
        items(&report["findings"][0]["locations"])
            .iter()
            .any(|at| at["line"] == 1)
    );
}

#[test]
fn an_asynchronous_copy_is_called_one() {
    Project::with(
        "k.cu",
        include_str!("../cases/reported/async-copy-not-awaited.bad.cu"),
    )
    .call("check k.cu")
    .expect(
        1,
        &[
            "an asynchronous copy's write and a read of `bias[",
            "starts an asynchronous copy",
        ],
    );
}

#[test]
fn one_cause_is_shown_once_and_two_causes_twice() {
    let project = Project::with("k.cu", MATMUL);
    project.call("check k.cu").expect(
        1,
        &["the same cause gives `shared-race` at k.cu:11", "1 error"],
    );
    let report = project.json("check k.cu");
    assert_eq!(
        report["findings"][0]["cause"],
        report["findings"][1]["cause"]
    );

    let source = "template <int N> __global__ void k(int* out) {
  __shared__ int s[64];
  if (threadIdx.x >= N) return;
  s[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = s[63 - threadIdx.x];
  OTHER;
}
template __global__ void k<16>(int*);
template __global__ void k<32>(int*);";
    project.write("k.cu", source);
    project
        .call("check k.cu --block 64 -- -DOTHER=")
        .expect(1, &["`k<16>`, `k<32>`", "1 error, 0 warnings"]);
    project
        .call("check k.cu --block 64 -- '-DOTHER=out[99]=threadIdx.x'")
        .expect(1, &["2 errors, 0 warnings"]);
}

#[test]
fn a_witness_names_only_the_numbers_that_the_kernel_reads() {
    let source = "__global__ void k(int unused, int n) { if (threadIdx.x < n) __syncthreads(); }";
    let text = Project::with("k.cu", source)
        .call("check k.cu --block 64")
        .expect(0, &["block 64, n = "])
        .out;
    assert!(!text.contains("unused = "), "{text}");
}

#[test]
fn suggested_patches_come_from_the_cache_until_the_source_changes() {
    // Other tests would replace the entry of a file with a name that they share.
    let project = Project::with("own.cu", SCAN);
    let line = "check own.cu --format sarif";
    let first = project.call(line).expect(1, &["in_range"]).out;
    // With nowhere to put its scratch files, nvcc cannot run.
    let mut again = project.command(&["check", "own.cu", "--format", "sarif"]);
    assert_eq!(
        Outcome::of(again.env("TMPDIR", project.path("absent"))).out,
        first
    );
    project
        .write("own.cu", SCAN.replace("width", "size"))
        .call(line)
        .expect(1, &["in_range = t < size"]);
}

#[test]
fn errors_come_first_and_say_why_older_gpus_forgave_them() {
    let project = Project::with(
        "a.cu",
        "__global__ void k() { if (threadIdx.x < 32) __syncthreads(); }",
    );
    let text = project.write("z.cu", SCAN).call("check . --block 128").out;
    assert!(text.starts_with("error["), "{text}");
    assert_eq!(
        text.matches("one thread of each warp was enough").count(),
        2
    );
}

#[test]
fn a_replay_uses_the_kernels_name_unless_that_is_overloaded() {
    let body = "{ *out = threadIdx.x; }";
    let source = format!(
        "template <class T> __global__ void k(T* out) {body}\ntemplate __global__ void k<int>(int*);\n__global__ void same(int* out) {body}\n__global__ void same(float* out) {body}"
    );
    let project = Project::with("k.cu", source);
    let text = project
        .call("check k.cu --block 64")
        .expect(1, &["--kernel 'k<int>'", "--kernel _Z4samePf"])
        .out;
    for replay in text
        .lines()
        .filter_map(|line| line.split_once("replay: syncwise "))
    {
        project.call(replay.1).expect(1, &["global-race"]);
    }
}
