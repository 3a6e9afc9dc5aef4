// `consume` is in another stream than `produce`, and does not wait for it.
#include <cstdio>

__global__ void produce(int* data) { data[threadIdx.x] = threadIdx.x; }
__global__ void consume(const int* data, int* total) { atomicAdd(total, data[threadIdx.x]); }

int main() {
  int *data, *total;
  cudaStream_t side;
  cudaMalloc(&data, 128 * sizeof(int));
  cudaMallocManaged(&total, sizeof(int));
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  *total = 0;
  produce<<<1, 128, 0, side>>>(data);
  consume<<<1, 128>>>(data, total);
  cudaDeviceSynchronize();
  printf("total: %d\n", *total);
}
