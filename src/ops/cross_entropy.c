// cross_entropy and cross_entropy_backward: from their arguments to a call.
#include <math.h>

#include "ops/operands.h"
#include "ops/positions.h"

enum { USUAL_IGNORE = -100, MOST_IGNORE = INT32_MAX - 1 };  // larger targets saturate on their way to i32

static const tl_cross_entropy_options NONE;

static tl_dims rows_of(const tl_call* call) { return tl_leading(tl_dims_of(call->inputs[0]), 1); }

static int start(tl_request* r, const char* op, const tl_tensor* logits, const tl_cross_entropy_options* o,
                 tl_call** started) {
  TL_TRY(tl_vet_rows(op, "logits", logits, 1));
  if (logits->shape[logits->rank - 1] > INT32_MAX) {
    return tl_fail("%s: logits has the shape %s; a row can have 2^31 - 1 elements", op, tl_shape_text(logits).s);
  }
  const long long ignore = o->ignore ? *o->ignore : USUAL_IGNORE;
  if (ignore < -MOST_IGNORE || ignore > MOST_IGNORE) {
    return tl_fail("%s: ignore must be a whole number from %d to %d, got %lld", op, -MOST_IGNORE, MOST_IGNORE, ignore);
  }
  tl_call* call = *started = tl_add_call(r, TL_CROSS_ENTROPY, op, logits->device);
  call->cross_entropy = (tl_cross_entropy_call){.ignore = (int32_t)ignore, .dloss = -1};
  call->batch_invariant = o->batch_invariant;
  tl_add_input(call, logits);
  return tl_take_wishes(call, o->backend, o->config);
}

// Counts the rows that are known to be ignored.
static int vet_targets(const tl_call* call, const tl_positions* targets, int64_t* ignored) {
  const long long columns = call->inputs[0]->shape[call->inputs[0]->rank - 1];
  const int ignore = call->cross_entropy.ignore;
  *ignored = 0;
  if (targets->unseen || (ignore < 0 && targets->least >= 0 && targets->greatest < columns)) return 0;
  for (long long place = 0; place < targets->count; place++) {
    const long long target = targets->at[place];
    *ignored += target == ignore;
    if (target == ignore || (target >= 0 && target < columns)) continue;
    return tl_fail("%s: position %lld of targets is %lld; it must be at least 0 and below %lld, or be ignore, %d",
                   call->name, place, target, columns, ignore);
  }
  return 0;
}

// A list has a target for each row, whatever axes number them.
static int bind_targets(tl_call* call, const tl_positions* targets, int64_t* ignored) {
  if (!targets) return tl_fail("%s: expected targets, got NULL", call->name);
  TL_TRY(tl_bind_positions(call, "targets", targets, &call->cross_entropy.targets));
  const tl_dims rows = rows_of(call), own = tl_positions_dims(targets);
  if (targets->tensor ? !tl_dims_equal(&own, &rows) : targets->count != tl_dims_count(&rows)) {
    return tl_fail("%s: targets has the shape %s; it must be %s, with an element for each row of logits", call->name,
                   tl_dims_text(own).s, tl_dims_text(rows).s);
  }
  call->bytes += (double)targets->count * sizeof(int32_t);
  return vet_targets(call, targets, ignored);
}

int tl_request_cross_entropy(tl_request* r, const tl_tensor* logits, const tl_positions* targets,
                             const tl_cross_entropy_options* o) {
  tl_call* call = NULL;
  int64_t ignored = 0;
  TL_TRY(start(r, "cross_entropy", logits, o ? o : &NONE, &call));
  if (o && (o->out || o->dtype))
    return tl_fail("cross_entropy: it takes no out or dtype; its results are new, and f32");
  TL_TRY(bind_targets(call, targets, &ignored));
  const tl_dims rows = rows_of(call);
  call->flops = 4 * (double)tl_count_of(logits), call->bytes += tl_bytes_of(logits);
  TL_TRY(tl_add_new_output(r, call, &rows, TL_F32));
  return tl_add_new_output(r, call, &rows, TL_F32);
}

static int bind_dloss(tl_call* call, const tl_value* dloss) {
  if (!dloss) return tl_fail("%s: dloss must be a tensor or a number, got NULL", call->name);
  if (!dloss->tensor) {
    call->cross_entropy.scale = dloss->number;
    if (dloss->number == 0 || isnormal((float)dloss->number)) return 0;
    return tl_fail("%s: dloss must be a number within f32's range, got %s", call->name,
                   tl_number_text(dloss->number).s);
  }
  TL_TRY(tl_vet_dense(call->name, "dloss", dloss->tensor));
  const tl_dims rows = rows_of(call), own = tl_dims_of(dloss->tensor);
  const bool spreads = own.rank <= rows.rank && tl_broadcasts_to(&own, &rows);
  return tl_bind_float(call, "dloss", dloss->tensor, spreads ? &own : &rows, "with an element for each row of logits",
                       &call->cross_entropy.dloss);
}

int tl_request_cross_entropy_backward(tl_request* r, const tl_value* dloss, const tl_tensor* logits,
                                      const tl_positions* targets, const tl_tensor* lse,
                                      const tl_cross_entropy_options* o) {
  if (!o) o = &NONE;
  tl_call* call = NULL;
  int64_t ignored = 0;
  int8_t place = 0;
  TL_TRY(start(r, "cross_entropy_backward", logits, o, &call));
  call->cross_entropy.backward = true;
  const tl_dims dims = tl_dims_of(logits), rows = rows_of(call);
  TL_TRY(tl_vet_dense(call->name, "lse", lse));
  TL_TRY(tl_bind_float(call, "lse", lse, &rows, "with an element for each row of logits", &place));
  TL_TRY(bind_dloss(call, dloss));
  TL_TRY(bind_targets(call, targets, &ignored));
  const double heeded = (double)(tl_dims_count(&rows) - ignored) * (double)tl_from_end(&dims, 0);
  call->flops = 3 * heeded, call->bytes += heeded * tl_dtype_size(logits->dtype);
  TL_TRY(tl_add_output(r, call, &dims, logits->dtype, o->out, o->dtype));
  return tl_refuse_overlap(call, 1, "logits");
}
