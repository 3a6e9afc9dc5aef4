// One warp loads tiles into a ring of three stages, and a warpgroup multiplies them: out = a * b^T, 64 by 8.
#include "pipeline.cuh"

__global__ void ring(float* out, const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, int depth) {
  struct Stage { short a[64][64], b[8][64]; };
  __shared__ alignas(1024) Stage stages[3];
  __shared__ Barrier full[3], empty[3];
  int t = threadIdx.x;
  if (t < 3) init(&full[t], 1), init(&empty[t], 128);
  __syncthreads();
  if (t < 32) {
    for (int i = 0; t == 0 && i < depth / 64; i++) {
      wait(&empty[i % 3], (i / 3 + 1) % 2);
      expect(&full[i % 3], sizeof(Stage));
      load(stages[i % 3].a, a, 64 * i, 0, &full[i % 3]);
      load(stages[i % 3].b, b, 64 * i, 0, &full[i % 3]);
    }
  } else if (t >= 128) {
    float d0 = 0, d1 = 0, d2 = 0, d3 = 0;
    for (int i = 0; i < depth / 64; i++) {
      wait(&full[i % 3], i / 3 % 2);
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
      for (int k = 0; k < 4; k++)
        asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
                     : "+f"(d0), "+f"(d1), "+f"(d2), "+f"(d3)
                     : "l"(rows_at(stages[i % 3].a) + 2 * k), "l"(rows_at(stages[i % 3].b) + 2 * k) : "memory");
      asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
      asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
      arrive(&empty[i % 3]);
    }
    float* row = out + (t / 32 % 4 * 16 + t % 32 / 4) * 8 + t % 4 * 2;
    row[0] = d0, row[1] = d1, row[64] = d2, row[65] = d3;
  }
}
