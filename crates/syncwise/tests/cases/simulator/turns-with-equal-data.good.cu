// launch: grid=1,1,1 block=64,1,1 args=buf
// expect: clean
// Two warps take turns. Memory keeps coming back to the same state, and only their counters move on.
extern "C" __global__ void k(int* out) {
  __shared__ volatile int turn;
  int t = threadIdx.x, me = t / 32;
  if (t == 0) turn = 0;
  __syncthreads();
  if (t % 32 == 0)
    for (int round = 0; round < 300; round++) {
      int seen = turn;
      while (seen != me) seen = turn;
      turn = 1 - me;
    }
  out[t] = t;
}
