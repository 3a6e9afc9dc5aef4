//! How a witness is graded by the guesses that it needs, and each filter that sets one aside.

use crate::project::{Outcome, Project, findings, items};
use serde_json::{Value, json};

/// The report, after every witness in it has been replayed.
fn check(source: &str, words: &str) -> Value {
    let project = Project::with("k.cu", source);
    let report = project.json(format!("check k.cu {words}").trim());
    for finding in items(&report["findings"])
        .iter()
        .filter(|finding| !finding["witness"].is_null())
    {
        let words: Vec<&str> = items(&finding["witness"]["replay"])
            .iter()
            .flat_map(Value::as_str)
            .collect();
        let shown = Outcome::of(&mut project.command(&words));
        assert!(
            shown.out.contains(finding["rule"].as_str().unwrap()),
            "{words:?}: {shown:?}"
        );
    }
    report
}

/// Each fault that was set aside, as `FILTER:LINE`.
fn set_aside(report: &Value) -> Vec<String> {
    let describe = |fault: &Value| {
        format!(
            "{}:{}",
            fault["set_aside"]["filter"].as_str().unwrap(),
            fault["locations"][0]["line"]
        )
    };
    items(&report["set_aside"]).iter().map(describe).collect()
}

#[test]
fn each_filter_sets_its_fault_aside_and_changes_no_verdict() {
    let source = "#include <cassert>
__global__ void equal(int* out) { __shared__ int s; if (threadIdx.x % 2) s = 3; __syncthreads(); out[threadIdx.x] = s; }
__global__ void unused(int* count) { int old = *count; if (threadIdx.x == 0) *count = old + 1; }
__global__ void shape(int* out) { out[blockIdx.x * 256 + threadIdx.x % 64] = threadIdx.x; }
__global__ void sizes(int* out, int n) { for (int i = 0; i < n; ++i) out[threadIdx.x * 4 + i] = threadIdx.x; }
__global__ void padded(int* x, int n, int end) { int t = threadIdx.x; if (t >= end) return; x[t] = __shfl_xor_sync(~0u, t < n ? x[t] : 0, 16); }
__global__ void indices(int* out, const int* place) { out[place[threadIdx.x]] = threadIdx.x; }
__global__ void signal(volatile int* go) { while (!*go) {} }
__global__ void invalid(int* out, int n) { if (n == 1) { *out = threadIdx.x; __syncthreads(); assert(false); } }
void run(int* a, int* b, int n, int m) {
  equal<<<1, 64>>>(a); unused<<<1, 64>>>(a); sizes<<<1, 64>>>(a, n); padded<<<1, 64>>>(a, n, m);
  indices<<<1, 64>>>(a, b); signal<<<1, 1>>>(a); invalid<<<1, 64>>>(a, n);
}";
    let report = check(source, "");
    let filters = [
        "equal-values:2",
        "unused-read:3",
        "other-shape:4",
        "unfit-sizes:5",
        "padded-size:6",
        "made-up-indices:7",
        "host-signal:8",
        "invalid-launch:9",
    ];
    assert_eq!(set_aside(&report), filters);
    assert!(
        items(&report["kernels"])
            .iter()
            .all(|kernel| kernel["verdict"] != "fault")
    );
    assert!(
        items(&report["findings"])
            .iter()
            .all(|finding| finding["witness"].is_null())
    );

    let project = Project::with("k.cu", source);
    let summary = project
        .call("check k.cu")
        .expect(0, &["1 equal-values, 1 host-signal"]);
    assert!(!summary.out.contains("set aside as"));
    project
        .call("check k.cu --show-set-aside")
        .expect(0, &["set aside as unfit-sizes", "replay:"]);
}

#[test]
fn faults_that_resemble_a_filters_are_still_reported() {
    let source = "__global__ void used(int* count, int* out) { int old = *count; if (threadIdx.x == 0) *count = old + 1; out[threadIdx.x] = old; }
__global__ void pitch(int* out, int row, int pitch, int left) { out[row * pitch + left] += threadIdx.x; }
__global__ void ragged(int* x, int n) { int t = threadIdx.x; if (t >= n) return; x[t] = __shfl_xor_sync(~0u, x[t], 16); }
__global__ void histogram(int* bins, const int* label) { bins[label[threadIdx.x]] += 1; }";
    let report = check(source, "--block 64");
    let expected = [
        "error global-race:1",
        "error global-race:2",
        "warning warp-mask:3",
        "warning global-race:4",
    ];
    assert_eq!(findings(&report), expected);
    let guesses: Vec<&Value> = items(&report["findings"])
        .iter()
        .map(|finding| &finding["guesses"])
        .collect();
    assert_eq!(json!(guesses), json!([[], [], ["n"], ["*label"]]));
}

