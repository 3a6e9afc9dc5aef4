//! The launches that `check` makes up: they must get through real kernels, and raise no alarm of their own.

mod guesses;
mod launches;

use crate::project::{Project, findings};
use serde_json::Value;

fn check(source: &str, words: &str) -> Value {
    Project::with("k.cu", source).json(format!("check k.cu {words}").trim())
}

#[test]
fn the_search_widens_the_block_to_reach_shared_memory() {
    let source = "__global__ void k(float* out, int n, int width) {
      float v = 0;
      for (int i = threadIdx.x; i < n; i += width) v += out[threadIdx.y * n + i];
      v += __shfl_xor_sync(~0u, v, 16);
      if (width > 32) {
        __shared__ float part[32];
        if (threadIdx.x % 32 == 0) part[threadIdx.x / 32] = v;
        SYNC;
        v = part[threadIdx.x % 32];
      }
      if (threadIdx.x < n) out[threadIdx.y * n + threadIdx.x] = v;
    }";
    let found = |sync: &str| {
        findings(&Project::with("k.cu", source.replace("SYNC", sync)).json("check k.cu")).concat()
    };
    assert!(found("").contains("shared-race:7") && found("__syncthreads()").is_empty());
}

#[test]
fn warps_that_each_work_out_the_same_bound_agree() {
    let source = "__global__ void k(const int* sizes, int* out) {
      int end = sizes[INDEX];
      for (int gap = 1; gap < 32; gap *= 2) {
        int below = __shfl_up_sync(~0u, end, gap);
        if (threadIdx.x % 32 >= gap) end += below;
      }
      end = __shfl_sync(~0u, end, 31);
      for (int tile = 0; tile < end; ++tile) { out[tile * blockDim.x + threadIdx.x] = tile; __syncthreads(); }
    }";
    let [same, own] =
        ["threadIdx.x % 32", "threadIdx.x"].map(|index| source.replace("INDEX", index));
    assert_eq!(
        check(&same, "--block 128")["kernels"][0]["verdict"],
        "proved"
    );
    assert_eq!(check(&own, "--block 128")["kernels"][0]["verdict"], "fault");
    assert!(findings(&check(&same, "")).is_empty());
    assert_eq!(findings(&check(&own, "--no-search")).len(), 1);
}

#[test]
fn a_pointer_is_followed_through_its_halves_and_may_exclude_another() {
    let source = "#include <cassert>
    struct Params { float* data; const int* lengths; const float* bias; int* scratch; };
    __device__ float* agreed(float* pointer) {
      union { float* whole; unsigned halves[2]; } both = {pointer};
      for (unsigned& half : both.halves) half = __shfl_sync(~0u, half, 0);
      return both.whole;
    }
    __global__ void k(Params p) {
      __shared__ float tile[64];
      assert(p.scratch);
      assert(!p.lengths || !p.bias);
      int t = threadIdx.x;
      p.scratch[t] = p.lengths ? *p.lengths : p.bias ? *p.bias : 0;
      tile[t] = agreed(p.data)[t];
      agreed(p.data)[t] = tile[63 - t];
    }";
    assert!(
        findings(&check(source, "--block 64"))
            .concat()
            .contains("shared-race:14")
    );
}

#[test]
fn optional_buffers_are_left_out_together() {
    let source =
        "__global__ void k(float* out, const float* bias, const float* scale, const float* mask) {
      __shared__ float tile[64];
      int t = threadIdx.x, given = !!bias + !!scale + !!mask;
      tile[t] = (bias ? bias[t] : 0) + (scale ? scale[t] : 0) + (mask ? mask[t] : 0);
      for (int i = 0; i < given; ++i) __syncthreads();
      out[t] = tile[63 - t];
    }";
    assert_eq!(
        findings(&check(source, "--block 64"))[0],
        "error shared-race:4"
    );
}

#[test]
fn a_fixed_cost_above_the_budget_is_still_paid_once() {
    let source = "__global__ void k(unsigned* out) {
      unsigned state = threadIdx.x;
      for (int round = 0; round < 20000; ++round) state = state * 1664525 + 1013904223;
      out[threadIdx.x] = state;
    }";
    assert_eq!(
        check(source, "--block 128")["kernels"][0]["search"]["finished"],
        true
    );
}

