// error: this looks like part of a kernel
int t = threadIdx.x;
if (t < 16) {
  __syncthreads();
}
