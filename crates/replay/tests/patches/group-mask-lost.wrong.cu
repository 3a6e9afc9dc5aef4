// A wrong patch of group-mask-lost.cu, which the replay must refute.

extern "C" __global__ void k(int* out, const int* in) {
  int t = threadIdx.x, sum = 0;
  unsigned half = 0xffffu << (t & 16);
  const unsigned lanes = __ballot_sync(0xffffffffu, t % 4 != 0);
  if (t % 4 != 0) {
    sum = __any_sync(lanes, in[t] * in[t] == 441);
  }
  __syncthreads();
  out[t] = sum;
}
