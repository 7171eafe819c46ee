// The three products of a linear layer, all through one tile of registers.
//
// A product sums over words: 32 bits that hold one float or, where the
// processor multiplies PAIRS, two consecutive bfloat16s. Words of the left
// operand are broadcast from rows; the right operand is a panel, [words][PANEL].

typedef float word;

enum {
	WORD_TYPE = PAIRS ? BF16 : F32,
	PER_WORD = PAIRS ? 2 : 1,
	BLOCK_WORDS = 768,  // a block of one strip, and the next on its way in, stay in the L2 cache
	STRIP = 64 / PANEL, // panels that share a tile of rows
	FEW_ROWS = 2 * TILE_ROWS, // too few to pay for a widened copy of a BF16 panel
	SPARE_STRIDE = BLOCK_WORDS + LINE / sizeof(word),
};

INLINE vec multiply_add(vec sum, vec a, vec b) {
#if PAIRS
	return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
#else
	return sum + a * b;
#endif
}

typedef struct {
	float *out; // [rows][PANEL]
	bool add;
	const word *left;
	long left_stride;
	const vec *right;
	bool narrow; // right holds BF16 pairs, each for two words, and is widened as it is read
	long words;
	const char *ahead; // memory to prefetch meanwhile, ahead_step bytes for each word
	long ahead_step;
} tile;

INLINE void tile_of(const int rows, const bool narrow, const tile *t) {
	vec sum[TILE_ROWS][TILE_VECTORS] = {0};
	const word *left = t->left;
	const vec *right = t->right;
	const char *ahead = t->ahead;
	const long stride = t->left_stride, step = t->ahead_step;
	for (const word *end = left + t->words; left < end; right += TILE_VECTORS)
		UNROLL for (int half = 0; half <= narrow; half++, left++, ahead += step) {
			__builtin_prefetch(ahead, 0, 2);
			if (!narrow) __builtin_prefetch(left + (rows + ((end - left) & 7)) * stride, 0, 2); // the next tile's rows, in turn
			vec b[TILE_VECTORS];
			UNROLL for (int v = 0; v < TILE_VECTORS; v++) b[v] = narrow ? half_of_pairs((uvec)right[v], half) : right[v];
			UNROLL for (int r = 0; r < rows; r++) {
				vec a = splat(left[r * stride]);
				UNROLL for (int v = 0; v < TILE_VECTORS; v++) sum[r][v] = multiply_add(sum[r][v], a, b[v]);
			}
		}
	vec *out = (vec *)t->out;
	const bool add = t->add;
	UNROLL for (int r = 0; r < rows; r++)
		UNROLL for (int v = 0; v < TILE_VECTORS; v++, out++) *out = add ? *out + sum[r][v] : sum[r][v];
}

INLINE void tile_of_height(long rows, const bool narrow, const tile *t) {
	switch (rows) {
	case 1: tile_of(1, narrow, t); break;
	case 2: tile_of(2, narrow, t); break;
	case 3: tile_of(3, narrow, t); break;
	case 4: tile_of(4, narrow, t); break;
	case 5: tile_of(5, narrow, t); break;
	default: tile_of(TILE_ROWS, narrow, t);
	}
}

static __attribute__((noinline)) void multiply_tile(long rows, const tile *t) {
	if (!PAIRS && t->narrow) tile_of_height(rows, true, t);
	else tile_of_height(rows, false, t);
}

// A share's part of a product's output: within one band of rows, a run of
// tiles, which are counted down each panel in turn.
typedef struct {
	range band, tiles, panels;
	long tiles_a_panel;
} region;

INLINE region region_of(share s, int bands, long rows, long cols) {
	int each = s.count / bands;
	region r = {.band = part((share){s.index / each, bands, NULL}, rows)};
	r.tiles_a_panel = count_of(r.band.to - r.band.from, TILE_ROWS);
	r.tiles = part((share){s.index % each, each, NULL}, r.tiles_a_panel * count_of(cols, PANEL));
	if (r.tiles.from < r.tiles.to) r.panels = (range){r.tiles.from / r.tiles_a_panel, count_of(r.tiles.to, r.tiles_a_panel)};
	return r;
}

