// From logits to tokens and gradients. A block has one row, and reads it from memory once, or twice for a gradient.
#pragma once

#include "common.cuh"

DEVICE float minus_infinity() { return __uint_as_float(0xff800000); }

// A Softmax is a row's probabilities: exp((logit − peak) · sharpness) / total.
struct Softmax {
  Row<float> logits;
  float sharpness, peak = LOWEST, total;
  float own = 0; // the part of total in this thread's quads

  DEVICE Softmax(Row<float> row, float temperature) : logits(row), sharpness(1 / temperature) {
    constexpr int AT_ONCE = 8; // quads in flight, without which one block reads far slower than it could
    for (int i = 4 * threadIdx.x; i < logits.size; i += AT_ONCE * 4 * blockDim.x) {
      Quad x[AT_ONCE];
      float highest = peak;
      UNROLL for (int n = 0; n < AT_ONCE; n++) x[n] = load(i + n * 4 * blockDim.x);
      UNROLL for (int n = 0; n < AT_ONCE; n++) highest = fmaxf(highest, x[n].largest());
      raise_peak(highest);
      UNROLL for (int n = 0; n < AT_ONCE; n++) own += masses(x[n]).sum();
    }
    raise_peak(across_block<Max>(peak));
    total = across_block<Sum>(own);
  }

  DEVICE Quad load(int i) const { return logits.load(i, minus_infinity()); }
  DEVICE float mass(float logit) const { return __expf((logit - peak) * sharpness); }
  DEVICE Quad masses(Quad x) const {
    return x.map([this](float logit) { return mass(logit); });
  }
  DEVICE float log_prob(float logit) const { return (logit - peak) * sharpness - logf(total); }

  DEVICE void raise_peak(float higher) {
    own *= __expf((peak - higher) * sharpness);
    peak = higher;
  }
};

// pick lays the threads' masses end to end, and returns the thread whose mass holds
// the point, which it makes relative to that mass's start. Rounding never leads it to an empty mass.
DEVICE int pick(float mass, float &point) {
  float *partial = shared_memory<float>(), end = mass;
  UNROLL for (int distance = 1; distance < 32; distance *= 2) {
    float before = __shfl_up_sync(WHOLE_WARP, end, distance);
    if (lane() >= distance) end += before;
  }
  float start = __shfl_up_sync(WHOLE_WARP, end, 1);
  if (lane() == 0) start = 0;
  if (lane() == 31) partial[warp()] = end;
  __syncthreads();
  start += across_lanes<Sum>(lane() < warp() ? partial[lane()] : 0);
  __syncthreads();
  int thread = threadIdx.x, picked = across_block<Max>(mass > 0 && start <= point ? thread : 0);
  point = across_block<Sum>(thread == picked ? point - start : 0);
  return picked;
}

// The search narrows to one thread's quads, then to one of them, then to a token.
// The block needs at least as many threads as each has quads.
KERNEL __launch_bounds__(1024)
    sample(Matrix<int> tokens, Matrix<float> log_probs, Matrix<float> logits, Matrix<float> draws, float temperature) {
  int row = blockIdx.x;
  Softmax softmax(logits[row], temperature);
  float point = draws.at(row) * softmax.total;
  int i = 4 * (pick(softmax.own, point) + threadIdx.x * blockDim.x);
  Quad masses = softmax.masses(softmax.load(i));
  if (pick(masses.sum(), point) != int(threadIdx.x)) return;
  int token = 0;
  UNROLL for (int j = 0; j < 4; j++) {
    if (masses.v[j] > 0 && point >= 0) token = i + j;
    point -= masses.v[j];
  }
  tokens.at(row) = token;
  log_probs.at(row) = softmax.log_prob(logits.at(row, token));
}

KERNEL __launch_bounds__(1024) sample_greedy(Matrix<int> tokens, Matrix<float> log_probs, Matrix<float> logits) {
  int row = blockIdx.x, token = logits.cols - 1;
  Softmax softmax(logits[row], 1);
  EACH_QUAD(i, logits.cols) {
    Quad x = softmax.load(i);
    UNROLL for (int j = 0; j < 4; j++) {
      if (x.v[j] == softmax.peak) token = min(token, i + j);
    }
  }
  token = -across_block<Max>(-token);
  if (threadIdx.x > 0) return;
  tokens.at(row) = token;
  log_probs.at(row) = softmax.log_prob(logits.at(row, token));
}

// One block has all the rows.
KERNEL feed(Matrix<int> tokens, Matrix<int> sampled) {
  follow_closely();
  for (int row = threadIdx.x; row < tokens.rows; row += blockDim.x) {
    if (tokens.at(row) < 0) tokens.at(row) = sampled.at(~tokens.at(row));
  }
}

KERNEL __launch_bounds__(1024) score(Matrix<float> log_probs, Matrix<op> d_logits, Matrix<float> logits,
                                     Matrix<int> targets, Matrix<float> weights, Matrix<float> drawn,
                                     float largest_ratio, float temperature) {
  int row = blockIdx.x, target = targets.at(row);
  Softmax softmax(logits[row], temperature);
  float log_prob = softmax.log_prob(logits.at(row, target));
  if (threadIdx.x == 0) log_probs.at(row) = log_prob;
  if (d_logits.data == nullptr) return;
  bool corrected = drawn.data != nullptr && drawn.at(row) == drawn.at(row);
  float ratio = corrected ? fminf(__expf(log_prob - drawn.at(row)), largest_ratio) : 1.0f;
  float weight = weights.at(row) * ratio * softmax.sharpness, per_mass = weight / softmax.total;
  EACH_QUAD(i, logits.cols) {
    Quad gradient = softmax.masses(softmax.load(i)) * per_mass;
    UNROLL for (int j = 0; j < 4; j++) {
      if (i + j == target) gradient.v[j] -= weight;
    }
    d_logits[row].store(i, gradient);
  }
}
