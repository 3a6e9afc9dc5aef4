// A wrong patch of float-ballot.cu, which the replay must refute.

extern "C" __global__ void k(int* out, const float* in) {
  int t = threadIdx.x, votes = 0;
  float weight = t % 2 ? ceilf(in[t] * in[t]) : 0;
  if (t == 1 && in[0] == in[1]) weight = in[0];
  const unsigned lanes = __ballot_sync(0xffffffffu, weight);
  if (weight) {
    votes = __popc(__ballot_sync(lanes, 1));
  }
  __syncthreads();
  out[t] = votes;
}
