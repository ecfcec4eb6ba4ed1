// rmsnorm, layernorm and their gradients: from their arguments to a call.
#include <float.h>

#include "ops/operands.h"

static const tl_norm_options NONE;

static int take_eps(tl_call* call, const double* given) {
  const double eps = call->norm.eps = given ? *given : call->norm.centred ? 1e-5 : 1e-6;
  if (eps == 0 || (eps >= FLT_MIN && eps <= FLT_MAX)) return 0;
  return tl_fail("%s: eps must be 0, or positive and within f32's range, got %s", call->name, tl_number_text(eps).s);
}

// The operands of x's shape come first among the inputs. A row is read before it is written, so `out` may be any.
static int bind_operands(tl_call* call, const tl_tensor* dy, const tl_tensor* x, const tl_norm_options* o,
                         int* in_place) {
  tl_norm_call* n = &call->norm;
  const tl_dims dims = tl_dims_of(x), row = {1, {tl_from_end(&dims, 0)}};
  int8_t place = 0;
  TL_TRY(tl_bind_float(call, "dy", dy, &dims, "that of x", &place));
  TL_TRY(tl_bind_float(call, "x", x, &dims, "", &place));
  TL_TRY(tl_bind_float(call, "residual", o->residual, &dims, "that of x", &n->residual));
  *in_place = call->input_count;
  TL_TRY(tl_bind_float(call, "weight", o->weight, &row, "that of a row of x", &n->weight));
  if (o->bias && !n->centred) return tl_fail("%s: it takes no bias; layernorm does", call->name);
  return tl_bind_float(call, "bias", o->bias, &row, "that of a row of x", &n->bias);
}

// With dy, the gradient.
static int request(tl_request* r, const char* op, bool centred, const tl_tensor* dy, const tl_tensor* x,
                   const tl_norm_options* o) {
  TL_TRY(tl_vet_rows(op, "x", x, 1));
  const tl_tensor* first = dy ? dy : x;
  const tl_dims dims = tl_dims_of(x), row = {1, {tl_from_end(&dims, 0)}};
  int in_place = 0;
  tl_call* call = tl_add_call(r, TL_NORM, op, first->device);
  call->norm = (tl_norm_call){.centred = centred, .backward = dy}, call->batch_invariant = o->batch_invariant;
  TL_TRY(take_eps(call, o->eps));
  TL_TRY(bind_operands(call, dy, x, o, &in_place));
  TL_TRY(tl_add_output(r, call, &dims, first->dtype, o->out, o->dtype));
  TL_TRY(tl_refuse_overlap(call, in_place, dy ? "dy, x or the residual" : "x or the residual"));
  if (!dy && o->residual) TL_TRY(tl_add_new_output(r, call, &dims, o->residual->dtype));
  if (dy && o->weight) TL_TRY(tl_add_new_output(r, call, &row, TL_F32));
  if (dy && o->bias) TL_TRY(tl_add_new_output(r, call, &row, TL_F32));
  if (dy && o->bias) call->bytes -= tl_bytes_of(o->bias);  // it only asks for dbias
  const int terms = (o->weight != NULL) * (dy ? 3 : 1) + (o->bias != NULL) + (o->residual != NULL);
  call->flops = (double)tl_count_of(x) * (dy ? 8 + 4 * centred + terms : 3 + 2 * centred + terms);
  return tl_take_wishes(call, o->backend, o->config);
}

int tl_request_rmsnorm(tl_request* r, const tl_tensor* x, const tl_norm_options* o) {
  return request(r, "rmsnorm", false, NULL, x, o ? o : &NONE);
}

int tl_request_layernorm(tl_request* r, const tl_tensor* x, const tl_norm_options* o) {
  return request(r, "layernorm", true, NULL, x, o ? o : &NONE);
}

int tl_request_rmsnorm_backward(tl_request* r, const tl_tensor* dy, const tl_tensor* x, const tl_norm_options* o) {
  TL_TRY(tl_vet_rows("rmsnorm_backward", "dy", dy, 1));
  return request(r, "rmsnorm_backward", false, dy, x, o ? o : &NONE);
}

int tl_request_layernorm_backward(tl_request* r, const tl_tensor* dy, const tl_tensor* x, const tl_norm_options* o) {
  TL_TRY(tl_vet_rows("layernorm_backward", "dy", dy, 1));
  return request(r, "layernorm_backward", true, dy, x, o ? o : &NONE);
}
