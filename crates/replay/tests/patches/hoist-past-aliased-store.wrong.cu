// A wrong patch of hoist-past-aliased-store.cu, which the replay must refute.

extern "C" __global__ void k(int* out) {
  __shared__ int cell[64];
  int t = threadIdx.x;
  int& slot = out[64 + t];
  const bool in_range = t < 48;
  int mine = slot;
  if (in_range) {
    out[64 + t] = t + 1;
    cell[t] = mine;
  }
  __syncthreads();
  if (in_range) out[t] = mine + cell[47 - t];
}