INLINE range rows_in_panel(region r, long panel) {
	long first = panel * r.tiles_a_panel;
	return (range){r.band.from + most(r.tiles.from - first, 0) * TILE_ROWS,
	               least(r.band.from + (r.tiles.to - first) * TILE_ROWS, r.band.to)};
}

// Prefetches one panel's columns of some rows of a row-major matrix.
INLINE void prefetch_panel(tensor x, range rows, long panel) {
	for (long r = rows.from; r < rows.to; r++) prefetch(columns(row_of(x, r), panel * PANEL, 0).at, PANEL * element_size(x.type));
}

// One input's weights for LANES words of outputs.
INLINE vec output_words(tensor w, long output, long input) {
#if PAIRS
	const uvec *pairs = (uvec *)weight_at(w, output, input & ~1);
	uvec halves = (uvec)LANE_NUMBERS * 0x40004 + (input & 1 ? 0x30001 : 0x20000);
	return (vec)_mm512_permutex2var_epi16((__m512i)pairs[0], (__m512i)halves, (__m512i)pairs[1]);
#else
	return weight_vector(w, output, input);
#endif
}

// Packs a panel of inputs, over the given outputs, for the backward product.
static void pack_transposed(vec *to, tensor w, long panel, range outputs) {
	for (long o = outputs.from; o < outputs.to; o += LANES * PER_WORD, to += LANES * TILE_VECTORS)
		for (int v = 0; v < TILE_VECTORS; v++) {
			long input = panel * PANEL + v * LANES;
			vec square[LANES];
			if (w.type == Q4) widen_square(Q4, square, w, o, input);
			else if (w.type == Q8) widen_square(Q8, square, w, o, input);
			else UNROLL for (int i = 0; i < LANES; i++)
				square[i] = input + i < w.cols ? output_words(w, o, input + i) : (vec){0};
			transpose(square);
			UNROLL for (int i = 0; i < LANES; i++) to[i * TILE_VECTORS + v] = square[i];
		}
}

// The forward product's panel over the given inputs, widened into `spare` if it must be.
static const vec *forward_panel(vec *spare, tensor w, long panel, range inputs, bool narrow) {
	if (w.type == WORD_TYPE || narrow) return (vec *)panel_at(w, panel, inputs.from);
	vec *to = spare;
	if (is_quantized(w)) widen_panel(to, w, panel, inputs);
	else for (long i = inputs.from; i < inputs.to; i++)
		for (int v = 0; v < TILE_VECTORS; v++) *to++ = weight_vector(w, panel * PANEL + v * LANES, i);
	return spare;
}

// Rows are read in place unless they are not whole words, or lie a large power
// of two apart, as logits do, and would all fall in the same few sets of the cache.
INLINE bool needs_copy(tensor x) {
	return x.type != WORD_TYPE || x.cols % PER_WORD != 0 || x.cols * element_size(x.type) % 4096 == 0;
}

// A block of x's columns, for a band of its rows, as words; `spare` receives any copy.
static tensor left_block(word *spare, tensor x, range band, range inner) {
	tensor block = {(uintptr_t)columns(row_of(x, band.from), inner.from, 0).at, F32, ROW_MAJOR, band.to - band.from, x.cols / PER_WORD};
	if (!needs_copy(x)) return block;
	long len = inner.to - inner.from;
	block.addr = (uintptr_t)spare;
	block.cols = SPARE_STRIDE;
	for (long r = band.from; r < band.to; r++, spare += SPARE_STRIDE)
		copy_row((row){(char *)spare, WORD_TYPE, round_up(len, LANES)}, columns(row_of(x, r), inner.from, len), 1);
	return block;
}

