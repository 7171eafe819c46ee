// What becomes of a new token's heads before it attends: a device.Arrival, in registers.
#pragma once

#include "common.cuh"

// TEAM lanes prepare a head together, and each has PAIRS pairs of its elements.
constexpr int TEAM = 16, PAIRS = HEAD / 2 / TEAM;
#define EACH_ELEMENT(n, side) UNROLL for (int n = 0; n < PAIRS; n++) UNROLL for (int side = 0; side < 2; side++)

// A NewHead is made from what a step never writes, so that it is ready when the token's product is.
struct NewHead {
  int column, size, turned; // turned is how many pairs RoPE rotates
  int norm_column, norm_size; // the norm may cover several heads, or none
  float bias[PAIRS][2], gain[PAIRS][2], angle[PAIRS][2], x[PAIRS][2];

  // A stage whose Row is empty changes nothing. offset is the head's in its gains.
  DEVICE NewHead(int first, int length, Row<float> biases, Row<float> gains, int offset, Row<float> angles)
      : column(first), size(length), turned(angles.size / 2), norm_column(first - offset), norm_size(gains.size) {
    EACH_ELEMENT(n, side) {
      int i = element(n, side);
      bias[n][side] = biases.size > 0 ? biases.data[column + i] : 0;
      gain[n][side] = gains.size > 0 ? gains.data[offset + i] : 1;
      angle[n][side] = pair(n) < turned ? angles.data[i] : 1 - side; // the cosine, then the sine
    }
  }

  DEVICE static int pair(int n) { return lane() % TEAM + n * TEAM; }
  DEVICE bool has(int n) const { return 2 * pair(n) < size; }
  DEVICE int element(int n, int side) const {
    return pair(n) < turned ? pair(n) + side * turned : min(2 * pair(n) + side, size - 1);
  }

  // prepare reads the head from the token's row of the product. The whole warp calls it.
  DEVICE void prepare(Row<op> product, Row<float> biases, float epsilon) {
    float squares = 0;
    EACH_ELEMENT(n, side) {
      x[n][side] = rounded(widen(product.data[column + element(n, side)]) + bias[n][side]);
      if (has(n) && norm_size == size) squares += x[n][side] * x[n][side];
    }
#pragma unroll 1
    for (int i = norm_column + lane() % TEAM; norm_size > size && i < norm_column + norm_size; i += TEAM) {
      float other = rounded(widen(product.data[i]) + (biases.size > 0 ? biases.data[i] : 0));
      squares += other * other;
    }
    squares = across_lanes<Sum, TEAM>(squares);
    float scale = norm_size > 0 ? rsqrtf(squares / norm_size + epsilon) : 1;
    UNROLL for (int n = 0; n < PAIRS; n++) {
      float low = rounded(x[n][0] * scale * gain[n][0]), high = rounded(x[n][1] * scale * gain[n][1]);
      x[n][0] = low * angle[n][0] - high * angle[n][1];
      x[n][1] = high * angle[n][0] + low * angle[n][1];
    }
  }

  DEVICE void store(op *head) const {
    EACH_ELEMENT(n, side) {
      if (has(n)) write(head + element(n, side), x[n][side]);
    }
  }
};
