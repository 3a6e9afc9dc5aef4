// A wrong patch of destructor-early.cu, which the replay must refute.

struct Publish { int *to, &value; __device__ ~Publish() { *to = value; } };
extern "C" __global__ void k(int* out) {
  __shared__ int cell[64];
  int t = threadIdx.x, result = 0;
  const bool in_range = t < 48;
  if (in_range) {
    cell[t] = t + 1;
    Publish publish{out + t, result};
  }
  __syncthreads();
  if (in_range) result = cell[47 - t];
}
