// launch: grid=2,1,1 block=64,1,1 args=buf
// expect: skipped-barrier
// The condition is the same for a block, but not for its cluster.
#include <cooperative_groups.h>
extern "C" __global__ void __cluster_dims__(2) k(int* out) {
  if (blockIdx.x % 2 == 0) cooperative_groups::this_cluster().sync();  // <- here
  out[blockIdx.x * blockDim.x + threadIdx.x] = 1;
}
