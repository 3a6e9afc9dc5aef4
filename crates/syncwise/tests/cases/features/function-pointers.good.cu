// launch: grid=1,1,1 block=64,1,1 args=buf,1
// expect: clean
// Threads call different functions through a table, and none of those holds a barrier.
__device__ __noinline__ int twice(int v) { return 2 * v; }
__device__ __noinline__ int square(int v) { return v * v; }
__device__ int (*table[2])(int) = {twice, square};
__constant__ int bias[4] = {5, -7, 11, 13};
extern "C" __global__ void k(int* out, int salt) {
  int v = table[(threadIdx.x + salt) & 1](threadIdx.x) + bias[threadIdx.x % 4];
  __syncthreads();
  out[threadIdx.x] = v;
}
