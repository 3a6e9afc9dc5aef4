// A wrong patch of hoist-past-method.cu, which the replay must refute.

struct Sum { int total; __device__ void add(int v) { total += v; } };
extern "C" __global__ void k(int* out) {
  __shared__ int cell[64];
  int t = threadIdx.x;
  Sum sum = {0};
  const bool in_range = t < 48;
  int mine = sum.total;
  if (in_range) {
    sum.add(t + 1);
    cell[t] = mine;
  }
  __syncthreads();
  if (in_range) out[t] = mine + cell[47 - t];
}
