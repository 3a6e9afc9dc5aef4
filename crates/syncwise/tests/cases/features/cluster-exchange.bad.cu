// launch: grid=4,1,1 block=64,1,1 args=buf
// expect: shared-race
// A block barrier does not order the other block's writes.
#include <cooperative_groups.h>
extern "C" __global__ void __cluster_dims__(2) __launch_bounds__(64) k(int* out) {
  __shared__ int cell[64];
  auto cluster = cooperative_groups::this_cluster();
  cell[threadIdx.x] = 100 * blockIdx.x + threadIdx.x;
  __syncthreads();
  int v = cluster.map_shared_rank(cell, cluster.block_rank() ^ 1)[63 - threadIdx.x];  // <- here
  cluster.sync();
  out[blockIdx.x * 64 + threadIdx.x] = v;
}
