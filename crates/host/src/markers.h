// Makes each way of launching a kernel leave a marker in the optimised code. A marker is an `asm` statement, as a call
// would make the compiler forget what memory holds.
extern "C" void syncwise_stub() __attribute__((returns_twice));
extern "C" long syncwise_unknown(int) __attribute__((const));
#define SYNCWISE_INLINE static inline __attribute__((always_inline))

SYNCWISE_INLINE unsigned syncwise_configure(const char* file, int line, dim3 cluster, dim3 grid, dim3 block,
                                            size_t shared = 0, void* = 0) {
  asm volatile("#syncwise configure" ::"X"(file), "ri"(line), "ri"(grid.x), "ri"(grid.y), "ri"(grid.z), "ri"(block.x),
               "ri"(block.y), "ri"(block.z), "ri"(cluster.x), "ri"(cluster.y), "ri"(cluster.z), "ri"(shared));
  return 0;
}

SYNCWISE_INLINE void syncwise_find_cluster(const cudaLaunchConfig_t* config, unsigned index, dim3& cluster) {
  if (index < config->numAttrs && config->attrs[index].id == cudaLaunchAttributeClusterDimension) {
    cluster.x = config->attrs[index].val.clusterDim.x;
    cluster.y = config->attrs[index].val.clusterDim.y;
    cluster.z = config->attrs[index].val.clusterDim.z;
  }
}

SYNCWISE_INLINE dim3 syncwise_cluster(const cudaLaunchConfig_t* config) {
  dim3 cluster;
  if (config->numAttrs > 4) cluster = dim3(syncwise_unknown(-1), syncwise_unknown(-2), syncwise_unknown(-3));
  syncwise_find_cluster(config, 0, cluster);
  syncwise_find_cluster(config, 1, cluster);
  syncwise_find_cluster(config, 2, cluster);
  syncwise_find_cluster(config, 3, cluster);
  return cluster;
}

// The fields are named at the call. Behind a pointer, GCC does not follow them through a copy of a struct.
#define SYNCWISE_CONFIGURE(config)                                                                       \
  syncwise_configure(__FILE__, __LINE__, syncwise_cluster(config), (config)->gridDim, (config)->blockDim, \
                     (config)->dynamicSmemBytes)

// An argument in an array of pointers has no type, so the size of the variable stands in for it.
SYNCWISE_INLINE long syncwise_argument(void** args, unsigned index) {
  const size_t room = __builtin_object_size(args, 2);
  if (room <= index * sizeof(void*)) return syncwise_unknown(index);
  const void* place = args[index];
  switch (__builtin_object_size(place, 0)) {
    case 1: return *(const unsigned char*)place;
    case 4: return *(const int*)place;
    case 8: return *(const long*)place;
    default: return syncwise_unknown(index);
  }
}

#define SYNCWISE_FOUR(first)                                                           \
  "X"(syncwise_argument(args, first)), "X"(syncwise_argument(args, first + 1)),        \
  "X"(syncwise_argument(args, first + 2)), "X"(syncwise_argument(args, first + 3))

SYNCWISE_INLINE cudaError_t syncwise_start(const void* kernel, void** args) {
  asm volatile("#syncwise start" ::"ri"(kernel), SYNCWISE_FOUR(0), SYNCWISE_FOUR(4), SYNCWISE_FOUR(8), SYNCWISE_FOUR(12));
  return cudaSuccess;
}

template <class Kernel>
SYNCWISE_INLINE cudaError_t syncwise_launch(const char* file, int line, Kernel* kernel, dim3 grid, dim3 block,
                                            void** args, size_t shared = 0, cudaStream_t = 0) {
  syncwise_configure(file, line, dim3(), grid, block, shared);
  return syncwise_start((const void*)kernel, args);
}

SYNCWISE_INLINE cudaError_t syncwise_launch_packed(unsigned, const void* kernel, void** args) {
  return syncwise_start(kernel, args);
}

template <class... Parameters, class... Arguments>
SYNCWISE_INLINE cudaError_t syncwise_launch_typed(unsigned, void (*kernel)(Parameters...), Arguments&&... args) {
  kernel(static_cast<Arguments&&>(args)...);
  return cudaSuccess;
}

template <class... Arguments>
SYNCWISE_INLINE cudaError_t syncwise_launch_typed(unsigned, cudaKernel_t kernel, Arguments&&...) {
  return syncwise_start(kernel, 0);
}

// The block that suits the device is whole warps, unless the caller's limit is less.
template <class Kernel>
SYNCWISE_INLINE cudaError_t syncwise_occupancy(int line, int* grid, int* block, Kernel, size_t = 0, int limit = 0) {
  const int blocks = syncwise_unknown(-8 - 2 * line), warps = syncwise_unknown(-9 - 2 * line);
  const int threads = 32 * (warps < 1 ? 1 : warps > 32 ? 32 : warps);
  *grid = blocks < 1 ? 1 : blocks;
  *block = limit > 0 && limit < threads ? limit : threads;
  return cudaSuccess;
}

#define cudaOccupancyMaxPotentialBlockSize(...) syncwise_occupancy(__LINE__, __VA_ARGS__)
#define __cudaPushCallConfiguration(...) syncwise_configure(__FILE__, __LINE__, dim3(), __VA_ARGS__)
#define cudaLaunchKernel(...) syncwise_launch(__FILE__, __LINE__, __VA_ARGS__)
#define cudaLaunchCooperativeKernel(...) syncwise_launch(__FILE__, __LINE__, __VA_ARGS__)
#define cudaLaunchKernelEx(config, ...) syncwise_launch_typed(SYNCWISE_CONFIGURE(config), __VA_ARGS__)
#define cudaLaunchKernelExC(config, ...) syncwise_launch_packed(SYNCWISE_CONFIGURE(config), __VA_ARGS__)
