// A request is what a user's call of an op comes to: the tensors that must be made, the calls to run in turn, and the
// results. Most have one call. Making one validates everything and touches no memory, so a mistake costs nothing.
#pragma once

#include "ops/call.h"

enum { TL_MAX_CALLS = 2 * TL_MAX_RANK + 4, TL_MAX_OWN = 64 };

// A tensor that the request describes itself: a new one, or a view that starts where `base` does.
typedef struct {
  tl_tensor tensor;
  const tl_tensor* base;
} tl_own_tensor;

typedef struct {
  int32_t call_count, own_count, result_count;
  char warning[256];  // empty if there is none
  const tl_tensor* results[TL_MAX_RESULTS];
  tl_own_tensor own[TL_MAX_OWN];
  tl_call calls[TL_MAX_CALLS];
} tl_request;

void tl_request_clear(tl_request* r);

// Once every new tensor has been given its data, this points the views at theirs.
void tl_request_settle(tl_request* r);

// Each of these adds to a request what the function of tilua.h with the like name does.
int tl_request_gemm(tl_request* r, const tl_tensor* a, const tl_tensor* b, const tl_gemm_options* o);
int tl_request_gemm_symmetric(tl_request* r, const tl_tensor* a, const tl_tensor* b, const tl_symmetric_options* given);
int tl_request_gemm_backward(tl_request* r, const tl_tensor* grad, const tl_tensor* a, const tl_tensor* b,
                             const tl_gemm_backward_options* given);
int tl_request_apply(tl_request* r, const tl_tensor* x, const tl_chain* chain, const tl_apply_options* given);
int tl_request_softmax(tl_request* r, const tl_tensor* x, const tl_softmax_options* o);
int tl_request_softmax_backward(tl_request* r, const tl_tensor* dy, const tl_tensor* y,
                                const tl_softmax_backward_options* o);
int tl_request_attention(tl_request* r, const tl_tensor* q, const tl_tensor* k, const tl_tensor* v,
                         const tl_attention_options* o);
int tl_request_attention_backward(tl_request* r, const tl_tensor* dout, const tl_tensor* q, const tl_tensor* k,
                                  const tl_tensor* v, const tl_tensor* out, const tl_tensor* lse,
                                  const tl_attention_options* o);
int tl_request_rmsnorm(tl_request* r, const tl_tensor* x, const tl_norm_options* o);
int tl_request_layernorm(tl_request* r, const tl_tensor* x, const tl_norm_options* o);
int tl_request_rmsnorm_backward(tl_request* r, const tl_tensor* dy, const tl_tensor* x, const tl_norm_options* o);
int tl_request_layernorm_backward(tl_request* r, const tl_tensor* dy, const tl_tensor* x, const tl_norm_options* o);
int tl_request_cross_entropy(tl_request* r, const tl_tensor* logits, const tl_positions* targets,
                             const tl_cross_entropy_options* o);
int tl_request_cross_entropy_backward(tl_request* r, const tl_value* dloss, const tl_tensor* logits,
                                      const tl_positions* targets, const tl_tensor* lse,
                                      const tl_cross_entropy_options* o);
int tl_request_topk(tl_request* r, const tl_tensor* x, int64_t k, const tl_routing_options* o);
int tl_request_route(tl_request* r, const tl_positions* experts, int64_t count, const tl_routing_options* o);
int tl_request_take(tl_request* r, const tl_tensor* x, const tl_positions* positions, const tl_take_options* o);
int tl_request_index_copy(tl_request* r, const tl_tensor* out, const tl_positions* positions, const tl_tensor* src);
int tl_request_rope(tl_request* r, const tl_tensor* x, const tl_tensor* cos, const tl_tensor* sin,
                    const tl_rope_options* o);
int tl_request_quantize(tl_request* r, const tl_tensor* x, const tl_quantize_options* o);
int tl_request_dequantize(tl_request* r, const tl_tensor* q, const tl_tensor* scale, const tl_dequantize_options* o);
int tl_request_to_sparse(tl_request* r, const tl_tensor* dense, tl_layout* layout);
int tl_request_to_dense(tl_request* r, const tl_tensor* sparse);
int tl_request_copy(tl_request* r, const tl_tensor* to, const tl_tensor* from);
int tl_request_fill(tl_request* r, const tl_tensor* t, double value);
int tl_request_clone(tl_request* r, const tl_tensor* t, const char* dtype);
int tl_request_arithmetic(tl_request* r, const char* name, const tl_value* a, const tl_value* b);
int tl_request_reduce(tl_request* r, const char* name, const tl_tensor* t, const int64_t* axis);
int tl_request_index_add(tl_request* r, const tl_tensor* out, const tl_positions* positions, const tl_tensor* src);
int tl_request_random(tl_request* r, const char* name, const tl_tensor* t, const tl_random_options* o);

#ifndef TL_FFI
// Starts a call. Only the part before the union is zeroed.
tl_call* tl_add_call(tl_request* r, tl_family family, const char* name, tl_device device);

// A new row-major tensor, or with a layout a sparse one of that batch and as many values. Until it is given its data it
// has an address that overlaps nothing. NULL if it would be too large.
const tl_tensor* tl_add_tensor(tl_request* r, const char* op, const tl_dims* dims, tl_dtype dtype, tl_device device,
                               tl_layout* layout);

const tl_tensor* tl_add_view(tl_request* r, const tl_tensor* base, tl_tensor view);

static inline void tl_add_result(tl_request* r, const tl_tensor* t) { r->results[r->result_count++] = t; }

// For an op that is made of others: takes back the latest result.
static inline const tl_tensor* tl_take_result(tl_request* r) { return r->results[--r->result_count]; }

static inline int tl_add_input(tl_call* call, const tl_tensor* t) {
  call->inputs[call->input_count] = t;
  return call->input_count++;
}
#endif
