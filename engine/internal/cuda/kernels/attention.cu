// Attention, tiled so that no matrix of scores is ever stored (Dao, "FlashAttention-2",
// 2023). A block keeps some rows in shared memory and streams their partners past
// them, STREAMED at a time.
#include "attended.cuh"
#include "segments.cuh"

// fetch starts filling ROWS rows of shared memory: the first count with the heads
// at source(row), the rest with zeros. The block shares the work.
template <int ROWS, class Source> DEVICE void fetch(op *rows, int count, int size, Source source) {
#pragma unroll 4
  for (int i = threadIdx.x % THREADS; i < ROWS * CHUNKS; i += THREADS) { // the % tells the compiler its range
    int row = i / CHUNKS;
    fetch_chunk(rows + row * PITCH, row < count ? source(row) : nullptr, i % CHUNKS * CHUNK, size);
  }
}

// fetch_keys replaces the block's STREAMED keys and values with those from first on.
DEVICE void fetch_keys(op *k, op *v, Matrix<op> qkv, const Queries &queries, int first) {
  Heads heads = queries.heads;
  int count = queries.keys.length() - first;
  auto in_column = [&](int col) { return [&, col](int i) { return &qkv.at(queries.keys.row(first + i), col); }; };
  __syncthreads(); // no warp still reads the last keys
  fetch<STREAMED>(k, count, heads.size, in_column(heads.key_column(queries.kv)));
  fetch<STREAMED>(v, count, heads.size, in_column(heads.value_column(queries.kv)));
  finish_copies();
  __syncthreads(); // every warp sees the new keys
}

// blockIdx.y is the slice, here and in the backward pass.
//
// Shared memory: OWNED + 2·STREAMED rows.
KERNEL __launch_bounds__(THREADS, 2)
    attend(Matrix<op> out, Matrix<float> log_sums, Matrix<op> qkv, Matrix<Segment> segments, Heads heads, float scale) {
  Queries queries(segments, heads);
  if (queries.count <= 0) return;
  int slice = blockIdx.y % SLICES * SLICE;
  op *q = shared_memory<op>(), *k = q + OWNED * PITCH, *v = k + STREAMED * PITCH;
  fetch<OWNED>(q, queries.count, heads.size, [&](int i) { return queries.in(qkv, i); });

  Attended attended;
  int own = 16 * warp(), rows[2] = {own + attended.sum.row(0), own + attended.sum.row(1)};
  int upper = queries.visible(rows[0]), lower = queries.visible(rows[1]), reach = across_lanes<Max>(max(upper, lower));
  for (int first = 0; first < queries.keys.length(); first += STREAMED) {
    fetch_keys(k, v, qkv, queries, first);
    if (first >= reach) continue;
    attended.absorb<STREAMED>(q + own * PITCH, k, v + slice, scale, [&](int half, int key) {
      return in_window(first + key, half == 0 ? upper : lower, heads.window);
    });
  }

  UNROLL for (int half = 0; half < 2; half++) {
    float mass = across_row<Sum>(attended.mass[half]);
    int i = rows[half];
    if (i >= queries.count) continue;
    attended.sum.store(half, queries.in(out, i) + slice, heads.size - slice, 1 / mass);
    if (lane() % 4 == 0 && slice == 0) log_sums.at(queries.token(i), queries.head(i)) = attended.peak[half] + logf(mass);
  }
}

// The backward pass has two kernels, so that each gradient has one writer. With
// P the softmax and dP = dOut · Vᵀ, the scores' gradient is P ∘ (dP − mean), where
// mean = dOut · out. The first kernel leaves the means for the second.
//
// Shared memory: 2·OWNED + 2·STREAMED rows.
KERNEL __launch_bounds__(THREADS, 2)
    attend_backward_queries(Matrix<op> d_qkv, Matrix<float> means, Matrix<op> d_out, Matrix<op> out,
                            Matrix<float> log_sums, Matrix<op> qkv, Matrix<Segment> segments, Heads heads, float scale) {
  Queries queries(segments, heads);
  if (queries.count <= 0) return;
  int slice = blockIdx.y % SLICES * SLICE;
  op *q = shared_memory<op>(), *d_y = q + OWNED * PITCH, *k = d_y + OWNED * PITCH, *v = k + STREAMED * PITCH;
  fetch<OWNED>(q, queries.count, heads.size, [&](int i) { return queries.in(qkv, i); });
  fetch<OWNED>(d_y, queries.count, heads.size, [&](int i) { return queries.in(d_out, i); });

  Tile<SLICE> d_q;
  int own = 16 * warp(), rows[2] = {own + d_q.row(0), own + d_q.row(1)}, visible[2];
  float log_sum[2] = {}, mean[2] = {};
  UNROLL for (int half = 0; half < 2; half++) {
    int i = rows[half];
    visible[half] = queries.visible(i);
    if (i < queries.count) {
      log_sum[half] = log_sums.at(queries.token(i), queries.head(i));
      Row<op> y{queries.in(out, i), heads.size}, gradient{queries.in(d_out, i), heads.size};
      for (int col = 4 * (lane() % 4); col < heads.size; col += 16) mean[half] += (y.load(col) * gradient.load(col)).sum();
    }
    mean[half] = across_row<Sum>(mean[half]);
    if (i < queries.count && lane() % 4 == 0 && slice == 0) means.at(queries.token(i), queries.head(i)) = mean[half];
  }

  int reach = across_lanes<Max>(max(visible[0], visible[1]));
  for (int first = 0; first < queries.keys.length(); first += STREAMED) {
    fetch_keys(k, v, qkv, queries, first);
    if (first >= reach) continue;
    Tile<STREAMED> p = dots<STREAMED>(q + own * PITCH, k), d_scores = dots<STREAMED>(d_y + own * PITCH, v);
    p.each([&](float &s, int half, int key) {
      s = in_window(first + key, visible[half], heads.window) ? __expf(s * scale - log_sum[half]) : 0;
    });
    d_scores.each([&](float &d_p, int half, int) { d_p -= mean[half]; });
    d_scores.multiply_elements(p);
    mix(d_q, d_scores, k + slice);
  }

  UNROLL for (int half = 0; half < 2; half++) {
    if (rows[half] < queries.count) d_q.store(half, queries.in(d_qkv, rows[half]) + slice, heads.size - slice, scale);
  }
}

