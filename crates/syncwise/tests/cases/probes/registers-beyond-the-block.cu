// launch: grid=1,1,1 block=384,1,1 args=buf
// arch: sm_90a
// The multiprocessor has 32 + 2 * 240 registers for each lane, but the block started with 8 fewer.
extern "C" __global__ void __launch_bounds__(384, 1) k(int* out) {
  if (threadIdx.x >= 256) asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
  else asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
  __syncthreads();
  out[threadIdx.x] = 1;
}
