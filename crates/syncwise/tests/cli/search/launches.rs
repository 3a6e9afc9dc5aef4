//! What `check` reads from the host code.

use crate::project::{Project, findings, items};
use rayon::prelude::*;
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::Path;

/// Each launch of a kernel as `GRID / BLOCK`, with `?` for what is not a constant.
fn launches(report: &Value, name: &str) -> Vec<String> {
    let kernels = items(&report["kernels"]);
    let kernel = kernels.iter().find(|kernel| kernel["name"] == name);
    let describe = |launch: &Value| {
        format!("{} / {}", launch["grid"], launch["block"])
            .replace(['[', ']'], "")
            .replace("null", "?")
    };
    items(&kernel.expect(name)["launches"])
        .iter()
        .map(describe)
        .collect()
}

/// What is wrong with the report on one labelled file.
fn miss(text: &str) -> Option<String> {
    let report = Project::with("k.cu", text).json("check k.cu");
    let header = |key| Some(text.split_once(key)?.1.lines().next().unwrap());
    let errors = items(&report["findings"])
        .iter()
        .filter(|finding| finding["severity"] == "error");
    let errors: Vec<&Value> = errors.collect();
    let is_right = match text.lines().position(|line| line.contains("// <- here")) {
        None => errors.is_empty(),
        Some(index) => errors.iter().any(|error| {
            error["rule"] == header("// expect: ").unwrap()
                && items(&error["locations"])
                    .iter()
                    .any(|at| at["line"] == index + 1)
        }),
    };
    let all = items(&report["kernels"])
        .iter()
        .flat_map(|kernel| items(&kernel["launches"]));
    let read: BTreeSet<String> = all
        .map(|launch| launch["block"].to_string().replace(['[', ']'], ""))
        .collect();
    let has_blocks = header("// blocks: ")
        .is_none_or(|stated| read == stated.split(' ').map(String::from).collect());
    (!is_right || !has_blocks).then(|| format!("{:?}, blocks {read:?}", findings(&report)))
}

#[test]
fn the_labelled_files_get_their_blocks_and_errors() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hosts");
    let files: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    let check = |path: &std::path::PathBuf| {
        Some((path.clone(), miss(&std::fs::read_to_string(path).unwrap())?))
    };
    assert!(files.len() > 20);
    assert_eq!(files.par_iter().filter_map(check).collect::<Vec<_>>(), []);
}

#[test]
fn each_way_of_launching_is_read() {
    let source = r#"#include <algorithm>
    namespace app {
    template <int N> __global__ void k(int* out, int n) {
      out[N] = n;
    }
    static __global__ void hidden(int* out) { *out = 1; }
    namespace { __global__ void nameless(int* out) { *out = 2; } }
    }
    extern "C" __global__ void plain(int* out, int n) { *out = n; }
    struct Config {
      cudaLaunchAttribute attribute;
      cudaLaunchConfig_t config = {};
      Config(const dim3& block) {
        attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        config.gridDim = 3, config.blockDim = block, config.attrs = &attribute, config.numAttrs = 1;
      }
    };
    template <class F> static void twice(F launch) { launch(32), launch(96); }
    static void sized(int* out, int width) { app::k<7><<<1, width>>>(out, 0); }
    void run(int* out, int n) {
      twice([&](int width) { app::k<0><<<2, width>>>(out, n); });
      app::k<1><<<(n + 63) / 64, n < 512 ? 64 : 256>>>(out, n);
      app::k<2><<<1, dim3(std::min(n, 256), 2)>>>(out, n);
      (n > 7 ? app::k<3> : app::k<4>)<<<5, 160>>>(out, n);
      Config wrapped(dim3(8, 8));
      cudaLaunchKernelEx(&wrapped.config, app::k<5>, out, n);
      switch (n) { case 48: case 80: break; case 192: app::k<6><<<1, n>>>(out, n); }
      void* args[] = {&out, &n};
      cudaLaunchCooperativeKernel((void*)plain, 4, 224, args);
      ::cudaLaunchKernel(plain, dim3(6), dim3(32, 3), args, 0, 0);
      app::hidden<<<1, 33>>>(out);
      app::nameless<<<1, 34>>>(out);
    }
    int main() { sized(nullptr, 64), sized(nullptr, 128); }"#;
    let report = Project::with("k.cu", source).json("check k.cu --no-search");
    let expected: [(&str, &[&str]); 11] = [
        ("app::k<0>", &["2,1,1 / 32,1,1", "2,1,1 / 96,1,1"]),
        ("app::k<1>", &["?,1,1 / 64,1,1", "?,1,1 / 256,1,1"]),
        ("app::k<2>", &["1,1,1 / ?,2,1"]),
        ("app::k<3>", &["5,1,1 / 160,1,1"]),
        ("app::k<4>", &["5,1,1 / 160,1,1"]),
        ("app::k<5>", &["3,1,1 / 8,8,1"]),
        ("app::k<6>", &["1,1,1 / 192,1,1"]),
        ("app::k<7>", &["1,1,1 / 64,1,1", "1,1,1 / 128,1,1"]),
        ("plain", &["4,1,1 / 224,1,1", "6,1,1 / 32,3,1"]),
        ("app::hidden", &["1,1,1 / 33,1,1"]),
        ("app::nameless", &["1,1,1 / 34,1,1"]),
    ];
    for (name, sites) in expected {
        assert_eq!(launches(&report, name), sites, "{name}");
    }
}

