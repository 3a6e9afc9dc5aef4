//! Race proofs, `trim`, and the audit.

use crate::project::Project;
use serde_json::{Value, json};

const KERNELS: &str = "
extern \"C\" __global__ void reduce(int* out) {
  __shared__ int cell[1024];
  int t = threadIdx.x;
  cell[t] = t;
  __syncthreads();
  for (int gap = blockDim.x / 2; gap > 0; gap /= 2) {
    if (t < gap) cell[t] += cell[t + gap];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = cell[0];
}
extern \"C\" __global__ void buffered(const int* in, int* out, int tiles) {
  __shared__ int stage[2][128];
  int t = threadIdx.x, sum = 0;
  for (int tile = 0; tile < tiles; ++tile) {
    stage[tile & 1][t] = in[tile * 128 + t];
    __syncthreads();
    sum += stage[tile & 1][127 - t];
  }
  out[blockIdx.x * 128 + t] = sum;
}
extern \"C\" __global__ void unbuffered(const int* in, int* out, int tiles) {
  __shared__ int stage[128];
  int t = threadIdx.x, sum = 0;
  for (int tile = 0; tile < tiles; ++tile) {
    stage[t] = in[tile * 128 + t];
    __syncthreads();
    sum += stage[127 - t];
  }
  out[blockIdx.x * 128 + t] = sum;
}
extern \"C\" __global__ void rows(float* image, int width, int pitch) {
  for (int x = threadIdx.x; x < width; x += blockDim.x) image[blockIdx.x * pitch + x] *= 2;
}
extern \"C\" __global__ void clear(int* out) {
  __shared__ int total;
  total = 0;
  __syncthreads();
  atomicAdd(&total, 1);
  __syncthreads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = total;
}
";

fn races<'a>(report: &'a Value, name: &str) -> &'a Value {
    let kernels = crate::project::items(&report["kernels"]);
    &kernels
        .iter()
        .find(|kernel| kernel["name"] == name)
        .unwrap()["races"]
}

#[test]
fn each_kind_of_memory_gets_its_verdict() {
    let project = Project::with("k.cu", KERNELS);
    let report = project.json("check k.cu --block 128 --no-search");
    for name in ["reduce", "buffered", "clear"] {
        assert_eq!(
            [
                &races(&report, name)["shared"],
                &races(&report, name)["global"]
            ],
            ["proved", "proved"],
            "{name}"
        );
    }
    assert_eq!(races(&report, "clear")["equal_writes"], true);
    assert_eq!(races(&report, "reduce")["equal_writes"], false);
    assert_eq!(races(&report, "rows")["global"], "conditional");
    assert_eq!(races(&report, "rows")["assumes"][0], "pitch >= width");
    assert_eq!(races(&report, "unbuffered")["shared"], "unproven");
    let reason = races(&report, "unbuffered")["reason"].as_str().unwrap();
    assert!(
        reason.contains("k.cu:27") && reason.contains("k.cu:29"),
        "{reason}"
    );

    let searched = project.json("check k.cu --block 128 --audit");
    assert_eq!(searched["skipped"], json!([]));
    assert_eq!(races(&searched, "unbuffered")["shared"], "fault");
    project
        .call("check k.cu --block 128 --no-search")
        .expect(0, &["races in shared memory: 4 proved free, 1 unproven"]);
    project
        .call("check k.cu --block 128 --no-search --deny unproven")
        .expect(1, &[]);

    let blind = project.json("check k.cu --no-search --kernel reduce");
    assert_eq!(races(&blind, "reduce")["shared"], "proved");
    assert!(
        races(&blind, "reduce")["requires"][0]
            .as_str()
            .unwrap()
            .contains("blockDim.x == 1024")
    );
}

#[test]
fn exchanges_between_partners_are_proved_at_every_distance() {
    let sort = |test: &str, partner: &str| {
        format!(
            "__global__ void k(int* out, int n) {{
  extern __shared__ int s[];
  for (int size = 2; size <= n; size *= 2)
    for (int j = size / 2; j > 0; j /= 2) {{
      for (int i = threadIdx.x; i < n; i += blockDim.x) {{
        int other = {partner};
        if ({test}) {{ int kept = s[i]; s[i] = s[other]; s[other] = kept; }}
      }}
      __syncthreads();
    }}
  out[threadIdx.x] = s[threadIdx.x];
}}"
        )
    };
    for (test, partner, verdict) in [
        ("other > i", "i ^ j", "proved"),
        ("other != i", "i ^ j", "unproven"),
        ("other > i", "i + j", "unproven"),
    ] {
        let report =
            Project::with("k.cu", sort(test, partner)).json("check k.cu --block 64 --no-search");
        assert_eq!(races(&report, "k")["shared"], verdict, "{test}, {partner}");
    }
}

