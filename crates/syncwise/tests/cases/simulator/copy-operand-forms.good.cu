// launch: grid=1,1,1 block=32,1,1 args=buf,buf
// expect: clean
// The optional operands of cp.async: a cache policy, a size, and a predicate that may be negated.
#define SA(p) ((unsigned)__cvta_generic_to_shared(p))
extern "C" __global__ void k(int* out, int* in) {
  __shared__ __align__(16) int cell[5][32][2];
  int t = threadIdx.x;
  in[2 * t] = t + 1;
  in[2 * t + 1] = t + 101;
  int* from = in + 2 * t;
  asm volatile("cp.async.ca.shared.global.L2::cache_hint [%0], [%1], 8, 0x1000000000000000;" ::"r"(SA(cell[0][t])), "l"(from) : "memory");
  asm volatile("cp.async.ca.shared.global.L2::cache_hint [%0], [%1], 8, 4, 0x1000000000000000;" ::"r"(SA(cell[1][t])), "l"(from) : "memory");
  asm volatile("{ .reg .pred p; setp.lt.u32 p, %2, 7; cp.async.ca.shared.global [%0], [%1], 8, p; }" ::"r"(SA(cell[2][t])), "l"(from), "r"(t) : "memory");
  asm volatile("{ .reg .pred p; setp.lt.u32 p, %2, 7; cp.async.ca.shared.global [%0], [%1], 8, !p; }" ::"r"(SA(cell[3][t])), "l"(from), "r"(t) : "memory");
  asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(SA(cell[4][t])), "l"(from), "r"(t % 9) : "memory");
  asm volatile("cp.async.wait_all;" ::: "memory");
  for (int i = 0; i < 10; i++) out[32 * i + t] = cell[i / 2][t][i % 2];
}
