// Compiles only if nvidia.h and the emulator's constants agree with NVIDIA's own headers.
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>

#include <string_view>
#include <type_traits>

#include "nvidia.h"
#include "statuses.h"

// We write int for an enum, and nv_handle or nv_address for a pointer that we never follow.
template <class Ours, class Theirs> constexpr bool alike() {
  using Target = std::remove_cv_t<std::remove_pointer_t<Ours>>;
  if constexpr (std::is_same_v<Ours, Theirs>) return true;
  else if constexpr (std::is_same_v<Ours, nv_launch_config>) return std::is_same_v<Theirs, CUlaunchConfig>;
  else if constexpr (std::is_enum_v<Theirs>) return std::is_same_v<Ours, int> && sizeof(Theirs) == sizeof(int);
  else if constexpr (std::is_same_v<Ours, nv_handle>) return std::is_pointer_v<Theirs> && std::is_class_v<std::remove_pointer_t<Theirs>>;
  else if constexpr (std::is_same_v<Ours, nv_address>) return std::is_pointer_v<Theirs> && std::is_void_v<std::remove_pointer_t<Theirs>>;
  else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) return alike<Target, std::remove_cv_t<std::remove_pointer_t<Theirs>>>();
  else return false;
}

template <class Result, class... Ours, class TheirResult, class... Theirs>
constexpr bool same_call(Result (*)(Ours...), TheirResult (*)(Theirs...)) {
  return alike<Result, TheirResult>() && (alike<Ours, Theirs>() && ...);
}

// C++ has a second cublasGemmEx, for old code. The library's own takes a cublasComputeType_t.
using Gemm = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void *,
                                const void *, cudaDataType, int, const void *, cudaDataType, int, const void *, void *,
                                cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
constexpr Gemm choose(Gemm) { return nullptr; }
template <class Result, class... Parameters> constexpr auto choose(Result (*function)(Parameters...)) { return function; }

// NVIDIA's headers turn each documented name into its versioned symbol, with a macro.
#define QUOTE(name) #name
#define CHECK_FUNCTION(name, symbol, result, parameters, arguments)                                                    \
  static_assert(std::string_view(QUOTE(name)) == #symbol, #name " is not the symbol " #symbol);                        \
  static_assert(same_call(static_cast<result(*) parameters>(nullptr), choose(name)), #name " has another signature");
NV_DRIVER(CHECK_FUNCTION)
NV_NVRTC(CHECK_FUNCTION)
NV_CUBLAS(CHECK_FUNCTION)

#define CHECK_CONSTANT(name, value) static_assert(name == value, #name " has another value");
NV_CONSTANTS(CHECK_CONSTANT)
EMULATOR_CONSTANTS(CHECK_CONSTANT)

#define CHECK_FIELD(Ours, ours, Theirs, theirs) static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs), #theirs " is elsewhere");
static_assert(sizeof(nv_launch_config) == sizeof(CUlaunchConfig) && sizeof(nv_launch_attribute) == sizeof(CUlaunchAttribute));
CHECK_FIELD(nv_launch_config, block, CUlaunchConfig, blockDimX)
CHECK_FIELD(nv_launch_config, shared_bytes, CUlaunchConfig, sharedMemBytes)
CHECK_FIELD(nv_launch_config, stream, CUlaunchConfig, hStream)
CHECK_FIELD(nv_launch_config, attributes, CUlaunchConfig, attrs)
CHECK_FIELD(nv_launch_config, attribute_count, CUlaunchConfig, numAttrs)
CHECK_FIELD(nv_launch_attribute, value, CUlaunchAttribute, value.programmaticStreamSerializationAllowed)
