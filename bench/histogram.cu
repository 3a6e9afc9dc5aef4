// Counts bytes with atomics on global memory.
extern "C" __global__ void k(unsigned* counts, const unsigned char* bytes) {
  atomicAdd(&counts[bytes[blockIdx.x * blockDim.x + threadIdx.x]], 1);
}
