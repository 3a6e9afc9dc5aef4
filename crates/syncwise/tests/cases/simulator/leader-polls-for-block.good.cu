// launch: grid=2,1,1 block=64,1,1 args=buf,buf
// expect: clean
// One thread polls for its block, and hands on what it saw through shared memory.
extern "C" __global__ void k(int* out, volatile int* ready) {
  __shared__ int go;
  int t = threadIdx.x, seen;
  if (blockIdx.x == 1) {
    out[t] = t;
    __syncthreads();
    if (t == 0) { __threadfence(); *ready = 1; }
    return;
  }
  do {
    if (t == 0) { go = *ready; __threadfence(); }
    __syncthreads();
    seen = go;
    __syncthreads();
  } while (!seen);
  out[64 + t] = out[63 - t];
}