INLINE void write_tile(const linear_args *a, const float *sums, long first, long rows, long panel) {
	for (long r = 0; r < rows; r++) {
		row out = row_of(a->out, first + r);
		UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
			long col = panel * PANEL + v * LANES;
			vec x = ((const vec *)sums)[r * TILE_VECTORS + v];
			if (a->bias.addr) x += load(row_of(a->bias, 0), col);
			store(out, col, a->add ? x + load(out, col) : x);
		}
	}
}

// Has tile n of `tiles` prefetch its part of the block that starts at (panel, inner).
INLINE void set_ahead(tile *t, const linear_args *a, long panel, range inner, long n, long tiles) {
	tensor w = a->weight;
	long stretch = PANEL * element_size(w.type);
	if (is_quantized(w)) {
		t->ahead = (const char *)t->right;
		return;
	}
	if (!a->backward) {
		t->ahead_step = least(LINE, count_of(stretch * PER_WORD, tiles));
		t->ahead = panel_at(w, panel, inner.from) + n * t->words * t->ahead_step;
		return;
	}
	// Backward, a block is a square from each of several panels: a tile takes one, or part of one.
	long squares = count_of(inner.to - inner.from, PANEL), parts = most(tiles / squares, 1);
	t->ahead_step = least(LINE, count_of(stretch * PANEL, parts * t->words));
	t->ahead = panel_at(w, inner.from / PANEL + least(n / parts, squares - 1), panel * PANEL) +
	           n % parts * t->words * t->ahead_step;
}

// Where panels are narrow, a tile of rows meets a strip of several while it is in the L1 cache.
static void linear(const void *args, share s) {
	const linear_args a = *(const linear_args *)args;
	const region mine = region_of(s, a.bands, a.out.rows, count_of(a.out.cols, STRIP));
	long depth = a.x.cols, block = round_up(count_of(depth, count_of(depth, BLOCK_WORDS * PER_WORD)), PANEL);
	if (is_quantized(a.weight)) block = round_up(block, QUANTIZED_BLOCK);
	bool blocked = block < depth; // then every tile's sums are kept from one block to the next
	long sum_rows = TILE_ROWS * (blocked ? STRIP * (mine.tiles.to - mine.tiles.from) : 1);
	bool narrow = !PAIRS && !a.backward && a.weight.type == BF16 && depth % 2 == 0 && a.out.rows <= FEW_ROWS;
	long copied_rows = needs_copy(a.x) ? mine.band.to - mine.band.from : 0;

	vec *spare_right = scratch(s, sizeof(word) * ((STRIP * BLOCK_WORDS + sum_rows) * PANEL + copied_rows * SPARE_STRIDE));
	if (!spare_right) return;
	float *sums = (float *)spare_right + STRIP * BLOCK_WORDS * PANEL;

	for (long k = 0; k < depth; k += block) {
		range inner = {k, least(k + block, depth)};
		bool last = inner.to == depth;
		tensor left = left_block(sums + sum_rows * PANEL, a.x, mine.band, inner);
		tile t = {.out = sums, .add = k > 0, .left_stride = left.cols, .narrow = narrow, .words = count_of(inner.to - k, PER_WORD)};
		for (long strip = mine.panels.from; strip < mine.panels.to; strip++) {
			const vec *rights[STRIP];
			long panels = least(STRIP, count_of(a.out.cols, PANEL) - strip * STRIP);
			for (long p = 0; p < panels; p++) {
				vec *spare = spare_right + p * BLOCK_WORDS * TILE_VECTORS;
				if (a.backward) pack_transposed(spare, a.weight, strip * STRIP + p, inner);
				rights[p] = a.backward ? spare : forward_panel(spare, a.weight, strip * STRIP + p, inner, narrow);
			}
			bool wraps = strip + 1 == mine.panels.to && !last;
			range next_inner = wraps ? (range){inner.to, least(inner.to + block, depth)} : inner;
			long next_strip = wraps ? mine.panels.from : strip + 1;

			range rows = rows_in_panel(mine, strip);
			for (long n = 0, tiles = count_of(rows.to - rows.from, TILE_ROWS); n < tiles; n++) {
				// Even heights, since a tile of one or two rows would wait on its own sums.
				long first = rows.from, height = count_of(rows.to - first, tiles - n);
				rows.from += height;
				t.left = floats(left) + (first - mine.band.from) * left.cols;
				for (long p = 0; p < panels; p++) {
					t.right = rights[p];
					set_ahead(&t, &a, next_strip * STRIP + p, next_inner, n, tiles);
					if (last) prefetch_panel(a.out, (range){first, first + height}, strip * STRIP + p);
					multiply_tile(height, &t);
					if (last) write_tile(&a, t.out, first, height, strip * STRIP + p);
					if (blocked) t.out += TILE_ROWS * PANEL;
				}
			}
		}
	}
}

