// The two matrix products that attention is made of, for a warp and 16 rows: on
// tensor cores with bfloat16 operands, and on plain ones with float32.
//
// The host defines HEAD, the head size rounded up. Heads are padded to it with zeros in shared memory.
#pragma once

#include "common.cuh"

// CHUNK elements are 16 bytes. Rows in shared memory are a chunk longer than a head,
// so that one column of eight rows lies in eight different sets of banks.
constexpr int CHUNK = 16 / sizeof(op), CHUNKS = HEAD / CHUNK, PITCH = HEAD + CHUNK;

// A block sums at most SLICE of a head's columns, which is all that its registers hold.
// So two blocks take a longer head, and each computes the scores.
constexpr int SLICE = HEAD < 128 ? HEAD : 128, SLICES = HEAD / SLICE;

// A Tile is 16 × N floats in a warp's registers, laid out as mma leaves them.
// A lane has two rows, and in each, two neighbouring columns out of every eight.
template <int N> struct Tile {
  float v[N / 8][4] = {};

  DEVICE static int row(int half) { return lane() / 4 + 8 * half; }
  DEVICE static int column(int n) { return 8 * n + 2 * (lane() % 4); }

  // each calls f(element, half, column) on this lane's elements; half says which of its two rows.
  template <class F> DEVICE void each(F f) {
    UNROLL for (int n = 0; n < N / 8; n++) {
      UNROLL for (int e = 0; e < 4; e++) f(v[n][e], e / 2, column(n) + e % 2);
    }
  }

  DEVICE void multiply_elements(const Tile &other) {
    UNROLL for (int n = 0; n < N / 8; n++) {
      UNROLL for (int e = 0; e < 4; e++) v[n][e] *= other.v[n][e];
    }
  }

  // store writes this lane's part of one row, scaled, up to an even size.
  template <class T> DEVICE void store(int half, T *to, int size, float scale) const {
    UNROLL for (int n = 0; n < N / 8; n++) {
      if (column(n) < size) write_pair(to + column(n), scale * v[n][2 * half], scale * v[n][2 * half + 1]);
    }
  }

  DEVICE static void write_pair(float *to, float a, float b) { *reinterpret_cast<float2 *>(to) = {a, b}; }
  DEVICE static void write_pair(bf16 *to, float a, float b) { *reinterpret_cast<unsigned *>(to) = round_pair(a, b); }
};

// across_row combines the values of the four lanes that share a Tile's row.
template <class Combine> DEVICE float across_row(float x) { return across_lanes<Combine, 4>(x); }

// fetch_chunk starts filling a chunk of a row in shared memory from a head of some size, or with zeros if that is null.
DEVICE void fetch_chunk(op *row, const op *head, int col, int size) {
  if (head == nullptr || col >= size) {
    *reinterpret_cast<uint4 *>(row + col) = {};
  } else if (size % CHUNK == 0) {
    start_copy(row + col, head + col);
  } else {
#pragma unroll 1
    for (int j = col; j < col + CHUNK; j++) row[j] = j < size ? head[j] : op{};
  }
}

#if OPERAND_BF16

// dots is a · bᵀ, for 16 heads at a and N heads at b.
template <int N> DEVICE Tile<N> dots(const op *a, const op *b) {
  Tile<N> c;
  a += lane() % 16 * PITCH + lane() / 16 * 8;
  b += (lane() / 16 * 8 + lane() % 8) * PITCH + lane() / 8 % 2 * 8;
  UNROLL for (int k = 0; k < HEAD; k += 16) {
    unsigned left[4], right[4];
    load_matrices(left, a + k);
    UNROLL for (int n = 0; n < N; n += 16) {
      load_matrices(right, b + n * PITCH + k);
      mma(c.v[n / 8], left, right[0], right[1]);
      mma(c.v[n / 8 + 1], left, right[2], right[3]);
    }
  }
  return c;
}

// mix does c += weights · b, for slices of N heads at b. A Tile's layout is also that of mma's left operand.
template <int N> DEVICE void mix(Tile<SLICE> &c, const Tile<N> &weights, const op *b) {
  b += lane() % 16 * PITCH + lane() / 16 * 8;
  UNROLL for (int k = 0; k < N; k += 16) {
    const float(&low)[4] = weights.v[k / 8], (&high)[4] = weights.v[k / 8 + 1];
    unsigned left[4] = {round_pair(low[0], low[1]), round_pair(low[2], low[3]), round_pair(high[0], high[1]),
                        round_pair(high[2], high[3])};
    UNROLL for (int n = 0; n < SLICE; n += 16) {
      unsigned right[4];
      load_matrices_transposed(right, b + k * PITCH + n);
      mma(c.v[n / 8], left, right[0], right[1]);
      mma(c.v[n / 8 + 1], left, right[2], right[3]);
    }
  }
}

#else

template <int N> DEVICE Tile<N> dots(const op *a, const op *b) {
  Tile<N> c;
#pragma unroll 2
  for (int k = 0; k < HEAD; k += 4) {
    Quad upper = read_quad(a + c.row(0) * PITCH + k), lower = read_quad(a + c.row(1) * PITCH + k);
    UNROLL for (int n = 0; n < N / 8; n++) {
      UNROLL for (int e = 0; e < 2; e++) {
        Quad right = read_quad(b + (c.column(n) + e) * PITCH + k);
        UNROLL for (int j = 0; j < 4; j++) {
          c.v[n][e] += upper.v[j] * right.v[j];
          c.v[n][2 + e] += lower.v[j] * right.v[j];
        }
      }
    }
  }
  return c;
}

// The four lanes of a row take turns to lend the others their weights.
template <int N> DEVICE void mix(Tile<SLICE> &c, const Tile<N> &weights, const op *b) {
#pragma unroll 1
  for (int lender = 0; lender < 4; lender++) {
    UNROLL for (int k = 0; k < N / 8; k++) {
      UNROLL for (int e = 0; e < 2; e++) {
        float upper = __shfl_sync(WHOLE_WARP, weights.v[k][e], lane() / 4 * 4 + lender);
        float lower = __shfl_sync(WHOLE_WARP, weights.v[k][2 + e], lane() / 4 * 4 + lender);
        const op *head = b + (8 * k + 2 * lender + e) * PITCH;
        UNROLL for (int n = 0; n < SLICE / 8; n++) {
          float2 right = *reinterpret_cast<const float2 *>(head + c.column(n));
          c.v[n][0] += upper * right.x;
          c.v[n][1] += upper * right.y;
          c.v[n][2] += lower * right.x;
          c.v[n][3] += lower * right.y;
        }
      }
    }
  }
}

#endif
