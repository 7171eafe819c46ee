// AVX-512, with products in float32.
#include "path.h"

#if defined(__x86_64__)
#define LANES 16
#define TILE_VECTORS 4
BEGIN_TARGET("avx512f,avx512bw,avx512vl,avx512dq,fma")
#include "table.h"
END_TARGET

const kernels *kernels_avx512(void) { return HAS_AVX512 ? &table : NULL; }
#else
const kernels *kernels_avx512(void) { return NULL; }
#endif
