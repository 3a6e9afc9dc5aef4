// Prints what CUDA's calls return, right and wrong ones alike. calls.txt is what it printed on an H100.
#include <cooperative_groups.h>
#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <cstring>
#include <thread>

// A braced list is evaluated from left to right.
#define SHOW(...) show(#__VA_ARGS__, {__VA_ARGS__})
#define LAUNCH(...) __VA_ARGS__; show(#__VA_ARGS__, {cudaGetLastError()})

struct Number {
  long long value;
  template <class T>
  Number(T value) : value((long long)value) {}
};

void show(const char* text, std::initializer_list<Number> numbers) {
  printf("%s =", text);
  for (Number number : numbers) printf(" %lld", number.value);
  puts("");
}

__constant__ int table[4] = {1, 2, 3, 4};
__device__ int counter = 7;
__device__ int* pointer = &counter;
__managed__ int shared_with_host = 5;

__global__ void add(int* data, int by) { data[blockIdx.x * blockDim.x + threadIdx.x] += by; }
__global__ void __launch_bounds__(64) bounded() {}
__global__ void use_variables() { shared_with_host += *pointer += table[2]; }
__global__ void greet(int n) { printf("thread %d of %d: %.1f %s\n", threadIdx.x, n, 2.5, "done"); }
__global__ void staged(int* out) {
  __shared__ int fixed[256];
  extern __shared__ int dynamic[];
  fixed[threadIdx.x] = dynamic[threadIdx.x] = threadIdx.x;
  __syncthreads();
  *out = fixed[0] + dynamic[0];
}
__global__ void rotate(int* data) {
  int next = data[(blockIdx.x + 1) % gridDim.x];
  cooperative_groups::this_grid().sync();
  data[blockIdx.x] = next;
}
__global__ void ranks(int* out) { out[blockIdx.x] = cooperative_groups::this_cluster().block_rank(); }
__global__ void __cluster_dims__(2) paired() {}
__global__ void store(int* at) { *at = 1; }
__global__ void insist(int value) { assert(value == 1); }
__global__ void trap() { __trap(); }

int first(const int* device) {
  int value = -1;
  cudaMemcpy(&value, device, sizeof value, cudaMemcpyDeviceToHost);
  return value;
}

int* zeros(int count) {
  int* data;
  cudaMalloc(&data, count * sizeof(int));
  cudaMemset(data, 0, count * sizeof(int));
  cudaDeviceSynchronize();
  return data;
}

void devices() {
  int count, value;
  size_t size;
  cudaDeviceProp properties;
  SHOW(cudaGetDeviceCount(&count));
  SHOW(cudaSetDevice(count));
  SHOW(cudaPeekAtLastError());
  SHOW(cudaGetLastError());
  SHOW(cudaGetLastError());
  SHOW(cudaGetDeviceProperties(&properties, 0));
  SHOW(properties.major * 10 + properties.minor);
  SHOW(properties.sharedMemPerBlock);
  SHOW(properties.maxGridSize[1]);
  SHOW(properties.multiProcessorCount);
  SHOW(properties.maxThreadsPerMultiProcessor);
  SHOW(properties.sharedMemPerBlockOptin);
  SHOW(properties.reservedSharedMemPerBlock);
  SHOW(properties.clusterLaunch);
  SHOW(cudaDeviceGetAttribute(&value, cudaDeviceAttr(9999), 0));
  SHOW(cudaDeviceCanAccessPeer(&value, 0, 0));
  SHOW(cudaDeviceGetStreamPriorityRange(&count, &value), value);
  SHOW(cudaDeviceGetLimit(&size, cudaLimitMallocHeapSize), size);
  SHOW(cudaDeviceGetLimit(&size, cudaLimit(99)));
  for (int code : {0, 1, 2, 3, 9, 12, 13, 21, 98, 100, 101, 200, 201, 215, 218, 301, 400, 401, 500, 600, 700, 701, 710,
                   712, 713, 715, 716, 719, 720, 800, 801, 900, 901, 902, 903, 904, 905, 906, 907, 910, 912, 999, 12345})
    printf("%s: %s\n", cudaGetErrorName(cudaError_t(code)), cudaGetErrorString(cudaError_t(code)));
}

