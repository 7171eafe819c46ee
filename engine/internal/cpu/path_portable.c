// Whatever 128-bit vectors the compiler may assume: NEON on arm64.
#include "path.h"

#define LANES 4
#define TILE_VECTORS 4
#include "table.h"

const kernels *kernels_portable(void) { return &table; }
