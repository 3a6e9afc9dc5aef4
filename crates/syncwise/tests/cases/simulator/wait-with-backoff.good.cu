// launch: grid=3,1,1 block=32,1,1 args=buf,buf
// expect: clean
// Each block waits for the next one, with the library's timed back-off.
#include <cuda/atomic>
extern "C" __global__ void k(int* out, int* flags) {
  using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
  int b = blockIdx.x;
  if (threadIdx.x != 0) return;
  if (b + 1 < gridDim.x) Flag(flags[b + 1]).wait(0, cuda::memory_order_acquire);
  out[b] = out[b + 1] + 1;
  Flag(flags[b]).store(1, cuda::memory_order_release);
}