#[test]
fn a_field_that_is_copied_and_never_used_is_no_race() {
    let source = "struct Pair { int key, result; };
    __global__ void k(Pair* pairs) { Pair first = pairs[0]; pairs[threadIdx.x].result = first.FIELD + 1; }";
    assert_eq!(
        findings(&check(&source.replace("FIELD", "key"), "--block 64")),
        [""; 0]
    );
    assert_eq!(
        findings(&check(&source.replace("FIELD", "result"), "--block 64")),
        ["error global-race:2"]
    );
}

#[test]
fn the_toolkits_own_race_is_set_aside() {
    let report = check(include_str!("../../hosts/tile-of-two-warps.good.cu"), "");
    assert_eq!(
        (set_aside(&report), findings(&report)),
        (vec!["toolkit:9".into()], vec![])
    );
}

#[test]
fn faults_past_the_limit_are_counted() {
    let lines: String = (0..8)
        .map(|cell| format!("\nout[{cell}] = threadIdx.x;"))
        .collect();
    let report = check(
        &format!("__global__ void k(int* out) {{{lines} }}"),
        "--block 64",
    );
    assert_eq!(findings(&report).len(), 6);
    assert_eq!(set_aside(&report), ["too-many:8", "too-many:9"]);
}

#[test]
fn a_grid_is_a_guess_until_it_is_given() {
    let source =
        "__global__ void k(int* total) { if (threadIdx.x == 0) *total += blockIdx.x + 1; }";
    let guessed = check(source, "--block 32");
    assert_eq!(findings(&guessed), ["warning global-race:1"]);
    assert_eq!(guessed["findings"][0]["guesses"], json!(["gridDim"]));
    assert_eq!(
        findings(&check(source, "--block 32 --grid 500")),
        ["error global-race:1"]
    );
    assert_eq!(findings(&check(source, "--block 32 --grid 1")), [""; 0]);
    Project::with("k.cu", source)
        .call("check k.cu --grid 0")
        .expect(2, &["no GPU accepts this grid"]);
}

#[test]
fn inputs_in_memory_are_built_and_replayed() {
    let source = "struct Job { int rounds; float* data; };
__constant__ Job fixed;
__device__ void flip(float* data, int rounds) {
  __shared__ float cell[64];
  for (int round = 0; round < rounds; ++round) { cell[threadIdx.x] = data[threadIdx.x]; data[threadIdx.x] = cell[63 - threadIdx.x]; }
}
__global__ void variable() { flip(fixed.data, fixed.rounds); }
__global__ void record(const Job* job) { flip(job->data, job->rounds); }
__global__ void table(float** rows) { flip(rows[blockIdx.x], 1); }";
    for kernel in ["variable", "record", "table"] {
        let report = check(source, &format!("--block 64 --kernel {kernel}"));
        assert!(
            findings(&report).contains(&"error shared-race:5".into()),
            "{kernel}"
        );
    }
}

#[test]
fn a_pointer_that_is_passed_twice_is_one_buffer() {
    let source =
        "__global__ void k(const int* in, int* out) { out[threadIdx.x] = in[127 - threadIdx.x]; }
    void run(int* a, int* b) { k<<<1, 128>>>(a, OUT); }";
    assert_eq!(
        findings(&check(&source.replace("OUT", "a"), "")),
        ["error global-race:1"]
    );
    assert_eq!(findings(&check(&source.replace("OUT", "b"), "")), [""; 0]);
}

#[test]
fn what_only_follows_from_a_divergent_barrier_is_set_aside() {
    let report = check(include_str!("../../hosts/rounded-up-count.bad.cu"), "");
    let is_of_barrier = |found: &String| found.starts_with("error divergent-barrier");
    assert!(findings(&report).iter().all(is_of_barrier));
    assert_eq!(set_aside(&report), ["follows-divergence:9"]);
}

