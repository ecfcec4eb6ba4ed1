// Binding a chain to a call: operands are held to the running value's shape, destinations are found or made, and the
// steps come to name tensors by their places in the call.
#include <string.h>

#include "ops/chain.h"
#include "ops/gemm/parts.h"
#include "ops/layout/layout.h"
#include "ops/scales.h"
#include "ops/vet.h"

typedef struct {
  tl_request* request;
  tl_call* call;
  const char* op;
  tl_dims dims;  // of the running value
} binder;

static tl_bound_step* add_step(const binder* b, tl_step step) {
  tl_bound_step* bound = &b->call->gemm.steps[b->call->gemm.step_count++];
  *bound = (tl_bound_step){step, .input = -1, .weight = -1, .output = -1};
  return bound;
}

static tl_dims with_width(tl_dims dims, int64_t width) { return tl_extended(tl_leading(dims, 1), width); }

static int vet_place(const binder* b, const char* name, const tl_tensor* t) {
  const tl_call* call = b->call;
  if (t->device != call->device) {
    return tl_fail("%s: %s is on the %s, and the other tensors are on the %s", b->op, name, tl_device_name(t->device),
                   tl_device_name(call->device));
  }
  if (t->layout &&
      (call->gemm.shape != TL_SHAPE_SAMPLED || t->transposed || !tl_layout_equal(t->layout, call->layout))) {
    return tl_fail("%s: %s is sparse, so the result must be sparse too, and both stored in one layout", b->op, name);
  }
  return 0;
}

// A chain only points at its tensors, so one may have been freed since its step was added.
static int add_input(const binder* b, const char* name, const tl_tensor* t, int8_t* place) {
  TL_TRY(tl_vet_float(b->op, name, t));
  TL_TRY(vet_place(b, name, t));
  for (int i = 1; i < b->call->output_count; i++) {
    if (!tl_overlaps(t, b->call->outputs[i])) continue;
    return tl_fail("%s: the chain reads a tensor that it has kept a value in; use two tensors", b->op);
  }
  *place = (int8_t)tl_add_input(b->call, t);
  return 0;
}

static int bind_operand(const binder* b, const char* name, const tl_tensor* t, const tl_dims* onto,
                        tl_bound_step* bound) {
  TL_TRY(add_input(b, name, t, &bound->input));
  const tl_dims own = tl_seen_dims(t);
  bound->blocked = t->layout != NULL;
  if (tl_broadcasts_to(&own, onto)) return 0;
  return tl_fail("%s: %s has the shape %s, which does not broadcast to %s", b->op, name, tl_dims_text(own).s,
                 tl_dims_text(*onto).s);
}

// A bias with one row for each of several axes' batches, seen with those axes.
static tl_tensor unfolded_bias(const tl_tensor* v, const tl_dims* dims) {
  tl_tensor view = tl_contiguous(v->data, v->dtype, v->device, dims);
  const int last = dims->rank - 1;
  view.strides[last] = v->strides[1], view.strides[last - 1] = v->strides[0];
  for (int axis = last - 2; axis >= 0; axis--) view.strides[axis] = view.strides[axis + 1] * view.shape[axis + 1];
  return view;
}

static int bind_bias(const binder* b, const tl_tensor* v, tl_bound_step* bound) {
  const tl_dims* batch = &b->call->gemm.batch;
  const int64_t width = tl_from_end(&b->dims, 0);
  const tl_dims dims = tl_extended(*batch, width);
  bound->per_batch = true;
  if (batch->rank > 1 && v->rank == 2 && v->shape[0] == tl_dims_count(batch) && v->shape[1] == width) {
    v = tl_add_view(b->request, v, unfolded_bias(v, &dims));
  }
  const tl_dims own = tl_dims_of(v);
  if (v->rank > 0 && tl_from_end(&own, 0) == width && tl_broadcasts_to(&own, &dims)) {
    return add_input(b, "the bias", v, &bound->input);
  }
  const tl_text or_else = tl_format(", or %s for one row a batch or group", tl_dims_text(dims).s);
  return tl_fail("%s: the bias has the shape %s; it must be (%lld)%s", b->op, tl_dims_text(own).s, (long long)width,
                 batch->rank > 0 ? or_else.s : "");
}

