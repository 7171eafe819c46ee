// A thin product: a few rows, times a weight that fits in the multiprocessors' shared memory. It is too small to
// reach the memory's speed by itself, so each block starts to fetch its part while earlier kernels still run.
//
// The host defines a block's part: OUTPUTS of the weight's rows (blockIdx.x), for ROWS rows of x (y), over STEPS
// steps of 64 inputs (z). It also defines the RESULT, and the ACTIVATION of a gated one.
#include "activation.cuh"

enum {
  WHOLE, // out = the product + bias, or that is added
  PARTS, // row z of each gridDim.z rows of parts = the sum over the block's steps
  GATED, // out = ACTIVATION(the product's first half) · its second half
};

// The warps form GROUPS, each with TILES tiles of 16 rows. In a turn, each of a group's SPLITS warps takes a step.
constexpr int WARPS = 8, THREADS = 32 * WARPS, STEP = 64;
constexpr int TILES = ROWS < 64 ? 1 : 2, GROUPS = ROWS / 16 / TILES, SPLITS = WARPS / GROUPS;
constexpr int TURNS = (STEPS + SPLITS - 1) / SPLITS;

// So many turns' operands are on their way at once.
constexpr int WEIGHTS_AHEAD = 3, INPUTS_AHEAD = 2;

// A sum does not depend on the order of its inputs. So a lane takes eight neighbouring ones of each
// half of a step, from x and from the weight alike, and both reach mma as they lie in memory.
using Weights = uint4[2 * STEPS][OUTPUTS][4];

// Sums take the weights' place. Their pitch keeps a tile's rows in different banks.
using Sums = float[SPLITS][ROWS][OUTPUTS | 8];

// A block has COLUMNS of the result. In a gated product it has the gate and the factor of each.
constexpr int COLUMNS = RESULT == GATED ? OUTPUTS / 2 : OUTPUTS;

// weight_row is where the block's i-th output comes from. Those past the end repeat the last, and are not stored.
DEVICE int weight_row(int i, int rows) {
  int width = rows / (OUTPUTS / COLUMNS);
  return (i < COLUMNS ? 0 : width) + min(int(blockIdx.x) * COLUMNS + i % COLUMNS, width - 1);
}

// fetch_weights starts a turn's, as a batch of copies that is empty after the last turn.
DEVICE void fetch_weights(Matrix<op> weight, int turn) {
  constexpr int CHUNKS = SPLITS * STEP / 8, AT_ONCE = THREADS / CHUNKS; // of a row, and rows
  int chunk = turn * CHUNKS + threadIdx.x % CHUNKS;
  if (turn < TURNS && chunk < STEPS * STEP / 8) {
    UNROLL for (int top = 0; top < OUTPUTS; top += AT_ONCE) {
      int i = top + threadIdx.x / CHUNKS;
      start_copy(&(*shared_memory<Weights>())[chunk / 4][i][chunk % 4],
                 &weight.at(weight_row(i, weight.rows), blockIdx.z * STEPS * STEP + 8 * chunk));
    }
  }
  batch_copies();
}

// A Line is a lane's part of one step of a row of x. Every block reads the same rows, and the card serves that more than
// twice as fast in whole cache lines. So the lanes of two neighbouring rows read one line and then the other, and trade.
struct Line {
  uint4 even_row, odd_row;

  DEVICE static bool odd() { return lane() / 4 % 2; }

  DEVICE void read(Matrix<op> x, int row, int column) {
    even_row = *reinterpret_cast<const uint4 *>(&x.at(min(row & ~1, x.rows - 1), column + 8 * (lane() % 8)));
    odd_row = *reinterpret_cast<const uint4 *>(&x.at(min(row | 1, x.rows - 1), column + 8 * (lane() % 8 ^ 4)));
  }

  DEVICE uint4 half(int which) const {
    auto word = [&](unsigned of_even, unsigned of_odd) {
      return which == 0 ? (odd() ? of_odd : of_even) : __shfl_xor_sync(WHOLE_WARP, odd() ? of_even : of_odd, 4);
    };
    return {word(even_row.x, odd_row.x), word(even_row.y, odd_row.y), word(even_row.z, odd_row.z), word(even_row.w, odd_row.w)};
  }
};

