// A wrong patch of split-truncates.cu, which the replay must refute.

extern "C" __global__ void k(int* out, const float* gain) {
  __shared__ int level[64];
  int t = threadIdx.x;
  level[t] = 10 * t;
  __syncthreads();
  const int incoming = gain[level[63 - t] & 15];
  __syncthreads();
  level[t] *= incoming;
  __syncthreads();
  out[t] = level[t];
}
