// The product inside attention, whose operands are small, strided and in cache:
// out[r][c] (+)= Σₖ left[r][k] · right[k][c], in float32. Columns come in whole vectors.
//
// A right operand of BF16 is words, each with two consecutive values of k, and its steps count words. Where
// the processor multiplies PAIRS, the left operand must then be such words too.

typedef struct {
	float *out;
	long out_stride;
	bool add;

	const float *left;
	long left_stride, left_step; // between rows, and between values of k

	const void *right;
	int right_type;
	long right_step;  // between values of k
	long right_block; // between blocks of CACHE_BLOCK columns; zero if a row is contiguous

	long rows, cols, depth;
	const char *ahead, *ahead_end; // with BF16, memory to prefetch as fast as the right operand is read
} small_product;

// Adds a word of the right operand's products or, at the end of an odd depth, only its first half's.
INLINE void small_step(const int rows, const int vectors, const int type, const bool whole, vec sum[TILE_ROWS][TILE_VECTORS],
                       const float *left, long stride, long left_step, const float *const right[TILE_VECTORS], long at) {
	const int halves = type == BF16 && !PAIRS && whole ? 2 : 1;
	UNROLL for (int half = 0; half < halves; half++) {
		vec b[TILE_VECTORS];
		UNROLL for (int v = 0; v < vectors; v++) {
			uvec bits = *(uvec *)(right[v] + at);
			b[v] = type == F32 ? (vec)bits : PAIRS ? (vec)(whole ? bits : bits & 0xffff) : half_of_pairs(bits, half);
		}
		UNROLL for (int r = 0; r < rows; r++) {
			vec a = splat(left[r * stride + half * left_step]);
			UNROLL for (int v = 0; v < vectors; v++) sum[r][v] = type == BF16 ? multiply_add(sum[r][v], a, b[v]) : sum[r][v] + a * b[v];
		}
	}
}

INLINE void small_tile(const int rows, const int vectors, const int type, small_product *p, long first, long col) {
	vec sum[TILE_ROWS][TILE_VECTORS] = {0};
	const float *right[TILE_VECTORS];
	UNROLL for (int v = 0; v < vectors; v++) {
		unsigned long c = col + v * LANES;
		right[v] = (const float *)p->right + (p->right_block ? c / CACHE_BLOCK * p->right_block + c % CACHE_BLOCK : c);
	}
	const long stride = p->left_stride, left_step = p->left_step, right_step = p->right_step, per_word = type == BF16 ? 2 : 1;
	const float *left = p->left + first * stride;
	const char *ahead = p->ahead, *const ahead_end = p->ahead_end;
	long at = 0;
	for (long end = p->depth / per_word * right_step; at < end; at += right_step, left += left_step * (PAIRS ? 1 : per_word)) {
		if (type == BF16 && ahead < ahead_end) prefetch(ahead, vectors * sizeof(vec)), ahead += vectors * sizeof(vec);
		small_step(rows, vectors, type, true, sum, left, stride, left_step, right, at);
	}
	if (p->depth % per_word) small_step(rows, vectors, type, false, sum, left, stride, left_step, right, at);
	p->ahead = ahead;
	const long out_stride = p->out_stride;
	const bool add = p->add;
	float *out = p->out + first * out_stride + col;
	UNROLL for (int r = 0; r < rows; r++)
		UNROLL for (int v = 0; v < vectors; v++) {
			vec *to = (vec *)(out + r * out_stride) + v;
			*to = add ? *to + sum[r][v] : sum[r][v];
		}
}

INLINE void small_columns(const int vectors, const int type, small_product *p, long col) {
	long r = 0;
	for (; r + TILE_ROWS <= p->rows; r += TILE_ROWS) small_tile(TILE_ROWS, vectors, type, p, r, col);
	switch (p->rows - r) {
	case 1: small_tile(1, vectors, type, p, r, col); break;
	case 2: small_tile(2, vectors, type, p, r, col); break;
	case 3: small_tile(3, vectors, type, p, r, col); break;
	case 4: small_tile(4, vectors, type, p, r, col); break;
	case 5: small_tile(5, vectors, type, p, r, col); break;
	}
}

INLINE void small_typed(const int type, small_product *p) {
	for (long col = 0; col < p->cols; col += PANEL) switch (count_of(p->cols - col, LANES)) {
		case 1: small_columns(1, type, p, col); break;
#if TILE_VECTORS > 2
		case 2: small_columns(2, type, p, col); break;
		case 3: small_columns(3, type, p, col); break;
#endif
		default: small_columns(TILE_VECTORS, type, p, col);
		}
}

static __attribute__((noinline)) void multiply(small_product p) {
	if (p.right_type == BF16) small_typed(BF16, &p);
	else small_typed(F32, &p);
}
