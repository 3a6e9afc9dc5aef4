// launch: grid=2,1,1 block=64,1,1 args=buf,3
// expect: clean
// A loop with two ways in is fine when the whole block takes the same one.
extern "C" __global__ void k(int* out, int n) {
  int i = 0, v = 0;
  if (blockIdx.x > 0) goto middle;
  while (i < n) {
    v += __syncthreads_count(1);
  middle:
    v += ++i;
  }
  out[blockIdx.x * blockDim.x + threadIdx.x] = v;
}
