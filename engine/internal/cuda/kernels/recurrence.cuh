// The short convolution and the gated delta rule. Both go through a run token by token, with the state in registers.
#pragma once

#include "activation.cuh"

// Run mirrors device.Run.
struct Run {
  int start, end, from, to;
};

// each_sibling visits the runs that start from the same state as run r, if it is the first of them.
// So one block adds up that state's gradient, in one order.
template <class F> DEVICE void each_sibling(Matrix<Run> runs, int r, F visit) {
  auto follows = [&](int n) { return n > 0 && runs.data[n].from >= 0 && runs.data[n].from == runs.data[n - 1].from; };
  if (follows(r)) return;
  do visit(runs.data[r]);
  while (++r < runs.rows && follows(r));
}

// slot_part is part of a state, or an empty row if there is none.
DEVICE Row<float> slot_part(Matrix<float> states, int slot, int from, int size) {
  return slot < 0 || from < 0 ? Row<float>{states.data, 0} : states[slot].slice(from, size);
}

// A Filter is a quad of columns' taps. Each is treated as TAPS long, with zeros at its old end.
constexpr int TAPS = 4;

struct Filter {
  int cols, missing, col;
  Quad taps[TAPS];

  DEVICE Filter(Matrix<float> all, int columns, int first) : cols(columns), missing(TAPS - all.cols / columns), col(first) {
    each(all[0], [&](float &stored, int k, int j) { taps[k].v[j] = stored; });
  }

  // each calls f(element, tap, column of the quad) on the filter's part of a row of taps.
  template <class F> DEVICE void each(Row<float> row, F f) const {
    UNROLL for (int k = 0; k < TAPS; k++) {
      UNROLL for (int j = 0; j < 4; j++) {
        if (k >= missing && col + j < cols) f(row.data[(col + j) * (TAPS - missing) + k - missing], k, j);
      }
    }
  }

  // remembered is the row of a state that tap k meets first.
  DEVICE Row<float> remembered(Matrix<float> states, int slot, int k) const {
    return slot_part(states, slot, (k - missing) * cols, cols);
  }
};

// A block has one run. window[k] is what tap k meets.
KERNEL convolve(Matrix<op> out, Matrix<op> x, Matrix<float> taps, Matrix<float> states, Matrix<Run> runs, int cols) {
  Run run = runs.data[blockIdx.x];
  EACH_QUAD(i, cols) {
    Filter filter(taps, cols, i);
    Quad window[TAPS];
    UNROLL for (int k = 0; k < TAPS - 1; k++) window[k] = filter.remembered(states, run.from, k).load(i);
    for (int t = run.start; t < run.end; t++) {
      Quad sum;
      window[TAPS - 1] = x.columns(t, cols).load(i);
      UNROLL for (int k = 0; k < TAPS; k++) sum = sum + filter.taps[k] * window[k];
      UNROLL for (int k = 0; k < TAPS - 1; k++) window[k] = window[k + 1];
      out.columns(t, cols).store(i, sum);
    }
    UNROLL for (int k = 0; k < TAPS - 1; k++) filter.remembered(states, run.to, k).store(i, window[k]);
  }
}

// A block has every gridDim.x-th run, and leaves its part of the taps' gradient for sum_columns.
KERNEL convolve_backward(Matrix<op> d_x, Matrix<float> tap_parts, Matrix<float> d_states, Matrix<op> d_out, Matrix<op> x,
                         Matrix<float> taps, Matrix<float> states, Matrix<Run> runs, int cols) {
  EACH_QUAD(i, cols) {
    Filter filter(taps, cols, i);
    Quad d_taps[TAPS];
    for (int r = blockIdx.x; r < runs.rows; r += gridDim.x) each_sibling(runs, r, [&](Run run) {
      Quad d_window[TAPS];
      UNROLL for (int k = 0; k < TAPS - 1; k++) d_window[k] = filter.remembered(d_states, run.to, k).load(i);
      for (int t = run.end - 1; t >= run.start; t--) {
        Quad d_y = d_out.columns(t, cols).load(i);
        UNROLL for (int k = TAPS - 1; k > 0; k--) d_window[k] = d_window[k - 1];
        d_window[0] = 0;
        UNROLL for (int k = 0; k < TAPS; k++) {
          int met = t - (TAPS - 1) + k;
          Quad input = met >= run.start ? x.columns(met, cols).load(i)
                                        : filter.remembered(states, run.from, t - run.start + k).load(i);
          d_taps[k] = d_taps[k] + d_y * input;
          d_window[k] = d_window[k] + d_y * filter.taps[k];
        }
        d_x.columns(t, cols).store(i, d_window[TAPS - 1]);
      }
      UNROLL for (int k = 0; k < TAPS - 1; k++) {
        Row<float> d_first = filter.remembered(d_states, run.from, k);
        d_first.store(i, d_first.load(i) + d_window[k]);
      }
    });
    if (tap_parts.data) filter.each(tap_parts[blockIdx.x], [&](float &part, int k, int j) { part = d_taps[k].v[j]; });
  }
}

