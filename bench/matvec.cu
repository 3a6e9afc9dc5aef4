// A 4-bit matrix times an 8-bit vector, with a scale for each group of 32 columns. A warp takes a row.
#include <cuda_fp16.h>

extern "C" __global__ void k(float* out, const uint4* weights, const half* weight_scales, const int* x,
                             const float* x_scales, int groups) {
  int row = blockIdx.x * 4 + threadIdx.x / 32, lane = threadIdx.x % 32;
  float sum = 0;
  for (int group = lane; group < groups; group += 32) {
    uint4 packed = weights[row * groups + group];
    unsigned words[4] = {packed.x, packed.y, packed.z, packed.w};
    int dot = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      dot = __dp4a(int(words[i] & 0x0f0f0f0f), x[group * 8 + i], dot);
      dot = __dp4a(int(words[i] >> 4 & 0x0f0f0f0f), x[group * 8 + 4 + i], dot);
    }
    sum += __half2float(weight_scales[row * groups + group]) * x_scales[group] * dot;
  }
  for (int gap = 16; gap > 0; gap /= 2) sum += __shfl_xor_sync(~0u, sum, gap);
  if (lane == 0) out[row] = sum;
}
