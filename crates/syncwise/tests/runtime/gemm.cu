// cuBLAS's products against a plain loop. The values are small integers, so every type gives them exactly.
#include <cublas_v2.h>
#include <cuda_bf16.h>

#include <cstdio>

const int M = 8, N = 4, K = 12, LD = 16, SIZE = LD * LD, BATCH = 2;
cublasHandle_t blas;

template <class In, class Out, class Product>
void check(const char* name, bool transposes_a, bool transposes_b, int batch, Product product) {
  In *a, *b;
  Out* c;
  cudaMallocManaged(&a, BATCH * SIZE * sizeof(In));
  cudaMallocManaged(&b, BATCH * SIZE * sizeof(In));
  cudaMallocManaged(&c, BATCH * SIZE * sizeof(Out));
  for (int i = 0; i < BATCH * SIZE; i++) a[i] = float(i % 5 - 2), b[i] = float(i % 7 - 3), c[i] = float(i % 3);
  int status = product(cublasOperation_t(transposes_a), cublasOperation_t(transposes_b), a, b, c), wrong = 0;
  cudaDeviceSynchronize();
  for (int i = 0; i < BATCH * SIZE; i++) {
    int base = i / SIZE * SIZE, row = i % LD, column = i % SIZE / LD;
    float expected = i % 3;
    if (i / SIZE < batch && row < M && column < N) {
      expected *= 3;
      for (int k = 0; k < K; k++)
        expected += 2 * float(a[base + (transposes_a ? k + row * LD : row + k * LD)]) *
                    float(b[base + (transposes_b ? column + k * LD : k + column * LD)]);
    }
    wrong += float(c[i]) != expected;
  }
  printf("%s: status %d, %d wrong\n", name, status, wrong);
}

#define PRODUCT(...) [&](auto ta, auto tb, auto a, auto b, auto c) { return __VA_ARGS__; }

int main() {
  float alpha = 2, beta = 3, *scalars;
  double wide[] = {2, 3};
  half narrow[] = {2.f, 3.f};
  int whole[] = {2, 3};
  void** lists;
  cublasCreate(&blas);
  cudaMallocManaged(&lists, 6 * sizeof(void*));
  for (int form = 0; form < 4; form++)
    check<float, float>("Sgemm", form & 1, form & 2, 1, PRODUCT(cublasSgemm(blas, ta, tb, M, N, K, &alpha, a, LD, b, LD, &beta, c, LD)));
  check<double, double>("Dgemm", 1, 0, 1, PRODUCT(cublasDgemm(blas, ta, tb, M, N, K, wide, a, LD, b, LD, wide + 1, c, LD)));
  check<half, half>("Hgemm", 0, 1, 1, PRODUCT(cublasHgemm(blas, ta, tb, M, N, K, narrow, a, LD, b, LD, narrow + 1, c, LD)));
  check<float, float>("strided", 0, 0, 2, PRODUCT(cublasSgemmStridedBatched(blas, ta, tb, M, N, K, &alpha, a, LD, SIZE, b, LD, SIZE, &beta, c, LD, SIZE, 2)));
  check<signed char, int>("int8", 1, 0, 1, PRODUCT(cublasGemmEx(blas, ta, tb, M, N, K, whole, a, CUDA_R_8I, LD, b, CUDA_R_8I, LD, whole + 1, c, CUDA_R_32I, LD, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT)));
  check<nv_bfloat16, float>("strided Ex", 1, 1, 2, PRODUCT(cublasGemmStridedBatchedEx(blas, ta, tb, M, N, K, &alpha, a, CUDA_R_16BF, LD, SIZE, b, CUDA_R_16BF, LD, SIZE, &beta, c, CUDA_R_32F, LD, SIZE, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT)));
  check<half, half>("batched Ex", 0, 0, 2, [&](auto ta, auto tb, auto a, auto b, auto c) {
    for (int i = 0; i < 2; i++) lists[i] = a + i * SIZE, lists[2 + i] = b + i * SIZE, lists[4 + i] = c + i * SIZE;
    return cublasGemmBatchedEx(blas, ta, tb, M, N, K, narrow, lists, CUDA_R_16F, LD, lists + 2, CUDA_R_16F, LD, narrow + 1, lists + 4, CUDA_R_16F, LD, 2, CUBLAS_COMPUTE_16F, CUBLAS_GEMM_DEFAULT);
  });
  cudaMalloc(&scalars, 8);
  cublasSetVector(1, 4, &alpha, 1, scalars, 1);
  cublasSetVector(1, 4, &beta, 1, scalars + 1, 1);
  cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE);
  check<float, float>("scalars on the device", 0, 0, 1, PRODUCT(cublasSgemm(blas, ta, tb, M, N, K, scalars, a, LD, b, LD, scalars + 1, c, LD)));
  printf("short column: %s\n", cublasGetStatusName(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, M, N, K, scalars, 0, 1, 0, LD, scalars, 0, LD)));
  return cublasDestroy(blas);
}
