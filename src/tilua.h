// tilua's C interface. Ops take the options that they take in Lua, under the same names and rules, and
// docs/reference says what those mean. A zeroed option is one that was left out, and NULL options are all left out.
//
// A function that can fail returns 0, or a tl_status after leaving a message for tl_error; one that makes something
// returns NULL instead. Nothing prints or exits. A context serves one thread at a time. Chains, layouts and positions
// may be shared between threads.
#pragma once

#ifndef TL_FFI
#include <stdbool.h>
#include <stdint.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

#include "core/tensor.h"

typedef enum {
  TL_FAILED = -1,
  TL_NEEDS_WORKSPACE = -2,  // see tl_context_use_workspace
} tl_status;

// The message of this thread's latest failure.
const char* tl_error(void);

// ---- Contexts

typedef struct tl_context tl_context;

typedef struct {
  tl_device device;  // a context for the GPU also takes tensors on the CPU
  int32_t ordinal;   // of the GPU
  void* stream;      // a CUstream or cudaStream_t in that GPU's primary context, or NULL for a new one
} tl_context_options;

tl_context* tl_context_create(const tl_context_options* options);

// Waits for the context's work first.
void tl_context_destroy(tl_context* context);

// Some calls need temporary memory, which the context allocates unless it is given this: a 256-byte aligned range on
// its device. A call that needs more fails with TL_NEEDS_WORKSPACE before it has done anything. Bytes of -1 undo it.
void tl_context_use_workspace(tl_context* context, void* data, int64_t bytes);

// The bytes that the latest such call needed.
int64_t tl_context_workspace_needed(const tl_context* context);

// Ops on the GPU return once their work is queued on the stream. This waits for it.
int tl_synchronize(tl_context* context);

// ---- Memory

// Describes row-major memory.
tl_tensor tl_row_major(void* data, tl_dtype dtype, tl_device device, int rank, const int64_t* shape);

// Gives a row-major tensor uninitialised memory, in the stream's order.
int tl_allocate(tl_context* context, tl_tensor* t);

// For a tensor from tl_allocate, or a result that an op has made.
void tl_free(tl_context* context, tl_tensor* t);

// Copy the elements of a row-major tensor from and to the host, and return when that is done.
int tl_write(tl_context* context, const tl_tensor* t, const void* from);
int tl_read(tl_context* context, const tl_tensor* t, void* to);

// ---- Positions: offsets, lengths, gathers and the like

typedef struct tl_positions tl_positions;

// A list, which is copied. An op validates it before any launch.
tl_positions* tl_positions_create(const int64_t* values, int64_t count);

// Those in an i32 or i64 tensor, whose description must last. `values` is a row-major copy of its elements for ops to
// validate, or NULL. Kernels then keep inside their tensors whatever it holds, and a bad position fails the next wait.
tl_positions* tl_positions_in(const tl_tensor* t, const int64_t* values);

void tl_positions_destroy(tl_positions* positions);

// ---- Layouts

// It never changes. With i = h * block_rows + r, block row r of head h keeps the blocks numbered from row_starts[i] up
// to row_starts[i + 1], and `columns` holds their block columns, rising.
struct tl_layout {
  int32_t block, heads, block_rows, block_cols, nnz;
  const int32_t *row_starts, *columns;
};

// Copies the two arrays.
tl_layout* tl_layout_create(int block, int64_t heads, int64_t block_rows, int64_t block_cols, const int32_t* row_starts,
                            const int32_t* columns);

// A pattern takes those of these options that it takes in Lua.
typedef struct {
  int64_t seq, block, heads, seed;
  const bool* causal;
  bool per_head, global_rows;
  const int64_t *window_blocks, *global_blocks, *global_patterns, *random_blocks;
  const int64_t *local_blocks, *global_indices, *global_end_indices;  // lists, but for the local_blocks of "fixed"
  int64_t local_blocks_count, global_indices_count, global_end_indices_count;
} tl_pattern_options;

// `name` is "dense", "fixed", "variable", "bigbird", "longformer" or "sliding_window".
tl_layout* tl_layout_pattern(const char* name, const tl_pattern_options* o);

typedef struct {
  int64_t rows, cols, block, heads, seed;
  double density;
} tl_random_layout_options;

tl_layout* tl_layout_random(const tl_random_layout_options* o);

// These make new layouts too. Beside a layout of several heads, one of a single head stands for each of them.
tl_layout* tl_layout_union(const tl_layout* a, const tl_layout* b);
tl_layout* tl_layout_intersection(const tl_layout* a, const tl_layout* b);
tl_layout* tl_layout_difference(const tl_layout* a, const tl_layout* b);
tl_layout* tl_layout_causal(const tl_layout* layout);

// A layout ends when it has been released once more than it was held. One that an op or tl_layout_transposed has
// derived from another lives as long as that, unless it is held.
void tl_layout_hold(tl_layout* layout);
void tl_layout_release(tl_layout* layout);

tl_layout* tl_layout_transposed(tl_layout* layout);

// ---- Chains

