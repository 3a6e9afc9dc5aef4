// entry: scaleIfLi256E
// entry: scaleIdLi32E
// entry: plain
// cut: a declaration
// cut: a declaration
// cut: `run`
// cut: part of `step`
// cut: `main`
#include <no_such_library/api.h>
static library_handle handle;
struct Model {
  library::Stream stream{0};
  int size;
};

namespace kernels {
template <class T, int N> __global__ void scale(T* data) { data[threadIdx.x] *= N; }
static __global__ void plain() {}
}  // namespace kernels

template <int N> void launch(double* data) { kernels::scale<double, N><<<1, N>>>(data); }

extern "C" {
void run(library::Array array,
         const char* note = R"(})") {
  constexpr int WARPS = 8;
  const int THREADS = WARPS * 32;
  typedef float real;
  kernels::scale<real, THREADS><<<array.size(), THREADS>>>(array.data());
  launch<32>(array.doubles());
}
}

class Solver {
  int steps;
  __device__ int twice() { return 2 * steps; }
  Solver() : steps{1} {}
  void step() {
    library::wait();
  }
};

int main() {
  for (Model model; model.size;) {
    run({});
  }
}
