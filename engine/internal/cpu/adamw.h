// The gradient's norm, and the optimizer's step.

static void sum_squares(const void *args, share s) {
	const sum_squares_args a = *(const sum_squares_args *)args;
	enum { RUN = 4096 }; // floats added in single precision before the sum moves to double
	range runs = part(s, count_of(a.x.cols, RUN));
	double total = 0;
	for (long from = runs.from * RUN; from < runs.to * RUN; from += RUN) {
		row x = float_row(floats(a.x) + from, least(RUN, a.x.cols - from));
		vec sum = {0};
		EACH_VECTOR(i, x.len) sum += load(x, i) * load(x, i);
		total += lane_sum(sum);
	}
	floats(a.sums)[s.index] = total;
}

typedef struct {
	vec mean, variance;
} moments;

INLINE moments advance(const adamw_args *a, moments m, vec grad) {
	vec g = grad * a->grad_scale;
	return (moments){a->beta1 * m.mean + (1 - a->beta1) * g, a->beta2 * m.variance + (1 - a->beta2) * g * g};
}

INLINE vec descend(const adamw_args *a, vec master, moments m) {
	return master - a->rate * m.mean / (vsqrt(m.variance * a->variance_correction) + a->epsilon);
}

// Updates elements from i of a parameter of len elements, in the order that they are stored.
INLINE vec step_floats(const adamw_args *a, long i, long len) {
	row master = float_row(floats(a->master), len), grad = float_row(floats(a->grad), len);
	row mean = float_row(floats(a->mean), len), variance = float_row(floats(a->variance), len);
	moments m = advance(a, (moments){load(mean, i), load(variance, i)}, load(grad, i));
	vec x = descend(a, load(master, i), m);
	store(mean, i, m.mean);
	store(variance, i, m.variance);
	store(master, i, x);
	store(grad, i, (vec){0});
	return x;
}

// Refreshes a BF16 weight from the masters at i and at i + PANEL, the next input.
INLINE void refresh(const adamw_args *a, long i, vec even, vec odd) {
	if (a->value.type == BF16)
		*(uvec *)((uint16_t *)a->value.addr + i + i % PANEL) = round_bf16(even) >> 16 | round_bf16(odd);
}

INLINE moments decode_moments(const adamw_args *a, long i, moments scale) {
	ivec mean_codes = (ivec)(__builtin_convertvector(*(bvec *)(a->mean.addr + i), uvec) << 24) >> 24;
	ivec variance_codes = __builtin_convertvector(*(bvec *)(a->variance.addr + i), ivec);
	vec m = __builtin_convertvector(mean_codes, vec) * (1 / 127.f), v = __builtin_convertvector(variance_codes, vec) * (1 / 255.f);
	return (moments){scale.mean * m * vabs(m), scale.variance * (v * v) * (v * v)};
}

// Rounds magnitude/scale, to the power 1/2^roots, onto 0…top, up with the chance of its fraction.
INLINE ivec encode(vec magnitude, vec scale, int roots, float top, uvec noise) {
	vec x = choose(scale > 0, magnitude / scale, (vec){0});
	for (int i = 0; i < roots; i++) x = vsqrt(x);
	x = x * top + __builtin_convertvector((ivec)(noise & 0xffff), vec) * 0x1p-16f;
	return __builtin_convertvector(vmin(x, splat(top)), ivec);
}

INLINE vec step_codes(const adamw_args *a, long i, moments old_scale, moments scale) {
	vec *grad = (vec *)(floats(a->grad) + i), *master = (vec *)(floats(a->master) + i);
	moments m = advance(a, decode_moments(a, i, old_scale), *grad);
	*grad = (vec){0};

	uvec noise = ((uvec)LANE_NUMBERS + (uint32_t)i) * 0x9e3779b1 + a->step * 0x85ebca77;
	noise = (noise ^ noise >> 16) * 0x7feb352d;
	noise = (noise ^ noise >> 15) * 0x846ca68b;
	noise ^= noise >> 16;
	ivec negative = m.mean < 0, mean = encode(vabs(m.mean), scale.mean, 1, 127, noise);
	ivec variance = encode(m.variance, scale.variance, 2, 255, noise >> 16);
	variance -= (variance == 0) & (m.variance > 0); // true is −1
	*(bvec *)(a->mean.addr + i) = __builtin_convertvector((mean ^ negative) - negative, bvec);
	*(bvec *)(a->variance.addr + i) = __builtin_convertvector(variance, bvec);
	return *master = descend(a, *master, m);
}

// With 8-bit moments a panel takes two passes: one to find each row's new scale, one to use it.
static void step_coded_panel(const adamw_args *a, long panel) {
	long first = panel * padded_inputs(a->master) * PANEL, end = first + padded_inputs(a->master) * PANEL;
	row mean_scale = float_row(floats(a->mean_scale), a->master.rows);
	row variance_scale = float_row(floats(a->variance_scale), a->master.rows);
	moments old[TILE_VECTORS], scale[TILE_VECTORS] = {0};
	for (int v = 0; v < TILE_VECTORS; v++)
		old[v] = (moments){load(mean_scale, panel * PANEL + v * LANES), load(variance_scale, panel * PANEL + v * LANES)};
	for (long i = first; i < end; i += PANEL)
		for (int v = 0; v < TILE_VECTORS; v++) {
			moments m = advance(a, decode_moments(a, i + v * LANES, old[v]), *(vec *)(floats(a->grad) + i + v * LANES));
			scale[v] = (moments){vmax(scale[v].mean, vabs(m.mean)), vmax(scale[v].variance, m.variance)};
		}
	for (long pair = first; pair < end; pair += 2 * PANEL)
		for (long v = 0, i = pair; v < TILE_VECTORS; v++, i += LANES)
			refresh(a, i, step_codes(a, i, old[v], scale[v]), step_codes(a, i + PANEL, old[v], scale[v]));
	for (int v = 0; v < TILE_VECTORS; v++) {
		store(mean_scale, panel * PANEL + v * LANES, scale[v].mean);
		store(variance_scale, panel * PANEL + v * LANES, scale[v].variance);
	}
}

static void adamw(const void *args, share s) {
	const adamw_args a = *(const adamw_args *)args;
	if (a.master.layout == ROW_MAJOR) {
		long len = a.master.rows * a.master.cols;
		range mine = part(s, count_of(len, LANES));
		for (long i = mine.from * LANES; i < mine.to * LANES; i += LANES)
			store((row){(char *)a.value.addr, a.value.type, len}, i, step_floats(&a, i, len));
	} else if (a.mean.type == U8) {
		range panels = part(s, panel_count(a.master));
		for (long panel = panels.from; panel < panels.to; panel++) step_coded_panel(&a, panel);
	} else {
		range pairs = part(s, panel_count(a.master) * padded_inputs(a.master) / 2);
		for (long pair = pairs.from * 2 * PANEL, end = pairs.to * 2 * PANEL; pair < end; pair += 2 * PANEL)
			for (long i = pair; i < pair + PANEL; i += LANES)
				refresh(&a, i, step_floats(&a, i, i + LANES), step_floats(&a, i + PANEL, i + PANEL + LANES));
	}
}
