// launch: grid=1,1,1 block=32,1,1 args=buf
// expect: warp-mask
// The copy of a tensor map needs the whole warp.
#define SA(p) ((unsigned)__cvta_generic_to_shared(p))
extern "C" __global__ void k(int* out) {
  __shared__ __align__(128) int map[32];
  map[threadIdx.x] = threadIdx.x * 3;
  __syncwarp();
  if (threadIdx.x == 0) asm volatile("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;" ::"l"(out), "r"(SA(map)) : "memory");  // <- here
}