#[test]
fn an_overrun_is_reported_where_no_guess_causes_it() {
    let report = check(include_str!("../../faults/overrun-hides-race.cu"), "");
    assert!(
        findings(&report).contains(&"error out-of-bounds:6".into()),
        "{report:#}"
    );
    let guarded = "__global__ void k(int* out, int n) { __shared__ int s[32]; if (threadIdx.x < n) s[threadIdx.x] = 1; }";
    assert_eq!(findings(&check(guarded, "--block 64")), [""; 0]);
}

#[test]
fn another_block_gets_to_win_a_lock() {
    let report = check(
        include_str!("../../faults/lock-order.cu"),
        "--grid 2 --block 1",
    );
    assert_eq!(findings(&report), ["error global-race:5"]);
}

#[test]
fn a_last_block_that_does_not_fence_is_a_warning() {
    let report = check(include_str!("../../faults/last-block-one-fence.cu"), "");
    assert!(
        !findings(&report).is_empty()
            && findings(&report)
                .iter()
                .all(|found| found.starts_with("warning")),
        "{report:#}"
    );
    assert!(report["findings"][0].to_string().contains("fence"));
}

#[test]
fn equal_writes_and_a_read_of_them_are_no_finding() {
    let report = check(include_str!("../../faults/equal-writes-then-read.cu"), "");
    assert_eq!(
        (findings(&report), &report["kernels"][0]["verdict"]),
        (vec![], &json!("proved"))
    );
}

#[test]
fn a_safe_condition_names_every_size_that_it_needs() {
    let report = check(include_str!("../../faults/safe-if-names-one-of-two.cu"), "");
    let barrier = items(&report["findings"])
        .iter()
        .find(|finding| finding["rule"] == "skipped-barrier");
    let mut conditions: Vec<&str> = barrier.unwrap()["safe_if"]
        .as_str()
        .unwrap()
        .split(" && ")
        .collect();
    conditions.sort_unstable();
    assert_eq!(conditions, ["cols % 16 == 0", "rows % 16 == 0"]);
}

#[test]
fn launch_bounds_and_barrier_counts_suggest_the_block() {
    let source = r#"__global__ void roles(int* out) {
  __shared__ int cell[32];
  if (threadIdx.x < 32) { cell[threadIdx.x] = 1; asm volatile("bar.arrive 1, 96;"); }
  else { asm volatile("bar.sync 1, 96;"); out[threadIdx.x] = cell[threadIdx.x % 32]; }
}
__global__ __launch_bounds__(160) void producer(int* out) {
  __shared__ int cell[32];
  if (threadIdx.x < 128) asm volatile("wgmma.fence.sync.aligned;"); else cell[threadIdx.x - 128] = 1;
  __syncthreads();
  out[threadIdx.x] = cell[threadIdx.x % 32];
}"#;
    let report = check(source, "--arch sm_90a");
    assert!(
        findings(&report).is_empty() && set_aside(&report).is_empty(),
        "{report:#}"
    );
    assert!(
        items(&report["kernels"])
            .iter()
            .all(|kernel| kernel["search"]["finished"] == true)
    );
}

#[test]
fn no_error_rests_on_a_mode_or_a_size_that_the_host_may_never_pass() {
    let source = "template <int> __global__ void blur(const float* in, float* out, float weight) {
  float value = in[threadIdx.x];
  if (weight != 0) value += weight * in[threadIdx.x + 1];
  out[threadIdx.x] = value + 1;
}
__global__ void tiles(int* data, int n) {
  for (int i = threadIdx.x; i < n; i += 64) { data[i]++; __syncthreads(); }
  __syncthreads();
}
int round_up(int, int);
void run(float* data, int* counts, const float* settings, int n) {
  blur<0><<<1, 64>>>(data, data, 0.f);
  blur<1><<<1, 64>>>(data, data, settings[0]);
  tiles<<<1, 64>>>(counts, round_up(n, 64));
}";
    let report = check(source, "");
    let mut found = findings(&report);
    found.sort();
    assert_eq!(
        found,
        ["warning divergent-barrier:7", "warning global-race:4"]
    );
    assert!(!report["findings"].to_string().contains("blur<0>"));
    let passed = check(&source.replace("0.f", "0.5f"), "");
    assert!(findings(&passed).contains(&"error global-race:4".into()));
}

