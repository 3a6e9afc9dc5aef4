// A wrong patch of macro-names-renamed-variable.cu, which the replay must refute.

#define CELL cell[i]
extern "C" __global__ void k(int* out, int n) {
  __shared__ int cell[64];
  int t = threadIdx.x, i = t;
  const bool in_range = t < n;
  int i_2 = n - 1 - t;
  if (in_range) cell[t] = t + 1;
  __syncthreads();
  if (in_range) out[t] = CELL + i_2;
}