// A block owns keys, and streams their readers past them: the rest of their segment,
// then its descendants. A shared prompt has many, so a key head's query heads are
// split among blocks, each of which writes a part for add_key_parts. With one split, parts is absent.
//
// Shared memory: 2·OWNED + 2·STREAMED rows, then 3·STREAMED words.
KERNEL __launch_bounds__(THREADS, 2)
    attend_backward_keys(Matrix<op> d_qkv, Matrix<float> parts, Matrix<op> d_out, Matrix<float> log_sums,
                         Matrix<float> means, Matrix<op> qkv, Matrix<Segment> segments, Heads heads, float scale,
                         int splits) {
  int split = blockIdx.x % splits, kv = blockIdx.x / splits % heads.kv;
  Share keys(segments, blockIdx.x / splits / heads.kv, 1);
  if (keys.count <= 0) return;
  Segment segment = keys.segment;
  int start = segment.start + keys.first, own = 16 * warp(), slice = blockIdx.y % SLICES * SLICE;
  Sequence readers{{start, segment.end - start}, {segment.readers_start, segment.readers_end - segment.readers_start}, {}};

  op *k = shared_memory<op>(), *v = k + OWNED * PITCH, *q = v + OWNED * PITCH, *d_y = q + STREAMED * PITCH;
  float *log_sum = reinterpret_cast<float *>(d_y + STREAMED * PITCH), *mean = log_sum + STREAMED;
  int *ends = reinterpret_cast<int *>(mean + STREAMED); // of each reader's window, counted from the first key
  fetch<OWNED>(k, keys.count, heads.size, [&](int i) { return &qkv.at(start + i, heads.key_column(kv)); });
  fetch<OWNED>(v, keys.count, heads.size, [&](int i) { return &qkv.at(start + i, heads.value_column(kv)); });

  Tile<SLICE> d_k, d_v;
  for (int h = kv * heads.group() + split; h < (kv + 1) * heads.group(); h += splits) {
    for (int first = 0; first < readers.length(); first += STREAMED) {
      int count = readers.length() - first;
      __syncthreads();
      fetch<STREAMED>(q, count, heads.size, [&](int i) { return &qkv.at(readers.row(first + i), h * heads.size); });
      fetch<STREAMED>(d_y, count, heads.size, [&](int i) { return &d_out.at(readers.row(first + i), h * heads.size); });
      for (int i = threadIdx.x; i < STREAMED; i += THREADS) {
        log_sum[i] = i < count ? log_sums.at(readers.row(first + i), h) : 0;
        mean[i] = i < count ? means.at(readers.row(first + i), h) : 0;
        // Readers start at the first key's own row. Only a window makes a descendant's exact distance matter.
        bool exact = i < count && heads.window < qkv.rows;
        ends[i] = 1 + (exact ? position(segments, readers.row(first + i)) - position(segments, start) : first + i);
      }
      finish_copies();
      __syncthreads();
      if (own >= keys.count) continue;

      // Readers past the end are all zeros, and add nothing.
      Tile<STREAMED> p = dots<STREAMED>(k + own * PITCH, q), d_scores = dots<STREAMED>(v + own * PITCH, d_y);
      p.each([&](float &s, int half, int j) {
        s = in_window(own + p.row(half), ends[j], heads.window) ? __expf(s * scale - log_sum[j]) : 0;
      });
      d_scores.each([&](float &d_p, int, int j) { d_p -= mean[j]; });
      d_scores.multiply_elements(p);
      mix(d_v, p, d_y + slice);
      mix(d_k, d_scores, q + slice);
    }
  }

  UNROLL for (int half = 0; half < 2; half++) {
    int i = own + d_k.row(half);
    if (i >= keys.count) continue;
    auto store = [&](auto *row) { // row holds the keys' gradients, then the values'
      d_k.store(half, row + kv * heads.size + slice, heads.size - slice, scale);
      d_v.store(half, row + (heads.kv + kv) * heads.size + slice, heads.size - slice, 1);
    };
    if (splits > 1) store(&parts.at((start + i) * splits + split));
    else store(&d_qkv.at(start + i, heads.key_column(0)));
  }
}

KERNEL add_key_parts(Matrix<op> d_qkv, Matrix<float> parts, Heads heads, int splits) {
  EACH_QUAD(i, parts.cols) {
    Quad sum;
    for (int split = 0; split < splits; split++) sum = sum + parts[blockIdx.x * splits + split].load(i);
    d_qkv[blockIdx.x].slice(heads.key_column(0), parts.cols).store(i, sum);
  }
}
