// A launch of the size that the search makes thousands of: one block of 64 threads sums a tree.
extern "C" __global__ void k(int* data) {
  __shared__ int cell[64];
  int t = threadIdx.x;
  cell[t] = data[t];
  for (int gap = 32; gap > 0; gap /= 2) {
    __syncthreads();
    if (t < gap) cell[t] += cell[t + gap];
  }
  if (t == 0) data[0] = cell[0];
}