#[test]
fn a_clusters_schedule_that_we_made_up_is_no_deadlock() {
    let source = "#include <cooperative_groups.h>
    struct Plan { int sends, receives; };
    __global__ void k(Plan plan) {
      __shared__ int arrived;
      auto cluster = cooperative_groups::this_cluster();
      if (threadIdx.x == 0) arrived = 0;
      cluster.sync();
      if (threadIdx.x == 0) {
        for (int i = 0; i < plan.sends; ++i) atomicAdd(cluster.map_shared_rank(&arrived, cluster.block_rank() ^ 1), 1);
        while (atomicAdd(&arrived, 0) < plan.receives) {}
      }
      cluster.sync();
    }";
    let report = check(source, "--block 32");
    assert!(
        findings(&report).is_empty() && report["kernels"][0]["search"]["finished"] == true,
        "{report:#}"
    );
    assert!(
        findings(&check(
            &source.replace("plan.receives", "plan.sends + 1"),
            "--block 32"
        ))
        .concat()
        .contains("deadlock")
    );
}

#[test]
fn equal_keys_that_we_put_in_an_array_are_no_race() {
    let source = "__global__ void k(const int* ids, int* out, int wanted) {
      __shared__ int place;
      if (threadIdx.x == 0) place = -1;
      __syncthreads();
      int is_match = ids[threadIdx.x] TEST wanted;
      if (is_match) place = threadIdx.x;
      __syncthreads();
      out[threadIdx.x] = place;
    }";
    let found = |test| findings(&check(&source.replace("TEST", test), "--block 64")).concat();
    assert!(found("==").is_empty() && found(">").contains("shared-race:6"));
}

#[test]
fn a_shape_that_our_arguments_do_not_fit_is_not_ruled_out() {
    let source = "__global__ __launch_bounds__(256) void k(const int* in, int* out) {
      __shared__ int cell[256];
      cell[threadIdx.x] = in[-int(threadIdx.x / 255)];
      __syncthreads();
      out[threadIdx.x] = cell[255 - threadIdx.x];
    }";
    assert_eq!(findings(&check(source, "")), [""; 0]);
}

#[test]
fn a_wide_copy_of_a_stack_array_needs_no_alignment() {
    let source = "__global__ void k(int4* out, int n) {
      int values[8];
      for (int i = 0; i < 8; ++i) values[i] = i;
      out[threadIdx.x] = *reinterpret_cast<int4*>(values + n);
    }";
    let report =
        Project::with("k.cu", source).json("run k.cu --grid 1 --block 1 --arg zeros:16 --arg 1");
    assert_eq!(report["outcome"], "ok");
}

