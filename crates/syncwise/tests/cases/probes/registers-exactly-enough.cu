// launch: grid=1,1,1 block=384,1,1 args=buf
// arch: sm_90a
// The pool holds what the block started with: 3 * 168 = 24 + 2 * 240.
extern "C" __global__ void __launch_bounds__(384, 1) k(int* out) {
  if (threadIdx.x >= 256) asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
  else asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
  __syncthreads();
  out[threadIdx.x] = 1;
}
