__device__ void store(int* cells, int at, int value) { cells[at] = value; }

__global__ void reverse(int* out) {
  __shared__ int cells[64];
  store(cells, threadIdx.x, threadIdx.x);
  out[threadIdx.x] = cells[63 - threadIdx.x];
}

__global__ void shift(int* out) {
  for (int round = 0; round < threadIdx.x / 32 + 1; ++round) {
    __syncthreads();
  }
  __syncthreads();
}

__global__ void fine(int* out) {
  __syncthreads();
}
