// launch: grid=3,1,1 block=64,1,1 args=buf
// expect: clean
// The plain first read only seeds the loop, and a retry is no wait.
extern "C" __global__ void k(int* out) {
  int seen = *out, assumed;
  do {
    assumed = seen;
    seen = atomicCAS(out, assumed, assumed + (int)(threadIdx.x + blockIdx.x));
  } while (seen != assumed);
}