static int vet_destination(const binder* b, const char* name, const tl_tensor* t) {
  TL_TRY(tl_vet_operand(b->op, name, t));
  TL_TRY(vet_place(b, name, t));
  if (!t->layout && b->call->gemm.shape == TL_SHAPE_SAMPLED) {
    return tl_fail("%s: %s must be a sparse tensor, since the result is one", b->op, name);
  }
  const tl_dims own = tl_seen_dims(t);
  if (!tl_dims_equal(&own, &b->dims)) {
    return tl_fail("%s: %s has the shape %s; it must be %s", b->op, name, tl_dims_text(own).s, tl_dims_text(b->dims).s);
  }
  TL_TRY(tl_vet_float(b->op, name, t));
  return tl_vet_writable(b->op, name, t);
}

// The rows of a bias for each group do not line up with the result's.
static bool is_group_bias(const tl_gemm_call* g, int input) {
  for (int i = 0; i < g->step_count; i++) {
    if (g->steps[i].input == input) return g->shape == TL_SHAPE_M_GROUPS && g->steps[i].per_batch;
  }
  return false;
}

static bool is_scale(const tl_gemm_call* g, int input) {
  return tl_is_fp8(g->dtype) && (input == g->scales[0].input || input == g->scales[1].input);
}

// A destination may be the very matrix that an earlier step has read. Any other overlap would depend on timing.
static int refuse_overlaps(const binder* b, const char* name, const tl_tensor* t) {
  const tl_call* call = b->call;
  for (int i = 0; i < call->input_count; i++) {
    if (!tl_overlaps(t, call->inputs[i])) continue;
    const char* other = is_scale(&call->gemm, i)        ? "a scale"
                        : i < call->gemm.factors        ? (i == 0 ? "a" : "b")
                        : !tl_same(t, call->inputs[i])  ? "an operand of the chain, without being it"
                        : is_group_bias(&call->gemm, i) ? "the bias"
                                                        : NULL;
    if (other) return tl_fail("%s: %s overlaps %s; write to another tensor", b->op, name, other);
  }
  for (int i = 1; i < call->output_count; i++) {
    if (tl_overlaps(t, call->outputs[i])) return tl_fail("%s: %s overlaps another destination", b->op, name);
  }
  return 0;
}

// Appends a store to output `place`: the step's destination, or a new tensor of its dtype, or failing that of `usual`.
static int bind_store(const binder* b, const char* name, tl_step step, tl_dtype usual, int place) {
  tl_call* call = b->call;
  const bool sampled = call->gemm.shape == TL_SHAPE_SAMPLED;
  const tl_tensor* t = step.destination;
  if (t) {
    TL_TRY(vet_destination(b, name, t));
    TL_TRY(refuse_overlaps(b, name, t));
  } else {
    const tl_dtype dtype = step.dtype < 0 ? usual : (tl_dtype)step.dtype;
    t = tl_add_tensor(b->request, b->op, &b->dims, dtype, call->device, sampled ? call->layout : NULL);
    if (!t) return -1;
  }
  tl_bound_step* bound = add_step(b, step);
  bound->output = (int8_t)place, bound->blocked = sampled;
  call->outputs[place] = t;
  call->output_count += place > 0;
  return 0;
}

static int note_gate(const binder* b, const char* name) {
  const tl_shape shape = b->call->gemm.shape;
  b->call->gemm.gated = true;
  if (shape != TL_SHAPE_TRIANGLE && shape != TL_SHAPE_SAMPLED) return 0;
  return tl_fail("%s: %s changes the width, which a %s result cannot do", b->op, name,
                 shape == TL_SHAPE_TRIANGLE ? "symmetric" : "sparse");
}

