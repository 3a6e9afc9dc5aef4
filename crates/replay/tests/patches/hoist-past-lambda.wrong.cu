// A wrong patch of hoist-past-lambda.cu, which the replay must refute.

extern "C" __global__ void k(int* out) {
  __shared__ int cell[64];
  int t = threadIdx.x, total = 0;
  auto add = [&](int v) { total += v; };
  const bool in_range = t < 48;
  int mine = total;
  if (in_range) {
    add(t + 1);
    cell[t] = mine;
  }
  __syncthreads();
  if (in_range) out[t] = mine + cell[47 - t];
}
