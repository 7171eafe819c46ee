// The optimizer. device.Parameter and device.Step give the formulas.
#pragma once

#include "common.cuh"

// A block sums every gridDim.x-th row into its own part.
KERNEL sum_squares(Matrix<float> parts, Matrix<float> x) {
  float sum = 0;
  for (int row = blockIdx.x; row < x.rows; row += gridDim.x) {
    EACH_QUAD(i, x.cols) {
      Quad v = x[row].load(i);
      sum += (v * v).sum();
    }
  }
  sum = across_block<Sum>(sum);
  if (threadIdx.x == 0) parts.at(blockIdx.x) = sum;
}

// Decay turns a gradient and old moments into new ones.
struct Decay {
  float grad_scale, beta1, beta2;

  DEVICE Quad mean(Quad old, Quad grad) const { return beta1 * old + (1 - beta1) * (grad_scale * grad); }
  DEVICE Quad variance(Quad old, Quad grad) const {
    return beta2 * old + (1 - beta2) * (grad_scale * grad) * (grad_scale * grad);
  }
};

// Stride turns new moments into a change of weight. The host folds the bias corrections in.
struct Stride {
  float rate, variance_scale, epsilon;

  DEVICE Quad operator()(Quad mean, Quad variance) const {
    return mean * variance.map([this](float v) { return rate / (sqrtf(v * variance_scale) + epsilon); });
  }
};

// value is absent where operations read the master itself.
KERNEL adamw(Matrix<bf16> value, Matrix<float> master, Matrix<float> grad, Matrix<float> means,
             Matrix<float> variances, Decay decay, Stride stride) {
  int row = blockIdx.x;
  EACH_QUAD(i, master.cols) {
    Quad weight = master[row].load(i), g = grad[row].load(i);
    Quad mean = decay.mean(means[row].load(i), g), variance = decay.variance(variances[row].load(i), g);
    weight = weight - stride(mean, variance);
    master[row].store(i, weight);
    value[row].store(i, weight);
    means[row].store(i, mean);
    variances[row].store(i, variance);
    grad[row].store(i, 0);
  }
}

DEVICE Quad decode_mean(Quad codes, float scale) {
  return codes.map([scale](float code) {
    float c = (code < 128 ? code : code - 256) * (1 / 127.f);
    return scale * c * fabsf(c);
  });
}

DEVICE Quad decode_variance(Quad codes, float scale) {
  Quad c = codes * (1 / 255.f);
  return scale * (c * c) * (c * c);
}

// The encoders round up or down as a draw in [0, 1) decides.
DEVICE float encode_mean(float mean, float scale, float draw) {
  float level = scale > 0 ? fminf(floorf(127 * sqrtf(fabsf(mean) / scale) + draw), 127) : 0;
  return mean < 0 && level > 0 ? 256 - level : level;
}

DEVICE float encode_variance(float variance, float scale, float draw) {
  return variance > 0 ? fmaxf(1, fminf(floorf(255 * sqrtf(sqrtf(variance / scale)) + draw), 255)) : 0;
}

// scramble is MurmurHash3's finaliser.
DEVICE unsigned scramble(unsigned x) {
  x = (x ^ x >> 16) * 0x85ebca6b;
  x = (x ^ x >> 13) * 0xc2b2ae35;
  return x ^ x >> 16;
}

// A block has one row. It steps the weights and finds the new scales, then works
// the moments out again to code them, which is cheaper than holding them.
KERNEL adamw_coded(Matrix<bf16> value, Matrix<float> master, Matrix<float> grad, Matrix<unsigned char> means,
                   Matrix<unsigned char> variances, Matrix<float> mean_scales, Matrix<float> variance_scales,
                   Decay decay, Stride stride, int number) {
  int row = blockIdx.x;
  float old_mean_scale = mean_scales.at(row), old_variance_scale = variance_scales.at(row);
  auto new_moments = [&](int i, Quad &mean, Quad &variance) {
    Quad g = grad[row].load(i);
    mean = decay.mean(decode_mean(means[row].load(i), old_mean_scale), g);
    variance = decay.variance(decode_variance(variances[row].load(i), old_variance_scale), g);
  };

  Quad mean, variance;
  float mean_scale = 0, variance_scale = 0;
  EACH_QUAD(i, master.cols) {
    new_moments(i, mean, variance);
    Quad weight = master[row].load(i) - stride(mean, variance);
    master[row].store(i, weight);
    value[row].store(i, weight);
    mean_scale = fmaxf(mean_scale, fmaxf(mean.largest(), (0 - mean).largest()));
    variance_scale = fmaxf(variance_scale, variance.largest());
  }
  mean_scale = across_block<Max>(mean_scale);
  variance_scale = across_block<Max>(variance_scale);

  unsigned seed = scramble(scramble(number) + row);
  EACH_QUAD(i, master.cols) {
    new_moments(i, mean, variance);
    UNROLL for (int j = 0; j < 4; j++) {
      unsigned draws = scramble(seed + i + j);
      mean.v[j] = encode_mean(mean.v[j], mean_scale, (draws & 0xffff) * (1 / 65536.f));
      variance.v[j] = encode_variance(variance.v[j], variance_scale, (draws >> 16) * (1 / 65536.f));
    }
    means[row].store(i, mean);
    variances[row].store(i, variance);
    grad[row].store(i, 0);
  }
  if (threadIdx.x > 0) return;
  mean_scales.at(row) = mean_scale;
  variance_scales.at(row) = variance_scale;
}