static int halve(binder* b, const char* name) {
  const int64_t width = tl_from_end(&b->dims, 0);
  TL_TRY(note_gate(b, name));
  if (width % 2) {
    return tl_fail("%s: %s pairs columns, so the width must be even; it is %lld", b->op, name, (long long)width);
  }
  b->dims = with_width(b->dims, width / 2);
  return 0;
}

// The running value becomes the gradient, which for a gate is twice as wide.
static int bind_dact(binder* b, const tl_step* step, tl_bound_step* bound) {
  const tl_tensor* pre = step->operand;
  const bool gate = tl_is_gate(step->which);
  const tl_dims dims = gate ? with_width(b->dims, 2 * tl_from_end(&b->dims, 0)) : b->dims, own = tl_dims_of(pre);
  if (gate) TL_TRY(note_gate(b, "dact of a gate"));
  if (!pre->layout && !tl_dims_equal(&own, &dims)) {
    return tl_fail("%s: dact's pre has the shape %s; it must be %s", b->op, tl_dims_text(own).s, tl_dims_text(dims).s);
  }
  TL_TRY(bind_operand(b, "dact's pre", pre, &dims, bound));
  const tl_step store = {.kind = TL_STEP_STORE, .dtype = step->dtype, .destination = step->destination};
  TL_TRY(bind_store(b, "dact's destination", store, pre->dtype, b->call->output_count));
  b->dims = dims;
  return 0;
}

static int bind_arguments(const binder* b, const tl_step* map) {
  for (int i = 0; i < map->argument_count; i++) {
    const tl_value* v = &map->arguments[i];
    tl_bound_step* bound = add_step(b, tl_argument_step(v));
    if (bound->step.position) TL_TRY(tl_bind_axis(b->op, b->dims.rank, &bound->step));
    if (v->tensor) TL_TRY(bind_operand(b, tl_format("map's v%d", i + 1).s, v->tensor, &b->dims, bound));
  }
  return 0;
}

// Like a bias, the result has no axis of rows.
static int bind_reduction(const binder* b, tl_step step) {
  tl_call* call = b->call;
  const tl_gemm_call* g = &call->gemm;
  const int rank = b->dims.rank, axis = step.axis < 0 ? step.axis : step.axis - rank;
  if (g->shape == TL_SHAPE_TRIANGLE || g->shape == TL_SHAPE_SAMPLED) {
    return tl_fail("%s: the chain of a %s result cannot take %s; reduce the result with T.apply", b->op,
                   g->shape == TL_SHAPE_TRIANGLE ? "symmetric" : "sparse", step.name);
  }
  if (axis >= 0 || axis < -tl_least(rank, 2)) {
    return tl_fail("%s: %s is along axis %d of %s; it must be one of the last two", b->op, step.name, step.axis,
                   tl_dims_text(b->dims).s);
  }
  const tl_dims batch = g->shape == TL_SHAPE_M_GROUPS ? g->batch : tl_leading(b->dims, 2);
  const tl_dims dims = axis == -1 ? tl_leading(b->dims, 1) : tl_extended(batch, tl_from_end(&b->dims, 0));
  step.which += axis == -2 ? TL_DOWN : 0;
  tl_bound_step* bound = add_step(b, step);
  bound->output = (int8_t)call->output_count++, bound->per_batch = true;
  call->outputs[bound->output] = tl_add_tensor(b->request, b->op, &dims, TL_F32, call->device, NULL);
  return call->outputs[bound->output] ? 0 : -1;
}

// What was kept moves up, and the steps after the last of it do nothing.
static int drop_result(const binder* b, const tl_gemm_options* o) {
  tl_call* call = b->call;
  tl_gemm_call* g = &call->gemm;
  if (o->out || o->dtype) return tl_fail("%s: the chain drops its result, so there is no use for out or dtype", b->op);
  while (g->steps[g->step_count - 1].output < 0) g->step_count--;
  for (int i = 0; i < g->step_count; i++) g->steps[i].output = (int8_t)(g->steps[i].output - (g->steps[i].output > 0));
  for (int i = 1; i < call->output_count; i++) call->outputs[i - 1] = call->outputs[i];
  return call->output_count--, 0;
}

