//! Arguments, limits, models and repeatability of `run`.

use crate::project::{MATMUL, Project, REDUCE, SCAN, findings};

#[test]
fn a_hang_says_who_waits_where_and_old_hardware_hides_it() {
    let (project, launch) = (
        Project::with("k.cu", SCAN),
        "run k.cu --grid 1 --block 128 --arg zeros:512 --arg 16",
    );
    project
        .call(launch)
        .expect(1, &["threads 0..15 wait here", "outcome: hang"]);
    let old = project.json(&format!("{launch} --model pascal"));
    assert_eq!(
        (old["outcome"].as_str(), &findings(&old)[0][..]),
        (Some("ok"), "error divergent-barrier:8")
    );
}

#[test]
fn buffers_go_in_and_out_as_arrays() {
    let project = Project::with("k.cu", REDUCE);
    project
        .call("run k.cu --grid 2 --block 64 --arg iota:800:f32 --arg zeros:8:f32 --arg 100 --dump first")
        .expect(0, &[]);
    assert_eq!(
        project.read("first/arg1.bin"),
        [4950f32, 14950.0].map(f32::to_le_bytes).concat()
    );
    project
        .call(
            "run k.cu --grid 1 --block 32 --arg first/arg1.npy --arg zeros:4 --arg 2 --dump second",
        )
        .expect(0, &[]);
    assert_eq!(project.read("second/arg1.bin"), 19900f32.to_le_bytes());
}

#[test]
fn a_wrong_launch_shows_the_signature() {
    let (project, signature) = (Project::with("k.cu", SCAN), "scan(int* data, int width)");
    for (words, cause) in [
        ("128 --arg 0", "takes 2 arguments"),
        ("128 --arg zeros:4 --arg 1.5", "not a whole number"),
        ("128 --arg 7 --arg 1", "is a pointer"),
        ("2048 --arg 0 --arg 1", "no GPU accepts"),
    ] {
        project
            .call(&format!("run k.cu --grid 1 --block {words}"))
            .expect(2, &[cause, signature]);
    }
    project
        .call("run k.cu --grid 1 --block 128 --arg zeros:500 --arg 128")
        .expect(1, &["out-of-bounds", "k.cu:5"]);
}

#[test]
fn limits_are_reported_as_such() {
    let (project, launch) = (
        Project::with("k.cu", REDUCE),
        "run k.cu --grid 1 --block 32 --arg zeros:40000000 --arg zeros:4 --arg 10000000",
    );
    for limit in ["--max-steps 1000", "--max-memory 100000"] {
        project
            .call(&format!("{launch} {limit}"))
            .expect(2, &["outcome: limit"]);
    }
}

#[test]
fn products_of_128_bits_are_divided() {
    let source = "#include <cassert>
    __global__ void k(unsigned long long step) {
      unsigned long long a = step * (threadIdx.x + 1), b = ~a * step, m = (a >> threadIdx.x % 64) | 1;
      unsigned __int128 product = (unsigned __int128)a * b, rest = product % m;
      assert(rest < m && product / m * m + rest == product);
    }";
    Project::with("k.cu", source)
        .call("run k.cu --grid 1 --block 128 --arg 6364136223846793005")
        .expect(0, &["outcome: ok"]);
}

#[test]
fn what_locks_have_seen_counts_towards_the_memory_limit() {
    let source = "__global__ void k(int* locks, int* counts) {
      unsigned key = blockIdx.x * blockDim.x + threadIdx.x;
      for (int i = 0; i < 4; ++i) {
        key = key * 1664525 + 1013904223;
        int slot = key >> 22;
        while (atomicCAS(locks + slot, 0, 1));
        __threadfence();
        ++counts[slot];
        __threadfence();
        atomicExch(locks + slot, 0);
      }
    }";
    let project = Project::with("k.cu", source);
    let launch = "run k.cu --grid 64 --block 32 --arg zeros:4096 --arg zeros:4096";
    project.call(launch).expect(0, &["outcome: ok"]);
    project
        .call(&format!("{launch} --max-memory 2000000"))
        .expect(2, &["outcome: limit"]);
}

