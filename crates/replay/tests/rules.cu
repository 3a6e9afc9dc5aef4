// Each kernel `NAME` has patches `NAME_right...` and `NAME_wrong...`.
#include <stdio.h>
#define KERNEL(name) extern "C" __global__ void name(int* out, const int* in, int n)
#define T threadIdx.x

KERNEL(prints) { if (T < n) { printf("%d %s %f\n", in[T], "of", 0.5 * n); __syncthreads(); } }
KERNEL(prints_right) { if (T < n) printf("%d %s %f\n", in[T], "of", 0.5 * n); __syncthreads(); }
KERNEL(prints_wrong_value) { if (T < n) printf("%d %s %f\n", in[T], "of", 0.5 * (n & 63)); __syncthreads(); }
KERNEL(prints_wrong_text) { if (T < n) printf("%d %s %f\n", in[T], "to", 0.5 * n); __syncthreads(); }

KERNEL(votes) { if (T < n) out[T] = __syncthreads_count(in[T] > 0); }
KERNEL(votes_right) { int v = __syncthreads_count(T < n && in[T] > 0); if (T < n) out[T] = v; }
KERNEL(votes_wrong_spare_ayes) { int v = __syncthreads_count(T >= n || in[T] > 0); if (T < n) out[T] = v; }

KERNEL(orders) { out[T] = 1; __syncthreads(); out[T + 64] = in[T] + in[T + 1]; }
KERNEL(orders_right_swapped_loads) { out[T] = 1; __syncthreads(); int b = in[T + 1]; out[T + 64] = in[T] + b; }
KERNEL(orders_wrong_load_before_barrier) { out[T] = 1; int a = in[T]; __syncthreads(); out[T + 64] = a + in[T + 1]; }
KERNEL(orders_wrong_no_barrier) { out[T] = 1; out[T + 64] = in[T] + in[T + 1]; }

KERNEL(divides) { if (n != 0) out[T] = 64 / n; }
KERNEL(divides_wrong_unguarded) { int q = 64 / n; if (n != 0) out[T] = q; }

KERNEL(sentinel) { if (in[T] != 123456) out[T] = 1; }
KERNEL(sentinel_wrong_test) { int v = in[T]; if (v != 123456 && v != 777) out[T] = 1; }

KERNEL(blocks) { out[T + 64 * blockIdx.x] = blockIdx.x; }
KERNEL(blocks_wrong_beyond_first) { out[T + 64 * blockIdx.x] = 0; }

KERNEL(masks) { int v = 0; if (T % 32 < 8) v = __reduce_add_sync(~0u, T); __syncthreads(); out[T] = v; }
KERNEL(masks_right) { int v = 0; if (T % 32 < 8) v = __reduce_add_sync(0xff, T); __syncthreads(); out[T] = v; }
KERNEL(masks_wrong_halves) { int v = 0; if (T % 32 < 8) v = __reduce_add_sync(15 << (T & 4), T); __syncthreads(); out[T] = v; }

#define CELLS __shared__ int cell[64]
KERNEL(fills) { CELLS; if (T < 48) cell[T] = 1; __syncthreads(); out[T] = cell[63 - T]; }
KERNEL(fills_right) { CELLS; cell[T] = 0; if (T < 48) cell[T] = 1; __syncthreads(); out[T] = cell[63 - T]; }
KERNEL(fills_wrong_late) { CELLS; if (T < 48) cell[T] = 1; cell[T] = 0; __syncthreads(); out[T] = cell[63 - T]; }

// The threads each do the same, but the second half now reads before the first has written.
KERNEL(pairs) { CELLS; cell[T] = 0; if (T < 32) cell[T] = 1; __syncthreads(); if (T >= 32) out[T] = cell[T - 32]; }
KERNEL(pairs_wrong_barrier) { CELLS; cell[T] = 0; __syncthreads(); if (T >= 32) out[T] = cell[T - 32]; __syncthreads(); if (T < 32) cell[T] = 1; __syncthreads(); }

KERNEL(rare) {
  if (in[T] * in[T] * 7 == 1 << 30) out[T] = 1;
}

KERNEL(unused) { int u = in[T] % 13; __syncthreads(); out[T] = in[T]; }
KERNEL(unused_right_dropped) { __syncthreads(); out[T] = in[T]; }
KERNEL(unused_right_moved) { __syncthreads(); int u = in[T] % 13; out[T] = in[T]; }
