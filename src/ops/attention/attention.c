// attention and attention_backward: from their arguments to a call.
#include <string.h>

#include "ops/attention/parts.h"
#include "ops/vet.h"

static int add_operand(tl_call* call, const char* name, const tl_tensor* t) {
  TL_TRY(tl_vet_dense(call->name, name, t));
  TL_TRY(tl_vet_float(call->name, name, t));
  TL_TRY(tl_vet_device(call, name, t));
  tl_add_input(call, t);
  return 0;
}

static int vet_dtype(const tl_call* call, const char* name, const tl_tensor* t) {
  const tl_tensor* q = call->inputs[TL_INPUT_Q];
  if (t->dtype == q->dtype) return 0;
  return tl_fail("%s: %s is %s and q is %s; convert one with :to", call->name, name, tl_dtype_name(t),
                 tl_dtype_name(q));
}

// `operands` are the call's first inputs.
static int start(tl_request* r, const char* op, const tl_tensor* const* operands, int count,
                 const tl_attention_options* o, tl_call** started) {
  static const char* const NAMES[] = {"q", "k", "v", "dout", "out", "lse"};
  TL_TRY(tl_vet_dense(op, "q", operands[TL_INPUT_Q]));
  tl_call* call = *started = tl_add_call(r, TL_ATTENTION, op, operands[TL_INPUT_Q]->device);
  memset(&call->attention, 0, offsetof(tl_attention_call, steps));
  for (int i = 0; i < count; i++) {
    TL_TRY(add_operand(call, NAMES[i], operands[i]));
    if (i != TL_INPUT_LSE) TL_TRY(vet_dtype(call, NAMES[i], operands[i]));
  }
  call->attention.backward = count > TL_INPUT_DOUT;
  call->attention.deterministic = !o->deterministic || *o->deterministic, call->batch_invariant = o->batch_invariant;
  TL_TRY(tl_bind_sequences(call, o));
  TL_TRY(tl_bind_rules(call, o));
  TL_TRY(tl_bind_scores(call, o));
  return tl_take_wishes(call, o->backend, o->config);
}

static tl_dims dims_of_out(const tl_call* call) {
  return tl_extended(tl_leading(tl_dims_of(call->inputs[TL_INPUT_Q]), 1), call->attention.widths[1]);
}

static tl_dims dims_of_lse(const tl_call* call) {
  const tl_sequences* s = &call->attention.sequences;
  return call->attention.q_offsets.given ? (tl_dims){2, {s->heads, s->queries}}
                                         : (tl_dims){3, {s->count, s->heads, s->queries}};
}

static int vet_shape(const tl_call* call, const char* name, const tl_tensor* t, tl_dims wanted) {
  const tl_dims dims = tl_dims_of(t);
  if (tl_dims_equal(&dims, &wanted)) return 0;
  return tl_fail("%s: %s has the shape %s; it must be %s", call->name, name, tl_dims_text(dims).s,
                 tl_dims_text(wanted).s);
}

static int add_output(tl_request* r, tl_call* call, const tl_tensor* t) {
  if (!t) return -1;
  call->outputs[call->output_count++] = t;
  tl_add_result(r, t);
  return 0;
}

static int make_output(tl_request* r, tl_call* call, tl_dims dims, tl_dtype dtype) {
  return add_output(r, call, tl_add_tensor(r, call->name, &dims, dtype, call->device, NULL));
}

static int vet_destination(const tl_call* call, const tl_tensor* out) {
  TL_TRY(tl_vet_dense(call->name, "out", out));
  TL_TRY(tl_vet_device(call, "out", out));
  TL_TRY(vet_dtype(call, "out", out));
  TL_TRY(vet_shape(call, "out", out, dims_of_out(call)));
  for (int i = 0; i < call->input_count; i++) {
    if (tl_overlaps(out, call->inputs[i]))
      return tl_fail("%s: out overlaps an input; write to another tensor", call->name);
  }
  return tl_vet_writable(call->name, "out", out);
}

static tl_dtype dtype_of_sums(const tl_tensor* q) { return q->dtype == TL_F64 ? TL_F64 : TL_F32; }

static const tl_attention_options NONE;

int tl_request_attention(tl_request* r, const tl_tensor* q, const tl_tensor* k, const tl_tensor* v,
                         const tl_attention_options* o) {
  if (!o) o = &NONE;
  tl_call* call = NULL;
  TL_TRY(start(r, "attention", (const tl_tensor*[]){q, k, v}, 3, o, &call));
  if (o->out) TL_TRY(vet_destination(call, o->out));
  TL_TRY(o->out ? add_output(r, call, o->out) : make_output(r, call, dims_of_out(call), q->dtype));
  TL_TRY(make_output(r, call, dims_of_lse(call), dtype_of_sums(q)));
  return tl_count_attention(call);
}

int tl_request_attention_backward(tl_request* r, const tl_tensor* dout, const tl_tensor* q, const tl_tensor* k,
                                  const tl_tensor* v, const tl_tensor* out, const tl_tensor* lse,
                                  const tl_attention_options* o) {
  static const char* const OP = "attention_backward";
  if (!o) o = &NONE;
  if (o->pages) return tl_fail("%s: pages are for the forward pass only; give k and v whole, with kv_lengths", OP);
  if (o->out) return tl_fail("%s: it makes its results, so it takes no `out` among its options", OP);
  tl_call* call = NULL;
  TL_TRY(start(r, OP, (const tl_tensor*[]){q, k, v, dout, out, lse}, 6, o, &call));
  TL_TRY(vet_shape(call, "dout", dout, dims_of_out(call)));
  TL_TRY(vet_shape(call, "out", out, dims_of_out(call)));
  TL_TRY(vet_shape(call, "lse", lse, dims_of_lse(call)));
  for (int i = TL_INPUT_Q; i <= TL_INPUT_V; i++) TL_TRY(make_output(r, call, tl_dims_of(call->inputs[i]), q->dtype));
  if (o->sinks) TL_TRY(make_output(r, call, tl_dims_of(o->sinks), dtype_of_sums(q)));
  return tl_count_attention(call);
}
