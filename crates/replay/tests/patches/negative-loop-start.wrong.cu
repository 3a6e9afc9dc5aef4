// A wrong patch of negative-loop-start.cu, which the replay must refute.

extern "C" __global__ void k(int* out, int n, int shift) {
  int first = threadIdx.x + shift;
  for (int i_base = 0; i_base < n; i_base += 64) {
    const int i = i_base + first;
    const bool i_in_range = i < n;
    if (i_in_range) {
      if (i >= 0) out[i] = 1;
    }
    __syncthreads();
  }
}
