// A wrong patch of unsigned-counter-wraps.cu, which the replay must refute.

__device__ int zeros[64];
extern "C" __global__ void k(const unsigned* in) {
  unsigned v = in[threadIdx.x];
  {
    const unsigned bit = 1;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 2;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 4;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 8;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 16;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 32;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 64;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 128;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 256;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 512;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 1024;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 2048;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 4096;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 8192;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 16384;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 32768;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 65536;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 131072;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 262144;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 524288;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 1048576;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 2097152;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 4194304;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 8388608;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 16777216;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 33554432;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 67108864;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 134217728;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 268435456;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 536870912;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 1073741824;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 2147483648;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 4294967296;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 8589934592;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 17179869184;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 34359738368;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 68719476736;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 137438953472;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 274877906944;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 549755813888;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 1099511627776;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 2199023255552;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 4398046511104;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 8796093022208;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 17592186044416;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 35184372088832;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 70368744177664;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 140737488355328;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 281474976710656;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 562949953421312;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 1125899906842624;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 2251799813685248;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 4503599627370496;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 9007199254740992;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 18014398509481984;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 36028797018963968;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 72057594037927936;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 144115188075855872;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 288230376151711744;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 576460752303423488;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 1152921504606846976;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 2305843009213693952;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = 4611686018427387904;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
  {
    const unsigned bit = -9223372036854775808;
    if (!(v & bit)) zeros[threadIdx.x] += 1;
  }
}