enum { TL_MAX_CHAIN = 24 };

// The tensor, or if that is NULL the number. In a chain, `position` makes it T.position(number).
typedef struct {
  const tl_tensor* tensor;
  double number;
  bool position;
} tl_value;

// The functions below fill it in.
typedef struct {
  const char* name;
  int32_t kind, which, dtype, argument_count, axis;
  bool position;
  double a, b;
  const tl_tensor *operand, *weight, *destination;
  struct tl_map* map;
  const tl_value* arguments;
} tl_step;

// It starts zeroed, and each function appends a step. It points at the descriptions of its tensors, which must last.
typedef struct {
  int32_t length;
  tl_step steps[TL_MAX_CHAIN];
} tl_chain;

int tl_chain_mul(tl_chain* chain, const tl_value* v);
int tl_chain_add(tl_chain* chain, const tl_value* v, const tl_value* w);  // w may be NULL
int tl_chain_bias(tl_chain* chain, const tl_tensor* v);
int tl_chain_clamp(tl_chain* chain, double lo, double hi);
int tl_chain_act(tl_chain* chain, const char* name);  // any activation or gate
int tl_chain_swiglu_oai(tl_chain* chain, double limit);

// These two store to `where`, or if that is NULL to a new tensor, of `dtype` if that is not NULL.
int tl_chain_keep(tl_chain* chain, const tl_tensor* where, const char* dtype);
int tl_chain_dact(tl_chain* chain, const char* name, const tl_tensor* pre, const tl_tensor* where, const char* dtype);

// `name` is "sum", "sum_squares", "max" or "logsumexp".
int tl_chain_reduce(tl_chain* chain, const char* name, int64_t axis);
int tl_chain_drop(tl_chain* chain);

// What one scale covers: "tensor" or "row"; or with no word, so many rows and columns.
typedef struct {
  const char* word;
  int64_t rows, cols;
} tl_per_option;

typedef struct {
  tl_per_option per;
  const char *dtype, *backend;
  bool power_of_two;
} tl_quantize_options;

int tl_chain_quantize(tl_chain* chain, const tl_quantize_options* given);

// ---- Ops

enum { TL_MAX_RESULTS = TL_MAX_CHAIN + 1 };

// What an op returns, in the order that Lua gets it. A result that was not given a destination is new, and is for
// tl_free. If none is new, `results` may be NULL.
typedef struct {
  int32_t count;
  tl_tensor at[TL_MAX_RESULTS];
} tl_results;

// A config is text, as it is written in Lua: "tile_m = 128, pingpong = true", or "heuristic".
typedef struct {
  const tl_chain* epilogue;
  const tl_tensor* out;
  const char *dtype, *precision, *backend, *config;
  const tl_positions *m_offsets, *k_offsets, *gather, *batch_order;
  tl_layout* layout;
  bool accumulate, batch_invariant;
  const tl_tensor *a_scale, *b_scale;
} tl_gemm_options;

typedef struct {
  const tl_chain* epilogue;
  const tl_tensor* out;
  const char *dtype, *precision, *backend, *config;
} tl_symmetric_options;

typedef struct {
  const tl_positions *m_offsets, *k_offsets;
  const char *dtype, *precision, *backend;
  const tl_positions* gather;
} tl_gemm_backward_options;

typedef struct {
  const tl_tensor* out;
  const char *dtype, *backend;
} tl_apply_options;

int tl_gemm(tl_context* context, const tl_tensor* a, const tl_tensor* b, const tl_gemm_options* o, tl_results* results);

// b may be NULL.
int tl_gemm_symmetric(tl_context* context, const tl_tensor* a, const tl_tensor* b, const tl_symmetric_options* o,
                      tl_results* results);
int tl_gemm_backward(tl_context* context, const tl_tensor* grad, const tl_tensor* a, const tl_tensor* b,
                     const tl_gemm_backward_options* o, tl_results* results);
int tl_apply(tl_context* context, const tl_tensor* x, const tl_chain* chain, const tl_apply_options* o,
             tl_results* results);

typedef struct {
  const double* scale;
  const tl_tensor *out, *bias, *key_mask, *mask;
  const char *dtype, *backend, *config, *key_mask_mode, *mask_mode;
  const char* causal;  // "top_left" or "bottom_right"
  bool batch_invariant;
} tl_softmax_options;

typedef struct {
  const double* scale;
  const tl_tensor* out;
  const char *dtype, *backend, *config;
} tl_softmax_backward_options;

int tl_softmax(tl_context* context, const tl_tensor* x, const tl_softmax_options* o, tl_results* results);
int tl_softmax_backward(tl_context* context, const tl_tensor* dy, const tl_tensor* y,
                        const tl_softmax_backward_options* o, tl_results* results);

typedef struct {
  const double* scale;
  const char* causal;    // "bottom_right" or "top_left"
  const double* window;  // left and right
  tl_layout* layout;
  const tl_positions *block_indices, *q_offsets, *kv_offsets, *kv_lengths, *pages;
  int64_t block;
  const tl_chain* score;
  const tl_tensor *sinks, *out;
  const bool* deterministic;
  bool batch_invariant;
  const char *backend, *config;
} tl_attention_options;