#[test]
fn faults_that_the_host_allows_are_reported() {
    let source = "__global__ void batch(float* data) { data[blockIdx.x * 64 + threadIdx.x] += 1; }
__global__ void capped(float* data, int n) {
  __shared__ float row[1024];
  for (int i = threadIdx.x; i < n; i += 256) row[i] = data[i];
  __syncthreads();
  data[threadIdx.x] = threadIdx.x < n ? row[threadIdx.x] : 0;
}
__global__ void histogram(const unsigned char* in, int* out) {
  __shared__ int bins[256];
  bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[in[threadIdx.x] % 128], 1);
  __syncthreads();
  for (int bin = threadIdx.x; bin < 256; bin += 128) out[bin] = bins[bin];
}
__global__ void partial(float* out, int n) {
  __shared__ float sums[32];
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = n;
  __syncthreads();
  if (threadIdx.x < 32) out[threadIdx.x] = sums[threadIdx.x];
}
void run(float* data, const unsigned char* in, int* out, int rows, int n) {
  batch<<<dim3(2, rows), 64>>>(data);
  histogram<<<1, 128>>>(in, out);
  partial<<<1, min(1024, (n + 31) / 32 * 32)>>>(data, n);
  if (n <= 2048) capped<<<1, 256>>>(data, n);
}";
    let mut found = findings(&check(source, ""));
    found.sort();
    let expected = [
        "error uninit-shared:14",
        "warning global-race:1",
        "warning out-of-bounds:4",
        "warning uninit-shared:20",
    ];
    assert_eq!(found, expected);
}

#[test]
fn an_address_that_is_passed_as_a_number_gets_a_buffer() {
    let source = "__global__ void k(unsigned long long address, long long offset) {
  __shared__ int cell[64];
  cell[threadIdx.x] = ((const int*)address)[offset + threadIdx.x];
  ((int*)address)[offset + threadIdx.x] = cell[63 - threadIdx.x];
}";
    assert!(findings(&check(source, "--block 64")).contains(&"error shared-race:3".into()));
}

#[test]
fn an_error_says_in_which_kernel_it_is_only_a_warning() {
    let source = "__device__ void tiles(int n) { for (int i = threadIdx.x; i < n; i += 64) __syncthreads(); __syncthreads(); }
__global__ void open(int n) { tiles(n); }
__global__ void checked(int n) { tiles(n); }
void require_tiles(int);
void run(int n, int m) { open<<<1, 64>>>(n); require_tiles(m); checked<<<1, 64>>>(m); }";
    let report = check(source, "");
    assert_eq!(findings(&report), ["error divergent-barrier:1"]);
    assert_eq!(report["findings"][0]["kernels"], json!(["open", "checked"]));
    assert!(
        report["findings"][0]
            .to_string()
            .contains("only a warning in `checked`")
    );
}

#[test]
fn a_block_that_suits_the_device_is_whole_warps() {
    let source = "__global__ void k(int* out) { out[blockIdx.x * blockDim.x + threadIdx.x] = __shfl_xor_sync(~0u, threadIdx.x, 16); }
void run(int* out) {
  int grid, block;
  cudaOccupancyMaxPotentialBlockSize(&grid, &block, k);
  k<<<grid, block>>>(out);
}";
    let report = check(source, "");
    assert!(findings(&report).is_empty(), "{report:#}");
    let launches = items(&report["kernels"][0]["launches"]);
    assert!(launches.iter().all(|launch| launch["block"][0] != 0));
}

#[test]
fn a_constant_that_the_compiler_made_is_no_input() {
    let source = "struct Ring { int stage = 0, phase = 0; };
__global__ void k(int* out) {
  __shared__ int cell[3];
  Ring ring;
  ring = Ring();
  if (threadIdx.x == 0) cell[0] = 1;
  __syncthreads();
  out[threadIdx.x] = cell[ring.stage] + (ring.phase < 2 ? 0 : cell[2]);
}";
    let report = check(source, "--block 64");
    assert!(
        findings(&report).is_empty() && set_aside(&report).is_empty(),
        "{report:#}"
    );
}

#[test]
fn a_toolkit_kernel_is_searched_in_full_once_it_runs_the_users_code() {
    let source = "#include <cub/device/device_for.cuh>
struct Tally {
  __device__ void operator()(int index) const { __shared__ int last; last = index; if (last == 7) __trap(); }
};
void run() { cub::DeviceFor::Bulk(4096, Tally{}); }";
    assert_eq!(findings(&check(source, "")), ["error shared-race:3"]);
}
