// The PTX that the test pipelines share.
struct alignas(64) TensorMap { char bytes[128]; };
using Barrier = unsigned long long;

__device__ unsigned at(const void* p) { return __cvta_generic_to_shared(p); }
__device__ void init(Barrier* bar, int count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(at(bar)), "r"(count) : "memory");
}
__device__ void arrive(Barrier* bar) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(at(bar)) : "memory");
}
__device__ void expect(Barrier* bar, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(at(bar)), "r"(bytes) : "memory");
}
__device__ void wait(Barrier* bar, int parity) {
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
               ::"r"(at(bar)), "r"(parity) : "memory");
}
__device__ void load(void* to, const TensorMap& map, int x, int y, Barrier* bar) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
               ::"r"(at(to)), "l"(&map), "r"(x), "r"(y), "r"(at(bar)) : "memory");
}
__device__ void store(const TensorMap& map, int x, int y, const void* from) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
               ::"l"(&map), "r"(x), "r"(y), "r"(at(from)) : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}
__device__ void meet_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
// Rows of 128 bytes, swizzled, as a tensor map lays them out.
__device__ unsigned long long rows_at(const void* p) { return at(p) >> 4 | 64ull << 32 | 1ull << 62; }
