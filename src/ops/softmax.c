// softmax and softmax_backward, dense or sparse: from their arguments to a call.
#include <math.h>
#include <stdio.h>

#include "ops/layout/layout.h"
#include "ops/request.h"
#include "ops/vet.h"

enum { X, Y, OUT };  // in `transposed`

static tl_text described(const tl_tensor* t) {
  if (!t->layout) return tl_format("dense %s", tl_shape_text(t).s);
  return tl_format("sparse %s with %d blocks of %d", tl_shape_text(t).s, t->layout->nnz, t->layout->block);
}

static int vet_dtype(const char* op, const char* name, tl_dtype dtype) {
  return tl_is_wide_float(dtype) ? 0
                                 : tl_fail("%s: %s is %s; it can be bf16, f16 or f32", op, name, tl_dtypes[dtype].name);
}

static int vet_rows(const char* op, const char* name, const tl_tensor* t) {
  TL_TRY(tl_vet_operand(op, name, t));
  TL_TRY(vet_dtype(op, name, t->dtype));
  return t->rank > 0 ? 0 : tl_fail("%s: %s has no axes, and needs one to normalise over", op, name);
}

// Holds another operand to the shape, layout and device of the first.
static int vet_alike(const tl_call* call, const char* name, const tl_tensor* t) {
  TL_TRY(vet_rows(call->name, name, t));
  const tl_dims dims = tl_seen_dims(t);
  if (!tl_layout_equal(tl_seen_layout(t), call->layout) || !tl_dims_equal(&dims, &call->softmax.dims)) {
    return tl_fail("%s: %s is %s and the first operand is %s; they must have one shape and layout", call->name, name,
                   described(t).s, described(call->inputs[0]).s);
  }
  return tl_vet_device(call, name, t);
}

static int start(tl_request* r, const char* op, const char* name, const tl_tensor* x, const double* given_scale,
                 tl_call** started) {
  TL_TRY(vet_rows(op, name, x));
  const double scale = given_scale ? *given_scale : 1;
  TL_TRY(tl_vet_scale(op, scale));
  tl_call* call = *started = tl_add_call(r, TL_SOFTMAX, op, x->device);
  call->softmax = (tl_softmax_call){.dims = tl_seen_dims(x), .scale = scale, .transposed[X] = x->transposed};
  call->layout = tl_seen_layout(x);
  tl_add_input(call, x);
  return 0;
}

static int find_result(tl_request* r, tl_call* call, const tl_tensor* out, const char* dtype_name) {
  int dtype = (int)call->inputs[0]->dtype;
  TL_TRY(tl_pick_dtype(call->name, "dtype", dtype_name, false, &dtype));
  TL_TRY(out ? vet_alike(call, "out", out) : vet_dtype(call->name, "dtype", dtype));
  if (out && dtype_name && dtype != (int)out->dtype) {
    return tl_fail("%s: dtype is %s, but out is %s", call->name, dtype_name, tl_dtype_name(out));
  }
  call->outputs[0] = out ? out : tl_add_tensor(r, call->name, &call->softmax.dims, dtype, call->device, call->layout);
  call->output_count = 1;
  return call->outputs[0] ? 0 : -1;
}

// A row is read before it is written, so `out` may be x, dy or y itself. Any other overlap is refused.
static int refuse_overlap(const tl_call* call) {
  const tl_softmax_call* s = &call->softmax;
  const tl_tensor* out = call->outputs[0];
  TL_TRY(tl_vet_writable(call->name, "out", out));
  for (int i = 0; i < call->input_count; i++) {
    const bool in_place = i <= s->backward && tl_same(call->inputs[i], out) && s->transposed[i] == s->transposed[OUT];
    if (in_place || !tl_overlaps(call->inputs[i], out)) continue;
    return tl_fail("%s: out overlaps an input; it must be %s itself, or lie apart", call->name,
                   s->backward ? "dy or y" : "x");
  }
  return 0;
}

static void* count_lower_part(const void* subject, const int64_t* shift) {
  const tl_layout* l = subject;
  tl_table* count = tl_table_create(1, sizeof(double));
  for (int row = 0; count && row < l->heads * l->block_rows; row++) {
    for (int i = l->row_starts[row]; i < l->row_starts[row + 1]; i++) {
      const int64_t below = (int64_t)(row % l->block_rows - l->columns[i]) * l->block + *shift;
      *(double*)count->data += tl_lower_part(l->block, l->block, below);
    }
  }
  return count;
}

// The result must cross the bus, and of the inputs what `causal` does not drop.
static int count_traffic(tl_call* call) {
  const tl_softmax_call* s = &call->softmax;
  const tl_layout* l = call->layout;
  const int64_t rows = tl_from_end(&s->dims, 1), columns = tl_from_end(&s->dims, 0);
  double share = s->causal ? tl_lower_part(rows, columns, s->causal_shift) / (double)tl_most(rows * columns, 1) : 1;
  if (s->causal && l) {
    const tl_table* count = tl_layout_derive(l, &(tl_recipe){count_lower_part, tl_table_drop, {s->causal_shift}});
    if (!count) return -1;
    share = *(const double*)count->data / fmax((double)l->nnz * l->block * l->block, 1);
  }
  call->bytes = tl_bytes_of(call->outputs[0]);
  for (int i = 0; i < call->input_count; i++) {
    const int64_t elements = tl_least(tl_count_of(call->inputs[i]), tl_count_of(call->outputs[0]));
    call->bytes += round(share * (double)elements) * tl_dtype_size(call->inputs[i]->dtype);
  }
  return 0;
}

