// Each case is run twice: without the step that orders it, and with it. A marked line must be named only without.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <thread>

bool is_mended;
cudaStream_t left, right;
cudaEvent_t event;
int *device, *pinned, *managed;
__constant__ int table[2];

__global__ void put(int* at, int stride = 1) { at[threadIdx.x * stride] = 1; }
__global__ void get(const int* at, int* out) { out[threadIdx.x] = at[threadIdx.x]; }
__global__ void count(int* at) { atomicAdd(at, 1); }
__global__ void count_with_host(int* at) { atomicAdd_system(at, 1); }
__global__ void look_up(int* out) { *out = table[0]; }
__global__ void signal(int* data, volatile int* flag) {
  *data = 1;
  __threadfence_system();
  *flag = 1;
}
__global__ void read_after_trigger(const int* at, int* out, bool is_late) {
  if (is_late) cudaTriggerProgrammaticLaunchCompletion();
  *out = *at;
  cudaTriggerProgrammaticLaunchCompletion();
}
template <bool HAS_BARRIER>
__global__ void wait_for_others(int* at) {
  if (threadIdx.x == 0) cudaGridDependencySynchronize();
  if (HAS_BARRIER) __syncthreads();
  if (threadIdx.x == 32) *at += 1;
}

template <class... Parameters, class... Arguments>
void launch_early(void (*kernel)(Parameters...), int threads, Arguments... arguments) {
  cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t configuration = {1, threads, 0, left, &early, 1};
  cudaLaunchKernelEx(&configuration, kernel, arguments...);
}

void order(cudaStream_t first, cudaStream_t second) {
  cudaEventRecord(event, first);
  cudaStreamWaitEvent(second, event);
}

