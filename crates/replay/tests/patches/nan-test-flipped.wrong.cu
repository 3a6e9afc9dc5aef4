// A wrong patch of nan-test-flipped.cu, which the replay must refute.

struct Point { float x, y; };
extern "C" __global__ void k(int* out, const Point* in) {
  __shared__ int seen;
  int t = threadIdx.x;
  if (t == 0) seen = 7;
  Point p = in[t];
  const bool active = p.x >= p.y;
  __syncthreads();
  if (!active) return;
  out[t] = 1;
}
