// Attention in a decode step, from the projection's product to the attended values in one launch.
//
// The host defines DECODED, the keys that a warp fetches at a time, and ALONE, which says that no block takes more than
// one row. That removes most of the arithmetic on indexes, which would otherwise take much of a small batch's time.
#include "arrival.cuh"
#include "attended.cuh"
#include "segments.cuh"

// siblings is how many rows the block of this one takes, from it on. Neighbours with one prompt are dealt
// out `most` at a time, to the block of the first, so the others' blocks take none.
DEVICE int siblings(Matrix<Sequence> sequences, int row, int most) {
  Sequence first = sequences.data[row];
  auto alike = [&](int other) { return other >= 0 && other < sequences.rows && sequences.data[other].shares_prompt(first); };
  auto neighbours = [&](int direction) {
    for (int seen = 0;; seen += 32) {
      unsigned unlike = __ballot_sync(WHOLE_WARP, !alike(row + direction * (1 + seen + lane())));
      if (unlike != 0) return seen + __ffs(unlike) - 1;
    }
  };
  return neighbours(-1) % most == 0 ? min(most, 1 + neighbours(1)) : 0;
}

// A Batch is a block's work: some siblings (blockIdx.x), one key head (y), and a slice of up to 16 of the query
// heads that read it (z). Their queries fill as few tiles as can be, and the warps of a tile split its keys.
struct Batch {
  int first, count;            // rows
  int kv, head, members;       // the key head; the first query head, and how many
  int slice;                   // its first column
  int splits = WARPS, per = 1; // warps to a tile, and rows

  DEVICE Batch(int rows, Heads heads) : first(blockIdx.x), count(rows), kv(blockIdx.y), slice(blockIdx.z % SLICES * SLICE) {
    int before = blockIdx.z / SLICES * 16;
    head = kv * heads.group() + before, members = min(16, heads.group() - before);
    if constexpr (!ALONE) {
      while (tiles() * (16 / members) < count) splits /= 2;
      per = (count + tiles() - 1) / tiles();
    }
  }

  DEVICE int tiles() const { return WARPS / splits; }
  DEVICE int rows_in(int tile) const { return min(per, count - tile * per); } // may be zero or less

  // owner is the row that has item i, if each has so many.
  DEVICE static int owner(int i, int each) { return ALONE ? 0 : i / each; }
};

// A Partial is what a warp has attended to.
struct Partial {
  float sum[16][SLICE + 8], peak[16], mass[16];
};

// Shared memory holds a stage for each warp: its keys and values, and at last its Partial.
// Then come each tile's queries, and each row's new key and value.
DEVICE op *stage(int w) { return shared_memory<op>() + 2 * DECODED * w * PITCH; }
DEVICE op *tile_queries(int tile) { return stage(WARPS) + 16 * tile * PITCH; }
DEVICE op *new_key(const Batch &batch, int row) { return tile_queries(batch.tiles()) + 2 * row * PITCH; }
DEVICE Partial &partial(int w) { return *reinterpret_cast<Partial *>(stage(w)); }
static_assert(sizeof(Partial) <= 2 * DECODED * PITCH * sizeof(op));

// A Cache is one key head's keys and values.
struct Cache {
  Matrix<op> keys, values;
  int column, size;

  // start_fetching fills the warp's stage with the listed keys from `first` on, and with zeros from `end` on.
  // It also calls those that lie `stride` further into the L2 cache, for the warp's next turn.
  DEVICE void start_fetching(const Sequence &listed, int first, int end, int stride) const {
    int key = first + lane(), own_row = key < end ? listed.row(key) : -1;
#pragma unroll 1
    for (int i = lane(); i < DECODED * CHUNKS; i += 32) {
      int row = __shfl_sync(WHOLE_WARP, own_row, i / CHUNKS), col = i % CHUNKS * CHUNK;
      op *to = stage(warp()) + i / CHUNKS * PITCH;
      if (row >= 0 && size == HEAD) {
        start_copy(to + col, &keys.at(row, column + col));
        start_copy(to + DECODED * PITCH + col, &values.at(row, column + col));
      } else {
        fetch_chunk(to, row < 0 ? nullptr : &keys.at(row, column), col, size);
        fetch_chunk(to + DECODED * PITCH, row < 0 ? nullptr : &values.at(row, column), col, size);
      }
    }
    if (lane() >= DECODED || key + stride >= end) return;
#pragma unroll 1
    for (int col = 0, row = listed.row(key + stride); col < size; col += 8 * CHUNK) {
      prefetch(&keys.at(row, column + col));
      prefetch(&values.at(row, column + col));
    }
  }
};

