// entry: fillILi64E
// entry: fillILi128E
// cut: part of `main`
template <int N> __global__ void fill(int* out) { out[threadIdx.x] = N; }
#define LAUNCH(n) fill<n><<<1, n>>>(out)

int main() {
  int* out = nullptr;
  cudaDeviceProp properties;
  int rate =
      properties.noSuchField;
  printf("%d {\n", rate);
  LAUNCH(64);
  fill<128><<<rate, 128>>>(out);
}
