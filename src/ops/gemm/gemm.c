// gemm, gemm_symmetric and apply: from their arguments to a call.
#include <string.h>

#include "ops/gemm/parts.h"
#include "ops/layout/layout.h"
#include "ops/positions.h"
#include "ops/scales.h"
#include "ops/vet.h"

static const int64_t MOST_SIZE = 1 << 30;  // kernels count rows, columns and batches in 32 bits

static tl_call* start(tl_request* r, const char* op, const tl_tensor* first) {
  tl_call* call = tl_add_call(r, TL_GEMM, op, first->device);
  memset(&call->gemm, 0, offsetof(tl_gemm_call, steps));
  call->gemm.dtype = first->dtype;
  tl_add_input(call, first);
  return call;
}

static int vet_dtypes(const char* op, const tl_tensor* a, const tl_tensor* b, const tl_gemm_options* o) {
  TL_TRY(tl_vet_operand(op, "a", a));
  TL_TRY(tl_vet_operand(op, "b", b));
  if (tl_is_fp8(a->dtype) && tl_is_fp8(b->dtype)) {
    if (!o->k_offsets && !o->layout && !a->layout && !b->layout) return 0;
    return tl_fail("%s: a product of FP8 takes no %s; T.dequantize its operands", op,
                   o->k_offsets ? "k_offsets" : "layout");
  }
  if (!tl_is_fp8(a->dtype)) TL_TRY(tl_vet_float(op, "a", a));
  if (!tl_is_fp8(b->dtype)) TL_TRY(tl_vet_float(op, "b", b));
  if (a->dtype != b->dtype) {
    return tl_fail("%s: a is %s and b is %s; they must have one dtype", op, tl_dtype_name(a), tl_dtype_name(b));
  }
  if (!o->a_scale && !o->b_scale) return 0;
  return tl_fail("%s: a_scale and b_scale are for FP8, and the operands are %s; use :mul in a chain", op,
                 tl_dtype_name(a));
}

static int start_product(tl_request* r, const char* op, const tl_tensor* a, const tl_tensor* b,
                         const tl_gemm_options* o, tl_call** started) {
  TL_TRY(vet_dtypes(op, a, b, o));
  if (a->device != b->device) {
    return tl_fail("%s: a is on the %s and b on the %s", op, tl_device_name(a->device), tl_device_name(b->device));
  }
  int precision = -1;
  TL_TRY(tl_pick(op, "precision", o->precision, tl_precision_names, &precision));
  tl_call* call = *started = start(r, op, a);
  tl_add_input(call, b);
  call->gemm.factors = 2, call->gemm.tf32 = precision == 0 && a->dtype == TL_F32;
  call->gemm.b_dtype = b->dtype, call->gemm.fast = precision == 1;
  if (!tl_is_fp8(a->dtype)) return 0;
  TL_TRY(tl_bind_scales(call, "a_scale", o->a_scale, a, -1, &call->gemm.scales[0]));
  return tl_bind_scales(call, "b_scale", o->b_scale, b, -2, &call->gemm.scales[1]);
}

static int finish(tl_request* r, tl_call* call, tl_dims dims, const tl_gemm_options* o) {
  const tl_gemm_call* g = &call->gemm;
  if (tl_most(tl_most(g->m, g->n), tl_most(g->k, tl_dims_count(&g->batch))) > MOST_SIZE) {
    return tl_fail("%s: a product has at most 2^30 rows, columns, terms and batches; this one is %s", call->name,
                   tl_dims_text(dims).s);
  }
  call->batch_invariant = o->batch_invariant;
  TL_TRY(tl_bind_chain(r, call, dims, o));
  TL_TRY(tl_take_wishes(call, o->backend, o->config));
  return tl_count_traffic(call);
}

static int request_product(tl_request* r, const tl_tensor* a, const tl_tensor* b, const tl_gemm_options* o) {
  tl_call* call = NULL;
  tl_dims dims;
  TL_TRY(start_product(r, "gemm", a, b, o, &call));
  const bool sparse = o->layout || a->layout || b->layout;
  TL_TRY((sparse ? tl_size_sparse_product : tl_size_dense_product)(call, a, b, o, &dims));
  call->gemm.order = o->batch_order;
  if (o->batch_order)
    TL_TRY(tl_accept_positions(call, TL_AS_ORDER, "batch_order", o->batch_order, tl_dims_count(&call->gemm.batch)));
  return finish(r, call, dims, o);
}

static const tl_tensor* values_of(tl_request* r, const tl_tensor* t) {
  tl_tensor values = *t;
  values.layout = NULL, values.transposed = false;
  return t->layout ? tl_add_view(r, t, values) : t;
}

