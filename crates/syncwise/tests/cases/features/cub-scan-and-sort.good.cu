// launch: grid=1,1,1 block=64,1,1 args=buf
// expect: clean
// Two block collectives share their storage, with a barrier between.
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
extern "C" __global__ void __launch_bounds__(64) k(int* out) {
  using Sort = cub::BlockRadixSort<int, 64, 2>;
  using Scan = cub::BlockScan<int, 64>;
  __shared__ union {
    Sort::TempStorage sort;
    Scan::TempStorage scan;
  } scratch;
  int t = threadIdx.x, keys[2] = {t * 37 % 101, -(t * 11 % 29)};
  Sort(scratch.sort).Sort(keys);
  __syncthreads();
  Scan(scratch.scan).ExclusiveSum(keys, keys);
  out[2 * t] = keys[0];
  out[2 * t + 1] = keys[1];
}
