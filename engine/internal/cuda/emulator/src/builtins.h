// What CUDA C++ has built in, for g++. It is included before every module.
#pragma GCC visibility push(default)
#include "runtime.h"
#pragma GCC visibility pop

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)

// constant reads what cannot change while a thread lives, unseen by the hooks below.
template <class T> [[gnu::always_inline]] inline T constant(const T *address) {
  T value;
  asm("mov (%1), %0" : "=r"(value) : "r"(address));
  return value;
}

#define CONSTANT(v) (dim3{constant(&emulator::v.x), constant(&emulator::v.y), constant(&emulator::v.z)})
#define threadIdx CONSTANT(thread_index)
#define blockIdx CONSTANT(block_index)
#define blockDim CONSTANT(block_shape)
#define gridDim CONSTANT(grid_shape)
#define __syncthreads emulator::barrier
#define __syncwarp emulator::warp_barrier
#define __ballot_sync emulator::ballot

#define __expf __builtin_expf
#define __ffs __builtin_ffs
#define fabsf __builtin_fabsf
#define floorf __builtin_floorf
#define logf __builtin_logf
#define sqrtf __builtin_sqrtf

struct alignas(4) uchar4 { unsigned char x, y, z, w; };
struct alignas(8) float2 { float x, y; };
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) uint4 { unsigned x, y, z, w; };

inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __fdividef(float x, float y) { return x / y; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float fminf(float a, float b) { return a < b || b != b ? a : b; }
inline float fmaxf(float a, float b) { return a > b || b != b ? a : b; }
inline float max(float a, float b) { return fmaxf(a, b); }
inline int max(int a, int b) { return a > b ? a : b; }
inline int min(int a, int b) { return a < b ? a : b; }

template <class T> T __shfl_sync(unsigned mask, T value, int source) {
  return __builtin_bit_cast(T, emulator::shuffle(mask, __builtin_bit_cast(unsigned, value), source));
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits) { return __shfl_sync(mask, value, threadIdx.x ^ bits); }
template <class T> T __shfl_up_sync(unsigned mask, T value, int distance) {
  int lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}

// -fsanitize=thread reports every access to these hooks, and -fsanitize=alignment every misaligned one.
#define HOOK extern "C" [[gnu::no_sanitize("thread", "alignment"), gnu::used]] void
#define NOTE(address, bytes, write)                                                                                    \
  if (size_t(address) - size_t(emulator::stacks) >= emulator::STACKS_BYTES) emulator::access(address, bytes, write)
#define HOOKS(bytes)                                                                                                   \
  HOOK __tsan_read##bytes(void *address) { NOTE(address, bytes, false); }                                              \
  HOOK __tsan_write##bytes(void *address) { NOTE(address, bytes, true); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
HOOK __tsan_read_range(void *address, long bytes) { NOTE(address, bytes, false); }
HOOK __tsan_write_range(void *address, long bytes) { NOTE(address, bytes, true); }
HOOK __tsan_init() {}
HOOK __ubsan_handle_type_mismatch_v1(void *, void *) { emulator::misaligned(); }

template <class T> T take(const char *&parameters) {
  T value;
  __builtin_memcpy(&value, parameters, sizeof value);
  parameters += sizeof value;
  return value;
}

template <auto kernel, class... Parameters> constexpr emulator::Entry entry(void (*)(Parameters...), int most_threads) {
  struct Call { // braces evaluate their arguments in order
    Call(Parameters... arguments) { kernel(arguments...); }
  };
  return {[](const char *parameters) { Call{take<Parameters>(parameters)...}; }, most_threads, sizeof...(Parameters), {sizeof(Parameters)...}};
}

#define EXPORT(name, most_threads)                                                                                     \
  extern "C" [[gnu::visibility("default")]] constexpr emulator::Entry entry_##name = entry<name>(name, most_threads);
