// The layout of weights (see kernels.h), and the kernels that reach into it by element.

INLINE long panel_count(tensor w) { return count_of(w.rows, PANEL); }
INLINE long padded_inputs(tensor w) { return round_up(w.cols, 2); }

// Where a panel's run of PANEL outputs for one input starts. In BF16 an even input shares its run with the next.
INLINE char *panel_at(tensor w, long panel, long input) {
	return (char *)w.addr + (panel * padded_inputs(w) + input) * PANEL * element_size(w.type);
}

INLINE char *weight_at(tensor w, long output, long input) {
	if (w.type == BF16) return panel_at(w, output / PANEL, input & ~1) + (output % PANEL * 2 + (input & 1)) * 2;
	return panel_at(w, output / PANEL, input) + output % PANEL * element_size(w.type);
}

// The first or the second bfloat16 of each lane.
INLINE vec half_of_pairs(uvec pairs, bool second) { return (vec)(second ? pairs & 0xffff0000 : pairs << 16); }

// LANES outputs' weights for one input.
INLINE vec weight_vector(tensor w, long output, long input) {
	if (w.type == F32) return *(vec *)weight_at(w, output, input);
	return half_of_pairs(*(uvec *)weight_at(w, output, input & ~1), input & 1);
}

// Moves a square of 32-bit words between LANES plain rows and a panel.
INLINE void arrange_square(const arrange_args *a, long output, long input) {
	long step = 4 / element_size(a->weight.type);
	vec v[LANES];
	UNROLL for (int i = 0; i < LANES; i++)
		v[i] = *(vec *)(a->upload ? columns(row_of(a->plain, output + i), input, 0).at
		                          : weight_at(a->weight, output, input + i * step));
	transpose(v);
	UNROLL for (int i = 0; i < LANES; i++)
		*(vec *)(a->upload ? weight_at(a->weight, output, input + i * step)
		                   : columns(row_of(a->plain, output + i), input, 0).at) = v[i];
}

static void arrange(const void *args, share s) {
	const arrange_args a = *(const arrange_args *)args;
	tensor w = a.weight;
	long size = element_size(w.type), square = LANES * 4 / size;
	range panels = part(s, panel_count(w));
	for (long p = panels.from; p < panels.to; p++) {
		long first = p * PANEL, end = least(first + PANEL, w.rows), input = 0;
		if (w.type != U8 && end == first + PANEL)
			for (; input + square <= w.cols; input += square)
				for (long o = first; o < end; o += LANES) arrange_square(&a, o, input);
		if (a.upload) memset(panel_at(w, p, input), 0, (padded_inputs(w) - input) * PANEL * size);
		for (; input < w.cols; input++)
			for (long o = first; o < end; o++) {
				char *plain = columns(row_of(a.plain, o), input, 0).at, *arranged = weight_at(w, o, input);
				for (long b = 0; b < size; b++)
					if (a.upload) arranged[b] = plain[b];
					else plain[b] = arranged[b];
			}
	}
}

static void embed(const void *args, share s) {
	const embed_args a = *(const embed_args *)args;
	range tokens = part(s, a.rows.rows);
	for (long t = tokens.from; t < tokens.to; t++) {
		long id = ints(a.ids)[t];
		float *out = floats(a.rows) + t * a.rows.cols;
		for (long i = 0; i < a.rows.cols; i++) {
			const char *at = weight_at(a.table, id, i);
			union {
				uint32_t bits;
				float value;
			} x = {a.table.type == BF16 ? (uint32_t)*(uint16_t *)at << 16 : *(uint32_t *)at};
			out[i] = a.add ? out[i] + x.value : x.value;
		}
	}
}

// Shares take columns, so that repeated ids add up in one order.
static void embed_backward(const void *args, share s) {
	const embed_args a = *(const embed_args *)args;
	range cols = part(s, a.rows.cols);
	for (long t = 0; t < a.rows.rows; t++) {
		float *grad = (float *)weight_at(a.table, ints(a.ids)[t], 0);
		for (long i = cols.from; i < cols.to; i++) grad[i * PANEL] += floats(a.rows)[t * a.rows.cols + i];
	}
}
