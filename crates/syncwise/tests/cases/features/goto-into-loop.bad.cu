// launch: grid=1,1,1 block=64,1,1 args=buf,3
// expect: divergent-barrier | skipped-barrier
// The second warp jumps into the middle of the loop, and misses its first barrier.
extern "C" __global__ void k(int* out, int n) {
  int i = 0, v = 0;
  if (threadIdx.x >= 32) goto middle;
  while (i < n) {
    __syncthreads();  // <- here
  middle:
    v += ++i;
  }
  out[threadIdx.x] = v;
}