// Delta mirrors device.Delta, without its tensor.
struct Delta {
  int key_heads, value_heads, key_size, value_size;
};

// across_warps gives each thread the sum of what its lane holds in every warp. It uses a quad of shared memory a thread.
DEVICE Quad across_warps(Quad x) {
  float *partial = shared_memory<float>();
  write_quad(partial + 4 * threadIdx.x, x);
  __syncthreads();
  Quad sum;
  for (int w = 0; w < warps(); w++) sum = sum + read_quad(partial + 4 * (32 * w + lane()));
  __syncthreads();
  return sum;
}

// A DeltaHead is one value head's state, spread over a block: a warp has ROWS of its rows, and a lane a quad of each.
struct DeltaHead {
  static constexpr int ROWS = 16;
  Delta rule;
  int head;
  Quad state[ROWS];

  // The current token's: the warp's part of its query and key, and the lane's of its value.
  const op *q, *k;
  Quad v;
  float log_alpha, alpha, beta, slope; // slope is log α's, by a

  DEVICE DeltaHead(Delta shape, int number) : rule(shape), head(number) {}

  DEVICE int rows() const { return rule.key_size - ROWS * warp(); }
  DEVICE int query_column() const { return head / (rule.value_heads / rule.key_heads) * rule.key_size + ROWS * warp(); }
  DEVICE int key_column() const { return query_column() + rule.key_heads * rule.key_size; }

  template <class T> DEVICE Row<T> output(Matrix<T> m, int t, int first = 0) const {
    return m[t].slice(first + head * rule.value_size, rule.value_size);
  }
  template <class T> DEVICE Row<T> value(Matrix<T> qkv, int t) const {
    return output(qkv, t, 2 * rule.key_heads * rule.key_size);
  }

  // each_stored calls f(element, where it is stored) on the thread's part of a state, unless there is no such slot.
  template <class F> DEVICE void each_stored(Matrix<float> states, int slot, F f) {
    if (slot < 0) return;
    float *row = &states.at(slot, (head * rule.key_size + ROWS * warp()) * rule.value_size + 4 * lane());
    UNROLL for (int i = 0; i < ROWS; i++, row += rule.value_size) {
      UNROLL for (int j = 0; j < 4; j++) {
        if (i < rows() && 4 * lane() + j < rule.value_size) f(state[i].v[j], row[j]);
      }
    }
  }

  DEVICE void load_state(Matrix<float> states, int slot) {
    UNROLL for (int i = 0; i < ROWS; i++) state[i] = 0;
    each_stored(states, slot, [](float &mine, float &stored) { mine = stored; });
  }

  DEVICE void load_token(Matrix<op> qkv, Matrix<op> gates, Matrix<float> decay, int t) {
    q = &qkv.at(t, query_column()), k = &qkv.at(t, key_column());
    v = value(qkv, t).load(4 * lane());
    float rate = __expf(decay.data[head]);
    float step = widen(gates.at(t, rule.value_heads + head)) + decay.data[rule.value_heads + head];
    log_alpha = -rate * (fmaxf(step, 0) + logf(1 + __expf(-fabsf(step))));
    slope = -rate * sigmoid(step);
    alpha = __expf(log_alpha);
    beta = sigmoid(widen(gates.at(t, head)));
  }

  DEVICE float element(const op *key, int i) const { return i < rows() ? widen(key[i]) : 0; }

  // recall is Sᵀ·key.
  DEVICE Quad recall(const op *key) const {
    Quad sum;
    UNROLL for (int i = 0; i < ROWS; i++) sum = sum + element(key, i) * state[i];
    return across_warps(sum);
  }

  // write sets S = fade·S + key·xᵀ.
  DEVICE void write(float fade, const op *key, Quad x) {
    UNROLL for (int i = 0; i < ROWS; i++) state[i] = fade * state[i] + element(key, i) * x;
  }

  // step takes in the current token, and returns v − α·Sᵀk.
  DEVICE Quad step() {
    Quad miss = v - alpha * recall(k);
    write(alpha, k, beta * miss);
    return miss;
  }

