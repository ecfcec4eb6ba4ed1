// The ops of tilua.h: each makes a request, and has it served.
#include "engine/context.h"

static const tl_tensor* origin_of(const tl_request* r, const tl_tensor* t) {
  for (int i = r->own_count - 1; i >= 0; i--) {
    if (t == &r->own[i].tensor && r->own[i].base) t = r->own[i].base;
  }
  return t;
}

static bool is_returned(const tl_request* r, const tl_own_tensor* made) {
  for (int i = 0; i < r->result_count; i++) {
    if (origin_of(r, r->results[i]) == &made->tensor) return true;
  }
  return false;
}

static int allocate_new(tl_context* context, tl_request* r, bool can_return) {
  for (tl_own_tensor* own = r->own; own < r->own + r->own_count; own++) own->tensor.data = NULL;
  for (tl_own_tensor* own = r->own; own < r->own + r->own_count; own++) {
    if (own->base) continue;
    if (!can_return && is_returned(r, own)) return tl_fail("it makes a new tensor, so `results` cannot be NULL");
    TL_TRY(tl_allocate_bytes(context, own->tensor.device, (int64_t)tl_bytes_of(&own->tensor), &own->tensor.data));
  }
  tl_request_settle(r);
  return 0;
}

// Of several calls, none may run if a later one will be refused or lack workspace.
static int foresee_all(tl_context* context, const tl_request* r) {
  int64_t needed = 0;
  for (const tl_call* call = r->calls; call < r->calls + r->call_count; call++) {
    tl_choice choice;
    TL_TRY(tl_choose_as_asked(context, call, &choice));
    const tl_plan* plan = tl_foresee(context, call, NULL, &choice);
    if (!plan) return -1;
    needed = tl_most(needed, plan->workspace_bytes);
  }
  return tl_blame(r->calls, tl_vet_workspace(context, r->calls, needed));
}

// Requests let the checker's dtype through, since the checker makes them too. No kernel reads it.
static int vet_dtypes(const tl_call* call) {
  for (int i = 0; i < tl_operand_count(call); i++) {
    const tl_tensor* t = tl_operand_at(call, i);
    if (t->dtype == TL_EXPECTED) return tl_fail("%s: no op takes a tensor of TL_EXPECTED", call->name);
  }
  return 0;
}

static int run_calls(tl_context* context, tl_request* r, bool can_return) {
  if (r->call_count == 0) return 0;
  TL_TRY(tl_blame(r->calls, allocate_new(context, r, can_return)));
  for (int i = 0; i < r->call_count; i++) TL_TRY(vet_dtypes(&r->calls[i]));
  if (r->call_count > 1) TL_TRY(foresee_all(context, r));
  for (int i = 0; i < r->call_count; i++) TL_TRY(tl_dispatch(context, &r->calls[i]));
  return 0;
}

static int serve(tl_context* context, tl_request* r, tl_results* results) {
  bool switched = false;
  TL_TRY(tl_enter(context, &switched));
  const int status = run_calls(context, r, results != NULL);
  for (const tl_own_tensor* own = r->own; own < r->own + r->own_count; own++) {
    if (!own->base && (status || !is_returned(r, own))) tl_free_bytes(context, own->tensor.device, own->tensor.data);
  }
  tl_gpu_leave(switched);
  for (int i = 0; results && !status && i < r->result_count; i++) results->at[results->count++] = *r->results[i];
  return status;
}

#define SERVE(results, request_op, ...)               \
  if (results) ((tl_results*)(results))->count = 0;   \
  TL_TRY(tl_expect_context(context));                 \
  tl_request_clear(&context->request);                \
  TL_TRY(request_op(&context->request, __VA_ARGS__)); \
  return serve(context, &context->request, results)

int tl_gemm(tl_context* context, const tl_tensor* a, const tl_tensor* b, const tl_gemm_options* o,
            tl_results* results) {
  SERVE(results, tl_request_gemm, a, b, o);
}

int tl_gemm_symmetric(tl_context* context, const tl_tensor* a, const tl_tensor* b, const tl_symmetric_options* o,
                      tl_results* results) {
  SERVE(results, tl_request_gemm_symmetric, a, b, o);
}

int tl_gemm_backward(tl_context* context, const tl_tensor* grad, const tl_tensor* a, const tl_tensor* b,
                     const tl_gemm_backward_options* o, tl_results* results) {
  SERVE(results, tl_request_gemm_backward, grad, a, b, o);
}

int tl_apply(tl_context* context, const tl_tensor* x, const tl_chain* chain, const tl_apply_options* o,
             tl_results* results) {
  SERVE(results, tl_request_apply, x, chain, o);
}

int tl_softmax(tl_context* context, const tl_tensor* x, const tl_softmax_options* o, tl_results* results) {
  SERVE(results, tl_request_softmax, x, o);
}

int tl_softmax_backward(tl_context* context, const tl_tensor* dy, const tl_tensor* y,
                        const tl_softmax_backward_options* o, tl_results* results) {
  SERVE(results, tl_request_softmax_backward, dy, y, o);
}

