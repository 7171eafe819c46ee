// The instructions that C++ cannot spell.
#pragma once

// shared_memory is the block's shared memory, as much as the launch asked for.
template <class T> DEVICE T *shared_memory() {
  extern __shared__ __align__(16) unsigned char shared_bytes[];
  return reinterpret_cast<T *>(shared_bytes);
}

// prefetch asks the L2 cache for the line that holds an address.
DEVICE void prefetch(const void *p) { asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(p))); }

// From sm_90 a kernel that is launched early may start once every block of the one before has admitted it. Until it
// has awaited the earlier kernels, it may write no global memory, and read only what its decode step never writes.
DEVICE void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

#if __CUDA_ARCH__ >= 800

DEVICE unsigned shared_address(const void *p) { return static_cast<unsigned>(__cvta_generic_to_shared(p)); }

// round_pair rounds two floats to bfloat16, ties to even.
DEVICE unsigned round_pair(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// start_copy moves 16 bytes from global to shared memory. They arrive by this thread's next finish_copies.
DEVICE void start_copy(void *to, const void *from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(__cvta_generic_to_global(from))
               : "memory");
}

DEVICE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// batch_copies makes a batch of this thread's copies since the last, so that it can wait for all but the newest few batches.
DEVICE void batch_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int NEWEST> DEVICE void finish_batches_but() { asm volatile("cp.async.wait_group %0;" ::"n"(NEWEST) : "memory"); }

// load_matrices reads four 8 × 8 matrices of 16-bit elements. Lane l names row l % 8
// of matrix l / 8, and receives elements 2(l % 4) and the next of each one's row l / 4.
DEVICE void load_matrices(unsigned (&m)[4], const void *row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(shared_address(row))
               : "memory");
}

DEVICE void load_matrices_transposed(unsigned (&m)[4], const void *row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(shared_address(row))
               : "memory");
}

// mma does c [16, 8] += a [16, 16] · b [16, 8] on the tensor cores, with bfloat16 operands.
DEVICE void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#endif