struct Case {
  const char* name;
  void (*run)();
} cases[] = {
    {"interleaved", [] {
       put<<<1, 32, 0, left>>>(device, 2);
       put<<<1, 32, 0, right>>>(device + (is_mended ? 1 : 0), 2);  // interleaved: stream-race
     }},
    {"stale-event", [] {
       if (!is_mended) cudaEventRecord(event, left);
       put<<<1, 32, 0, left>>>(device);  // stale-event: stream-race
       if (is_mended) cudaEventRecord(event, left);
       cudaStreamWaitEvent(right, event);
       get<<<1, 32, 0, right>>>(device, device + 32);
     }},
    {"default-stream", [] {
       if (is_mended) cudaStreamCreate(&left);
       cudaMemset(device, 0, 128);  // default-stream: stream-race
       put<<<1, 32, 0, left>>>(device);
     }},
    {"atomics", [] {
       count<<<1, 32, 0, left>>>(device);
       if (is_mended) count<<<1, 32, 0, right>>>(device);
       else put<<<1, 1, 0, right>>>(device);  // atomics: stream-race
     }},
    {"constant", [] {
       look_up<<<1, 1, 0, left>>>(device);
       cudaMemcpyToSymbolAsync(table, pinned, 4, is_mended ? 4 : 0, cudaMemcpyDefault, right);  // constant: stream-race
     }},
    {"early-read", [] {
       cudaMemcpyAsync(pinned, device, 128, cudaMemcpyDeviceToHost, left);
       cudaStreamSynchronize(is_mended ? left : right);
       printf("%d\n", pinned[3]);  // early-read: stream-race
     }},
    {"managed-sum", [] {
       count<<<1, 32, 0, left>>>(managed);
       if (is_mended) cudaDeviceSynchronize();
       printf("%d\n", *managed);  // managed-sum: stream-race
     }},
    {"shared-counter", [] {
       (is_mended ? count_with_host : count)<<<1, 32, 0, left>>>(managed);
       __sync_fetch_and_add(managed, 1);  // shared-counter: stream-race
     }},
    {"overlapping-copy", [] {
       cudaMemcpy(device + (is_mended ? 32 : 31), device, 128, cudaMemcpyDeviceToDevice);  // overlapping-copy: stream-race
     }},
    {"same-page", [] {
       cudaMemcpyAsync(device, pinned, 128, cudaMemcpyHostToDevice, left);
       for (int i = 63; i >= (is_mended ? 32 : 31); i--) pinned[i] = i;  // same-page: stream-race
     }},
    {"registered", [] {
       int own[32] = {};
       cudaHostRegister(own, sizeof own, 0);
       cudaMemcpyAsync(device, own, sizeof own, cudaMemcpyHostToDevice, left);  // registered: stream-race
       if (is_mended) cudaStreamSynchronize(left);
       own[5] = 1;
       cudaHostUnregister(own);
     }},
    {"callback", [] {
       cudaMemcpyAsync(pinned, device, 128, cudaMemcpyDeviceToHost, left);
       cudaLaunchHostFunc(is_mended ? left : right, [](void*) { pinned[0]++; }, nullptr);  // callback: stream-race
     }},
    {"callback-writes", [] {
       cudaLaunchHostFunc(left, [](void*) { pinned[0] = 7; }, nullptr);  // callback-writes: stream-race
       cudaMemcpyAsync(device, pinned, 128, cudaMemcpyHostToDevice, is_mended ? left : right);
     }},
    {"callback-tells", [] {
       static volatile bool is_done;
       cudaMemcpyAsync(pinned, device, 128, cudaMemcpyDeviceToHost, left);
       cudaLaunchHostFunc(is_mended ? left : right, [](void*) { is_done = true; }, nullptr);
       while (!is_done) {}
       printf("%d\n", pinned[0]);  // callback-tells: stream-race
     }},
    {"file", [] {
       cudaMemcpyAsync(device, pinned, 128, cudaMemcpyHostToDevice, left);
       if (read(open("/dev/zero", O_RDONLY), pinned + (is_mended ? 32 : 31), 128) != 128) abort();  // file: stream-race
     }},
    {"host-after-free", [] {
       if (!is_mended) cudaFreeHost(pinned);  // host-after-free: out-of-bounds
       printf("%d\n", pinned[0]);
     }},
    {"graph-after-free", [] {
       cudaGraph_t graph;
       cudaGraphExec_t instance;
       cudaStreamBeginCapture(left, cudaStreamCaptureModeGlobal);
       cudaMemsetAsync(device, 0, 4, left);  // graph-after-free: out-of-bounds
       cudaStreamEndCapture(left, &graph);
       cudaGraphInstantiate(&instance, graph);
       if (!is_mended) cudaFree(device);
       cudaGraphLaunch(instance, left);
     }},
    {"polled-flag", [] {
       signal<<<1, 1, 0, left>>>(pinned, pinned + 1);
       while (is_mended && !*(volatile int*)(pinned + 1)) {}
       printf("%d\n", pinned[0]);  // polled-flag: stream-race
     }},
    {"free-in-other-stream", [] {
       cudaMallocAsync(&device, 128, left);
       put<<<1, 32, 0, left>>>(device);
       if (is_mended) order(left, right);
       cudaFreeAsync(device, right);  // free-in-other-stream: stream-race
     }},
    {"use-before-allocation", [] {
       cudaMallocAsync(&device, 128, left);  // use-before-allocation: stream-race
       if (is_mended) order(left, right);
       put<<<1, 32, 0, right>>>(device);
     }},
    {"use-after-pooled-free", [] {
       cudaMallocAsync(&device, 128, left);
       if (!is_mended) cudaFreeAsync(device, left);  // use-after-pooled-free: out-of-bounds
       put<<<1, 32, 0, left>>>(device);
     }},
    {"use-after-free", [] {
       if (!is_mended) cudaFree(device);  // use-after-free: out-of-bounds
       put<<<1, 32, 0, left>>>(device);
     }},
    {"overrun", [] {
       put<<<1, is_mended ? 64 : 65, 0, left>>>(device);  // overrun: out-of-bounds
     }},
    {"threads", [] {
       auto work = [] {
         put<<<1, 32, 0, cudaStreamPerThread>>>(device);  // threads: stream-race
         if (is_mended) cudaStreamSynchronize(cudaStreamPerThread);
       };
       std::thread(work).join();
       std::thread(work).join();
     }},
    {"read-after-trigger", [] {
       read_after_trigger<<<1, 1, 0, left>>>(device, device + 1, !is_mended);  // read-after-trigger: stream-race
       launch_early(put, 1, device, 1);
     }},
    {"wait-of-another-warp", [] {
       put<<<1, 1, 0, left>>>(device);  // wait-of-another-warp: stream-race
       launch_early(is_mended ? wait_for_others<true> : wait_for_others<false>, 64, device);
     }},
};

int main(int count, char** words) {
  is_mended = count > 2;
  cudaStreamCreateWithFlags(&left, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&right, cudaStreamNonBlocking);
  cudaEventCreate(&event);
  cudaMalloc(&device, 256);
  cudaMallocHost(&pinned, 256);
  cudaMallocManaged(&managed, 256);
  for (Case one : cases)
    if (!strcmp(one.name, words[1])) one.run();
  return cudaDeviceSynchronize() != cudaSuccess;
}