int tl_attention(tl_context* context, const tl_tensor* q, const tl_tensor* k, const tl_tensor* v,
                 const tl_attention_options* o, tl_results* results) {
  SERVE(results, tl_request_attention, q, k, v, o);
}

int tl_attention_backward(tl_context* context, const tl_tensor* dout, const tl_tensor* q, const tl_tensor* k,
                          const tl_tensor* v, const tl_tensor* out, const tl_tensor* lse, const tl_attention_options* o,
                          tl_results* results) {
  SERVE(results, tl_request_attention_backward, dout, q, k, v, out, lse, o);
}

int tl_rmsnorm(tl_context* context, const tl_tensor* x, const tl_norm_options* o, tl_results* results) {
  SERVE(results, tl_request_rmsnorm, x, o);
}

int tl_layernorm(tl_context* context, const tl_tensor* x, const tl_norm_options* o, tl_results* results) {
  SERVE(results, tl_request_layernorm, x, o);
}

int tl_rmsnorm_backward(tl_context* context, const tl_tensor* dy, const tl_tensor* x, const tl_norm_options* o,
                        tl_results* results) {
  SERVE(results, tl_request_rmsnorm_backward, dy, x, o);
}

int tl_layernorm_backward(tl_context* context, const tl_tensor* dy, const tl_tensor* x, const tl_norm_options* o,
                          tl_results* results) {
  SERVE(results, tl_request_layernorm_backward, dy, x, o);
}

int tl_cross_entropy(tl_context* context, const tl_tensor* logits, const tl_positions* targets,
                     const tl_cross_entropy_options* o, tl_results* results) {
  SERVE(results, tl_request_cross_entropy, logits, targets, o);
}

int tl_cross_entropy_backward(tl_context* context, const tl_value* dloss, const tl_tensor* logits,
                              const tl_positions* targets, const tl_tensor* lse, const tl_cross_entropy_options* o,
                              tl_results* results) {
  SERVE(results, tl_request_cross_entropy_backward, dloss, logits, targets, lse, o);
}

int tl_topk(tl_context* context, const tl_tensor* x, int64_t k, const tl_routing_options* o, tl_results* results) {
  SERVE(results, tl_request_topk, x, k, o);
}

int tl_route(tl_context* context, const tl_positions* experts, int64_t count, const tl_routing_options* o,
             tl_results* results) {
  SERVE(results, tl_request_route, experts, count, o);
}

int tl_take(tl_context* context, const tl_tensor* x, const tl_positions* positions, const tl_take_options* o,
            tl_results* results) {
  SERVE(results, tl_request_take, x, positions, o);
}

int tl_index_copy(tl_context* context, const tl_tensor* out, const tl_positions* positions, const tl_tensor* src) {
  SERVE(NULL, tl_request_index_copy, out, positions, src);
}

int tl_quantize(tl_context* context, const tl_tensor* x, const tl_quantize_options* o, tl_results* results) {
  SERVE(results, tl_request_quantize, x, o);
}

int tl_dequantize(tl_context* context, const tl_tensor* q, const tl_tensor* scale, const tl_dequantize_options* o,
                  tl_results* results) {
  SERVE(results, tl_request_dequantize, q, scale, o);
}

int tl_rope(tl_context* context, const tl_tensor* x, const tl_tensor* cos, const tl_tensor* sin,
            const tl_rope_options* o, tl_results* results) {
  SERVE(results, tl_request_rope, x, cos, sin, o);
}

int tl_to_sparse(tl_context* context, const tl_tensor* dense, tl_layout* layout, tl_results* results) {
  SERVE(results, tl_request_to_sparse, dense, layout);
}

int tl_to_dense(tl_context* context, const tl_tensor* sparse, tl_results* results) {
  SERVE(results, tl_request_to_dense, sparse);
}

int tl_copy(tl_context* context, const tl_tensor* to, const tl_tensor* from) { SERVE(NULL, tl_request_copy, to, from); }

int tl_fill(tl_context* context, const tl_tensor* t, double value) { SERVE(NULL, tl_request_fill, t, value); }

int tl_clone(tl_context* context, const tl_tensor* t, const char* dtype, tl_results* results) {
  SERVE(results, tl_request_clone, t, dtype);
}

int tl_arithmetic(tl_context* context, const char* name, const tl_value* a, const tl_value* b, tl_results* results) {
  SERVE(results, tl_request_arithmetic, name, a, b);
}

int tl_reduce(tl_context* context, const char* name, const tl_tensor* t, const int64_t* axis, tl_results* results) {
  SERVE(results, tl_request_reduce, name, t, axis);
}

int tl_index_add(tl_context* context, const tl_tensor* out, const tl_positions* positions, const tl_tensor* src) {
  SERVE(NULL, tl_request_index_add, out, positions, src);
}

int tl_random(tl_context* context, const char* name, const tl_tensor* t, const tl_random_options* o) {
  SERVE(NULL, tl_request_random, name, t, o);
}