void memory() {
  int *data = zeros(64), *other, host[64] = {};
  size_t pitch;
  cudaPointerAttributes about;
  SHOW(cudaMalloc(&other, 0), (size_t)other);
  SHOW(cudaMallocManaged(&other, 0));
  SHOW(cudaMalloc(&other, size_t(1) << 50));
  SHOW(cudaFree(nullptr));
  SHOW(cudaFree(data + 1));
  SHOW(cudaFree(host));
  SHOW(cudaFreeHost(host));
  SHOW(cudaMemcpy(data, host, 0, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(data, host, 4, cudaMemcpyKind(9)));
  SHOW(cudaMemcpy(nullptr, host, 4, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(data + 60, host, 64, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(host, data, 4, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(data, host, 4, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(data, data + 1, 4, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(host, host + 1, 4, cudaMemcpyDefault));
  SHOW(cudaMemset(host, 0, 4));
  SHOW(cudaMemset(data, 0, 1024));
  SHOW(cudaPointerGetAttributes(&about, host), about.type, about.device);
  SHOW(cudaPointerGetAttributes(&about, data + 3), about.type, (about.devicePointer == data + 3));
  SHOW(cudaHostGetDevicePointer(&other, host, 0));
  SHOW(cudaHostUnregister(host));
  SHOW(cudaHostRegister(host, sizeof host, 0));
  SHOW(cudaHostRegister(host, sizeof host, 0));
  SHOW(cudaHostGetDevicePointer(&other, host, 0));
  cudaGetLastError();
  LAUNCH(add<<<1, 64>>>(other, 3));
  SHOW(cudaDeviceSynchronize(), host[63]);
  SHOW(cudaHostUnregister(host));
  SHOW(cudaMallocPitch(&other, &pitch, 12, 4), pitch);
  SHOW(cudaMemset2D(other, pitch, 1, 12, 4));
  SHOW(cudaMemcpy2D(host, 8, other, pitch, 12, 4, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy2D(host, 16, other, pitch, 12, 4, cudaMemcpyDeviceToHost));
  SHOW(host[3] + host[4]);
  cudaMemcpy3DParms box = {};
  box.extent = make_cudaExtent(8, 2, 2);
  SHOW(cudaMalloc3D(&box.srcPtr, make_cudaExtent(16, 3, 4)));
  SHOW(cudaMemset3D(box.srcPtr, 2, make_cudaExtent(16, 3, 4)));
  box.srcPos = make_cudaPos(4, 1, 2);
  box.dstPtr = make_cudaPitchedPtr(host, 16, 16, 3);
  box.kind = cudaMemcpyDeviceToHost;
  SHOW(cudaMemcpy3D(&box));
  SHOW(host[16] - host[18]);
  SHOW(cudaMallocAsync(&other, 256, 0), cudaMemsetAsync(other, 1, 256), first(other));
  SHOW(cudaFreeAsync(other, 0));
  SHOW(cudaMemPrefetchAsync(data, 4, cudaMemLocation{cudaMemLocationTypeDevice, 0}, 0));
  SHOW(cudaFree(data));
  SHOW(cudaFree(data));
}

void symbols() {
  int value = 10, *address;
  size_t size;
  SHOW(shared_with_host);
  SHOW(cudaMemcpyToSymbol(table, &value, 4, 8));
  SHOW(cudaMemcpyToSymbol(table, &value, 4, 16));
  SHOW(cudaMemcpyToSymbol(value, &value, 4));
  SHOW(cudaGetSymbolSize(&size, table), size);
  SHOW(cudaGetSymbolAddress((void**)&address, counter));
  cudaGetLastError();
  LAUNCH(use_variables<<<1, 1>>>());
  SHOW(first(address));
  SHOW(shared_with_host);
}

void launches() {
  int *data = zeros(1024), blocks, threads;
  cudaFuncAttributes about;
  LAUNCH(add<<<0, 1>>>(data, 1));
  LAUNCH(add<<<1, 1025>>>(data, 1));
  LAUNCH(add<<<dim3(1, 70000), 1>>>(data, 1));
  LAUNCH(bounded<<<1, 128>>>());
  LAUNCH(staged<<<1, 1, 48 << 10>>>(data));
  SHOW(cudaFuncGetAttributes(&about, staged));
  SHOW(about.sharedSizeBytes);
  SHOW(about.maxDynamicSharedSizeBytes);
  SHOW(about.maxThreadsPerBlock + about.binaryVersion);
  SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, staged, 64, 60 << 10), blocks);
  SHOW(cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 227 << 10));
  SHOW(cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 100 << 10));
  SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, staged, 64, 60 << 10), blocks);
  SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add, 96, 0), blocks);
  SHOW(cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, add), blocks, threads);
  cudaGetLastError();
  LAUNCH(staged<<<1, 1, 100 << 10>>>(data));
  void* arguments[] = {&data};
  SHOW(cudaLaunchKernel((void*)first, 1, 1, arguments));
  SHOW(cudaLaunchKernel((void*)nullptr, 1, 1, arguments));
  SHOW(cudaLaunchCooperativeKernel((void*)rotate, 100000, 1, arguments));
  cudaGetLastError();
  LAUNCH(add<<<1, 1>>>(data + 1, 9));
  SHOW(cudaLaunchCooperativeKernel((void*)rotate, 8, 1, arguments), first(data));
  LAUNCH(paired<<<3, 1>>>());
  LAUNCH(paired<<<4, 1>>>());
  cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {4, 1, 1};
  cudaLaunchConfig_t configuration = {16, 1, 0, 0, &cluster, 1};
  SHOW(cudaLaunchKernelEx(&configuration, ranks, data), first(data + 7));
  SHOW(cudaLaunchKernelEx(&configuration, paired));
  cluster.val.clusterDim.x = 16;
  SHOW(cudaLaunchKernelEx(&configuration, ranks, data));
  cudaGetLastError();
  LAUNCH(greet<<<1, 2>>>(2));
  SHOW(cudaDeviceSynchronize());
}

