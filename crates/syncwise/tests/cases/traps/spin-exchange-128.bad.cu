// launch: grid=1,1,1 block=64,1,1 args=buf,buf
// expect: deadlock
// Every thread takes a 128-bit lock that is given back only after the barrier.
extern "C" __global__ void k(int* out, unsigned long long* lock) {
  unsigned long long low, high;
  do {
    asm volatile("{ .reg .b128 v, o; mov.b128 v, {%3, %3}; atom.exch.b128 o, [%2], v; mov.b128 {%0, %1}, o; }"
                 : "=l"(low), "=l"(high) : "l"(lock), "l"(1ull) : "memory");  // <- here
  } while (low != 0);
  __syncthreads();
  out[threadIdx.x] = high;
  atomicExch(lock, 0ull);
}
