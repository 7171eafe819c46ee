// What every kernel shares. No kernel uses an atomic: sums have a fixed order, so
// a run repeats bit for bit on one kind of card. Blocks are whole warps along x.
#pragma once

#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ void
#define UNROLL _Pragma("unroll")

#include "ptx.cuh"

#if __CUDA_ARCH__ < 800
DEVICE unsigned round_bf16(float x) {
  unsigned bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
DEVICE unsigned round_pair(float low, float high) { return round_bf16(low) | round_bf16(high) << 16; }
DEVICE void start_copy(void *to, const void *from) { *static_cast<uint4 *>(to) = *static_cast<const uint4 *>(from); }
DEVICE void finish_copies() {}
#endif

struct bf16 {
  unsigned short bits;
};

#if OPERAND_BF16
using op = bf16;
#else
using op = float;
#endif

// LOWEST starts a maximum. It is finite, so that exp(−∞ − LOWEST) is 0 rather than NaN.
constexpr float LOWEST = -3e38f;
constexpr unsigned WHOLE_WARP = 0xffffffff;

DEVICE int lane() { return threadIdx.x % 32; }
DEVICE int warp() { return threadIdx.x / 32; }
DEVICE int warps() { return blockDim.x / 32; }

// follow_closely begins a kernel that is launched early, but has nothing to do before its turn.
DEVICE void follow_closely() {
  admit_next_kernel();
  await_earlier_kernels();
}

// A Quad is four neighbouring elements of a row: what a thread moves in one access.
struct Quad {
  float v[4];

  DEVICE Quad(float x = 0) : v{x, x, x, x} {}
  DEVICE Quad(float a, float b, float c, float d) : v{a, b, c, d} {}
  DEVICE float sum() const { return (v[0] + v[1]) + (v[2] + v[3]); }
  DEVICE float largest() const { return fmaxf(fmaxf(v[0], v[1]), fmaxf(v[2], v[3])); }
  template <class F> DEVICE Quad map(F f) const { return {f(v[0]), f(v[1]), f(v[2]), f(v[3])}; }
};

#define ELEMENTWISE(O)                                                                                                 \
  DEVICE Quad operator O(Quad a, Quad b) { return {a.v[0] O b.v[0], a.v[1] O b.v[1], a.v[2] O b.v[2], a.v[3] O b.v[3]}; }
ELEMENTWISE(+)
ELEMENTWISE(-)
ELEMENTWISE(*)

DEVICE float widen(float x) { return x; }
DEVICE float widen(bf16 x) { return __uint_as_float(unsigned{x.bits} << 16); }
DEVICE float widen(unsigned char x) { return x; }
DEVICE void write(float *p, float x) { *p = x; }
DEVICE void write(bf16 *p, float x) { p->bits = static_cast<unsigned short>(round_pair(x, 0)); }
DEVICE void write(unsigned char *p, float x) { *p = static_cast<unsigned char>(x); }

// rounded is what x would be, had it been stored as an operand. The trainer stores
// each stage's result, and a kernel that fuses stages must agree with it.
DEVICE float rounded(float x) { return OPERAND_BF16 ? __uint_as_float(round_pair(0, x)) : x; }
DEVICE Quad rounded(Quad x) {
  return x.map([](float v) { return rounded(v); });
}

DEVICE Quad read_quad(const float *p) {
  float4 x = *reinterpret_cast<const float4 *>(p);
  return {x.x, x.y, x.z, x.w};
}
DEVICE Quad read_quad(const bf16 *p) {
  uint2 x = *reinterpret_cast<const uint2 *>(p);
  return {__uint_as_float(x.x << 16), __uint_as_float(x.x & 0xffff0000), __uint_as_float(x.y << 16),
          __uint_as_float(x.y & 0xffff0000)};
}
DEVICE Quad read_quad(const unsigned char *p) {
  uchar4 x = *reinterpret_cast<const uchar4 *>(p);
  return {widen(x.x), widen(x.y), widen(x.z), widen(x.w)};
}
DEVICE void write_quad(float *p, Quad q) { *reinterpret_cast<float4 *>(p) = {q.v[0], q.v[1], q.v[2], q.v[3]}; }
DEVICE void write_quad(bf16 *p, Quad q) {
  *reinterpret_cast<uint2 *>(p) = {round_pair(q.v[0], q.v[1]), round_pair(q.v[2], q.v[3])};
}
DEVICE void write_quad(unsigned char *p, Quad q) {
  using byte = unsigned char;
  *reinterpret_cast<uchar4 *>(p) = {byte(q.v[0]), byte(q.v[1]), byte(q.v[2]), byte(q.v[3])};
}

// A Row is read and written by quads, in one access each where alignment allows.
// Elements past its end read as padding and are not written, so any length works.
template <class T> struct Row {
  T *data;
  int size;

  DEVICE Row slice(int from, int length) const { return {data + from, length}; }
  DEVICE bool whole(int i) const { return i + 4 <= size && reinterpret_cast<size_t>(data) % (4 * sizeof(T)) == 0; }

  DEVICE Quad load(int i, float padding = 0) const {
    if (whole(i)) return read_quad(data + i);
    Quad q = padding;
    UNROLL for (int j = 0; j < 4; j++) {
      if (i + j < size) q.v[j] = widen(data[i + j]);
    }
    return q;
  }

  DEVICE void store(int i, Quad q) const {
    if (whole(i)) return write_quad(data + i, q);
    UNROLL for (int j = 0; j < 4; j++) {
      if (i + j < size) write(data + i + j, q.v[j]);
    }
  }
};

// A Matrix is a device.Tensor as a kernel's argument. An absent one has no columns,
// so it reads as zeros and ignores writes. For some columns of a wider tensor, cols is the wider one's.
template <class T> struct Matrix {
  T *data;
  int rows, cols;

  DEVICE Row<T> operator[](int row) const { return {data + size_t(row) * cols, cols}; }
  DEVICE Row<T> columns(int row, int count) const { return {data + size_t(row) * cols, min(cols, count)}; }
  DEVICE T &at(int row, int col = 0) const { return data[size_t(row) * cols + col]; }
};

// Heads mirrors device.Heads, without the scale. The window is never zero, but may be huge.
struct Heads {
  int query, kv, size, window;

  DEVICE int group() const { return query / kv; }
  DEVICE int key_column(int h) const { return (query + h) * size; }
  DEVICE int value_column(int h) const { return (query + kv + h) * size; }
};

// EACH_QUAD shares a row's quads among the threads of the blocks that have one blockIdx.x.
#define EACH_QUAD(i, size)                                                                                             \
  for (int i = 4 * (blockIdx.y * blockDim.x + threadIdx.x); i < (size); i += 4 * gridDim.y * blockDim.x)

struct Sum {
  template <class T> DEVICE T operator()(T a, T b) const { return a + b; }
  template <class T> DEVICE static T neutral(T) { return 0; }
};
struct Max {
  template <class T> DEVICE T operator()(T a, T b) const { return max(a, b); }
  template <class T> DEVICE static T neutral(T any) { return any; }
};

// across_lanes gives each run of LANES lanes the combination of its values.
template <class Combine, int LANES = 32, class T> DEVICE T across_lanes(T x) {
  UNROLL for (int distance = LANES / 2; distance > 0; distance /= 2) {
    x = Combine()(x, __shfl_xor_sync(WHOLE_WARP, x, distance));
  }
  return x;
}

// across_block gives every thread the combination of all their values. It uses a word of shared memory a warp.
template <class Combine, class T> DEVICE T across_block(T x) {
  T *partial = shared_memory<T>();
  x = across_lanes<Combine>(x);
  if (lane() == 0) partial[warp()] = x;
  __syncthreads(); // every warp's part is written
  x = across_lanes<Combine>(lane() < warps() ? partial[lane()] : Combine::neutral(x));
  __syncthreads(); // and read, before the next reduction overwrites it
  return x;
}
