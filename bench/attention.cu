// Attention on the tensor cores, with a running softmax. A block of four warps takes 64 queries of one head.
#include <cuda_fp16.h>

constexpr int DIM = 64, TILE = 64, PITCH = DIM + 8;

__device__ void multiply(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#define LOAD_TILES(form, r, row)                                                  \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])                   \
               : "r"(unsigned(__cvta_generic_to_shared(row))))

__device__ void stage(half (*to)[PITCH], const half* from) {
  for (int i = threadIdx.x; i < TILE * DIM / 8; i += blockDim.x)
    *reinterpret_cast<uint4*>(&to[i / 8][i % 8 * 8]) = reinterpret_cast<const uint4*>(from)[i];
}

__device__ unsigned pack(float low, float high) {
  half2 pair = __floats2half2_rn(low, high);
  return *reinterpret_cast<unsigned*>(&pair);
}

extern "C" __global__ void k(float* out, const half* q, const half* keys, const half* values, int length) {
  __shared__ alignas(16) half key_tile[TILE][PITCH], value_tile[TILE][PITCH];
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int head = blockIdx.y * length, first = head + blockIdx.x * TILE;
  unsigned query[4][4], b[4];
  stage(key_tile, q + first * DIM);
  __syncthreads();
#pragma unroll
  for (int d = 0; d < 4; ++d) LOAD_TILES("", query[d], &key_tile[warp * 16 + lane % 16][d * 16 + lane / 16 * 8]);

  float result[8][4] = {}, largest[2] = {-INFINITY, -INFINITY}, sum[2] = {};
  for (int start = head; start < head + length; start += TILE) {
    __syncthreads();
    stage(key_tile, keys + start * DIM);
    stage(value_tile, values + start * DIM);
    __syncthreads();
    float score[8][4] = {};
#pragma unroll
    for (int n = 0; n < 8; ++n) {
#pragma unroll
      for (int d = 0; d < 4; d += 2) {
        LOAD_TILES("", b, &key_tile[n * 8 + lane % 8][d * 16 + lane / 8 * 8]);
        multiply(score[n], query[d], b[0], b[1]);
        multiply(score[n], query[d + 1], b[2], b[3]);
      }
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float most = largest[row];
#pragma unroll
      for (int n = 0; n < 8; ++n) most = fmaxf(most, fmaxf(score[n][2 * row], score[n][2 * row + 1]));
      for (int gap = 1; gap < 4; gap *= 2) most = fmaxf(most, __shfl_xor_sync(~0u, most, gap));
      float fade = __expf((largest[row] - most) / 8);
      largest[row] = most;
      sum[row] *= fade;
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        float& weight = score[i / 2][2 * row + i % 2];
        weight = __expf((weight - most) / 8);
        sum[row] += weight;
        result[i / 2][2 * row + i % 2] *= fade;
      }
    }
#pragma unroll
    for (int key = 0; key < 4; ++key) {
      const float *left = score[2 * key], *right = score[2 * key + 1];
      unsigned a[4] = {pack(left[0], left[1]), pack(left[2], left[3]), pack(right[0], right[1]), pack(right[2], right[3])};
#pragma unroll
      for (int n = 0; n < 8; n += 2) {
        LOAD_TILES(".trans", b, &value_tile[key * 16 + lane % 16][n * 8 + lane / 16 * 8]);
        multiply(result[n], a, b[0], b[1]);
        multiply(result[n + 1], a, b[2], b[3]);
      }
    }
  }
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    for (int gap = 1; gap < 4; gap *= 2) sum[row] += __shfl_xor_sync(~0u, sum[row], gap);
    float* to = out + (first + warp * 16 + row * 8 + lane / 4) * DIM + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < 16; ++i) to[i / 2 * 8 + i % 2] = result[i / 2][2 * row + i % 2] / sum[row];
  }
}
