// error: "unknown" is undefined
#define SPACE(name) __##name##__
SPACE(device) void helper(int* out) {
  *out = unknown;
}
__global__ void k(int* out) { helper(out); }
