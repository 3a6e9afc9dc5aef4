// launch: grid=4,1,1 block=64,1,1 args=buf
// expect: global-race
// Each block adds to the total with a plain read and write.
extern "C" __global__ void k(int* total) {
  if (threadIdx.x == 0) *total += blockIdx.x + 1;  // <- here
}