/// It is right only where `n` is a multiple of the block.
const TILED: &str = "template <int> __global__ void k(int* data, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) { data[i] = i; __syncthreads(); }
  __syncthreads();
}
";

/// The instances of `TILED` that have this verdict.
fn with_verdict(report: &Value, verdict: &str) -> Vec<String> {
    let kernels = items(&report["kernels"])
        .iter()
        .filter(|kernel| kernel["verdict"] == verdict);
    let mut names: Vec<String> = kernels
        .map(|kernel| kernel["name"].as_str().unwrap().into())
        .collect();
    names.sort();
    names
}

#[test]
fn the_proof_gets_only_what_holds_at_every_launch() {
    let host = "#include <cassert>
    struct Job { int n; };
    void change(Job*), keep(void (*)(int*, int));
    void right0(int* d, int n) { assert(n % 128 == 0); k<0><<<1, 64>>>(d, n); }
    void right1(int* d, unsigned n) { if (n & 63) return; k<1><<<1, 64>>>(d, n); k<1><<<1, 64>>>(d, 640); }
    void right2(int* d, int n) { k<2><<<1, 64>>>(d, n * 64); k<2><<<1, 32>>>(d, 96); }
    void wrong5(int* d, int n) { k<5><<<1, 64>>>(d, n * 64); k<5><<<1, 64>>>(d, n); }
    void wrong6(int* d, int n, bool any) { assert(any || n % 64 == 0); k<6><<<1, 64>>>(d, n); }
    void wrong7(int* d, Job* job) { assert(job->n % 64 == 0); change(job); k<7><<<1, 64>>>(d, job->n); }
    void wrong8(int* d) { k<8><<<1, 64>>>(d, 128); keep(k<8>); }
    void wrong9(int* d, int n, int trips) { n *= 64; while (trips--) k<9><<<1, 64>>>(d, n++); }";
    let project = Project::with("k.cu", format!("{TILED}{host}"));
    let report = project.json("check k.cu --no-search");
    assert_eq!(with_verdict(&report, "proved"), ["k<0>", "k<1>", "k<2>"]);
    project
        .call("check k.cu --kernel 'k<0>'")
        .expect(0, &["n % 128 == 0"]);
    let other_block = project.json("check k.cu --no-search --block 96");
    assert_eq!(with_verdict(&other_block, "proved"), [""; 0]);
}

#[test]
fn the_search_keeps_to_what_the_host_works_out() {
    let host = "#include <cmath>
    #include <cstdlib>
    struct Job { int n; };
    void note(Job*);
    void right0(int* d, int n) { int block = 32; while (block < n && block < 1024) block *= 2; k<0><<<1, block>>>(d, block * 3); }
    void right1(int* d, int n, int block) { if (n % block) abort(); k<1><<<1, block>>>(d, n); }
    void right2(int* d, int n) { k<2><<<1, 64>>>(d, 64 * (int)std::ceil(n / 64.0)); }
    void right3(int* d, Job* job) { if (job->n % 64) abort(); note(job); k<3><<<1, 64>>>(d, job->n); }
    void right4(int* d, int n) { void* args[] = {&d, &n}; n = 192; cudaLaunchKernel(k<4>, 1, 64, args); }
    void wrong5(int* d, int n) { if (n < 1000) return; k<5><<<1, 64>>>(d, n); }
    void wrong6(int* d) { k<6><<<1, 64>>>(d, 100); }";
    let report = Project::with("k.cu", format!("{TILED}{host}")).json("check k.cu");
    assert_eq!(with_verdict(&report, "fault"), ["k<5>", "k<6>"]);
    assert_eq!(findings(&report), ["error divergent-barrier:2"]);
}

