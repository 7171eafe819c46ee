// The three products of a linear layer, all through one tile of registers.
//
// A product sums over words: 32 bits that hold one float or, where the
// processor multiplies PAIRS, two consecutive bfloat16s. Words of the left
// operand are broadcast from rows; the right operand is a panel, [words][PANEL].

typedef float word;

enum {
	WORD_TYPE = PAIRS ? BF16 : F32,
	PER_WORD = PAIRS ? 2 : 1,
	BLOCK_WORDS = 768, // a block of one panel, and the next on its way in, stay in the L2 cache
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
	long words;
	const char *ahead; // memory to prefetch meanwhile, ahead_step bytes for each word
	long ahead_step;
} tile;

INLINE void tile_of(const int rows, const tile *t) {
	vec sum[TILE_ROWS][TILE_VECTORS] = {0};
	const word *left = t->left;
	const vec *right = t->right;
	const char *ahead = t->ahead;
	const long stride = t->left_stride, step = t->ahead_step;
	PRAGMA(GCC unroll 2)
	for (const word *end = left + t->words; left < end; left++, right += TILE_VECTORS, ahead += step) {
		__builtin_prefetch(ahead, 0, 2);
		UNROLL for (int r = 0; r < rows; r++) {
			vec a = splat(left[r * stride]);
			UNROLL for (int v = 0; v < TILE_VECTORS; v++) sum[r][v] = multiply_add(sum[r][v], a, right[v]);
		}
	}
	vec *out = (vec *)t->out;
	const bool add = t->add;
	UNROLL for (int r = 0; r < rows; r++)
		UNROLL for (int v = 0; v < TILE_VECTORS; v++, out++) *out = add ? *out + sum[r][v] : sum[r][v];
}

static __attribute__((noinline)) void multiply_tile(long rows, const tile *t) {
	switch (rows) {
	case 1: tile_of(1, t); break;
	case 2: tile_of(2, t); break;
	case 3: tile_of(3, t); break;
	case 4: tile_of(4, t); break;
	case 5: tile_of(5, t); break;
	default: tile_of(TILE_ROWS, t);
	}
}

// The rows of one panel that fall to a share, whose tiles are `tiles` of all panels' in order.
INLINE range rows_in_panel(range tiles, long panel, long rows) {
	long each = count_of(rows, TILE_ROWS), first = panel * each;
	return (range){most(tiles.from - first, 0) * TILE_ROWS, least((tiles.to - first) * TILE_ROWS, rows)};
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
			UNROLL for (int i = 0; i < LANES; i++)
				square[i] = input + i < w.cols ? output_words(w, o, input + i) : (vec){0};
			transpose(square);
			UNROLL for (int i = 0; i < LANES; i++) to[i * TILE_VECTORS + v] = square[i];
		}
}

// The forward product's panel over the given inputs, widened into `spare` if it must be.
static const vec *forward_panel(vec *spare, tensor w, long panel, range inputs) {
	if (w.type == WORD_TYPE) return (vec *)panel_at(w, panel, inputs.from);
	vec *to = spare;
	for (long i = inputs.from; i < inputs.to; i++)
		for (int v = 0; v < TILE_VECTORS; v++) *to++ = weight_vector(w, panel * PANEL + v * LANES, i);
	return spare;
}

// Points a tile at x's rows, or at a copy in `spare` if they are not whole words.
INLINE void set_left(tile *t, word *spare, tensor x, long first, long rows, range inner) {
	long len = inner.to - inner.from;
	if (x.type == WORD_TYPE && x.cols % PER_WORD == 0) {
		t->left = (word *)columns(row_of(x, first), inner.from, 0).at;
		t->left_stride = x.cols / PER_WORD;
		return;
	}
	for (long r = 0; r < rows; r++)
		copy_row((row){(char *)(spare + r * BLOCK_WORDS), WORD_TYPE, round_up(len, LANES)},
		         columns(row_of(x, first + r), inner.from, len), 1);
	t->left = spare;
	t->left_stride = BLOCK_WORDS;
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
	long run = PANEL * element_size(w.type);
	if (!a->backward) {
		t->ahead_step = least(LINE, count_of(run * PER_WORD, tiles));
		t->ahead = panel_at(w, panel, inner.from) + n * t->words * t->ahead_step;
		return;
	}
	// Backward, a block is a square from each of several panels: a tile takes one, or part of one.
	long squares = count_of(inner.to - inner.from, PANEL), parts = most(tiles / squares, 1);
	t->ahead_step = least(LINE, count_of(run * PANEL, parts * t->words));
	t->ahead = panel_at(w, inner.from / PANEL + least(n / parts, squares - 1), panel * PANEL) +
	           n % parts * t->words * t->ahead_step;
}

