// Both activations are x·sigmoid(u): SiLU with u = x, GELU with u = 2·√(2/π)·(x + 0.044715·x³).

INLINE vec sigmoid(vec x) { return 1 / (1 + vexp(-x)); }

INLINE void swiglu(row out, row x) {
	row gates = columns(x, 0, out.len), ups = columns(x, out.len, out.len);
	EACH_VECTOR(i, out.len) {
		vec gate = load(gates, i);
		store(out, i, gate * sigmoid(gate) * load(ups, i));
	}
}

INLINE void swiglu_backward(row d_x, row d_out, row x) {
	long n = d_out.len;
	EACH_VECTOR(i, n) {
		vec gate = load(columns(x, 0, n), i), up = load(columns(x, n, n), i);
		vec open = sigmoid(gate), d = load(d_out, i) * open;
		store(columns(d_x, 0, n), i, d * up * (1 + gate * (1 - open)));
		store(columns(d_x, n, n), i, d * gate);
	}
}

static const float GELU_LINEAR = 1.5957691216f, GELU_CUBIC = 0.0713548163f;

INLINE void gelu(row out, row in) {
	EACH_VECTOR(i, out.len) {
		vec x = load(in, i);
		store(out, i, x * sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x)));
	}
}

INLINE void gelu_backward(row d_x, row d_out, row in) {
	EACH_VECTOR(i, d_x.len) {
		vec x = load(in, i), open = sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x));
		store(d_x, i, load(d_out, i) * open * (1 + x * (1 - open) * (GELU_LINEAR + 3 * GELU_CUBIC * x * x)));
	}
}

static void activate(const void *args, share s) {
	const activate_args a = *(const activate_args *)args;
	range rows = part(s, a.x.rows);
	for (long t = rows.from; t < rows.to; t++) {
		row out = row_of(a.out, t), x = row_of(a.x, t);
		if (a.d_out.addr && a.gated) swiglu_backward(out, row_of(a.d_out, t), x);
		else if (a.d_out.addr) gelu_backward(out, row_of(a.d_out, t), x);
		else if (a.gated) swiglu(out, x);
		else gelu(out, x);
	}
}