#[test]
fn a_size_that_is_lost_in_memory_makes_no_error() {
    let host = "int size = 128;
    void global(int* d) { k<0><<<1, 64>>>(d, size); }
    void member(int* d, const dim3* job) { k<1><<<1, 64>>>(d, job->x); }";
    let report = Project::with("k.cu", format!("{TILED}{host}")).json("check k.cu");
    assert_eq!(findings(&report), ["warning divergent-barrier:2"]);
}

#[test]
fn sizes_that_the_host_takes_care_of_raise_no_warning() {
    let host = "void padded(int* d, int n) { if (n % 64) n += 64 - n % 64; k<0><<<1, 64>>>(d, n); }
    void area(int* d, int w, int h) { if (w % 8 || h % 8) return; k<1><<<1, 64>>>(d, w * h); }
    void sweep(int* d) { for (int b = 32; b <= 256; b *= 2) { k<2><<<1, b>>>(d, 3 * b); if (cudaGetLastError()) break; } }";
    let report = Project::with("k.cu", format!("{TILED}{host}")).json("check k.cu");
    assert_eq!(findings(&report), [""; 0]);
    assert_eq!(with_verdict(&report, "proved"), ["k<1>", "k<2>"]);
    assert_eq!(
        launches(&report, "k<2>"),
        [32, 64, 128, 256].map(|x| format!("1,1,1 / {x},1,1"))
    );
}

#[test]
fn the_last_block_of_a_large_grid_is_searched() {
    let source = "__global__ void k(int* data, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) { data[i] = i; __syncthreads(); }
      __syncthreads();
    }
    void run(int* data) { k<<<(SIZE + 255) / 256, 256>>>(data, SIZE); }";
    let found =
        |size| findings(&Project::with("k.cu", source.replace("SIZE", size)).json("check k.cu"));
    assert_eq!(found("10000000"), ["error divergent-barrier:3"]);
    assert_eq!(found("(1 << 24)"), [""; 0]);
}

#[test]
fn host_code_that_does_not_compile_is_named_and_the_check_goes_on() {
    let source =
        "__global__ void k(int* out) { if (threadIdx.x % 2) __syncthreads(); __syncthreads(); }
    void run(int* out) { k<<<1, 64>>>(out); }
    #ifndef __CUDA_ARCH__
    #include \"only-on-the-host.h\"
    #endif";
    let said = [
        "launches guessed: k.cu",
        "only-on-the-host.h",
        "error[divergent-barrier]",
    ];
    Project::with("k.cu", source)
        .call("check k.cu")
        .expect(1, &said);
}

#[test]
fn no_name_or_flag_is_run_for_the_host_code() {
    let name = "é \"$(touch run)`touch run`.cu";
    let project = Project::with(
        name,
        "__global__ void k(int* out) { *out = 1; }\nvoid run(int* out) { k<<<1, WIDTH>>>(out); }",
    );
    let marker = format!("-DUNUSED=$(touch {})", project.path("run").display());
    let mut command = project.command(&[
        "check",
        name,
        "--format",
        "json",
        "--",
        "-DWIDTH=64",
        &marker,
    ]);
    let report = crate::project::Outcome::of(&mut command).json();
    assert_eq!(launches(&report, "k"), ["1,1,1 / 64,1,1"]);
    assert_eq!(report["kernels"][0]["launches"][0]["file"], name);
    assert!(!project.path("run").exists());
}

