// A prefix sum over the first `width` elements. The other threads skip the loop, and its barrier with it.
__global__ void scan(int* data, int width) {
  __shared__ int sums[2][128];
  int t = threadIdx.x, from = 0;
  sums[0][t] = data[t];
  if (t < width) {
    for (int gap = 1; gap < width; gap *= 2) {
      __syncthreads();
      int below = t >= gap ? sums[from][t - gap] : 0;
      sums[1 - from][t] = sums[from][t] + below;
      from = 1 - from;
    }
  }
  __syncthreads();
  data[t] = sums[from][t];
}

void launch_scan(int* data, int width) { scan<<<1, 128>>>(data, width); }
