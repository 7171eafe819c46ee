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
  int row = blockIdx.x;
  EACH_QUAD(i, x.cols) sum[row].store(i, x[row].load(i) + delta[row].load(i));
  Moments m = moments(sum[row], epsilon, centered);
  EACH_QUAD(i, x.cols) out[row].store(i, (sum[row].load(i) - m.mean) * m.scale * gain[0].load(i) + bias[0].load(i));
}

// A block has every gridDim.x-th row.
KERNEL add_norm_backward(Matrix<float> d_sum, Matrix<op> d_delta, Matrix<float> gain_parts, Matrix<float> bias_parts,
                         Matrix<op> d_out, Matrix<float> sum, Matrix<float> gain, float epsilon, int centered) {
  Row<float> d_gain = gain_parts[blockIdx.x], d_bias = bias_parts[blockIdx.x];
  for (int row = blockIdx.x; row < sum.rows; row += gridDim.x) {
    Moments m = moments(sum[row], epsilon, centered);
    float along = 0, mean = 0; // of the normalised row's gradient: along that row, and along the ones
    EACH_QUAD(i, sum.cols) {
      Quad d_unit = d_out[row].load(i) * gain[0].load(i);
      along += (d_unit * (sum[row].load(i) - m.mean)).sum();
      mean += d_unit.sum();
    }
    along = across_block<Sum>(along) * m.scale / sum.cols;
    mean = centered ? across_block<Sum>(mean) / sum.cols : 0;

    bool first = row == int(blockIdx.x);
    EACH_QUAD(i, sum.cols) {
      Quad unit = (sum[row].load(i) - m.mean) * m.scale, d_y = d_out[row].load(i);
      Quad total = d_sum[row].load(i) + (d_y * gain[0].load(i) - mean - unit * along) * m.scale;
      Quad gain_part = first ? 0 : d_gain.load(i), bias_part = first ? 0 : d_bias.load(i);
      d_sum[row].store(i, total);
      d_delta[row].store(i, total);
      d_gain.store(i, gain_part + d_y * unit);
      d_bias.store(i, bias_part + d_y);
    }
  }
}

// A head has at most 128 elements, so a warp holds it, a quad a lane.
DEVICE float head_scale(Quad x, int size, float epsilon) {
  return rsqrtf(across_lanes<Sum>((x * x).sum()) / size + epsilon);
}

// A block has one row, and a warp one head at a time.
KERNEL norm_heads(Matrix<op> out, Matrix<op> qkv, Matrix<float> query_gain, Matrix<float> key_gain,
                  float query_epsilon, float key_epsilon, Heads heads) {
  int row = blockIdx.x, i = 4 * lane();
  for (int h = warp(); h < heads.query + 2 * heads.kv; h += warps()) {
    Quad x = qkv[row].slice(h * heads.size, heads.size).load(i);
    if (h < heads.query) {
      x = x * head_scale(x, heads.size, query_epsilon) * query_gain[0].load(i);
    } else if (h < heads.query + heads.kv) {
      x = x * head_scale(x, heads.size, key_epsilon) * key_gain[0].load(i);
    }
    out[row].slice(h * heads.size, heads.size).store(i, x);
  }
}

// The warps share heads [first, first + count) of all rows: the queries, or the keys.
KERNEL norm_heads_backward(Matrix<op> d_qkv, Matrix<float> gain_parts, Matrix<op> qkv, Matrix<float> gains,
                           float epsilon, int first, int count) {
  int part = blockIdx.x * warps() + warp(), size = gains.cols, i = 4 * lane();
  Quad gain = gains[0].load(i), d_gain;
  for (int n = part; n < qkv.rows * count; n += gridDim.x * warps()) {
    int row = n / count, column = (first + n % count) * size;
    Row<op> gradient = d_qkv[row].slice(column, size);
    Quad x = qkv[row].slice(column, size).load(i), d_y = gradient.load(i);
    float scale = head_scale(x, size, epsilon);
    Quad unit = x * scale;
    float along = across_lanes<Sum>((d_y * gain * unit).sum()) / size;
    gradient.store(i, (d_y * gain - unit * along) * scale);
    d_gain = d_gain + d_y * unit;
  }
  gain_parts[part].store(i, d_gain);
}