void streams() {
  int *data = zeros(1), *pinned, priority;
  float milliseconds;
  cudaStream_t stream;
  cudaEvent_t start, end, untimed;
  SHOW(cudaStreamCreateWithFlags(&stream, 8));
  SHOW(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -100));
  SHOW(cudaStreamGetPriority(stream, &priority), priority);
  SHOW(cudaEventCreate(&start), cudaEventCreate(&end), cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
  SHOW(cudaEventQuery(start));
  SHOW(cudaEventElapsedTime(&milliseconds, start, end));
  SHOW(cudaMallocHost(&pinned, 4));
  cudaEventRecord(start, stream);
  add<<<1, 1, 0, stream>>>(data, 4);
  cudaMemcpyAsync(pinned, data, 4, cudaMemcpyDeviceToHost, stream);
  SHOW(cudaLaunchHostFunc(stream, [](void* at) { *(int*)at *= 10; }, pinned));
  cudaEventRecord(untimed, stream);
  cudaEventRecord(end, stream);
  SHOW(cudaEventSynchronize(end));
  SHOW(*pinned);
  SHOW(cudaEventElapsedTime(&milliseconds, start, end), (milliseconds > 0));
  SHOW(cudaEventElapsedTime(&milliseconds, start, untimed));
  SHOW(cudaStreamDestroy(stream));
  SHOW(cudaStreamDestroy(0));
  std::thread([&] {
    SHOW(cudaGetLastError());
    add<<<1, 1, 0, cudaStreamPerThread>>>(data, 1);
  }).join();
  SHOW(first(data));
}

