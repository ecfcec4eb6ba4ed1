// sum, mean, max, min and norm, along an axis or over a whole tensor.
#include "ops/request.h"
#include "ops/vet.h"

static int read_axis(const char* op, const tl_tensor* t, long long given, int* axis) {
  if (t->rank == 0) return tl_fail("%s: axis is %lld, but the tensor has no axes", op, given);
  if (given < -t->rank || given >= t->rank) {
    return tl_fail("%s: axis must be a whole number from %d to %d, got %lld", op, given < 0 ? -t->rank : 0,
                   given < 0 ? -1 : t->rank - 1, given);
  }
  *axis = (int)(given < 0 ? given + t->rank : given);
  return 0;
}

int tl_request_reduce(tl_request* r, const char* name, const tl_tensor* t, const int64_t* given_axis) {
  enum { SUM, MAX, MIN, NORM, MEAN };
  static const char* const NAMES[] = {"sum", "max", "min", "norm", "mean", NULL};
  static const tl_reduce_op OPS[] = {TL_REDUCE_SUM, TL_REDUCE_MAX, TL_REDUCE_MIN, TL_REDUCE_SUM, TL_REDUCE_SUM};
  int which = SUM, axis = -1;
  TL_TRY(tl_pick("reduce", "the name", name ? name : "", NAMES, &which));
  const char* op = NAMES[which];
  TL_TRY(tl_vet_dense(op, "t", t));
  if (given_axis) TL_TRY(read_axis(op, t, *given_axis, &axis));
  const int64_t count = axis < 0 ? tl_count_of(t) : t->shape[axis];
  if (OPS[which] != TL_REDUCE_SUM && count == 0) {
    return tl_fail("%s: there is no element to choose from in the shape %s", op, tl_shape_text(t).s);
  }

  tl_dims dims = {0};
  for (int other = 0; axis >= 0 && other < t->rank; other++) {
    if (other != axis) dims = tl_extended(dims, t->shape[other]);
  }
  const tl_dtype of_integers = which == SUM ? TL_I64 : which >= NORM ? TL_F64 : t->dtype;
  const tl_dtype dtype = axis < 0                ? TL_F64
                         : tl_is_fp8(t->dtype)   ? TL_F32
                         : tl_is_float(t->dtype) ? t->dtype
                                                 : of_integers;
  const tl_tensor* out = tl_add_tensor(r, op, &dims, dtype, t->device, NULL);
  if (!out) return -1;

  tl_call* call = tl_add_call(r, TL_REDUCE, op, t->device);
  call->reduce = (tl_reduce_call){{OPS[which], which == NORM, which == NORM, which == MEAN, count}, axis};
  tl_add_input(call, t);
  call->outputs[call->output_count++] = out;
  call->flops = (double)tl_count_of(t), call->bytes = tl_bytes_of(t) + tl_bytes_of(out);
  tl_add_result(r, out);
  return 0;
}
