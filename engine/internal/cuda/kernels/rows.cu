// The module of kernels that work row by row: all but attention and thin products.
#include "adamw.cuh"
#include "layers.cuh"
#include "logits.cuh"
#include "norms.cuh"
#include "recurrence.cuh"
