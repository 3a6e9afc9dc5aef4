// A block of 256 threads takes the softmax of a row.
template <typename Combine>
__device__ float over_block(float value, Combine combine) {
  __shared__ float partial[8];
  for (int gap = 16; gap > 0; gap /= 2) value = combine(value, __shfl_xor_sync(~0u, value, gap));
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  value = partial[threadIdx.x % 8];
  for (int gap = 4; gap > 0; gap /= 2) value = combine(value, __shfl_xor_sync(~0u, value, gap));
  return value;
}

extern "C" __global__ void k(float* out, const float* in, int columns) {
  in += blockIdx.x * columns;
  out += blockIdx.x * columns;
  float largest = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) largest = fmaxf(largest, in[i]);
  largest = over_block(largest, [](float a, float b) { return fmaxf(a, b); });
  for (int i = threadIdx.x; i < columns; i += blockDim.x) {
    float weight = expf(in[i] - largest);
    out[i] = weight;
    sum += weight;
  }
  sum = over_block(sum, [](float a, float b) { return a + b; });
  for (int i = threadIdx.x; i < columns; i += blockDim.x) out[i] /= sum;
}