#[test]
fn a_width_below_a_warp_is_kept_to_and_an_unsolved_one_is_guessed() {
    let check = |statement: &str, test: &str| {
        let source = format!(
            "__global__ void k(int* out) {{
  __shared__ int tile[1024];
  tile[threadIdx.x] = out[threadIdx.x];
  {statement}
  out[threadIdx.x] = tile[threadIdx.x / 2];
}}
void run(int* out, int threads, int n) {{ if ({test}) k<<<1, threads>>>(out); }}"
        );
        let report = Project::with("k.cu", source).json("check k.cu");
        assert_eq!(report["kernels"][0]["search"]["finished"], true, "{test}");
        report
    };
    for narrow in [
        "threads <= 16",
        "threads > 0 && threads < 32",
        "threads == 8 || threads == 16",
    ] {
        assert!(findings(&check("__syncwarp();", narrow)).is_empty());
        assert_eq!(findings(&check("", narrow))[0], "error shared-race:3");
        let made_for_eight = "if (blockDim.x <= 8) __syncwarp();";
        let found = findings(&check(made_for_eight, narrow));
        assert!(!found.concat().contains("error"), "{narrow}: {found:?}");
    }
    for unsolved in [
        "threads < 2 || n * n % 9973 == 4001",
        "threads > 0 && (threads < 2 || n * n % 9973 == 4001)",
        "(threads ^ n * n) == 77777",
    ] {
        let report = check("", unsolved);
        assert_eq!(findings(&report), ["warning shared-race:3"]);
        assert_eq!(report["findings"][0]["guesses"][0], "the host's checks");
    }
}

#[test]
fn small_blocks_are_searched_up_to_the_hosts_limit() {
    let kernel = "__global__ void k(float* data, int n) {
  __shared__ float tile[24];
  int t = threadIdx.x;
  tile[t] = data[t];
  SYNC;
  data[t] = tile[(t + 1) % n];
}";
    let (masked, divergent) = (
        "__syncwarp((1u << n) - 1)",
        "if (t < 4) __syncthreads(); __syncthreads()",
    );
    for (sync, host, expected) in [
        (masked, "if (n > 16 && n <= 24) k<<<1, n>>>(data, n);", None),
        (masked, "if (n > 8 && n <= 12) k<<<1, n>>>(data, n);", None),
        (
            masked,
            "if (n > 28) return; k<<<1, n>>>(data, n);",
            Some("warning out-of-bounds:4"),
        ),
        (
            divergent,
            "k<<<1, min(unsigned(n), 8u)>>>(data, 1);",
            Some("divergent-barrier:5"),
        ),
    ] {
        let source = format!(
            "{}\nvoid run(float* data, int n) {{ {host} }}",
            kernel.replace("SYNC", sync)
        );
        let report = Project::with("k.cu", source).json("check k.cu");
        let found = findings(&report);
        assert_eq!(report["kernels"][0]["search"]["finished"], true, "{host}");
        match expected {
            Some(finding) => assert!(
                found.concat().contains(finding) && report["findings"][0]["witness"].is_object(),
                "{host} {found:?}"
            ),
            None => assert!(found.is_empty(), "{host} {found:?}"),
        }
    }
}

#[test]
fn a_check_that_cannot_be_read_keeps_a_size_a_guess() {
    let kernel = "__global__ void k(int* out, int n) {
  for (int i = threadIdx.x; i < n; i += 64) __syncthreads();
  __syncthreads();
}
void die(); void check_size(int); bool is_fine(int);";
    for (check, expected) in [
        ("printf(\"%d\", n);", &["error divergent-barrier:3"][..]),
        ("if (n % 64) die();", &["warning divergent-barrier:3"]),
        ("check_size(n);", &["warning divergent-barrier:3"]),
        ("if (!is_fine(n)) return;", &["warning divergent-barrier:3"]),
        ("if (n < 64 || __builtin_popcount(n) != 1) return;", &[]),
    ] {
        let source = format!(
            "#include <cstdio>\n{kernel}\nvoid run(int* out, int n) {{ {check} k<<<1, 64>>>(out, n); }}"
        );
        assert_eq!(
            findings(&Project::with("k.cu", source).json("check k.cu")),
            expected,
            "{check}"
        );
    }
}