// finish_fetching puts a new key and its value in row `at` of the warp's stage, if it has such a row.
DEVICE void finish_fetching(const op *key, int at) {
  finish_copies();
  __syncwarp(); // that row's zeros are written
  for (int i = lane(); at < DECODED && i < 2 * CHUNKS; i += 32) {
    int is_value = i / CHUNKS, col = i % CHUNKS * CHUNK;
    *reinterpret_cast<uint4 *>(stage(warp()) + (is_value * DECODED + at) * PITCH + col) =
        *reinterpret_cast<const uint4 *>(key + is_value * PITCH + col);
  }
  __syncwarp(); // every lane sees the new keys
}

struct DecodeScalars {
  float scale, query_epsilon, key_epsilon;
};

// A Step is attend_cached's arguments.
struct Step {
  Matrix<op> out, qkv, keys, values;
  Matrix<Sequence> sequences;
  Matrix<float> bias, query_gain, key_gain;
  Matrix<int> positions;
  Matrix<float> angles;
  Matrix<int> slots;
  Heads heads;
  DecodeScalars scalars;
};

// arrive puts the batch's queries, new keys and new values in shared memory. Several blocks may need one key,
// and none can wait for another. So each prepares its own, and only the first writes it to the cache.
DEVICE void arrive(const Step &s, const Batch &batch) {
  for (op *p = tile_queries(0) + threadIdx.x * CHUNK; p < new_key(batch, batch.count); p += THREADS * CHUNK) {
    *reinterpret_cast<uint4 *>(p) = {};
  }
  __syncthreads(); // the heads' padding is written

  // A row's heads are numbered here as its queries, its key and its value.
  int per_row = batch.members + 2, all = batch.count * per_row;
#pragma unroll 1
  for (int base = warp() * 32 / TEAM; base < all; base += THREADS / TEAM) {
    int n = min(base + lane() / TEAM, all - 1), sibling = batch.owner(n, per_row), h = n - sibling * per_row;
    bool is_query = h < batch.members, is_key = h == batch.members, is_value = h > batch.members;
    int row = batch.first + sibling, in_kind = (is_query ? batch.head + h : batch.kv) * s.heads.size;
    int column = in_kind + (is_query ? 0 : is_key ? s.heads.key_column(0) : s.heads.value_column(0));
    Row<float> gain = is_query ? s.query_gain[0] : is_key ? s.key_gain[0] : Row<float>{};
    NewHead head(column, s.heads.size, s.bias[0], gain, gain.size > s.heads.size ? in_kind : 0,
                 s.angles.data && !is_value ? s.angles[s.positions.at(row)] : Row<float>{});
    int slot = !is_query && blockIdx.z == 0 && s.slots.data ? s.slots.at(row) : -1;
    op *to = is_query ? tile_queries(sibling / batch.per) + (sibling % batch.per * batch.members + h) * PITCH
                      : new_key(batch, sibling) + is_value * PITCH;
    await_earlier_kernels();
    head.prepare(s.qkv[row], s.bias[0], is_query ? s.scalars.query_epsilon : s.scalars.key_epsilon);
    if (base + lane() / TEAM >= all) continue;
    head.store(to);
    if (slot >= 0) head.store(is_key ? &s.keys.at(slot, in_kind) : &s.values.at(slot, in_kind));
  }
  await_earlier_kernels();
  __syncthreads(); // every head has arrived
}

// merge adds up what the warps of each tile have attended to.
DEVICE void merge(const Step &s, Attended &attended, const Batch &batch) {
  UNROLL for (int half = 0; half < 2; half++) {
    int i = attended.sum.row(half);
    float mass = across_row<Sum>(attended.mass[half]);
    if (i >= batch.per * batch.members) continue;
    attended.sum.store(half, partial(warp()).sum[i], SLICE, 1);
    if (lane() % 4 > 0) continue;
    partial(warp()).peak[i] = attended.peak[half];
    partial(warp()).mass[i] = mass;
  }
  __syncthreads();

#pragma unroll 1
  for (unsigned n = threadIdx.x; int(n) < batch.count * batch.members * SLICE / 4; n += THREADS) {
    int query = n / (SLICE / 4), col = n % (SLICE / 4) * 4, row = batch.owner(query, batch.members);
    int tile = row / batch.per, first = tile * batch.splits, i = query - tile * batch.per * batch.members;
    float peak = LOWEST, mass = 0;
    Quad sum;
    UNROLL for (int w = 0; w < WARPS; w++) {
      if (w < batch.splits) peak = fmaxf(peak, partial(first + w).peak[i]);
    }
    UNROLL for (int w = 0; w < WARPS; w++) {
      if (w >= batch.splits) break;
      float fade = __expf(partial(first + w).peak[i] - peak);
      mass += fade * partial(first + w).mass[i];
      sum = sum + fade * read_quad(&partial(first + w).sum[i][col]);
    }
    int head = batch.head + query - row * batch.members;
    s.out[batch.first + row].slice(head * s.heads.size, s.heads.size).store(batch.slice + col, sum * __fdividef(1, mass));
  }
}

