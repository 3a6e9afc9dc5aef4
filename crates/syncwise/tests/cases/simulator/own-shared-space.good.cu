// launch: grid=2,1,1 block=1,1,1 args=buf
// expect: clean
// Another block's memory is shared memory of the cluster, and not of this block.
#include <cooperative_groups.h>
extern "C" __global__ void __cluster_dims__(2, 1, 1) k(int* out) {
  __shared__ int cell;
  auto cluster = cooperative_groups::this_cluster();
  cluster.sync();
  int* pointers[] = {&cell, cluster.map_shared_rank(&cell, 0), cluster.map_shared_rank(&cell, 1), out};
  for (int i = 0; i < 4; i++)
    asm volatile("{ .reg .pred p, q; isspacep.shared p, %2; isspacep.shared::cluster q, %2; selp.u32 %0, 1, 0, p; selp.u32 %1, 1, 0, q; }"
                 : "=r"(out[8 * blockIdx.x + i]), "=r"(out[8 * blockIdx.x + 4 + i]) : "l"(pointers[i]));
  cluster.sync();
}
