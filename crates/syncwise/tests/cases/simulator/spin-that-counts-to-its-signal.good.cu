// launch: grid=1,1,1 block=64,1,1 args=buf
// expect: clean
// One warp gives its signal only after many trips of its own wait.
extern "C" __global__ void k(int* out) {
  __shared__ volatile int asked, answered;
  int t = threadIdx.x;
  if (t == 0) asked = answered = 0;
  __syncthreads();
  if (t == 0) {
    for (int tries = 0; !answered; tries++)
      if (tries == 500) asked = 1;
  } else if (t == 32) {
    while (!asked) {}
    answered = 1;
  }
  out[t] = t;
}
