// A wrong patch of argument-effect-for-all.cu, which the replay must refute.

__device__ int issued;
__device__ int take() { return atomicAdd(&issued, 1); }
__device__ void put(int* out, int* cell, int slot, bool active = true) {
  if (active) cell[threadIdx.x] = 1;
  __syncthreads();
  if (!active) return;
  out[slot] = cell[threadIdx.x ^ 32];
}
extern "C" __global__ void k(int* out) {
  __shared__ int cell[64];
  const bool takes_branch = threadIdx.x % 2 == 0;
  put(out, cell, take(), takes_branch);
}
