// The activations, with their slopes.
#pragma once

#include "common.cuh"

DEVICE float sigmoid(float x) { return __fdividef(1, 1 + __expf(fminf(-x, 80))); }

enum { SILU, GELU, SIGMOID, IDENTITY }; // device.Activation

// GELU is x·(1 + tanh u)/2, which is x·sigmoid(2u), with 2u = x·(LINEAR + CUBIC·x²).
constexpr float GELU_LINEAR = 1.5957691216f, GELU_CUBIC = 0.044715f * GELU_LINEAR;

// An activation's value is open·value, and its slope is open·slope.
struct Activated {
  Quad open, value, slope;
};

DEVICE Activated apply(int f, Quad x) {
  if (f == IDENTITY) return {1, x, 1};
  Quad open = (f == GELU ? x * (GELU_LINEAR + GELU_CUBIC * x * x) : x).map([](float u) { return sigmoid(u); });
  if (f == SIGMOID) return {open, 1, 1 - open};
  if (f == SILU) return {open, x, 1 + x * (1 - open)};
  return {open, x, 1 + x * (1 - open) * (GELU_LINEAR + 3 * GELU_CUBIC * x * x)};
}