// Older keys are on their way before the token's product is awaited.
//
// Shared memory: WARPS·2·DECODED rows, 16 for each tile, and 2 for each sibling.
KERNEL __launch_bounds__(THREADS, 2)
    attend_cached(Matrix<op> out, Matrix<op> qkv, Matrix<op> keys, Matrix<op> values, Matrix<Sequence> sequences,
                  Matrix<float> bias, Matrix<float> query_gain, Matrix<float> key_gain, Matrix<int> positions,
                  Matrix<float> angles, Matrix<int> slots, Heads heads, DecodeScalars scalars, int most_siblings) {
  admit_next_kernel();
  Step s{out, qkv, keys, values, sequences, bias, query_gain, key_gain, positions, angles, slots, heads, scalars};
  Sequence shared = sequences.data[blockIdx.x];
  bool padding = shared.length() == 0;
  Batch batch(ALONE || padding ? 1 : siblings(sequences, blockIdx.x, most_siblings), heads);
  if (padding && batch.slice == 0) {
    await_earlier_kernels();
    Row<op> zeros = out[batch.first].slice(batch.head * heads.size, batch.members * heads.size);
#pragma unroll 1
    for (int i = threadIdx.x; i < zeros.size; i += THREADS) zeros.data[i] = op{};
  }
  if (padding || batch.count == 0) return;

  // A row that is alone takes all its keys in one run, and the last of them is new.
  if (!ALONE) shared.own = {};
  shared.keep_last(heads.window);
  Cache cache{keys, values, batch.kv * heads.size, heads.size};
  constexpr int AT_ONCE = WARPS * DECODED;
  int length = shared.length(), cached = length - ALONE, mine = warp() * DECODED;
  if (mine < length) cache.start_fetching(shared, mine, cached, AT_ONCE);
  arrive(s, batch);

  Attended attended;
  int tile = ALONE ? 0 : warp() / batch.splits, split = warp() - tile * batch.splits, top = tile * batch.per;
  auto absorb = [&](int w, auto sees) {
    attended.absorb<DECODED>(tile_queries(tile), stage(w), stage(w) + DECODED * PITCH + batch.slice, scalars.scale, sees);
  };
  // absorb_own takes in every stride-th stage of a row's keys, from first on, which is being fetched.
  auto absorb_own = [&](const Sequence &own, int row, int first, int stride) {
    int end = own.length();
#pragma unroll 1
    while (first < end) {
      finish_fetching(new_key(batch, top + row), end - 1 - first);
      absorb(warp(), [&](int half, int key) { return batch.owner(attended.sum.row(half), batch.members) == row && first + key < end; });
      __syncwarp();
      if ((first += stride) < end) cache.start_fetching(own, first, end - 1, stride);
    }
  };

  if constexpr (ALONE) {
    absorb_own(shared, 0, mine, AT_ONCE);
  } else {
    int reach[2]; // how many of the prompt's keys each of this lane's two queries sees
    UNROLL for (int half = 0; half < 2; half++) {
      int row = attended.sum.row(half) / batch.members;
      reach[half] = row < batch.rows_in(tile) ? max(heads.window - sequences.data[batch.first + top + row].own.length, 0) : 0;
    }
    // The warps fetch the prompt together, and every tile reads all of it.
    for (int first = 0; first < length; first += AT_ONCE) {
      if (first > 0 && first + mine < length) cache.start_fetching(shared, first + mine, length, AT_ONCE);
      finish_copies();
      __syncthreads();
      for (int w = split; w < WARPS && first + w * DECODED < length; w += batch.splits) {
        absorb(w, [&](int half, int key) { return in_window(first + w * DECODED + key, length, reach[half]); });
      }
      __syncthreads();
    }
    // Then each warp takes its share of the keys that its tile's rows have to themselves.
    for (int row = 0; row < batch.rows_in(tile); row++) {
      Sequence own{{}, {}, sequences.data[batch.first + top + row].own};
      own.keep_last(heads.window);
      int first = (split + row) % batch.splits * DECODED, stride = batch.splits * DECODED;
      if (first < own.length()) cache.start_fetching(own, first, own.length() - 1, stride);
      absorb_own(own, row, first, stride);
    }
  }
  merge(s, attended, batch);
}
