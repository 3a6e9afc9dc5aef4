// launch: grid=3,1,1 block=64,1,1 args=buf,buf,7
// expect: clean
// One thread takes the next job for the whole block.
extern "C" __global__ void __launch_bounds__(64) k(int* out, int* next, int jobs) {
  __shared__ int job;
  while (true) {
    if (threadIdx.x == 0) job = atomicAdd(next, 1);
    __syncthreads();
    if (job >= jobs) return;
    out[job * 64 + threadIdx.x] = job;
    __syncthreads();
  }
}
