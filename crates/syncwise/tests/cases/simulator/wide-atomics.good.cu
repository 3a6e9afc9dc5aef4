// launch: grid=2,1,1 block=64,1,1 args=buf
// expect: clean
// Every thread adds to both halves of one 128-bit cell, and swaps a cell of its own twice.
struct __align__(16) Wide { unsigned long long low, high; };
extern "C" __global__ void k(Wide* out) {
  unsigned long long t = blockIdx.x * 64 + threadIdx.x;
  Wide expected, seen = {0, 0};
  do {
    expected = seen;
    seen = atomicCAS(out, expected, Wide{expected.low + t % 2, expected.high + t});
  } while (seen.low != expected.low || seen.high != expected.high);
  atomicExch(out + 1 + t, Wide{t, ~t});
  out[200 + t] = atomicExch(out + 1 + t, Wide{7, t});
}
