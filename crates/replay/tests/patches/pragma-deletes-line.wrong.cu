// A wrong patch of pragma-deletes-line.cu, which the replay must refute.

extern "C" __global__ void k(int* out, int n, const int* in) {
  // one thread for each element
  int t = threadIdx.x;
  int v = in[t];
#pragma unroll
  {
    int i = 0;
    for (; i < n && n - i > 1; ++i) {
      out[t] += v;
      ++i;
      out[t] += v;
    }
    for (; i < n; ++i) {
      out[t] += v;
    }
  }
}
