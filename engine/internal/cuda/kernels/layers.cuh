// Operations that treat each token alone. Unless a kernel says otherwise, blockIdx.x is the row.
#pragma once

#include "activation.cuh"

template <class T> DEVICE void embed(Matrix<float> out, Matrix<T> table, Matrix<int> ids, bool add) {
  follow_closely();
  Row<float> y = out[blockIdx.x];
  Row<T> x = table[ids.at(blockIdx.x)];
  EACH_QUAD(i, y.size) y.store(i, add ? y.load(i) + x.load(i) : x.load(i));
}

KERNEL embed_f32(Matrix<float> out, Matrix<float> table, Matrix<int> ids, int add) { embed(out, table, ids, add); }
KERNEL embed_bf16(Matrix<float> out, Matrix<bf16> table, Matrix<int> ids, int add) { embed(out, table, ids, add); }

// The first row with each id gathers the gradients of all rows with that id, in
// order. Warps look for them 32 rows at a time. A thread has one quad.
KERNEL embed_backward(Matrix<float> d_table, Matrix<float> d_out, Matrix<int> ids) {
  int row = blockIdx.x, id = ids.at(row), i = 4 * (blockIdx.y * blockDim.x + threadIdx.x);
  Quad sum;
  for (int base = 0; base < ids.rows; base += 32) {
    unsigned matches = __ballot_sync(WHOLE_WARP, base + lane() < ids.rows && ids.at(base + lane()) == id);
    for (; matches != 0; matches &= matches - 1) {
      int other = base + __ffs(matches) - 1;
      if (other < row) return;
      sum = sum + d_out[other].load(i);
    }
  }
  d_table[id].store(i, d_table[id].load(i) + sum);
}

// add_bias sets out = product + bias, or adds that, rounding once.
template <class T> DEVICE void add_bias(Matrix<T> out, Matrix<float> product, Matrix<float> bias, bool add) {
  Row<T> y = out.columns(blockIdx.x, product.cols);
  EACH_QUAD(i, y.size) y.store(i, product[blockIdx.x].load(i) + bias[0].load(i) + (add ? y.load(i) : 0));
}

KERNEL add_bias_f32(Matrix<float> out, Matrix<float> product, Matrix<float> bias, int add) {
  add_bias(out, product, bias, add);
}
KERNEL add_bias_bf16(Matrix<bf16> out, Matrix<float> product, Matrix<float> bias, int add) {
  add_bias(out, product, bias, add);
}

KERNEL widen_rows(Matrix<float> out, Matrix<bf16> x) {
  EACH_QUAD(i, x.cols) out[blockIdx.x].store(i, x[blockIdx.x].load(i));
}

// dequantize sets out to a quantized weight's columns from first on, which is at the start of a block of 64.
// Package device describes the words.
KERNEL dequantize(Matrix<op> out, Matrix<unsigned> words, int bits, int first) {
  EACH_QUAD(i, out.cols) {
    const unsigned *block = &words.at(blockIdx.x, (first + i) / 64 * (1 + 2 * bits));
    int at = i % 64 * bits;
    float scale = __uint_as_float(i % 64 < 32 ? block[0] << 16 : block[0] & 0xffff0000);
    Quad weights;
    UNROLL for (int j = 0; j < 4; j++) {
      int code = int(block[1 + at / 32] << (32 - at % 32 - bits * (j + 1))) >> (32 - bits);
      weights.v[j] = __uint_as_float(round_pair(0, scale * (bits == 4 ? code * (128 + code * code) : code)));
    }
    out[blockIdx.x].store(i, weights);
  }
}

template <class T> DEVICE void scale_row(Matrix<T> x, float factor) {
  follow_closely();
  EACH_QUAD(i, x.cols) x[blockIdx.x].store(i, x[blockIdx.x].load(i) * factor);
}

KERNEL scale_f32(Matrix<float> x, float factor) { scale_row(x, factor); }
KERNEL scale_bf16(Matrix<bf16> x, float factor) { scale_row(x, factor); }

// sum_columns sets each row of out to the sum of its share of x's rows, or adds that.
// A block has 32 columns (blockIdx.x) of one share (blockIdx.y), and a word of shared memory a thread.
template <class T> DEVICE void sum_columns(Matrix<float> out, Matrix<T> x, bool add) {
  int col = blockIdx.x * 32 + lane();
  float *partial = shared_memory<float>(), sum = 0;
  if (col < x.cols) {
#pragma unroll 8
    for (int row = blockIdx.y * warps() + warp(); row < x.rows; row += gridDim.y * warps()) sum += widen(x.at(row, col));
  }
  partial[threadIdx.x] = sum;
  __syncthreads();
  if (warp() > 0 || col >= x.cols) return;
  for (int w = 1; w < warps(); w++) sum += partial[w * 32 + lane()];
  out.at(blockIdx.y, col) = add ? out.at(blockIdx.y, col) + sum : sum;
}

KERNEL __launch_bounds__(1024) sum_columns_f32(Matrix<float> out, Matrix<float> x, int add) {
  sum_columns(out, x, add);
}
KERNEL __launch_bounds__(1024) sum_columns_bf16(Matrix<float> out, Matrix<bf16> x, int add) {
  sum_columns(out, x, add);
}

KERNEL activate(Matrix<op> out, Matrix<op> x, Matrix<op> by, int cols, int f) {
  follow_closely();
  int row = blockIdx.x;
  EACH_QUAD(i, cols) {
    Activated y = apply(f, x.columns(row, cols).load(i));
    out.columns(row, cols).store(i, y.value * y.open * by.columns(row, cols).load(i, 1));
  }
}

KERNEL activate_backward(Matrix<op> d_x, Matrix<op> d_by, Matrix<op> d_out, Matrix<op> x, Matrix<op> by, int cols,
                         int f) {
  int row = blockIdx.x;
  EACH_QUAD(i, cols) {
    Activated y = apply(f, x.columns(row, cols).load(i));
    Quad d_y = d_out.columns(row, cols).load(i), factor = by.columns(row, cols).load(i, 1);
    d_x.columns(row, cols).store(i, d_y * factor * y.open * y.slope);
    d_by.columns(row, cols).store(i, d_y * y.value * y.open);
  }
}

// A warp rotates one head at a time.
KERNEL rotate(Matrix<op> qkv, Matrix<int> positions, Matrix<float> angles, Heads heads, float direction) {
  int half = angles.cols / 2;
  Row<float> angle = angles[positions.at(blockIdx.x)];
  for (int i = lane(); i < half; i += 32) {
    float cos = angle.data[i], sin = direction * angle.data[half + i];
    for (int h = warp(); h < heads.query + heads.kv; h += warps()) {
      op *pair = &qkv.at(blockIdx.x, h * heads.size + i);
      float a = widen(pair[0]), b = widen(pair[half]);
      write(pair, a * cos - b * sin);
      write(pair + half, b * cos + a * sin);
    }
  }
}

KERNEL remember(Matrix<op> keys, Matrix<op> values, Matrix<op> qkv, Matrix<int> slots, Heads heads) {
  int slot = slots.at(blockIdx.x);
  if (slot < 0) return;
  EACH_QUAD(i, keys.cols) {
    Quad key = qkv[blockIdx.x].slice(heads.key_column(0), keys.cols).load(i);
    Quad value = qkv[blockIdx.x].slice(heads.value_column(0), keys.cols).load(i);
    keys[slot].store(i, key);
    values[slot].store(i, value);
  }
}
