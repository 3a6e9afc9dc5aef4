// Stands in for PyTorch's headers. What kernels use is defined. What host code commonly uses is only declared, so that
// its launches still instantiate the kernels; host code that needs more is cut out.
#ifndef SYNCWISE_TORCH
#define SYNCWISE_TORCH
#line 6 "/syncwise-stand-in/torch.h"
#include <algorithm>
#include <cassert>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <limits>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#define C10_HOST_DEVICE __host__ __device__
#define C10_DEVICE __device__
#define C10_HOST __host__
#define C10_RESTRICT __restrict__
#define C10_WARP_SIZE 32
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads)
#define CUDA_KERNEL_ASSERT(condition) assert(condition)
#define SYNCWISE_BOTH __host__ __device__ inline

namespace c10 {
// With an integer, the work is done in float and the result is narrow again.
template <class Other> using Work = std::conditional_t<std::is_same<Other, double>::value, double, float>;
template <class Other, class Result> using IfNumber = std::enable_if_t<std::is_arithmetic<Other>::value, Result>;
template <class Other, class Narrow> using Sum = IfNumber<Other, std::conditional_t<std::is_integral<Other>::value, Narrow, Other>>;
template <class Other, class> using Truth = IfNumber<Other, bool>;
#define SYNCWISE_MIXED(Name, op, Result)                                                                          \
  template <class T> SYNCWISE_BOTH Result<T, Name> operator op(Name a, T b) { return float(a) op Work<T>(b); } \
  template <class T> SYNCWISE_BOTH Result<T, Name> operator op(T a, Name b) { return Work<T>(a) op float(b); }
#define SYNCWISE_ARITHMETIC(Name, op)                                             \
  SYNCWISE_BOTH Name operator op(Name a, Name b) { return float(a) op float(b); } \
  SYNCWISE_BOTH Name& operator op##=(Name& a, Name b) { return a = a op b; }      \
  SYNCWISE_MIXED(Name, op, Sum)
#define SYNCWISE_COMPARISON(Name, op)                                             \
  SYNCWISE_BOTH bool operator op(Name a, Name b) { return float(a) op float(b); } \
  SYNCWISE_MIXED(Name, op, Truth)
#define SYNCWISE_FLOAT16(Name, Native, narrow, widen)                        \
  struct alignas(2) Name {                                                   \
    unsigned short x;                                                        \
    Name() = default;                                                        \
    SYNCWISE_BOTH Name(float value) : x(Native##_raw(narrow(value)).x) {}    \
    SYNCWISE_BOTH Name(const Native& value) : x(Native##_raw(value).x) {}    \
    SYNCWISE_BOTH operator Native() const { return Native##_raw{x}; }        \
    SYNCWISE_BOTH operator float() const { return widen(Native##_raw{x}); }  \
  };                                                                         \
  SYNCWISE_BOTH Name operator-(Name a) { return -float(a); }                 \
  SYNCWISE_ARITHMETIC(Name, +) SYNCWISE_ARITHMETIC(Name, -)                  \
  SYNCWISE_ARITHMETIC(Name, *) SYNCWISE_ARITHMETIC(Name, /)                  \
  SYNCWISE_COMPARISON(Name, <) SYNCWISE_COMPARISON(Name, >)                  \
  SYNCWISE_COMPARISON(Name, <=) SYNCWISE_COMPARISON(Name, >=)                \
  SYNCWISE_COMPARISON(Name, ==) SYNCWISE_COMPARISON(Name, !=)
SYNCWISE_FLOAT16(Half, __half, __float2half, __half2float)
SYNCWISE_FLOAT16(BFloat16, __nv_bfloat16, __float2bfloat16, __bfloat162float)

enum class ScalarType { Byte, Char, Short, Int, Long, Half, Float, Double, Bool, BFloat16 };
constexpr auto kByte = ScalarType::Byte, kUInt8 = kByte, kChar = ScalarType::Char, kInt8 = kChar,
               kShort = ScalarType::Short, kInt16 = kShort, kInt = ScalarType::Int, kInt32 = kInt,
               kLong = ScalarType::Long, kInt64 = kLong, kHalf = ScalarType::Half, kFloat16 = kHalf,
               kFloat = ScalarType::Float, kFloat32 = kFloat, kDouble = ScalarType::Double, kFloat64 = kDouble,
               kBool = ScalarType::Bool, kBFloat16 = ScalarType::BFloat16;
template <ScalarType kind>
using TypeOf = std::tuple_element_t<
    int(kind), std::tuple<uint8_t, int8_t, int16_t, int, int64_t, Half, float, double, bool, BFloat16>>;

enum DeviceType { kCPU, kCUDA };
struct Device {
  Device(DeviceType, int = 0);
  bool is_cuda() const;
  int index() const;
  DeviceType type() const;
  bool operator==(const Device&) const;
};
struct IntArrayRef {
  IntArrayRef(std::initializer_list<int64_t>);
  IntArrayRef(const std::vector<int64_t>&);
  IntArrayRef(int64_t);
  int64_t operator[](size_t) const;
  size_t size() const;
  std::vector<int64_t> vec() const;
};
struct TensorOptions {
  TensorOptions();
  TensorOptions(ScalarType);
  TensorOptions(Device);
  TensorOptions dtype(ScalarType) const;
  TensorOptions device(Device) const;
};
TensorOptions dtype(ScalarType);
using std::optional;

namespace cuda {
struct CUDAStream {
  operator cudaStream_t() const;
  cudaStream_t stream() const;
};
CUDAStream getCurrentCUDAStream(int = -1);
cudaDeviceProp* getCurrentDeviceProperties();
struct CUDAGuard {
  template <class Where> CUDAGuard(Where);
};
using OptionalCUDAGuard = CUDAGuard;
}  // namespace cuda
}  // namespace c10

namespace at {
using namespace c10;
template <class T> using opmath_type = std::conditional_t<std::is_class<T>::value, float, T>;
template <class T, bool>
using acc_type = std::conditional_t<std::is_integral<T>::value && !std::is_same<T, bool>::value, int64_t, opmath_type<T>>;
template <class T> struct DefaultPtrTraits { using PtrType = T*; };
template <class T> struct RestrictPtrTraits { using PtrType = T* __restrict__; };

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct TensorAccessor {
  typename Traits<T>::PtrType data_;
  const Index *sizes_, *strides_;
  SYNCWISE_BOTH Index size(Index axis) const { return sizes_[axis]; }
  SYNCWISE_BOTH Index stride(Index axis) const { return strides_[axis]; }
  SYNCWISE_BOTH T* data() const { return data_; }
  SYNCWISE_BOTH decltype(auto) operator[](Index at) const {
    if constexpr (N == 1) return data_[strides_[0] * at];
    else return TensorAccessor<T, N - 1, Traits, Index>{data_ + strides_[0] * at, sizes_ + 1, strides_ + 1};
  }
};
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct GenericPackedTensorAccessor {
  typename Traits<T>::PtrType data_;
  Index sizes_[N], strides_[N];
  SYNCWISE_BOTH Index size(Index axis) const { return sizes_[axis]; }
  SYNCWISE_BOTH Index stride(Index axis) const { return strides_[axis]; }
  SYNCWISE_BOTH T* data() const { return data_; }
  SYNCWISE_BOTH decltype(auto) operator[](Index at) const {
    return TensorAccessor<T, N, Traits, Index>{data_, sizes_, strides_}[at];
  }
};
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, Traits, Index>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, int32_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, int64_t>;

struct Tensor {
  int64_t size(int64_t) const, stride(int64_t) const, numel() const, dim() const, element_size() const, get_device() const;
  IntArrayRef sizes() const, strides() const;
  bool is_cuda() const, is_contiguous() const, defined() const;
  ScalarType scalar_type() const, dtype() const, type() const;
  Device device() const;
  TensorOptions options() const;
  Tensor contiguous() const, clone() const, zero_() const, view(IntArrayRef) const, reshape(IntArrayRef) const;
  Tensor to(TensorOptions) const, transpose(int64_t, int64_t) const, permute(IntArrayRef) const, t() const;
  Tensor select(int64_t, int64_t) const, narrow(int64_t, int64_t, int64_t) const, operator[](int64_t) const;
  Tensor unsqueeze(int64_t) const, squeeze(int64_t = -1) const, flatten() const, fill_(double) const, cuda() const;
  int64_t ndimension() const;
  template <class T = void> T* data_ptr() const;
  template <class T = void> T* mutable_data_ptr() const;
  template <class T = void> const T* const_data_ptr() const;
  template <class T> T* data() const;
  template <class T> T item() const;
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
  PackedTensorAccessor<T, N, Traits, Index> packed_accessor() const;
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
  PackedTensorAccessor32<T, N, Traits> packed_accessor32() const;
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
  PackedTensorAccessor64<T, N, Traits> packed_accessor64() const;
};
Tensor empty(IntArrayRef, TensorOptions = {}), zeros(IntArrayRef, TensorOptions = {}), ones(IntArrayRef, TensorOptions = {});
Tensor empty_like(const Tensor&, TensorOptions = {}), zeros_like(const Tensor&, TensorOptions = {});
Tensor full(IntArrayRef, double, TensorOptions = {}), ones_like(const Tensor&, TensorOptions = {});
using DeviceGuard = cuda::CUDAGuard;
Device device_of(const Tensor&);
template <class T> SYNCWISE_BOTH T ceil_div(T a, T b) { return (a + b - 1) / b; }
}  // namespace at
namespace torch { using namespace at; }
namespace pybind11 {
struct arg {
  arg(const char*);
  template <class T> arg& operator=(T);
};
}  // namespace pybind11
namespace py = pybind11;

#define SYNCWISE_NARROW_SHUFFLE(name, Name, Lane)                                               \
  __device__ inline c10::Name name(unsigned mask, c10::Name value, Lane lane, int width = 32) { \
    return name(mask, float(value), lane, width);                                               \
  }
#define SYNCWISE_SHUFFLE(name, Lane) SYNCWISE_NARROW_SHUFFLE(name, Half, Lane) SYNCWISE_NARROW_SHUFFLE(name, BFloat16, Lane)
SYNCWISE_SHUFFLE(__shfl_sync, int) SYNCWISE_SHUFFLE(__shfl_xor_sync, int)
SYNCWISE_SHUFFLE(__shfl_down_sync, unsigned) SYNCWISE_SHUFFLE(__shfl_up_sync, unsigned)

template <class T> __device__ inline T gpuAtomicAdd(T* address, std::common_type_t<T> value) {
  if constexpr (std::is_same<T, c10::Half>::value) return atomicAdd((__half*)address, __half(value));
  else if constexpr (std::is_same<T, c10::BFloat16>::value) return atomicAdd((__nv_bfloat16*)address, __nv_bfloat16(value));
  else if constexpr (std::is_same<T, int64_t>::value) return atomicAdd((unsigned long long*)address, value);
  else return atomicAdd(address, value);
}
#define gpuAtomicAddNoReturn gpuAtomicAdd
__device__ inline c10::Half atomicAdd(c10::Half* address, c10::Half value) { return gpuAtomicAdd(address, value); }
__device__ inline c10::BFloat16 atomicAdd(c10::BFloat16* address, c10::BFloat16 value) { return gpuAtomicAdd(address, value); }

#define TORCH_CHECK(...) ((void)0)
#define TORCH_INTERNAL_ASSERT(...) ((void)0)
#define AT_ASSERT(...) ((void)0)
#define AT_ASSERTM(...) ((void)0)
#define AT_ERROR(...) ((void)0)
#define AT_CUDA_CHECK(call) ((void)(call))
#define C10_CUDA_CHECK(call) ((void)(call))
#define C10_CUDA_KERNEL_LAUNCH_CHECK() ((void)0)
#define PYBIND11_MODULE(name, m) template <class Module> void syncwise_bind(Module& m)
#define TORCH_LIBRARY(name, m) template <class Module> void syncwise_define(Module& m)
#define TORCH_LIBRARY_IMPL(name, key, m) template <class Module> void syncwise_implement_##key(Module& m)

#define AT_DISPATCH_CASE(kind, ...) { using scalar_t = c10::TypeOf<kind>; (__VA_ARGS__)(); }
#define AT_DISPATCH_SWITCH(type, name, ...) [&] { __VA_ARGS__ }()
#define AT_DISPATCH_CASE_FLOATING_TYPES(...) AT_DISPATCH_CASE(c10::kDouble, __VA_ARGS__) AT_DISPATCH_CASE(c10::kFloat, __VA_ARGS__)
#define AT_DISPATCH_CASE_INTEGRAL_TYPES(...)                                           \
  AT_DISPATCH_CASE(c10::kByte, __VA_ARGS__) AT_DISPATCH_CASE(c10::kChar, __VA_ARGS__)  \
  AT_DISPATCH_CASE(c10::kShort, __VA_ARGS__) AT_DISPATCH_CASE(c10::kInt, __VA_ARGS__) AT_DISPATCH_CASE(c10::kLong, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES(type, name, ...) [&] { AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__) }()
#define AT_DISPATCH_INTEGRAL_TYPES(type, name, ...) [&] { AT_DISPATCH_CASE_INTEGRAL_TYPES(__VA_ARGS__) }()
#define AT_DISPATCH_ALL_TYPES(type, name, ...) \
  [&] { AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__) AT_DISPATCH_CASE_INTEGRAL_TYPES(__VA_ARGS__) }()
#define AT_DISPATCH_FLOATING_TYPES_AND(kind, type, name, ...) \
  [&] { AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__) AT_DISPATCH_CASE(kind, __VA_ARGS__) }()
#define AT_DISPATCH_FLOATING_TYPES_AND2(first, second, type, name, ...) \
  [&] { AT_DISPATCH_FLOATING_TYPES_AND(first, type, name, __VA_ARGS__); AT_DISPATCH_CASE(second, __VA_ARGS__) }()
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(...) AT_DISPATCH_FLOATING_TYPES_AND(c10::kHalf, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND(kind, type, name, ...) \
  [&] { AT_DISPATCH_ALL_TYPES(type, name, __VA_ARGS__); AT_DISPATCH_CASE(kind, __VA_ARGS__) }()
#define AT_DISPATCH_ALL_TYPES_AND2(first, second, type, name, ...) \
  [&] { AT_DISPATCH_ALL_TYPES_AND(first, type, name, __VA_ARGS__); AT_DISPATCH_CASE(second, __VA_ARGS__) }()
#endif
