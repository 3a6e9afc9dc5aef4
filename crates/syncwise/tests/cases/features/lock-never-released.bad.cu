// launch: grid=1,1,1 block=64,1,1 args=buf
// expect: deadlock
// The first thread to take the lock returns while it holds it.
extern "C" __global__ void k(int* out) {
  __shared__ int lock;
  if (threadIdx.x == 0) lock = 0;
  __syncthreads();
  if (threadIdx.x % 32 != 0) return;
  while (atomicCAS(&lock, 0, 1) != 0) {}  // <- here
  atomicAdd(out, 1);
}
