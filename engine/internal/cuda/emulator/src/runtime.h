// What a compiled kernel calls in the emulator.
#pragma once

#include <stddef.h>

struct dim3 {
  unsigned x, y, z;
};

namespace emulator {

constexpr int MOST_PARAMETERS = 32;

// An Entry is exported for each kernel, as entry_NAME.
struct Entry {
  void (*run)(const char *parameters); // packed, with no padding
  int most_threads, count, sizes[MOST_PARAMETERS];
};

// These describe the thread that is running.
extern dim3 thread_index, block_index, block_shape, grid_shape;
extern void *shared_memory;

extern char *stacks;
constexpr size_t STACK_BYTES = (64 << 10) + 320, STACKS_BYTES = 1024 * STACK_BYTES; // staggered, to spare the CPU's cache

inline unsigned round_bf16(unsigned bits) {
  return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

void access(const void *address, size_t bytes, bool write);
[[noreturn]] void misaligned();

void await_earlier_kernels();
void barrier();
void warp_barrier();
unsigned shuffle(unsigned mask, unsigned value, int source);
unsigned ballot(unsigned mask, bool vote);
void start_copy(void *to, const void *from);
void batch_copies();
void finish_batches_but(size_t newest);
void load_matrices(unsigned *m, const void *row, bool transposed);
void mma(float *c, const unsigned *a, const unsigned *b);

} // namespace emulator