#[test]
fn a_seed_fixes_the_result_whatever_the_thread_count() {
    let project = Project::with("k.cu", MATMUL);
    let run = |seed: u32, threads: u32| {
        let line = format!(
            "run k.cu --grid 8,8 --block 16,16 --arg random:65536:f32 --arg random:65536:f32 --arg zeros:65536 --arg 128 --dump . --seed {seed} -j {threads}"
        );
        (
            project.json(&line)["findings"].clone(),
            project.read("arg2.bin"),
        )
    };
    assert!(run(1, 1) == run(1, 4) && run(1, 1).1 != run(2, 1).1);
}

#[test]
fn printf_and_assert_work() {
    let project = Project::with(
        "k.cu",
        "#include <cassert>\n#include <cstdio>\n__global__ void k(int n) { printf(\"%d %.1f %s\\n\", n, 0.5 * n, \"x\"); assert(n < 5); }",
    );
    project
        .call("run k.cu --grid 1 --block 1 --arg 3")
        .expect(0, &["3 1.5 x\n"]);
    project
        .call("run k.cu --grid 1 --block 1 --arg 7")
        .expect(1, &["outcome: trap"]);
}

#[test]
fn lanes_may_return_before_a_syncwarp_and_not_pass_it_by() {
    let verdict = |guard: &str| {
        let source = format!(
            "__global__ void k(int* out, int n) {{ __shared__ int cell[32]; int t = threadIdx.x;\n cell[t] = t; {guard} __syncwarp(); out[t] = cell[0]; }}"
        );
        Project::with("k.cu", source).json("check k.cu --block 32 --no-search")["kernels"][0]["verdict"].take()
    };
    assert_eq!(
        [verdict("if (t >= n) return;"), verdict("if (t < n)")],
        ["proved", "unproven"]
    );
}

#[test]
fn variables_and_pointer_tables_are_inputs() {
    let project = Project::with(
        "k.cu",
        "namespace tuning { __constant__ int weights[4]; }
         __device__ int offset = 7;
         __global__ void k(int* out, int** rows) {
           out[threadIdx.x] = rows[threadIdx.x][1] * tuning::weights[threadIdx.x] + offset;
         }",
    );
    let launch = "run k.cu --grid 1 --block 4 --arg zeros:16 --arg pointers:32:8:runs:32:i32:2:3";
    project
        .call(&format!(
            "{launch} --set tuning::weights=iota:16:i32 --set offset=i32:100 --dump out"
        ))
        .expect(0, &[]);
    assert_eq!(
        project.read("out/arg0.bin"),
        [100, 101, 104, 100].map(i32::to_le_bytes).concat()
    );
    for (setting, cause) in [
        ("ofset=i32:1", "uses no variable `ofset`"),
        ("offset=zeros:8", "has 8 bytes, and the variable 4"),
        ("offset", "not NAME=SPEC"),
    ] {
        project
            .call(&format!("{launch} --set {setting}"))
            .expect(2, &[cause]);
    }
}

#[test]
fn a_seed_gives_a_lock_to_another_block_first() {
    let project = Project::with(
        "k.cu",
        "__global__ void k(int* mutex, int* tally) {
           while (atomicExch(mutex, 1)) {}
           if (blockIdx.x != 0) __threadfence();
           *tally += 1;
           __threadfence();
           atomicExch(mutex, 0);
         }",
    );
    let launch = "run k.cu --grid 2 --block 1 --arg zeros:4 --arg zeros:4";
    project.call(launch).expect(0, &[]);
    project
        .call(&format!("{launch} --seed 1"))
        .expect(1, &["global-race"]);
}

#[test]
fn output_that_is_too_long_or_too_wide_is_cut_in_the_open() {
    let project = Project::with(
        "k.cu",
        r#"#include <cstdio>
           __global__ void k() {
             printf("[%2000000000d]", 1);
             for (int i = 0; i < 300; i++) printf("%4000d", i);
           }"#,
    );
    let report = project.json("run k.cu --grid 1 --block 1");
    let output = report["output"].as_str().unwrap();
    assert!(output.starts_with("[%2000000000d]") && output.ends_with("past 1 MiB is left out]\n"));
}
