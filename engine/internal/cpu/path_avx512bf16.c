// AVX-512 with products of bfloat16 pairs: Zen 4, Cooper Lake and later.
#include "path.h"

#if defined(__x86_64__)
#define LANES 16
#define TILE_VECTORS 4
#define PAIRS 1
#define QUADS 1
BEGIN_TARGET("avx512f,avx512bw,avx512vl,avx512dq,avx512vnni,avx512bf16,fma")
#include "table.h"
END_TARGET

const kernels *kernels_avx512bf16(void) { return HAS_AVX512 && HAS("avx512vnni") && HAS("avx512bf16") ? &table : NULL; }

// Since Sapphire Rapids, Intel leaves bfloat16 to AMX: its vector instruction has half the rate of float32's.
bool pairs_are_slow(void) { return kernels_avx512bf16() && __builtin_cpu_is("intel") && !__builtin_cpu_is("cooperlake"); }
#else
const kernels *kernels_avx512bf16(void) { return NULL; }
bool pairs_are_slow(void) { return false; }
#endif
