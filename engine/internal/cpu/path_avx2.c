// AVX2, whose sixteen registers hold a tile two vectors wide.
#include "path.h"

#if defined(__x86_64__)
#define LANES 8
#define TILE_VECTORS 2
BEGIN_TARGET("avx2,fma")
#include "table.h"
END_TARGET

const kernels *kernels_avx2(void) { return HAS("avx2") && HAS("fma") ? &table : NULL; }
#else
const kernels *kernels_avx2(void) { return NULL; }
#endif
