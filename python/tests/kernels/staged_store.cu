// The block fills a tile, and one thread stores it through a tensor map.
#include "pipeline.cuh"

__global__ void __launch_bounds__(128) staged_store(const __grid_constant__ TensorMap out, int tiles) {
  __shared__ alignas(128) int tile[128];
  for (int i = 0; i < tiles; i++) {
    tile[threadIdx.x] = 1000 * i + threadIdx.x;
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    if (threadIdx.x == 0) {
      store(out, 0, i, tile);
      asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    }
    __syncthreads();
  }
}
