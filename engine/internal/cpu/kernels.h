// What Go and the kernels agree on: each kernel's arguments, and the table of
// kernels that one instruction set provides. Package device gives the shapes.
#ifndef KERNELS_H
#define KERNELS_H

#include <stdint.h>

#include "pool.h"

enum { F32, BF16, I32, U8, Q8, Q4, I8 };
enum { SILU, GELU, SIGMOID, IDENTITY };
enum { ROW_MAJOR, WEIGHT, CACHE };
enum { CACHE_BLOCK = 16, TILE_ROWS = 6, MAX_TAPS = 4, MOST_HEAD_SIZE = 256, QUANTIZED_BLOCK = 64, ROUNDED_BLOCK = 64 };

// A WEIGHT [outputs, inputs] is cut into panels of `panel` outputs, and padded
// with zeros to whole panels and an even number of inputs. A panel is stored as
// [inputs][panel], or in BF16 as [inputs/2][panel][2]: just as the forward
// product reads it and the weight gradient writes it. So nothing is packed for
// either, and the optimizer works element by element. A quantized
// weight's words are stored as a weight of F32 would be.
//
// For some columns of a wider tensor, cols is the wider one's, and the kernel is told their number.
typedef struct {
	uintptr_t addr;
	int type, layout;
	long rows, cols;
} tensor;

typedef struct {
	int query, kv, size;
	float scale; // zero for 1/√size
	int window;
} heads;

typedef struct {
	tensor gain, bias;
	float epsilon;
	bool centered;
} norm;

typedef struct {
	int32_t start, end, parent, readers_start, readers_end;
} segment;

typedef struct {
	int32_t start, len;
} span;

enum { PREFIX, PROMPT, OWN, SPANS };

typedef struct {
	span spans[SPANS];
} sequence;

typedef struct {
	tensor weight, plain;
	bool upload;
} arrange_args;

typedef struct {
	tensor rows, table, ids;
	bool add;
} embed_args;

typedef struct {
	tensor out, sum, x, delta;
	norm norm;
} add_norm_args;

typedef struct {
	tensor d_sum, d_delta, d_out, sum;
	tensor d_gains, d_biases; // a row for each share
	norm norm;
} add_norm_backward_args;

typedef struct {
	tensor total, rows;
} add_rows_args;

typedef struct {
	tensor out, x, weight, bias;
	bool add;
	bool backward; // multiply by the weight, not by its transpose
	int bands;     // of rows; it divides the number of shares
} linear_args;

typedef struct {
	tensor to, from;
} round_args;

typedef struct {
	tensor d_weight, d_out, x;
	tensor x_words; // x transposed, [inputs, words], both padded to whole vectors
	int bands;      // of inputs; it divides the number of shares
} weight_gradient_args;

typedef struct {
	tensor out, x, by;
	tensor d_by, d_out; // with d_out, out is x's gradient
	long cols;
	int f;
} activate_args;

typedef struct {
	tensor x;
	float factor;
} scale_args;

typedef struct {
	tensor out, qkv;
	tensor d_query_gains, d_key_gains; // backward only: a row for each share
	norm query, key;
	heads heads;
} norm_heads_args;

typedef struct {
	tensor qkv, positions, angles;
	heads heads;
	bool inverse;
} rotate_args;

typedef struct {
	tensor out, log_sums, qkv, segments;
	heads heads;
	int bands; // there is a share for each KV head in each band of rows
	tensor d_qkv, d_out;
	tensor d_kv; // each share's part of the gradient, [shares × T, 2 × head size padded to CACHE_BLOCK]
} attend_args;

typedef struct {
	tensor out, qkv, keys, values;
	tensor index; // slots to remember, or sequences to attend to
	heads heads;
} cache_args;

typedef struct {
	int32_t start, end, from, to;
} run;

typedef struct {
	tensor out, x, taps, states, runs;
	tensor d_taps, d_states, d_out; // with d_out, out is x's gradient
	long cols;
} convolve_args;

typedef struct {
	tensor out, qkv, gates, decay, states, runs;
	tensor d_qkv, d_gates, d_decay, d_states, d_out, work;
	int key_heads, value_heads, key_size, value_size;
} delta_args;

typedef struct {
	tensor tokens, log_probs, logits, draws;
	float temperature;
} sample_args;

typedef struct {
	tensor log_probs, d_logits, logits, targets, weights, drawn;
	float temperature, largest_ratio;
} log_probs_args;

typedef struct {
	tensor sums, x; // a sum for each share
} sum_squares_args;

typedef struct {
	tensor value, master, grad, mean, variance, mean_scale, variance_scale;
	float beta1, beta2, epsilon, grad_scale;
	float rate, variance_correction; // with Adam's bias corrections
	uint32_t step;
} adamw_args;

typedef struct {
	int panel;
	int rounded_block_bytes; // of a row that round_rows makes
	kernel arrange, embed, embed_backward, add_norm, add_norm_backward, add_rows, activate, scale;
	kernel linear, transpose_words, weight_gradient;
	kernel round_weight, round_rows, integer_linear;
	kernel norm_heads, norm_heads_backward, rotate;
	kernel attend, attend_backward, gather_kv_gradient, remember, attend_cached;
	kernel convolve, convolve_backward, delta_rule, delta_rule_backward;
	kernel sample, log_probs, sum_squares, adamw;
	kernel peak, stream;
} kernels;

// Arguments of the two kernels that measure the machine.
typedef struct {
	tensor memory;
	long steps;
} probe_args;

// Each is NULL where the processor lacks its instructions.
const kernels *kernels_avx512bf16(void), *kernels_avx512vnni(void), *kernels_avx512(void), *kernels_avx2(void);
const kernels *kernels_dotprod(void), *kernels_portable(void);

// Whether the processor has avx512bf16, but multiplies floats faster than it does pairs of bfloat16.
bool pairs_are_slow(void);

#endif
