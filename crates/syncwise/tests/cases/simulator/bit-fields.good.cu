// launch: grid=1,1,1 block=64,1,1 args=buf
// expect: clean
// Writing a bit field reads the bits around it, and reading one uses only its own.
struct Packed { unsigned low : 3; int middle : 7; unsigned never : 9; unsigned long long far : 37; };
extern "C" __global__ void k(int* out) {
  __shared__ Packed cell[64];
  int t = threadIdx.x;
  cell[t].middle = t - 30;
  cell[t].low = t;
  cell[t].far = 1000ull * t;
  __syncthreads();
  if (cell[63 - t].low != 2) out[t] = cell[63 - t].middle + cell[t].far;
}