void graphs() {
  int *data = zeros(2), *other, by = 1;
  size_t count;
  cudaStream_t stream, side;
  cudaEvent_t event;
  cudaGraph_t graph;
  cudaGraphExec_t instance;
  cudaGraphNode_t nodes[2];
  cudaStreamCaptureStatus status;
  cudaGraphExecUpdateResultInfo update;
  cudaStreamCreate(&stream), cudaStreamCreate(&side), cudaEventCreate(&event);
  auto begin = [&] { return cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal); };
  SHOW(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
  SHOW(cudaStreamEndCapture(stream, &graph));
  SHOW(begin());
  SHOW(begin());
  SHOW(cudaStreamSynchronize(stream));
  SHOW(cudaStreamIsCapturing(stream, &status), status);
  SHOW(cudaMemsetAsync(data, 0, 4, stream));
  SHOW(cudaStreamEndCapture(stream, &graph));
  SHOW(begin(), cudaMalloc(&other, 4));
  SHOW(cudaStreamEndCapture(stream, &graph));
  SHOW(begin(), cudaMemset(data, 0, 4));
  SHOW(cudaStreamEndCapture(stream, &graph));
  SHOW(begin(), cudaDeviceSynchronize());
  SHOW(cudaStreamEndCapture(stream, &graph));
  SHOW(begin(), cudaEventRecord(event, stream), cudaStreamWaitEvent(side, event));
  add<<<1, 1, 0, side>>>(data, 1);
  SHOW(cudaStreamEndCapture(stream, &graph));
  SHOW(begin(), cudaMallocAsync(&other, 4, stream), cudaMemsetAsync(other, 1, 4, stream));
  SHOW(cudaMemcpyAsync(data + 1, other, 4, cudaMemcpyDefault, stream), cudaFreeAsync(other, stream));
  SHOW(cudaStreamEndCapture(stream, &graph), cudaGraphGetNodes(graph, nullptr, &count), count);
  SHOW(cudaGraphInstantiate(&instance, graph), cudaGraphLaunch(instance, stream), cudaGraphLaunch(instance, side));
  SHOW(first(data + 1));

  void* arguments[] = {&data, &by};
  cudaKernelNodeParams kernel = {(void*)add, 1, 1, 0, arguments};
  cudaMemsetParams fill = {data, 0, 100, 4, 1, 1};
  SHOW(cudaGraphCreate(&graph, 0), cudaGraphAddKernelNode(nodes, graph, nullptr, 0, &kernel));
  SHOW(cudaGraphAddMemsetNode(nodes + 1, graph, nullptr, 0, &fill));
  SHOW(cudaGraphAddDependencies(graph, nodes + 1, nodes, nullptr, 1));
  SHOW(cudaGraphExecUpdate(instance, graph, &update), update.result);
  SHOW(cudaGraphInstantiate(&instance, graph), cudaGraphLaunch(instance, stream), first(data));
  by = 2;
  SHOW(cudaGraphExecKernelNodeSetParams(instance, nodes[0], &kernel), cudaGraphLaunch(instance, 0), first(data));
  SHOW(cudaGraphExecUpdate(instance, graph, &update), cudaGraphLaunch(instance, 0), first(data));
  SHOW(cudaGraphExecDestroy(instance), cudaGraphDestroy(graph));
}

const char* const PTX = R"(.version 7.0
.target sm_80
.address_size 64
.global .u32 bias = 3;
.visible .entry put(.param .u32 value, .param .u64 at) {
  .reg .u32 a, b; .reg .u64 p;
  ld.param.u32 a, [value]; ld.param.u64 p, [at]; ld.global.u32 b, [bias];
  add.u32 a, a, b; st.u32 [p], a; ret;
})";