#[test]
fn a_proof_keeps_to_the_blocks_and_arguments_that_the_host_gives() {
    let source = "__global__ void rows(int* out) {
  __shared__ int s[32];
  s[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = s[31 - threadIdx.x];
}
__global__ void tiles(int* out, int n) {
  __shared__ int s[64];
  for (int i = threadIdx.x; i < n; i += 64) {
    s[threadIdx.x] = out[i];
    __syncthreads();
    out[i] = s[63 - threadIdx.x];
    __syncthreads();
  }
}
void run(int* out, int n) { rows<<<1, dim3(32, n)>>>(out); tiles<<<1, 64>>>(out, n / 64 * 64); }";
    let report = Project::with("k.cu", source).json("check k.cu --no-search");
    assert_eq!(races(&report, "rows")["shared"], "unproven");
    assert_eq!(races(&report, "tiles")["shared"], "proved");
    let requires = races(&report, "tiles")["requires"].to_string();
    assert!(requires.contains("n % 64 == 0"), "{requires}");
}

#[test]
fn a_global_race_behind_a_test_of_settings_is_a_warning() {
    let source = "__global__ void k(int* out, int mode, int level) {
  if (level > 3 * mode + 5 && level == 77) out[threadIdx.x] = out[63 - threadIdx.x] + 1;
}";
    Project::with("k.cu", source)
        .call("check k.cu --block 64")
        .expect(0, &["warning[global-race]"]);
}

const BARRIERS: &str = "template <int Reach>
__global__ void k(int* out) {
  __shared__ int a[128], b[128];
  int t = threadIdx.x;
  a[t] = t;
  __syncthreads();
  b[t] = a[t] * 2;
  __syncthreads();  // neighbours
  int near = b[t ^ Reach];
  __syncthreads();
  a[t] = near;
  __syncthreads();
  out[blockIdx.x * 128 + t] = a[127 - t];
}
template __global__ void k<1>(int*);
";

#[test]
fn trim_keeps_only_the_barriers_that_some_instance_needs() {
    let project = Project::with("k.cu", BARRIERS);
    project.call("explain k.cu --block 128").expect(
        0,
        &[
            "without it, the write at k.cu:11",
            "no pair of accesses needs it",
        ],
    );
    project
        .call("trim k.cu")
        .expect(0, &["no barrier is shown to be needless"]);
    project
        .call("trim k.cu --block 128 --write")
        .expect(0, &["for a block of 128", "verified"]);
    let synchronisation = |text: String| {
        text.lines()
            .filter(|line| line.contains("__sync"))
            .map(|line| line.trim().to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        synchronisation(project.text("k.cu")),
        ["__syncwarp();  // neighbours", "__syncthreads();"]
    );
    project
        .call("check k.cu --block 128 --deny unproven")
        .expect(0, &[]);

    project.write(
        "k.cu",
        format!("{BARRIERS}template __global__ void k<64>(int*);\n"),
    );
    project.call("trim k.cu --block 128 --write").expect(0, &[]);
    assert_eq!(
        synchronisation(project.text("k.cu")),
        ["__syncthreads();  // neighbours", "__syncthreads();"]
    );
}

#[test]
fn trim_leaves_a_barrier_that_carries_writes_to_a_fence() {
    let source = "__global__ void k(int* parts, unsigned* done) {
  parts[blockIdx.x * 64 + threadIdx.x] = 1;
  __syncthreads();
  if (threadIdx.x == 0) { __threadfence(); atomicAdd(done, 1); }
}\n";
    let project = Project::with("k.cu", source);
    project.call("trim k.cu --block 64 --write").expect(0, &[]);
    assert_eq!(project.text("k.cu"), source);
}

const ORDER_MATTERS: &str = "
extern \"C\" __global__ void total(const int* in, int* out) {
  __shared__ int sum;
  if (threadIdx.x == 0) sum = 0;
  __syncthreads();
  atomicAdd(&sum, in[threadIdx.x]);
  __syncthreads();
  out[threadIdx.x] = atomicAdd(&sum, 0);
}
extern \"C\" __global__ void shift(const int* in, int* out) {
  int next = in[threadIdx.x + 1];
  __syncthreads();
  out[threadIdx.x] = next;
}
extern \"C\" __global__ void in_place(const int* in, int* out) {
  out[threadIdx.x] = in[threadIdx.x + 1];
}
extern \"C\" __global__ void one_too_far(int* out, int n) {
  for (int x = threadIdx.x; x <= n; x += 128) out[blockIdx.x * n + x] += 1;
}
void run(int* data) { in_place<<<1, 128>>>(data, data); }
";

#[test]
fn trim_keeps_barriers_between_atomics_and_between_buffers() {
    Project::with("k.cu", ORDER_MATTERS)
        .call("trim k.cu --block 128")
        .expect(0, &["no barrier is shown to be needless"]);
}

