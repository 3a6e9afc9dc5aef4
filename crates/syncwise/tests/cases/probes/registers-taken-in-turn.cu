// launch: grid=1,1,1 block=384,1,1 args=buf
// arch: sm_90a
// There are enough registers for one warpgroup at a time, and each finishes before the other needs them.
extern "C" __global__ void __launch_bounds__(384, 1) k(int* out) {
  if (threadIdx.x < 128) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  else asm volatile("setmaxnreg.inc.sync.aligned.u32 256;");
  out[threadIdx.x] = 1;
}