// No step can follow dact, so its gradient is added to `out` by a pass of its own.
static int accumulate_gradient(tl_request* r, const tl_tensor* a, const tl_tensor* b, const tl_gemm_options* o) {
  tl_gemm_options apart = *o;
  apart.accumulate = false;
  TL_TRY(request_product(r, a, b, &apart));  // only to vet `out`
  tl_request_clear(r);
  apart.out = NULL, apart.dtype = a->dtype == TL_F64 ? "f64" : "f32";
  TL_TRY(request_product(r, a, b, &apart));

  tl_chain sum = {0};
  const tl_tensor *gradient = values_of(r, r->results[0]), *out = values_of(r, o->out);
  const tl_tensor* last_result = tl_take_result(r);  // leaves room for the pass's own
  const tl_apply_options adding = {.out = out, .backend = r->calls->backend == TL_REFERENCE ? o->backend : NULL};
  TL_TRY(tl_chain_add(&sum, &(tl_value){.tensor = out}, NULL));
  TL_TRY(tl_request_apply(r, gradient, &sum, &adding));
  r->calls[r->call_count - 1].gemm.steps[1].step.name = NULL;  // as for any step that an op has added
  r->results[0] = o->out, r->results[r->result_count - 1] = last_result;
  return 0;
}

int tl_request_gemm(tl_request* r, const tl_tensor* a, const tl_tensor* b, const tl_gemm_options* o) {
  static const tl_gemm_options NONE;
  if (!o) o = &NONE;
  if (o->accumulate && !o->out) return tl_fail("gemm: accumulate needs `out`, the tensor to add to");
  const tl_chain* chain = o->epilogue;
  if (chain) TL_TRY(tl_vet_chain("gemm", chain));
  const bool ends_in_dact = chain && chain->length > 0 && chain->steps[chain->length - 1].kind == TL_STEP_DACT;
  return o->accumulate && ends_in_dact ? accumulate_gradient(r, a, b, o) : request_product(r, a, b, o);
}

int tl_request_gemm_symmetric(tl_request* r, const tl_tensor* a, const tl_tensor* b,
                              const tl_symmetric_options* given) {
  static const char* const OP = "gemm_symmetric";
  static const tl_symmetric_options NONE;
  if (!given) given = &NONE;
  const tl_gemm_options o = {given->epilogue,  given->out,     given->dtype,
                             given->precision, given->backend, .config = given->config};
  TL_TRY(tl_vet_dense(OP, "a", a));
  TL_TRY(tl_vet_float(OP, "a", a));
  if (o.epilogue) TL_TRY(tl_vet_chain(OP, o.epilogue));
  if (a->rank < 2) return tl_fail("%s: a is %s; it needs at least two axes", OP, tl_shape_text(a).s);
  if (!b) b = tl_add_view(r, a, tl_swapped_view(a));
  TL_TRY(tl_vet_dense(OP, "b", b));
  tl_call* call = NULL;
  tl_dims dims;
  TL_TRY(start_product(r, OP, a, b, &o, &call));
  TL_TRY(tl_size_dense_product(call, a, b, &o, &dims));
  tl_gemm_call* g = &call->gemm;
  if (g->m != g->n) {
    return tl_fail("%s: the product is %lld x %lld; it must be square", OP, (long long)g->m, (long long)g->n);
  }
  g->shape = TL_SHAPE_TRIANGLE;
  call->flops = (double)tl_dims_count(&g->batch) * (double)g->m * (double)(g->m + 1) * (double)g->k;
  return finish(r, call, dims, &o);
}

int tl_request_apply(tl_request* r, const tl_tensor* x, const tl_chain* chain, const tl_apply_options* given) {
  static const tl_apply_options NONE;
  if (!given) given = &NONE;
  TL_TRY(tl_vet_dense("apply", "x", x));
  TL_TRY(tl_vet_float("apply", "x", x));
  TL_TRY(tl_vet_chain("apply", chain));
  tl_call* call = start(r, "apply", x);
  tl_gemm_call* g = &call->gemm;
  const tl_dims dims = tl_dims_of(x);
  g->batch = tl_leading(dims, 2), g->m = tl_from_end(&dims, 1), g->n = tl_from_end(&dims, 0);
  g->steps[g->step_count++] = (tl_bound_step){{.kind = TL_STEP_ADD, .a = 1}, .input = 0, .weight = -1, .output = -1};
  call->flops = (double)tl_count_of(x) * chain->length;
  return finish(r, call, dims, &(tl_gemm_options){chain, given->out, given->dtype, .backend = given->backend});
}
