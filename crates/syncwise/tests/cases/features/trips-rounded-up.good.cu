// launch: grid=1,1,1 block=96,1,1 args=buf,200
// expect: clean
// The bound is rounded up to whole blocks, so every thread makes the same number of trips.
extern "C" __global__ void k(int* out, int n) {
  int padded = (n + blockDim.x - 1) / blockDim.x * blockDim.x, seen = 0;
  for (int i = threadIdx.x; i < padded; i += blockDim.x) seen += __syncthreads_count(i < n);
  out[threadIdx.x] = seen;
}