int tl_attention(tl_context* context, const tl_tensor* q, const tl_tensor* k, const tl_tensor* v,
                 const tl_attention_options* o, tl_results* results);
int tl_attention_backward(tl_context* context, const tl_tensor* dout, const tl_tensor* q, const tl_tensor* k,
                          const tl_tensor* v, const tl_tensor* out, const tl_tensor* lse, const tl_attention_options* o,
                          tl_results* results);

// RMSNorm takes no bias.
typedef struct {
  const tl_tensor *weight, *bias, *residual, *out;
  const double* eps;
  const char *dtype, *backend, *config;
  bool batch_invariant;
} tl_norm_options;

int tl_rmsnorm(tl_context* context, const tl_tensor* x, const tl_norm_options* o, tl_results* results);
int tl_layernorm(tl_context* context, const tl_tensor* x, const tl_norm_options* o, tl_results* results);
int tl_rmsnorm_backward(tl_context* context, const tl_tensor* dy, const tl_tensor* x, const tl_norm_options* o,
                        tl_results* results);
int tl_layernorm_backward(tl_context* context, const tl_tensor* dy, const tl_tensor* x, const tl_norm_options* o,
                          tl_results* results);

// Only the gradient takes `out` and `dtype`.
typedef struct {
  const int64_t* ignore;
  const tl_tensor* out;
  const char *dtype, *backend, *config;
  bool batch_invariant;
} tl_cross_entropy_options;

int tl_cross_entropy(tl_context* context, const tl_tensor* logits, const tl_positions* targets,
                     const tl_cross_entropy_options* o, tl_results* results);
int tl_cross_entropy_backward(tl_context* context, const tl_value* dloss, const tl_tensor* logits,
                              const tl_positions* targets, const tl_tensor* lse, const tl_cross_entropy_options* o,
                              tl_results* results);

typedef struct {
  const tl_tensor *weights, *out;
  const char *dtype, *backend;
} tl_take_options;

typedef struct {
  const char* backend;
} tl_routing_options;

typedef struct {
  const tl_positions* positions;
  const tl_tensor* out;
  const char *dtype, *backend;
  bool interleaved, inverse;
} tl_rope_options;

int tl_topk(tl_context* context, const tl_tensor* x, int64_t k, const tl_routing_options* o, tl_results* results);
int tl_route(tl_context* context, const tl_positions* experts, int64_t count, const tl_routing_options* o,
             tl_results* results);
int tl_take(tl_context* context, const tl_tensor* x, const tl_positions* positions, const tl_take_options* o,
            tl_results* results);
int tl_index_copy(tl_context* context, const tl_tensor* out, const tl_positions* positions, const tl_tensor* src);
int tl_rope(tl_context* context, const tl_tensor* x, const tl_tensor* cos, const tl_tensor* sin,
            const tl_rope_options* o, tl_results* results);

typedef tl_apply_options tl_dequantize_options;

int tl_quantize(tl_context* context, const tl_tensor* x, const tl_quantize_options* o, tl_results* results);
int tl_dequantize(tl_context* context, const tl_tensor* q, const tl_tensor* scale, const tl_dequantize_options* o,
                  tl_results* results);

int tl_to_sparse(tl_context* context, const tl_tensor* dense, tl_layout* layout, tl_results* results);
int tl_to_dense(tl_context* context, const tl_tensor* sparse, tl_results* results);

// `from` is broadcast and converted, and may overlap `to`.
int tl_copy(tl_context* context, const tl_tensor* to, const tl_tensor* from);
int tl_fill(tl_context* context, const tl_tensor* t, double value);

// A row-major copy, in another dtype if one is named.
int tl_clone(tl_context* context, const tl_tensor* t, const char* dtype, tl_results* results);

// `name` is "add", "subtract", "multiply" or "divide"; or with no b, "negate" or "abs".
int tl_arithmetic(tl_context* context, const char* name, const tl_value* a, const tl_value* b, tl_results* results);

// `name` is "sum", "mean", "max", "min" or "norm". With no axis, the result is one f64.
int tl_reduce(tl_context* context, const char* name, const tl_tensor* t, const int64_t* axis, tl_results* results);

int tl_index_add(tl_context* context, const tl_tensor* out, const tl_positions* positions, const tl_tensor* src);

// A draw depends only on its seed and its stream. T.randn with a seed of its own takes stream 0.
typedef struct {
  int64_t seed, stream;
  const double* scale;
  int64_t lo, hi;  // of "randint"
} tl_random_options;

// Fills the row-major t. `name` is "randn", "rand" or "randint"; or "arange", which gives each element its number.
int tl_random(tl_context* context, const char* name, const tl_tensor* t, const tl_random_options* o);

// The warning that the latest op on this context left, such as for an integer mask with no mode, or NULL.
const char* tl_warning(const tl_context* context);

#ifdef __cplusplus
}
#endif