  // add_product adds the warp's part of S·x to out, an element a lane.
  DEVICE void add_product(float *out, Quad x) const {
    float mine = 0;
    UNROLL for (int i = 0; i < ROWS; i++) {
      if (i >= rows()) continue;
      float sum = across_lanes<Sum>((state[i] * x).sum());
      if (lane() == i) mine = sum;
    }
    if (owns_row()) out[lane()] += mine;
  }
  DEVICE bool owns_row() const { return lane() < min(ROWS, rows()); }
};

// A block has one run (blockIdx.x) and one value head (y).
KERNEL __launch_bounds__(256, 1) delta_rule(Matrix<op> out, Matrix<op> qkv, Matrix<op> gates, Matrix<float> decay,
                                            Matrix<float> states, Matrix<Run> runs, Delta rule) {
  Run run = runs.data[blockIdx.x];
  DeltaHead h(rule, blockIdx.y);
  h.load_state(states, run.from);
  for (int t = run.start; t < run.end; t++) {
    h.load_token(qkv, gates, decay, t);
    h.step();
    Quad y = h.recall(h.q);
    if (warp() == 0) h.output(out, t).store(4 * lane(), y);
  }
  h.each_stored(states, run.to, [](float &mine, float &stored) { stored = mine; });
}

// A block has some sibling runs (blockIdx.x) and one key head (y), whose value heads add up the gradients of the
// query and the key in work. It keeps no states, and takes the three passes that the CPU's delta.h explains.
KERNEL __launch_bounds__(256, 1)
    delta_rule_backward(Matrix<op> d_qkv, Matrix<op> d_gates, Matrix<float> d_decay, Matrix<float> d_states,
                        Matrix<op> d_out, Matrix<float> work, Matrix<op> qkv, Matrix<op> gates, Matrix<float> decay,
                        Matrix<float> states, Matrix<Run> runs, Delta rule) {
  int group = rule.value_heads / rule.key_heads, col = 4 * lane();
  each_sibling(runs, blockIdx.x, [&](Run run) {
    DeltaHead h(rule, blockIdx.y * group);
    int query = h.query_column(), key = h.key_column();
    for (int t = run.start; t < run.end && h.owns_row(); t++) work.at(t, query + lane()) = work.at(t, key + lane()) = 0;

    for (int member = 0; member < group; member++, h.head++) {
      h.load_state(states, run.from);
      for (int t = run.start; t < run.end; t++) {
        h.load_token(qkv, gates, decay, t);
        Quad miss = h.step();
        if (warp() == 0) h.value(work, t).store(col, miss);
      }
      __syncthreads();

      h.load_state(d_states, run.to);
      for (int t = run.end - 1; t >= run.start; t--) {
        h.load_token(qkv, gates, decay, t);
        Quad miss = h.value(work, t).load(col);
        h.write(1, h.q, h.output(d_out, t).load(col));
        Quad d_v = h.beta * h.recall(h.k);
        h.add_product(&work.at(t, key), h.beta * miss);
        h.write(h.alpha, h.k, -h.alpha * d_v);
        float d_b = across_lanes<Sum>((d_v * miss).sum()) * (1 - h.beta);
        if (warp() == 0) h.value(work, t).store(col, d_v);
        if (threadIdx.x == 0) write(&d_gates.at(t, h.head), d_b);
      }
      float d_log_alpha = 0;
      h.each_stored(states, run.from, [&](float &gradient, float &first) { d_log_alpha += gradient * first; });
      h.each_stored(d_states, run.from, [](float &gradient, float &d_first) { d_first += gradient; });
      d_log_alpha = across_block<Sum>(d_log_alpha);

      h.load_state(states, run.from);
      for (int t = run.start; t < run.end; t++) {
        h.load_token(qkv, gates, decay, t);
        if (threadIdx.x == 0) {
          write(&d_gates.at(t, rule.value_heads + h.head), d_log_alpha * h.slope);
          d_decay.at(t, h.head) = d_log_alpha * h.log_alpha;
          d_decay.at(t, rule.value_heads + h.head) = d_log_alpha * h.slope;
        }
        Quad d_v = h.value(work, t).load(col), d_y = h.output(d_out, t).load(col);
        h.add_product(&work.at(t, key), -h.alpha * d_v);
        h.step();
        h.add_product(&work.at(t, query), d_y);
        d_log_alpha += across_lanes<Sum>((h.v * d_v - d_y * h.recall(h.q)).sum());
        if (warp() == 0) h.value(d_qkv, t).store(col, d_v);
      }
    }

    for (int t = run.start; t < run.end && h.owns_row(); t++) {
      write(&d_qkv.at(t, query + lane()), work.at(t, query + lane()));
      write(&d_qkv.at(t, key + lane()), work.at(t, key + lane()));
    }
  });
}
