// launch: grid=1,1,1 block=64,1,1 args=buf,9
// expect: clean
// Recursion that never synchronises leaves the barrier alone.
__device__ __noinline__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
extern "C" __global__ void k(int* out, int n) {
  __shared__ int cell[1024];
  cell[threadIdx.x] = fib(n) + threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = cell[blockDim.x - 1 - threadIdx.x];
}
