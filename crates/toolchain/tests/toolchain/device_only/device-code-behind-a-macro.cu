// error: "Unknown" is undefined
#define QUALIFIER __global__
#define KERNEL extern "C" QUALIFIER
KERNEL void broken(Unknown value) {}
KERNEL void fine() {}
