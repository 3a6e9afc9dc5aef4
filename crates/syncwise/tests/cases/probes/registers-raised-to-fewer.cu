// launch: grid=1,1,1 block=384,1,1 args=buf
// arch: sm_90a
// The second `inc` names fewer registers than the warp has.
extern "C" __global__ void __launch_bounds__(384, 1) k(int* out) {
  if (threadIdx.x < 128) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    asm volatile("bar.sync 1, 256;");
    asm volatile("setmaxnreg.inc.sync.aligned.u32 200;");
  }
  out[threadIdx.x] = 1;
}
