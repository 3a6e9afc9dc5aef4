// expect: clean
#include <cuda.h>

#include <cuda/ptx>

#include "check.h"

__global__ void corner(const __grid_constant__ CUtensorMap map, int* out) {
  __shared__ alignas(128) int tile[4][8];
  __shared__ uint64_t arrived;
  if (threadIdx.x == 0) {
    cuda::ptx::mbarrier_init(&arrived, 1);
    cuda::ptx::fence_proxy_async();
    cuda::ptx::mbarrier_arrive_expect_tx(cuda::ptx::sem_release, cuda::ptx::scope_cta, cuda::ptx::space_shared, &arrived, sizeof tile);
    const int32_t at[] = {8, 14};
    cuda::ptx::cp_async_bulk_tensor(cuda::ptx::space_cluster, cuda::ptx::space_global, tile, &map, at, &arrived);
  }
  __syncthreads();
  while (!cuda::ptx::mbarrier_try_wait_parity(&arrived, 0)) {}
  out[threadIdx.x] = tile[threadIdx.x / 8][threadIdx.x % 8];
}

int main() {
  int host[256], *matrix, *out;
  for (int i = 0; i < 256; i++) host[i] = i;
  OK(cudaMalloc(&matrix, sizeof host));
  OK(cudaMalloc(&out, sizeof host));
  OK(cudaMemcpy(matrix, host, sizeof host, cudaMemcpyHostToDevice));
  decltype(&cuTensorMapEncodeTiled) encode;
  OK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, cudaEnableDefault));
  CUtensorMap map;
  cuuint64_t sizes[] = {16, 16}, strides[] = {64};
  cuuint32_t box[] = {8, 4}, steps[] = {1, 1};
  OK(encode(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, matrix, sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
            CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  corner<<<1, 32>>>(map, out);
  OK(cudaMemcpy(host, out, 32 * sizeof(int), cudaMemcpyDeviceToHost));
  return verdict(host[0] == 232 && host[15] == 255 && host[16] == 0);
}
