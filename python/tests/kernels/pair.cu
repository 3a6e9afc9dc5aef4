// A pair of blocks multiplies in tensor memory: out = a * b^T, with ROWS rows in each block, 32 columns, and a depth of 64.
#include "pipeline.cuh"

__device__ void load_for_pair(void* to, const TensorMap& map, int y, Barrier* bar) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.cta_group::2 [%0], [%1, {0, %2}], [%3];"
               ::"r"(at(to)), "l"(&map), "r"(y), "r"(at(bar) & 0xfeffffff) : "memory");
}

__global__ void __cluster_dims__(2) __launch_bounds__(128)
pair(float* out, const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap b_map) {
  __shared__ alignas(1024) short a[ROWS][64], b[16][64];
  __shared__ Barrier full, done;
  __shared__ unsigned columns;
  int t = threadIdx.x, rank = blockIdx.x % 2;
  if (t == 0) init(&full, 1), init(&done, 1);
  if (t < 32) asm volatile("tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [%0], 32;" ::"r"(at(&columns)) : "memory");
  meet_cluster();
  if (t == 0) {
    load_for_pair(a, a_map, ROWS * rank, &full);
    load_for_pair(b, b_map, 16 * rank, &full);
  }
  if (t == 0 && rank == 0) {
    expect(&full, 2 * (sizeof a + sizeof b));
    wait(&full, 0);
    unsigned shape = 1 << 4 | 32 >> 3 << 17 | 2 * ROWS >> 4 << 24;
    for (int k = 0; k < 4; k++)
      asm volatile("{ .reg .pred p; setp.ne.u32 p, %4, 0; tcgen05.mma.cta_group::2.kind::f16 [%0], %1, %2, %3, p; }"
                   ::"r"(columns), "l"(rows_at(a) + 2 * k | 1ull << 46), "l"(rows_at(b) + 2 * k | 1ull << 46), "r"(shape), "r"(k));
    asm volatile("tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;"
                 ::"r"(at(&done)), "h"((short)3) : "memory");
  }
  wait(&done, 0);
  __syncwarp();
  // With 64 rows, the upper lanes hold the right half of the columns.
  for (int column = 0; column < ROWS / 4; column++) {
    float sum;
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=f"(sum) : "r"(columns + column + (t / 32 << 21)));
    asm volatile("tcgen05.wait::ld.sync.aligned;" ::: "memory");
    out[(ROWS * rank + t % ROWS) * 32 + t / ROWS * 16 + column] = sum;
  }
  meet_cluster();
  if (t < 32) asm volatile("tcgen05.dealloc.cta_group::2.sync.aligned.b32 %0, 32;" ::"r"(columns) : "memory");
}