// The scales come last among the results, and the store that follows takes q.
static int quantize_result(const binder* b, const tl_gemm_options* o, const tl_step* step) {
  tl_call* call = b->call;
  const tl_dims dims = tl_scale_dims(b->dims, TL_PER_RUN);
  if (o->out || o->dtype)
    return tl_fail("%s: the chain quantizes its result, so there is no use for out or dtype", b->op);
  if (call->gemm.shape == TL_SHAPE_SAMPLED) return tl_fail("%s: a sparse result cannot be quantized", b->op);
  add_step(b, *step)->output = (int8_t)call->output_count;
  if (!(call->outputs[call->output_count++] = tl_add_tensor(b->request, b->op, &dims, TL_F32, call->device, NULL)))
    return -1;
  return bind_store(b, "q", (tl_step){.kind = TL_STEP_STORE, .dtype = step->dtype}, TL_E4M3, 0);
}

static int bind_step(binder* b, const tl_step* step) {
  if (step->kind == TL_STEP_REDUCE) return bind_reduction(b, *step);
  if (step->kind == TL_STEP_STORE)
    return bind_store(b, "keep's tensor", *step, tl_usual_result(b->call->gemm.dtype), b->call->output_count);
  tl_bound_step* bound = add_step(b, *step);
  if (step->kind == TL_STEP_DACT) return bind_dact(b, step, bound);
  if (step->kind == TL_STEP_MAP) return bind_arguments(b, step);
  if (tl_is_gate(step->kind)) return halve(b, step->name);
  if (strcmp(step->name, "bias") == 0) return bind_bias(b, step->operand, bound);
  const char* name = step->kind == TL_STEP_MUL ? "mul's v" : "add's v";
  if (step->operand) TL_TRY(bind_operand(b, name, step->operand, &b->dims, bound));
  if (step->position) TL_TRY(tl_bind_axis(b->op, b->dims.rank, &bound->step));
  return step->weight ? add_input(b, "add's w", step->weight, &bound->weight) : 0;
}

static int read_last_store(const char* op, const tl_gemm_options* o, tl_step* store) {
  *store = (tl_step){.kind = TL_STEP_STORE, .dtype = -1, .destination = o->out};
  TL_TRY(tl_pick_dtype(op, "dtype", o->dtype, true, &store->dtype));
  if (o->out) TL_TRY(tl_vet_operand(op, "out", o->out));
  if (!o->out || !o->dtype || store->dtype == (int)o->out->dtype) return 0;
  return tl_fail("%s: dtype is %s, but out is %s", op, o->dtype, tl_dtype_name(o->out));
}

static int store_result(const binder* b, const tl_gemm_options* o, tl_step store) {
  if (o->accumulate) {
    TL_TRY(vet_destination(b, "out", o->out));
    TL_TRY(refuse_overlaps(b, "out", o->out));
    TL_TRY(bind_operand(b, "out", o->out, &b->dims, add_step(b, (tl_step){.kind = TL_STEP_ADD, .a = 1})));
  }
  return bind_store(b, "out", store, tl_usual_result(b->call->gemm.dtype), 0);
}

int tl_bind_chain(tl_request* r, tl_call* call, tl_dims dims, const tl_gemm_options* o) {
  binder b = {r, call, call->name, dims};
  const int length = o->epilogue ? o->epilogue->length : 0;
  const tl_step* last = length > 0 ? &o->epilogue->steps[length - 1] : NULL;
  const bool drops = last && last->kind == TL_STEP_DROP, quantizes = last && last->kind == TL_STEP_QUANTIZE;
  tl_step store;
  TL_TRY(read_last_store(b.op, o, &store));
  call->output_count = 1;  // the first is filled in last
  for (int i = 0; i < length - (drops || quantizes); i++) TL_TRY(bind_step(&b, &o->epilogue->steps[i]));
  TL_TRY(drops ? drop_result(&b, o) : quantizes ? quantize_result(&b, o, last) : store_result(&b, o, store));
  for (int i = 0; i < call->output_count; i++) tl_add_result(r, call->outputs[i]);
  return 0;
}
