// launch: grid=1,1,1 block=64,1,1 args=buf
// expect: skipped-barrier
// Only the second warp's function holds a barrier.
__device__ __noinline__ int plain(int v) { return v + 1; }
__device__ __noinline__ int waits(int v) {
  __syncthreads();  // <- here
  return v;
}
__device__ int (*table[2])(int) = {plain, waits};
extern "C" __global__ void k(int* out) { out[threadIdx.x] = table[threadIdx.x / 32 % 2](threadIdx.x); }
