// The product inside attention, whose operands are small, strided and in cache:
// out[r][c] (+)= Σₖ left[r][k] · right[k][c], in float32. Columns come in whole vectors.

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
} small_product;

INLINE void small_tile(const int rows, const int vectors, const int type, const small_product *p, long first, long col) {
	vec sum[TILE_ROWS][TILE_VECTORS] = {0};
	const char *right[TILE_VECTORS];
	UNROLL for (int v = 0; v < vectors; v++) {
		long c = col + v * LANES;
		if (p->right_block) c = c / CACHE_BLOCK * p->right_block + c % CACHE_BLOCK;
		right[v] = (const char *)p->right + c * element_size(type);
	}
	const long stride = p->left_stride, left_step = p->left_step, right_step = p->right_step * element_size(type);
	const float *left = p->left + first * stride;
	for (long at = 0, end = p->depth * right_step; at < end; at += right_step, left += left_step) {
		vec b[TILE_VECTORS];
		UNROLL for (int v = 0; v < vectors; v++) b[v] = type == BF16 ? widen(*(hvec *)(right[v] + at)) : *(vec *)(right[v] + at);
		UNROLL for (int r = 0; r < rows; r++)
			UNROLL for (int v = 0; v < vectors; v++) sum[r][v] += left[r * stride] * b[v];
	}
	const long out_stride = p->out_stride;
	const bool add = p->add;
	float *out = p->out + first * out_stride + col;
	UNROLL for (int r = 0; r < rows; r++)
		UNROLL for (int v = 0; v < vectors; v++) {
			vec *to = (vec *)(out + r * out_stride) + v;
			*to = add ? *to + sum[r][v] : sum[r][v];
		}
}

INLINE void small_columns(const int vectors, const int type, const small_product *p, long col) {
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

INLINE void small_typed(const int type, const small_product *p) {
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
