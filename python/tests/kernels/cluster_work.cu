#include "pipeline.cuh"

// A block takes over the blocks that have not started. Each tile records which block did it.
__global__ void steal(int* owners) {
  __shared__ alignas(16) char response[16];
  __shared__ Barrier answered;
  init(&answered, 1);
  unsigned tile = blockIdx.x, has_tile = 1;
  for (int turn = 0; has_tile; turn++) {
    owners[tile] += 1 + blockIdx.x;
    expect(&answered, 16);
    asm volatile("clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%0], [%1];"
                 ::"r"(at(response)), "r"(at(&answered)) : "memory");
    wait(&answered, turn % 2);
    asm volatile("{ .reg .b128 r; .reg .pred p; ld.shared.b128 r, [%2];"
                 "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, r; selp.u32 %1, 1, 0, p;"
                 "@p clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %0, r; }"
                 : "+r"(tile), "=r"(has_tile) : "r"(at(response)) : "memory");
  }
}

// Each thread sends the other block a pair of words, and adds to its total. The totals then go to global memory.
__global__ void __cluster_dims__(2) exchange(int* out, int* totals, int bytes) {
  __shared__ alignas(16) int inbox[32][2], total[4];
  __shared__ Barrier full;
  unsigned t = threadIdx.x, peer[3], own[3] = {at(inbox[t]), at(total), at(&full)};
  for (int i = 0; i < 3; i++) asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(peer[i]) : "r"(own[i]), "r"(blockIdx.x ^ 1));
  if (t < 4) total[t] = 0;
  if (t == 0) init(&full, 1), expect(&full, 32 * 12);
  meet_cluster();
  asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v2.u32 [%0], {%1, %2}, [%3];"
               ::"r"(peer[0]), "r"(t), "r"(blockIdx.x), "r"(peer[2]) : "memory");
  asm volatile("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0], %1, [%2];"
               ::"r"(peer[1]), "r"(t), "r"(peer[2]) : "memory");
  wait(&full, 0);
  out[32 * blockIdx.x + t] = inbox[31 - t][0] + 100 * inbox[t][1];
  asm volatile("fence.proxy.async;" ::: "memory");
  if (t == 0)
    asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%0], [%1], %2; cp.async.bulk.commit_group;"
                 "cp.async.bulk.wait_group 0;" ::"l"(totals), "r"(at(total)), "r"(bytes) : "memory");
  meet_cluster();
}