static int finish(tl_request* r, tl_call* call, const tl_softmax_backward_options* o) {
  TL_TRY(find_result(r, call, o->out, o->dtype));
  const tl_tensor* out = call->outputs[0];
  call->softmax.transposed[OUT] = out->transposed;
  TL_TRY(refuse_overlap(call));
  TL_TRY(tl_take_wishes(call, o->backend, o->config));
  call->flops = (call->softmax.backward ? 4 : 4 + call->input_count) * (double)tl_count_of(out);
  tl_add_result(r, out);
  return count_traffic(call);
}

typedef struct {
  const char *name, *mode_name;
  const tl_tensor* tensor;
  const char* mode;
  bool keeps, per_batch;
} term;

// A key mask of (batch, columns), seen with its batch as the first of `rank` axes.
static tl_tensor spread(const tl_tensor* mask, int rank) {
  tl_tensor view = *mask;
  view.rank = rank, view.shape[rank - 1] = mask->shape[1], view.strides[rank - 1] = mask->strides[1];
  for (int axis = 1; axis < rank - 1; axis++) view.shape[axis] = 1, view.strides[axis] = 0;
  return view;
}

static int vet_term(tl_request* r, const tl_call* call, term* t) {
  const tl_dims* onto = &call->softmax.dims;
  const tl_tensor* given = t->tensor;
  int mode = 0;
  TL_TRY(tl_pick("softmax", t->mode_name, t->mode, tl_mask_mode_names, &mode));
  t->keeps = mode == 1;
  if (!given) return 0;
  TL_TRY(tl_vet_dense("softmax", t->name, given));
  if (tl_is_fp8(given->dtype)) TL_TRY(tl_vet_float("softmax", t->name, given));
  TL_TRY(tl_vet_device(call, t->name, given));
  if (t->per_batch && given->rank > 2) {
    return tl_fail("softmax: key_mask has the shape %s; it must be (batch, columns)", tl_shape_text(given).s);
  }
  if (t->per_batch && given->rank == 2 && onto->rank > 2) t->tensor = tl_add_view(r, given, spread(given, onto->rank));
  const tl_dims dims = tl_dims_of(t->tensor);
  if (dims.rank > onto->rank || !tl_broadcasts_to(&dims, onto)) {
    return tl_fail("softmax: %s has the shape %s, which does not broadcast to x's %s%s", t->name,
                   tl_shape_text(given).s, tl_dims_text(*onto).s, t->per_batch ? " as (batch, columns)" : "");
  }
  if (t->mode_name && !t->mode && !tl_is_float(given->dtype)) {
    snprintf(r->warning, sizeof r->warning,
             "softmax: %s is %s and has no mode, so it is added to the scores. Pass %s = \"keep\" to drop the elements "
             "where it is 0, or \"add\" to add it without this warning",
             t->name, tl_dtype_name(given), t->mode_name);
  }
  return 0;
}

// Those that keep come last, so that nothing is added to an element once it has been dropped.
static int add_terms(tl_request* r, tl_call* call, const tl_softmax_options* o) {
  term terms[TL_SOFTMAX_TERMS] = {{.name = "bias", .tensor = o->bias},
                                  {"key_mask", "key_mask_mode", o->key_mask, o->key_mask_mode, .per_batch = true},
                                  {"mask", "mask_mode", o->mask, .mode = o->mask_mode}};
  for (int i = 0; i < TL_SOFTMAX_TERMS; i++) TL_TRY(vet_term(r, call, &terms[i]));
  for (int keeps = 0; keeps <= 1; keeps++) {
    for (const term* t = terms; t < terms + TL_SOFTMAX_TERMS; t++) {
      if (t->tensor && t->keeps == keeps) call->softmax.keeps[tl_add_input(call, t->tensor) - 1] = keeps;
    }
  }
  return 0;
}

int tl_request_softmax(tl_request* r, const tl_tensor* x, const tl_softmax_options* o) {
  static const tl_softmax_options NONE;
  if (!o) o = &NONE;
  tl_call* call = NULL;
  int corner = -1;
  TL_TRY(start(r, "softmax", "x", x, o->scale, &call));
  call->batch_invariant = o->batch_invariant;
  TL_TRY(add_terms(r, call, o));
  TL_TRY(tl_pick("softmax", "causal", o->causal, tl_corner_names, &corner));
  tl_softmax_call* s = &call->softmax;
  s->causal = corner >= 0, s->causal_shift = corner == 1 ? tl_from_end(&s->dims, 0) - tl_from_end(&s->dims, 1) : 0;
  s->zero_if_empty = call->layout || o->key_mask || o->mask || s->causal_shift < 0;
  return finish(r, call, &(tl_softmax_backward_options){o->scale, o->out, o->dtype, o->backend, o->config});
}

int tl_request_softmax_backward(tl_request* r, const tl_tensor* dy, const tl_tensor* y,
                                const tl_softmax_backward_options* o) {
  static const tl_softmax_backward_options NONE;
  if (!o) o = &NONE;
  tl_call* call = NULL;
  TL_TRY(start(r, "softmax_backward", "dy", dy, o->scale, &call));
  TL_TRY(vet_alike(call, "y", y));
  if (y->dtype != dy->dtype) {
    return tl_fail("softmax_backward: dy is %s and y is %s; convert one with :to", tl_dtype_name(dy), tl_dtype_name(y));
  }
  call->softmax.backward = true, call->softmax.transposed[Y] = y->transposed;
  tl_add_input(call, y);
  return finish(r, call, o);
}
