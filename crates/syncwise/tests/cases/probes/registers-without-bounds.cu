// launch: grid=1,1,1 block=384,1,1 args=buf
// arch: sm_90a
// With no least number of blocks, ptxas cannot tell the count at entry, and ignores `setmaxnreg`.
extern "C" __global__ void __launch_bounds__(384) k(int* out) {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 256;");
  __syncthreads();
  out[threadIdx.x] = 1;
}