void driver() {
  CUdevice device;
  CUcontext context;
  CUmodule module;
  CUlibrary library;
  CUkernel kernel;
  CUfunction function;
  CUdeviceptr data, variable;
  CUmemGenericAllocationHandle physical;
  size_t size;
  int value = 4, result;
  SHOW(cuDeviceGet(&device, 0));
  SHOW(cuInit(0), cuDeviceGet(&device, 0));
  SHOW(cuMemAlloc(&data, 4));
  SHOW(cuCtxCreate(&context, nullptr, 0, device));
  SHOW(cuMemAlloc(&data, 0));
  SHOW(cuModuleLoadData(&module, "no PTX"));
  SHOW(cuModuleLoad(&module, "no such file"));
  SHOW(cuModuleLoadData(&module, PTX));
  SHOW(cuModuleGetFunction(&function, module, "absent"));
  SHOW(cuModuleGetFunction(&function, module, "put"));
  SHOW(cuModuleGetGlobal(&variable, &size, module, "bias"), size);
  CUmemAllocationProp where = {CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemAccessDesc access = {where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  SHOW(cuMemGetAllocationGranularity(&size, &where, CU_MEM_ALLOC_GRANULARITY_MINIMUM), size);
  SHOW(cuMemCreate(&physical, 100, &where, 0));
  SHOW(cuMemCreate(&physical, size, &where, 0), cuMemAddressReserve(&data, 2 * size, 0, 0, 0));
  SHOW(cuMemMap(data, size, 0, physical, 0), cuMemMap(data + size, size, 0, physical, 0));
  SHOW(cuMemSetAccess(data, 2 * size, &access, 1), cuMemRelease(physical));
  void* arguments[] = {&value, &data};
  SHOW(cuLaunchKernel(function, 1, 1, 1, 0, 1, 1, 0, 0, arguments, 0));
  SHOW(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, 0), cuMemcpyDtoH(&result, data + size, 4), result);
  SHOW(cuMemsetD32(variable, 50, 1));
  struct { int value; CUdeviceptr at; } packed = {5, data};
  size_t bytes = sizeof packed;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
  SHOW(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, 0, extra), cuMemcpyDtoH(&result, data, 4), result);
  SHOW(cuLibraryLoadData(&library, PTX, 0, 0, 0, 0, 0, 0), cuLibraryGetKernel(&kernel, library, "put"));
  SHOW(cuLaunchKernel((CUfunction)kernel, 1, 1, 1, 1, 1, 1, 0, 0, arguments, 0), cuMemcpyDtoH(&result, data, 4), result);
  void* found;
  CUdriverProcAddressQueryResult query;
  SHOW(cuGetProcAddress("cuMemAlloc", &found, 12000, 0, &query), ((decltype(&cuMemAlloc))found)(&variable, 4));
  SHOW(cuGetProcAddress("cuAbsent", &found, 12000, 0, &query), query);
  SHOW(cuMemUnmap(data, 2 * size), cuMemAddressFree(data, 2 * size), cuModuleUnload(module), cuCtxDestroy(context));
}

template <int KIND>
void failure() {
  int *data = zeros(2), *other;
  if (KIND == 0) store<<<1, 1>>>(nullptr);
  if (KIND == 1) store<<<1, 1>>>((int*)((char*)data + 1));
  if (KIND == 2) insist<<<1, 1>>>(2);
  if (KIND == 3) trap<<<1, 1>>>();
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaGetLastError());
  SHOW(cudaGetLastError());
  SHOW(cudaMalloc(&other, 4));
  SHOW(cudaMemset(data, 0, 4));
  SHOW(cudaDeviceReset(), cudaGetLastError(), cudaMalloc(&other, 4));
}

// An error can stick, so each part has a process of its own.
int main() {
  for (auto part : {devices, memory, symbols, launches, streams, graphs, driver, failure<0>, failure<1>, failure<2>, failure<3>}) {
    if (fork() == 0) {
      part();
      fflush(stdout);
      _exit(0);
    }
    int status;
    wait(&status);
    printf("-- %d\n", status);
    fflush(stdout);
  }
}