#[test]
fn parameters_keep_their_names_when_each_arm_of_an_if_opens_a_brace() {
    let source = "template <int N> __global__ void k(int* out, int width) {
    #if defined(OLD)
      if constexpr (N < 1) {} else {
    #elif defined(OLDER)
      if constexpr (N < 2) {} else {
    #else
      if constexpr (N < 3) {} else {
    #endif
      if (threadIdx.x < width) __syncthreads();
      out[threadIdx.x] = 1;
      __syncthreads();
      }
    }
    template __global__ void k<4>(int*, int);";
    Project::with("k.cu", source)
        .call("check k.cu --block 64")
        .expect(1, &["width = "]);
}

#[test]
fn indices_from_memory_meet_the_slots_of_other_threads() {
    let bodies = [
        "tile[t] = 0; SYNC; for (int i = t; i < n; i += 256) atomicAdd(&tile[at[i] & 255], 1); __syncthreads(); out[t] = tile[t];",
        "tile[t] = 0; __syncthreads(); atomicAdd(&tile[at[t]], 1); SYNC; out[t] = tile[t];",
        "tile[t] = out[t]; SYNC; out[t] = tile[at[t]];",
        "tile[at[t]] = out[t]; SYNC; out[t] = tile[t];",
    ];
    let found = |sync: &str| {
        let kernel = |(number, body): (usize, &&str)| {
            let head =
                "(const int* at, int* out, int n) { __shared__ int tile[256]; int t = threadIdx.x;";
            format!(
                "__global__ void k{number}{head} {} }}\n",
                body.replace("SYNC", sync)
            )
        };
        findings(&check(
            &bodies.iter().enumerate().map(kernel).collect::<String>(),
            "--block 256",
        ))
    };
    assert_eq!(
        found(""),
        [1, 2, 3, 4].map(|line| format!("warning shared-race:{line}"))
    );
    assert!(found("__syncthreads()").is_empty());
}

#[test]
fn indices_that_the_data_keeps_apart_raise_no_alarm() {
    let source = "__global__ void k(const int* parent, const int* level, int* out, int depth) {
      __shared__ int sum[128];
      int t = threadIdx.x;
      sum[t] = out[t];
      __syncthreads();
      for (int now = 1; now < depth; ++now) {
        if (level[t] == now) sum[t] += sum[parent[t]];
        __syncthreads();
      }
      out[t] = sum[t];
    }
    __global__ void compact(const int* keep, const int* place, const int* total, int* data) {
      __shared__ int kept[128];
      if (keep[threadIdx.x]) kept[place[threadIdx.x]] = data[threadIdx.x];
      __syncthreads();
      if (threadIdx.x < *total) data[threadIdx.x] = kept[threadIdx.x];
    }";
    assert!(findings(&check(source, "--block 128")).is_empty());
}

#[test]
fn a_wrong_shape_that_stops_early_does_not_hide_what_the_next_one_reaches() {
    // `pad` suggests a block of 32 by 8, but `tile` has room for only four rows.
    let source = "__global__ void k(int* out, int n) {
      __shared__ int pad[8][32], tile[4 * 32 + 1];
      int x = threadIdx.x, y = threadIdx.y;
      for (int i = 0; i < n / 32; ++i) {
        pad[y][x] = i;
        tile[(y * 32 + x) ^ 5] = pad[y][x];
        if (x % 2) __syncthreads();
        __syncthreads();
      }
      out[x + y * n] = x + y;
    }";
    assert!(findings(&check(source, "")).contains(&"error divergent-barrier:7".into()));
}

#[test]
fn data_arguments_and_blocks_cross_the_constants_that_they_are_compared_with() {
    let conditions = [
        "real[t] > 1000.f",
        "real[t] == 0.25f",
        "isnan(real[t])",
        "real[t] == -INFINITY",
        "whole[t] == -1",
        "whole[t] < 0",
        "whole[t] != 0xdeadbeef",
        "whole[t] & 0x8000",
        "blockIdx.y == 37 && t < 20",
        "gridDim.x > 40 && t < 20",
        "n == 2 * m + 7 && t < 20",
        "n == 0x10000000 && t < 20",
        "(n & 64) && t < 20",
        "t * scale > 5000.f",
    ];
    for condition in conditions {
        let source = format!(
            "__global__ void k(float* real, int* whole, int n, int m, float scale) {{ int t = threadIdx.x; if ({condition}) __syncthreads();\n__syncthreads(); }}"
        );
        // Only sizes, and no data, may be guessed for an error.
        let is_sure = !["real", "whole", "scale", "0x1000", "gridDim"]
            .iter()
            .any(|word| condition.contains(word));
        let severity = if is_sure { "error" } else { "warning" };
        let project = Project::with("k.cu", source);
        let text = project
            .call("check k.cu --block 64 --deny warnings")
            .expect(1, &[&format!("{severity}[divergent-barrier]")])
            .out;
        let replay = text
            .lines()
            .find_map(|line| line.split_once("replay: syncwise "))
            .unwrap()
            .1;
        project.call(replay).expect(1, &["divergent-barrier"]);
    }
}

#[test]
fn a_test_for_wrapping_is_not_assumed_away() {
    let source = "__global__ void k(unsigned start) {
      unsigned at = start + threadIdx.x;
      if (at + 48 < at) __syncthreads();
    }";
    assert_ne!(
        check(source, "--block 64 --no-search")["kernels"][0]["verdict"],
        "proved"
    );
}