static void linear(const void *args, share s) {
	const linear_args a = *(const linear_args *)args;
	long depth = a.x.cols, tiles_a_panel = count_of(a.x.rows, TILE_ROWS);
	long block = round_up(count_of(depth, count_of(depth, BLOCK_WORDS * PER_WORD)), PANEL);
	range tiles = part(s, count_of(a.out.cols, PANEL) * tiles_a_panel);

	vec *spare_right = scratch(s, sizeof(word) * (BLOCK_WORDS * (PANEL + TILE_ROWS) + a.x.rows * PANEL));
	if (!spare_right) return;
	word *spare_left = (word *)(spare_right + BLOCK_WORDS * TILE_VECTORS);
	float *sums = (float *)spare_left + TILE_ROWS * BLOCK_WORDS;

	for (long panel = tiles.from / tiles_a_panel; panel * tiles_a_panel < tiles.to; panel++) {
		range rows = rows_in_panel(tiles, panel, a.x.rows);
		long tile_count = count_of(rows.to - rows.from, TILE_ROWS);
		for (long k = 0; k < depth && tile_count > 0; k += block) {
			range inner = {k, least(k + block, depth)};
			bool last = inner.to == depth;
			long next = last ? 0 : inner.to;
			tile t = {.add = k > 0, .words = count_of(inner.to - k, PER_WORD), .right = spare_right};
			if (a.backward) pack_transposed(spare_right, a.weight, panel, inner);
			else t.right = forward_panel(spare_right, a.weight, panel, inner);

			for (long n = 0, r = rows.from; n < tile_count; n++) {
				// Even heights, since a tile of one or two rows would wait on its own sums.
				long height = count_of(rows.to - r, tile_count - n);
				t.out = sums + (block < depth ? r * PANEL : 0);
				set_left(&t, spare_left, a.x, r, height, inner);
				set_ahead(&t, &a, panel + last, (range){next, least(next + block, depth)}, n, tile_count);
				multiply_tile(height, &t);
				if (last) write_tile(&a, t.out, r, height, panel);
				r += height;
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
	EACH_VECTOR(n, count_of(a.x.rows, PER_WORD))
		for (long col = strips.from * LANES; col < strips.to * LANES; col += LANES) {
			vec square[LANES];
			UNROLL for (int i = 0; i < LANES; i++) square[i] = column_words(a.x, n + i, col);
			transpose(square);
			UNROLL for (int i = 0; i < LANES; i++) *(vec *)(floats(a.x_words) + (col + i) * a.x_words.cols + n) = square[i];
		}
}

static void weight_gradient(const void *args, share s) {
	const weight_gradient_args a = *(const weight_gradient_args *)args;
	long inputs = a.x.cols, words = count_of(a.x.rows, PER_WORD), tiles_a_panel = count_of(inputs, TILE_ROWS);
	range tiles = part(s, panel_count(a.d_weight) * tiles_a_panel);
	vec *right = scratch(s, sizeof(word) * BLOCK_WORDS * PANEL);
	if (!right) return;

	for (long panel = tiles.from / tiles_a_panel; panel * tiles_a_panel < tiles.to; panel++) {
		range rows = rows_in_panel(tiles, panel, inputs);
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
				multiply_tile(least(TILE_ROWS, rows.to - i), &t);
			}
		}
	}
}