// Word n, counted down the rows, of LANES columns.
INLINE vec column_words(tensor x, long n, long col) {
	long first = n * PER_WORD;
	vec low = first < x.rows ? load(row_of(x, first), col) : (vec){0};
	if (!PAIRS) return low;
	vec high = first + 1 < x.rows ? load(row_of(x, first + 1), col) : (vec){0};
	return (vec)((uvec)low >> 16 | (uvec)high);
}

static void transpose_words(const void *args, share s) {
	const weight_gradient_args a = *(const weight_gradient_args *)args;
	range strips = part(s, count_of(a.x.cols, LANES));
	for (long col = strips.from * LANES; col < strips.to * LANES; col += LANES)
		EACH_VECTOR(n, count_of(a.x.rows, PER_WORD)) {
			vec square[LANES];
			UNROLL for (int i = 0; i < LANES; i++) {
				square[i] = column_words(a.x, n + i, col);
				prefetch(columns(row_of(a.x, (n + i) * PER_WORD + col / LANES % PER_WORD), col + 4 * LANES, 0).at, 1);
			}
			transpose(square);
			UNROLL for (int i = 0; i < LANES; i++) *(vec *)(floats(a.x_words) + (col + i) * a.x_words.cols + n) = square[i];
		}
}

static void weight_gradient(const void *args, share s) {
	const weight_gradient_args a = *(const weight_gradient_args *)args;
	const region mine = region_of(s, a.bands, a.d_weight.cols, a.d_weight.rows);
	long words = count_of(a.x.rows, PER_WORD);
	vec *right = scratch(s, sizeof(word) * BLOCK_WORDS * PANEL);
	if (!right) return;

	for (long panel = mine.panels.from; panel < mine.panels.to; panel++) {
		range rows = rows_in_panel(mine, panel);
		for (long k = 0; k < words; k += BLOCK_WORDS) {
			tile t = {.add = true, .left_stride = a.x_words.cols, .right = right, .words = least(BLOCK_WORDS, words - k)};
			t.ahead_step = least(LINE, count_of(sizeof(float) * TILE_ROWS * PANEL, t.words));
			for (long n = 0; n < t.words; n++)
				UNROLL for (int v = 0; v < TILE_VECTORS; v++)
					right[n * TILE_VECTORS + v] = column_words(a.d_out, k + n, panel * PANEL + v * LANES);

			for (long i = rows.from; i < rows.to; i += TILE_ROWS) {
				t.out = (float *)panel_at(a.d_weight, panel, i);
				t.left = floats(a.x_words) + i * t.left_stride + k;
				t.ahead = panel_at(a.d_weight, panel, i + TILE_ROWS);
				prefetch_panel(a.d_out, part((share){(i - mine.band.from) / TILE_ROWS, mine.tiles_a_panel, NULL}, a.x.rows), panel + 1);
				multiply_tile(least(TILE_ROWS, rows.to - i), &t);
			}
		}
	}
}
