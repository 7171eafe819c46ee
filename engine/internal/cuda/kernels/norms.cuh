// RMS and layer norms. Backward passes leave the gain's and bias's gradients as
// partial sums, a row for each block or warp, which sum_columns then adds up.
#pragma once

#include "common.cuh"

// Moments normalise a row: (x − mean) · scale.
struct Moments {
  float mean, scale;
};

DEVICE Moments moments(Row<float> x, float epsilon, bool centered) {
  float mean = 0, squares = 0;
  if (centered) {
    EACH_QUAD(i, x.size) mean += x.load(i).sum();
    mean = across_block<Sum>(mean) / x.size;
  }
  EACH_QUAD(i, x.size) {
    Quad deviation = x.load(i, mean) - mean;
    squares += (deviation * deviation).sum();
  }
  return {mean, rsqrtf(across_block<Sum>(squares) / x.size + epsilon)};
}

// A block has one row. Each thread reads back only the quads that it wrote.
KERNEL add_norm(Matrix<op> out, Matrix<float> sum, Matrix<float> x, Matrix<op> delta, Matrix<float> gain,
                Matrix<float> bias, float epsilon, int centered) {
  follow_closely();
  int row = blockIdx.x;
  EACH_QUAD(i, x.cols) sum[row].store(i, x[row].load(i) + delta[row].load(i));
  Moments m = gain.data ? moments(sum[row], epsilon, centered) : Moments{0, 1};
  EACH_QUAD(i, x.cols) out[row].store(i, (sum[row].load(i) - m.mean) * m.scale * gain[0].load(i, 1) + bias[0].load(i));
}

// add_parts_norm is an RMS add_norm, in place, whose delta is the sum of `count` rows of parts.
// A decode step waits for each trip to memory, so this makes one: a thread has a single quad.
KERNEL __launch_bounds__(1024)
    add_parts_norm(Matrix<op> out, Matrix<float> sum, Matrix<float> parts, Matrix<float> gains, float epsilon, int count) {
  constexpr int MOST_PARTS = 8; // as in thin.go
  admit_next_kernel();
  int row = blockIdx.x, i = 4 * threadIdx.x;
  Quad gain = gains[0].load(i), each[MOST_PARTS], total, delta;
  await_earlier_kernels();
  if (i < sum.cols) {
    total = read_quad(&sum.at(row, i));
    UNROLL for (int n = 0; n < MOST_PARTS; n++) each[n] = n < count ? read_quad(&parts.at(row * count + n, i)) : 0;
  }
  UNROLL for (int n = 0; n < MOST_PARTS; n++) delta = delta + each[n];
  total = total + rounded(delta);
  float scale = rsqrtf(across_block<Sum>((total * total).sum()) / sum.cols + epsilon);
  if (i >= sum.cols) return;
  write_quad(&sum.at(row, i), total);
  write_quad(&out.at(row, i), total * scale * gain);
}

// A block has every gridDim.x-th row.
KERNEL add_norm_backward(Matrix<float> d_sum, Matrix<op> d_delta, Matrix<float> gain_parts, Matrix<float> bias_parts,
                         Matrix<op> d_out, Matrix<float> sum, Matrix<float> gain, float epsilon, int centered) {
  Row<float> d_gain = gain_parts[blockIdx.x], d_bias = bias_parts[blockIdx.x];
  for (int row = blockIdx.x; row < sum.rows; row += gridDim.x) {
    Moments m = gain.data ? moments(sum[row], epsilon, centered) : Moments{0, 1};
    float along = 0, mean = 0; // of the normalised row's gradient: along that row, and along the ones
    EACH_QUAD(i, sum.cols) {
      Quad d_unit = d_out[row].load(i) * gain[0].load(i); // zero without a norm, which takes nothing out
      along += (d_unit * (sum[row].load(i) - m.mean)).sum();
      mean += d_unit.sum();
    }
    along = across_block<Sum>(along) * m.scale / sum.cols;
    mean = centered ? across_block<Sum>(mean) / sum.cols : 0;

    bool first = row == int(blockIdx.x);
    EACH_QUAD(i, sum.cols) {
      Quad unit = (sum[row].load(i) - m.mean) * m.scale, d_y = d_out[row].load(i);
      Quad total = d_sum[row].load(i) + (d_y * gain[0].load(i, 1) - mean - unit * along) * m.scale;
      Quad gain_part = first ? 0 : d_gain.load(i), bias_part = first ? 0 : d_bias.load(i);
      d_sum[row].store(i, total);
      d_delta[row].store(i, total);
      d_gain.store(i, gain_part + d_y * unit);
      d_bias.store(i, bias_part + d_y);
    }
  }
}

// EACH_WARP_QUAD shares a row's quads among the lanes of a warp.
#define EACH_WARP_QUAD(i, size) for (int i = 4 * lane(); i < (size); i += 4 * 32)

DEVICE float head_scale(Row<op> head, float epsilon) {
  float squares = 0;
  EACH_WARP_QUAD(i, head.size) {
    Quad x = head.load(i);
    squares += (x * x).sum();
  }
  return rsqrtf(across_lanes<Sum>(squares) / head.size + epsilon);
}

// A block has one row, and a warp one head at a time. Here a head is as long as its gain.
KERNEL norm_heads(Matrix<op> out, Matrix<op> qkv, Matrix<float> query_gain, Matrix<float> key_gain,
                  float query_epsilon, float key_epsilon, int queries, int keys) {
  int row = blockIdx.x, first_key = queries * query_gain.cols, rest = first_key + keys * key_gain.cols;
  for (int h = warp(); h < queries + keys; h += warps()) {
    Row<float> gain = h < queries ? query_gain[0] : key_gain[0];
    int column = h < queries ? h * gain.size : first_key + (h - queries) * gain.size;
    Row<op> x = qkv[row].slice(column, gain.size), y = out[row].slice(column, gain.size);
    float scale = head_scale(x, h < queries ? query_epsilon : key_epsilon);
    EACH_WARP_QUAD(i, gain.size) y.store(i, x.load(i) * scale * gain.load(i));
  }
  int left = out.cols - rest;
  EACH_QUAD(i, left) out[row].slice(rest, left).store(i, qkv[row].slice(rest, left).load(i));
}

// The warps share `count` heads of all rows, from column `first` on: the queries, or the keys.
KERNEL norm_heads_backward(Matrix<op> d_qkv, Matrix<float> gain_parts, Matrix<op> qkv, Matrix<float> gains,
                           float epsilon, int first, int count) {
  int part = blockIdx.x * warps() + warp(), size = gains.cols;
  Row<float> gain = gains[0], d_gain = gain_parts[part];
  EACH_WARP_QUAD(i, size) d_gain.store(i, 0);
  for (int n = part; n < qkv.rows * count; n += gridDim.x * warps()) {
    int row = n / count, column = first + n % count * size;
    Row<op> x = qkv[row].slice(column, size), gradient = d_qkv[row].slice(column, size);
    float scale = head_scale(x, epsilon), along = 0;
    EACH_WARP_QUAD(i, size) along += (gradient.load(i) * gain.load(i) * (x.load(i) * scale)).sum();
    along = across_lanes<Sum>(along) / size;
    EACH_WARP_QUAD(i, size) {
      Quad unit = x.load(i) * scale, d_y = gradient.load(i);
      gradient.store(i, (d_y * gain.load(i) - unit * along) * scale);
      d_gain.store(i, d_gain.load(i) + d_y * unit);
    }
  }
}
