// A call is one op's work on tensors that are known to fit it: what is planned, checked, timed and tuned.
#pragma once

#include "abi/attention/sequences.h"
#include "abi/gemm/product.h"
#include "abi/glue.h"
#include "abi/quantize.h"
#include "abi/softmax.h"
#include "core/geometry.h"
#include "tilua.h"

enum { TL_MAX_INPUTS = 12 + 2 * TL_MAX_CHAIN + TL_MAX_ARGUMENTS };

// Each family has a planner.
typedef enum {
  TL_GEMM,
  TL_SOFTMAX,
  TL_ATTENTION,
  TL_NORM,
  TL_CROSS_ENTROPY,
  TL_TOPK,
  TL_ROUTE,
  TL_MOVE,
  TL_ROPE,
  TL_QUANTIZE,
  TL_DEQUANTIZE,
  TL_POINTWISE,
  TL_REDUCE,
  TL_INDEX_ADD,
  TL_DRAW,
  TL_CONVERT
} tl_family;

typedef enum { TL_ANY_BACKEND = -1, TL_HOPPER, TL_PORTABLE, TL_CUBLAS, TL_REFERENCE } tl_backend;

// By backend, then NULL.
extern const char* const tl_backend_names[TL_REFERENCE + 2];

// The words of three options, then NULL.
extern const char *const tl_precision_names[], *const tl_mask_mode_names[], *const tl_corner_names[];

// A step that names its tensors by their places in the call, or by -1.
typedef struct {
  tl_step step;  // one that the op has added has no name
  int8_t input, weight, output;
  bool blocked;    // that input or output holds the values of a sparse tensor
  bool per_batch;  // the input has no axis of rows: it is a bias
} tl_bound_step;

// Positions, and the place of their tensor among the call's inputs, or -1.
typedef struct {
  const tl_positions* given;  // or NULL
  const char* name;
  int8_t input;
} tl_bound_positions;

// The place of scales among the call's inputs, or -1, and the shifts that tl_scales has.
typedef struct {
  int16_t input;
  uint8_t shifts[2];
} tl_bound_scales;

// The outputs are q and its scales.
typedef struct {
  tl_dtype format;
  tl_per per;
  bool power_of_two;
} tl_quantize_call;

// The first `factors` inputs are a and b, and the first output is the result. With no factors it is a chain alone,
// whose first step adds the first input.
typedef struct {
  tl_shape shape;
  int32_t factors, step_count;
  tl_dtype dtype, b_dtype;  // the first is that of the first input
  int64_t m, n, k;
  tl_dims batch;  // the leading axes; one axis of groups; or a sparse product's batch and heads
  bool gated, tf32, fast;
  tl_bound_scales scales[2];  // if the factors are FP8
  bool sparse_b;              // of TL_SHAPE_SPARSE_A: it is b that is sparse, so the kernels compute the transpose
  bool reordered;             // the sparse operand is a transposed view
  const tl_positions *offsets, *gather, *order;
  int8_t unseen[3];        // the places among the inputs of those three that the host has not seen
  int64_t gathered_lines;  // how many rows or columns a has to gather from
  tl_bound_step steps[TL_MAX_STEPS];
} tl_gemm_call;

// The inputs are x, or dy and y, and then the terms: the bias and the masks, with those that keep last.
typedef struct {
  tl_dims dims;  // as they are seen
  double scale;
  int64_t causal_shift;  // if `causal`, row i keeps the columns up to i + causal_shift
  bool backward, causal, zero_if_empty;
  bool transposed[3];  // whether x, y and out are transposed views of sparse tensors
  bool keeps[TL_SOFTMAX_TERMS];
} tl_softmax_call;

// The first inputs of attention. The last three are the gradient's.
enum { TL_INPUT_Q, TL_INPUT_K, TL_INPUT_V, TL_INPUT_DOUT, TL_INPUT_OUT, TL_INPUT_LSE };

// The outputs are out and lse; or dq, dk, dv and any dsinks.
typedef struct {
  tl_sequences sequences;                            // but for its pointers, which a plan fills in
  int32_t widths[2];                                 // D and Dv
  int32_t block;                                     // of the layout or of block_indices, or 0
  int32_t index_batches, index_heads, index_length;  // the sizes of block_indices, but for its rows
  double scale;
  bool backward, deterministic;
  int8_t sinks;  // its place among the inputs, or -1
  tl_bound_positions q_offsets, kv_offsets, kv_lengths, pages, block_indices;
  double pairs;  // of a query and a key that it sees, over all heads
  int32_t step_count;
  tl_bound_step steps[TL_MAX_STEPS];
} tl_attention_call;

// The first input is x, or going backward dy and then x. The outputs are y and any sum, or dx and any of dweight and
// dbias.
typedef struct {
  double eps;
  bool centred, backward;
  int8_t weight, bias, residual;  // their places among the inputs, or -1
} tl_norm_call;

// The first input is the logits, and going backward the second is lse. The outputs are loss and lse, or the gradient.
typedef struct {
  tl_bound_positions targets;
  int32_t ignore;
  bool backward;
  int8_t dloss;  // its place among the inputs, or -1 if it is the number `scale`
  double scale;
} tl_cross_entropy_call;

// The first inputs of take are x and any weights. Those of index_copy, which `scatters`, are out and src.
typedef struct {
  tl_bound_positions positions;
  bool sums, scatters;
} tl_move_call;

// The first inputs are x, cos and sin.
typedef struct {
  tl_bound_positions positions;
  bool interleaved, inverse;
} tl_rope_call;

// The scalar stands in for an operand that is not among the inputs.
typedef struct {
  tl_pointwise_op op;
  double scalar;
  bool scalar_first;
} tl_pointwise_call;

typedef struct {
  tl_reduction reduction;
  int32_t axis;  // or -1 for all
} tl_reduce_call;

// Between the values of a sparse tensor and a dense one of four axes.
typedef struct {
  bool to_dense, transposed;
} tl_convert_call;

// A planner reaches tensors only through `inputs` and `outputs`, and heeds no layout in them. So a mode may point those
// at other tensors of the same shapes. A tensor that the op updates stands in both.
typedef struct {
  tl_family family;
  const char* name;
  tl_device device;
  tl_backend backend;  // these two as the user asked
  const char* config;
  bool batch_invariant;  // a row's bits must not depend on the other rows, nor on how many there are
  tl_layout* layout;     // of a sparse call, as it is seen
  double flops, bytes;   // the bytes are the least that must cross the memory bus
  int32_t input_count, output_count;
  const tl_tensor *inputs[TL_MAX_INPUTS], *outputs[TL_MAX_RESULTS];
  union {
    tl_gemm_call gemm;
    tl_softmax_call softmax;
    tl_attention_call attention;
    tl_norm_call norm;
    tl_cross_entropy_call cross_entropy;
    tl_move_call move;
    tl_rope_call rope;
    tl_quantize_call quantize;
    tl_bound_scales scales;  // of dequantize
    tl_pointwise_call pointwise;
    tl_reduce_call reduce;
    tl_convert_call convert;
    tl_draw draw;
    tl_bound_positions positions;  // of route; and of index_add, whose first inputs are out and src
  };
} tl_call;