#[test]
fn no_proof_rests_on_what_cannot_be_so() {
    let report = Project::with("k.cu", ORDER_MATTERS).json("check k.cu --block 128 --no-search");
    assert_eq!(races(&report, "one_too_far")["global"], "unproven");
    assert_eq!(races(&report, "in_place")["global"], "unproven");
    assert_eq!(
        races(&report, "in_place")["reason"],
        "a launch passes one buffer as both `in` and `out`"
    );
}

#[test]
fn a_slice_for_each_warp_may_have_a_size_that_is_worked_out() {
    let source = "struct Block { short scale; char values[32]; };
template <int SLIP> __global__ void k(const Block* in, int* out, int depth) {
  extern __shared__ Block rows[];
  const int warp = threadIdx.y, length = depth / 32;
  for (int i = threadIdx.x; i < length + SLIP; i += 32) rows[warp * length + i] = in[i + warp];
  __syncthreads();
  out[warp * 32 + threadIdx.x] = rows[0].scale;
}
template __global__ void k<0>(const Block*, int*, int);
template __global__ void k<1>(const Block*, int*, int);
";
    let report = Project::with("k.cu", source).json("check k.cu --block 32,4 --no-search");
    assert_eq!(races(&report, "k<0>")["shared"], "proved");
    assert_eq!(races(&report, "k<1>")["shared"], "unproven");
}

#[test]
fn the_hosts_launch_may_overlap_buffers_or_have_a_block_that_cannot_be() {
    let source = "__global__ void shift(float* to, const float* from) { to[threadIdx.x] = from[threadIdx.x]; }
__global__ void fill(int* out) { out[blockIdx.x * blockDim.x + threadIdx.x] = 1; }
void run(float* data, int* out) {
  shift<<<1, 64>>>(data, data + 1);
  int grid, block;
  cudaOccupancyMaxPotentialBlockSize(&grid, &block, fill);
  fill<<<grid, block>>>(out);
  fill<<<grid, dim3(0, 2)>>>(out);
}";
    let report = Project::with("k.cu", source).json("check k.cu --no-search");
    assert_eq!(races(&report, "shift")["global"], "unproven");
    assert_eq!(races(&report, "fill")["global"], "proved");
}

#[test]
fn buffers_that_a_loop_swaps_lie_apart_and_those_that_it_confuses_do_not() {
    let source = "#include <utility>
template <int> __global__ void step(const float* in, float* out) { out[threadIdx.x] = in[threadIdx.x + 1]; }
void run(float* a, float* b, int steps) {
  for (int i = 0; i < steps; ++i) { step<0><<<1, 64>>>(a, b); std::swap(a, b); }
}
void slip(float* a, float* b, int steps) {
  for (int i = 0; i < steps; ++i) { step<1><<<1, 64>>>(a, b); a = b; }
}
void late(float* a, float* b, int steps) {
  for (int i = 0; i < steps; ++i) { step<2><<<1, 64>>>(a, b); if (i == 40) a = b; else std::swap(a, b); }
}
void sometimes(float* a, float* b, int steps, int period) {
  for (int i = 0; i < steps; ++i) { step<3><<<1, 64>>>(a, b); if (i % period == 0) std::swap(a, b); }
}";
    let report = Project::with("k.cu", source).json("check k.cu --no-search");
    assert_eq!(races(&report, "step<0>")["global"], "proved");
    assert_eq!(races(&report, "step<1>")["global"], "unproven");
    assert_eq!(races(&report, "step<2>")["global"], "unproven");
    assert_eq!(races(&report, "step<3>")["global"], "proved");
}

#[test]
fn trim_goes_on_past_a_file_whose_patch_cannot_be_verified() {
    let kernel = |guard: &str| {
        format!(
            "__global__ void k(int* out, unsigned long long key) {{
  if ({guard}) {{
    __syncthreads();
    __syncthreads();
  }}
  out[threadIdx.x] = 1;
}}\n"
        )
    };
    let unreached = kernel("(key * 0x9e3779b97f4a7c15 >> 20) * key == 0x123456789abcdef");
    let project = Project::with("a.cu", &unreached);
    project
        .write("b.cu", kernel("true"))
        .call("trim a.cu b.cu --block 64 --write")
        .expect(0, &["a.cu: its barriers stay"]);
    assert_eq!(project.text("a.cu"), unreached);
    assert!(!project.text("b.cu").contains("__syncthreads"));
}

#[test]
fn an_unsigned_index_that_wraps_back_into_its_array_still_races() {
    let source = "__global__ void k(int* out) {
  __shared__ int cell[128];
  int* middle = cell + 64;
  middle[threadIdx.x - 64] = 1;
  out[threadIdx.x] = cell[63 - threadIdx.x];
}";
    let report = Project::with("k.cu", source).json("check k.cu --block 64 --no-search");
    assert_eq!(races(&report, "k")["shared"], "unproven");
}