// multiply leaves each warp's Sums in shared memory.
DEVICE void multiply(Matrix<op> x, Matrix<op> weight) {
  int split = warp() / GROUPS, top = warp() % GROUPS * 16 * TILES + lane() / 4;
  auto idle = [&](int turn) { return (turn + 1) * SPLITS > STEPS && split + turn * SPLITS >= STEPS; };
  Line lines[INPUTS_AHEAD][2 * TILES]; // a lane has two rows of each tile
  auto read = [&](int turn) {
    int step = blockIdx.z * STEPS + (idle(turn) ? 0 : split + turn * SPLITS);
    UNROLL for (int i = 0; i < 2 * TILES; i++) {
      if (turn < TURNS) lines[turn % INPUTS_AHEAD][i].read(x, blockIdx.y * ROWS + top + 8 * i, step * STEP);
    }
  };

#pragma unroll 1
  for (int turn = 0; turn < WEIGHTS_AHEAD; turn++) fetch_weights(weight, turn);
  await_earlier_kernels();
  UNROLL for (int turn = 0; turn < INPUTS_AHEAD; turn++) read(turn);

  float sums[TILES][OUTPUTS / 8][4] = {};
  UNROLL for (int turn = 0; turn < TURNS; turn++) {
    finish_batches_but<WEIGHTS_AHEAD - 1>();
    __syncthreads(); // every warp sees this turn's weights
    fetch_weights(weight, turn + WEIGHTS_AHEAD);
    if (idle(turn)) break;
    uint4 inputs[2][2 * TILES];
    UNROLL for (int i = 0; i < 2 * TILES; i++) {
      UNROLL for (int half = 0; half < 2; half++) inputs[half][i] = lines[turn % INPUTS_AHEAD][i].half(half);
    }
    read(turn + INPUTS_AHEAD);
    UNROLL for (int half = 0; half < 2; half++) {
      UNROLL for (int n = 0; n < OUTPUTS / 8; n++) {
        uint4 w = (*shared_memory<Weights>())[2 * (split + turn * SPLITS) + half][8 * n + lane() / 4][lane() % 4];
        UNROLL for (int tile = 0; tile < TILES; tile++) {
          uint4 upper = inputs[half][2 * tile], lower = inputs[half][2 * tile + 1];
          mma(sums[tile][n], {upper.x, lower.x, upper.y, lower.y}, w.x, w.y);
          mma(sums[tile][n], {upper.z, lower.z, upper.w, lower.w}, w.z, w.w);
        }
      }
    }
  }

  __syncthreads(); // no warp still reads the weights
  UNROLL for (int i = 0; i < 2 * TILES; i++) {
    UNROLL for (int n = 0; n < OUTPUTS / 8; n++) {
      float *to = &(*shared_memory<Sums>())[split][top + 8 * i][8 * n + 2 * (lane() % 4)];
      *reinterpret_cast<float2 *>(to) = {sums[i / 2][n][i % 2 * 2], sums[i / 2][n][i % 2 * 2 + 1]};
    }
  }
  __syncthreads();
}

DEVICE Quad total(int row, int col) {
  Quad sum;
  UNROLL for (int split = 0; split < SPLITS; split++) sum = sum + read_quad(&(*shared_memory<Sums>())[split][row][col]);
  return sum;
}

// Shared memory: the larger of Weights and Sums.
KERNEL __launch_bounds__(THREADS, 1)
    thin_product(Matrix<op> out, Matrix<float> parts, Matrix<op> x, Matrix<op> weight, Matrix<float> bias, int add) {
  admit_next_kernel();
  multiply(x, weight);
  UNROLL for (int first = 0; first < ROWS * COLUMNS; first += 4 * THREADS) {
    int i = (first + 4 * threadIdx.x) / COLUMNS, j = (first + 4 * threadIdx.x) % COLUMNS;
    int row = blockIdx.y * ROWS + i, col = blockIdx.x * COLUMNS + j;
    if (i >= ROWS || row >= x.rows) break;
    if constexpr (RESULT == PARTS) {
      parts[row * gridDim.z + blockIdx.z].store(col, total(i, j));
    } else if constexpr (RESULT == GATED) {
      Activated gate = apply(ACTIVATION, rounded(total(i, j)));
      out.columns(row, weight.rows / 2).store(col, gate.value * gate.open * rounded(total(i, COLUMNS + j)));
    } else {
      Row<op> y = out.columns(row, weight.rows);
      y.store(col, total(i, j) + bias[0].load(col) + (add ? y.load(col) : 0));
    }
  }
}