#[test]
fn faults_in_what_the_host_works_out_are_warnings() {
    let source = "__global__ void halo(int* out, int r) {
  extern __shared__ int s[];
  s[threadIdx.x + 2 * r] = 1;
}
__global__ void partials(int* out) {
  __shared__ int s[16];
  if (threadIdx.x % 32 == 0) s[threadIdx.x / 32] = 1;
  __syncthreads();
  out[threadIdx.x] = s[0];
}
__global__ void total(int* out, int n) {
  if (threadIdx.x == 0 && blockIdx.x * 8192 < n) *out += blockIdx.x + 1;
}
void run(int* out, int n, int r, int width) {
  if (r < 1 || r > 32) return;
  halo<<<1, 128, (128 + r) * sizeof(int)>>>(out, r);
  partials<<<1, min(1024, (width + 31) / 32 * 32)>>>(out);
  total<<<(n + 8191) / 8192, 128>>>(out, n);
}";
    let report = Project::with("k.cu", source).json("check k.cu");
    assert_eq!(
        findings(&report),
        [
            "warning out-of-bounds:3",
            "warning out-of-bounds:7",
            "warning global-race:12"
        ]
    );
}

#[test]
fn strides_that_the_host_only_orders_may_be_large() {
    let source = "#include <cassert>
__global__ void k(char* out, size_t row, size_t plane, size_t volume) {
  ((int*)(out + threadIdx.y * row + blockIdx.x * volume))[threadIdx.x] = threadIdx.y;
}
void run(char* out, const size_t* strides) {
  assert(4 <= strides[0] && strides[0] <= strides[1] && strides[1] <= strides[2]);
  k<<<1, dim3(32, 8)>>>(out, strides[0], strides[1], strides[2]);
}";
    let report = Project::with("k.cu", source).json("check k.cu");
    assert_eq!(findings(&report), [] as [&str; 0]);
}

#[test]
fn a_shape_is_followed_from_one_struct_into_another() {
    let source = "__global__ void k(int* out) { *out = 1; }
    struct Shape {
      dim3 grid, block;
      Shape(const dim3& grid, const dim3& block) : grid(grid), block(block) {}
    };
    struct Config {
      cudaLaunchAttribute attribute;
      cudaLaunchConfig_t config;
      Config(const Shape& shape) {
        attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        config = {};
        config.gridDim = shape.grid, config.blockDim = shape.block;
        config.attrs = &attribute, config.numAttrs = 1;
      }
    };
    bool is_enabled(), is_supported();
    static void launch(const Shape& shape, int* out) {
      static const bool enabled = is_enabled();
      if (enabled && is_supported()) {
        Config extended(shape);
        cudaLaunchKernelEx(&extended.config, k, out);
      }
    }
    void run(int* out, int n) {
      const Shape shape = Shape(n, 96);
      launch(shape, out);
    }";
    let report = Project::with("k.cu", source).json("check k.cu --no-search");
    assert_eq!(launches(&report, "k"), ["?,1,1 / 96,1,1"]);
    let namesake = source
        .replace("launch(shape, out);", "both(shape, out, n);")
        .replace(
            "void run(",
            "
    inline __attribute__((always_inline)) void both(const Shape& other, int* out, int n) {
      const Shape shape = Shape(n, 32);
      launch(other, out);
      launch(shape, out);
    }
    void run(",
        )
        .replace(
            "static void launch",
            "inline __attribute__((always_inline)) void launch",
        );
    let report = Project::with("k.cu", namesake).json("check k.cu --no-search");
    assert_eq!(launches(&report, "k"), ["?,1,1 / 32,1,1", "?,1,1 / 96,1,1"]);
    for change in [
        "if (is_enabled()) extended.config.blockDim.x = 32;",
        "void adjust(Config*); adjust(&extended);",
    ] {
        let changed = source.replace("extended(shape);", &format!("extended(shape); {change}"));
        let report = Project::with("k.cu", changed).json("check k.cu --no-search");
        assert_ne!(launches(&report, "k"), ["?,1,1 / 96,1,1"], "{change}");
    }
}

#[test]
fn launches_are_read_for_an_architecture_with_a_suffix() {
    let source =
        "__global__ void k(int* out) { *out = 1; }\nvoid run(int* out) { k<<<2, 96>>>(out); }";
    let report = Project::with("k.cu", source).json("check k.cu --no-search --arch sm_90a");
    assert_eq!(launches(&report, "k"), ["2,1,1 / 96,1,1"]);
}
