// launch: grid=1,1,1 block=384,1,1 args=buf
// arch: sm_90a
// The second `dec` names more registers than the warp has.
extern "C" __global__ void __launch_bounds__(384, 1) k(int* out) {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  __syncthreads();
  asm volatile("setmaxnreg.dec.sync.aligned.u32 80;");
  out[threadIdx.x] = 1;
}
