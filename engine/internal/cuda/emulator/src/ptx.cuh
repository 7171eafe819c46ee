// Stands in for the kernels' file of this name.
#pragma once

template <class T> DEVICE T *shared_memory() { return static_cast<T *>(constant(&emulator::shared_memory)); }

DEVICE void prefetch(const void *) {}
DEVICE void admit_next_kernel() {}
using emulator::await_earlier_kernels;

#if __CUDA_ARCH__ >= 800

using emulator::batch_copies;
using emulator::start_copy;

template <int NEWEST> DEVICE void finish_batches_but() { emulator::finish_batches_but(NEWEST); }

DEVICE void finish_copies() {
  batch_copies();
  finish_batches_but<0>();
}

DEVICE unsigned round_pair(float low, float high) {
  return emulator::round_bf16(__float_as_uint(low)) | emulator::round_bf16(__float_as_uint(high)) << 16;
}

DEVICE void load_matrices(unsigned (&m)[4], const void *row) { emulator::load_matrices(m, row, false); }
DEVICE void load_matrices_transposed(unsigned (&m)[4], const void *row) { emulator::load_matrices(m, row, true); }

DEVICE void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  unsigned b[] = {b0, b1};
  emulator::mma(c, a, b);
}

#endif
