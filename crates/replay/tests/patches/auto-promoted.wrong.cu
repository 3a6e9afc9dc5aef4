// A wrong patch of auto-promoted.cu, which the replay must refute.

extern "C" __global__ void k(int* out, const unsigned char* in, int n) {
  int t = threadIdx.x;
  const bool active = t < n;
  auto level = active ? in[t] : 0;
  __syncthreads();
  if (!active) return;
  level += 10;
  out[t] = level;
}
