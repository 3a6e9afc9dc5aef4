// launch: grid=1,1,1 block=384,1,1 args=buf
// arch: sm_90a
// Do warps that finish give their registers to the block's pool?
extern "C" __global__ void __launch_bounds__(384, 1) k(int* out) {
  if (threadIdx.x < 128) return;
  asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  asm volatile("bar.sync 1, 256;");
  out[threadIdx.x] = 1;
}
