// A wrong patch of macro-load-unguarded.cu, which the replay must refute.

#define WEIGHT weights[t]
extern "C" __global__ void k(int* out, const int* weights) {
  __shared__ int cell[64];
  int t = threadIdx.x;
  const bool active = t < 48;
  int w = WEIGHT;
  if (active) cell[t] = w + t;
  __syncthreads();
  if (!active) return;
  out[t] = w * cell[47 - t];
}
