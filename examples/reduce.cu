// A correct sum of each row. Its branches depend on the thread, but every barrier and shuffle gets the threads it needs.
__device__ float warp_sum(float value) {
  for (int gap = 16; gap > 0; gap /= 2) value += __shfl_xor_sync(0xffffffffu, value, gap);
  return value;
}

__global__ void row_sums(const float* rows, float* sums, int width) {
  __shared__ float partial[32];
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) sum += rows[blockIdx.x * width + i];
  sum = warp_sum(sum);
  if (lane == 0) partial[warp] = sum;
  __syncthreads();
  if (warp == 0) {
    sum = warp_sum(lane < blockDim.x / 32 ? partial[lane] : 0);
    if (lane == 0) sums[blockIdx.x] = sum;
  }
}
