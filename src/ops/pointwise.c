// Copies, fills and elementwise arithmetic.
#include <math.h>

#include "ops/request.h"
#include "ops/vet.h"

// At most one operand is a number. b may be NULL.
static void add_pointwise(tl_request* r, const char* name, tl_pointwise_op op, const tl_tensor* out, const tl_value* a,
                          const tl_value* b) {
  tl_call* call = tl_add_call(r, TL_POINTWISE, name, out->device);
  call->pointwise = (tl_pointwise_call){op, !a->tensor ? a->number : b && !b->tensor ? b->number : 0, !a->tensor};
  call->outputs[call->output_count++] = out;
  call->flops = b ? (double)tl_count_of(out) : 0, call->bytes = tl_bytes_of(out);
  if (a->tensor) tl_add_input(call, a->tensor), call->bytes += tl_bytes_of(a->tensor);
  if (b && b->tensor) tl_add_input(call, b->tensor);
  if (b && b->tensor && !(a->tensor && tl_same(a->tensor, b->tensor))) call->bytes += tl_bytes_of(b->tensor);
}

int tl_request_fill(tl_request* r, const tl_tensor* t, double value) {
  TL_TRY(tl_vet_dense("fill", "t", t));
  TL_TRY(tl_vet_writable("fill", "t", t));
  add_pointwise(r, "fill", TL_POINTWISE_COPY, t, &(tl_value){.number = value}, NULL);
  tl_add_result(r, t);
  return 0;
}

int tl_request_clone(tl_request* r, const tl_tensor* t, const char* dtype_name) {
  TL_TRY(tl_vet_dense("clone", "t", t));
  int dtype = (int)t->dtype;
  TL_TRY(tl_pick_dtype("clone", "dtype", dtype_name, false, &dtype));
  const tl_dims dims = tl_dims_of(t);
  const tl_tensor* clone = tl_add_tensor(r, "clone", &dims, dtype, t->device, NULL);
  if (!clone) return -1;
  add_pointwise(r, "copy", TL_POINTWISE_COPY, clone, &(tl_value){.tensor = t}, NULL);
  tl_add_result(r, clone);
  return 0;
}

int tl_request_copy(tl_request* r, const tl_tensor* to, const tl_tensor* from) {
  TL_TRY(tl_vet_dense("copy", "the destination", to));
  TL_TRY(tl_vet_dense("copy", "src", from));
  TL_TRY(tl_vet_writable("copy", "the destination", to));
  const tl_dims dims = tl_dims_of(to), own = tl_dims_of(from);
  if (own.rank > dims.rank || !tl_broadcasts_to(&own, &dims)) {
    return tl_fail("copy: src is %s, which does not broadcast to %s", tl_dims_text(own).s, tl_dims_text(dims).s);
  }
  if (to->device != from->device) return tl_fail("copy: the tensors are on two devices; use tl_read or tl_write");
  if (!tl_same(to, from) && tl_overlaps(to, from)) {
    TL_TRY(tl_request_clone(r, from, NULL));
    from = tl_take_result(r);
  }
  if (!tl_same(to, from)) add_pointwise(r, "copy", TL_POINTWISE_COPY, to, &(tl_value){.tensor = from}, NULL);
  tl_add_result(r, to);
  return 0;
}

static int match(const char* op, const tl_tensor* a, const tl_tensor* b, tl_dims* dims) {
  const tl_dims left = tl_dims_of(a), right = tl_dims_of(b);
  if (a->device != b->device) {
    return tl_fail("%s: a is on the %s and b on the %s; move one with t:to(device)", op, a->device ? "gpu" : "cpu",
                   b->device ? "gpu" : "cpu");
  }
  if (a->dtype != b->dtype) {
    return tl_fail("%s: a is %s and b is %s; convert one with t:to(dtype)", op, tl_dtype_name(a), tl_dtype_name(b));
  }
  if (tl_broadcast(&left, &right, dims)) return 0;
  return tl_fail("%s: the shapes %s and %s do not broadcast", op, tl_dims_text(left).s, tl_dims_text(right).s);
}

int tl_request_arithmetic(tl_request* r, const char* name, const tl_value* a, const tl_value* b) {
  // In the order of tl_pointwise_op, from TL_POINTWISE_ADD on.
  static const char* const NAMES[] = {"add", "subtract", "multiply", "divide", "negate", "abs", NULL};
  static const char* const SHOWN[] = {"a + b", "a - b", "a * b", "a / b", "negate", "abs"};
  int place = 0;
  TL_TRY(tl_pick("arithmetic", "the name", name ? name : "", NAMES, &place));
  const tl_pointwise_op op = TL_POINTWISE_ADD + place;
  const char* shown = SHOWN[place];
  if (!a || !b != (op >= TL_POINTWISE_NEGATE)) return tl_fail("%s: got the wrong number of operands", shown);
  const tl_tensor* t = a->tensor || !b ? a->tensor : b->tensor;
  if (!t) return tl_fail("%s: needs a tensor", shown);
  TL_TRY(tl_vet_dense(shown, t == a->tensor ? "a" : "b", t));
  tl_dims dims = tl_dims_of(t);
  const tl_value* other = t == a->tensor ? b : a;
  if (other && other->tensor) TL_TRY(tl_vet_dense(shown, "b", other->tensor));
  if (other && other->tensor) TL_TRY(match(shown, t, other->tensor, &dims));
  if (!tl_is_float(t->dtype) &&
      (op == TL_POINTWISE_DIVIDE || (other && !other->tensor && fmod(other->number, 1) != 0))) {
    return tl_fail("%s: the result need not be whole, and the tensor is %s; convert it with t:to(\"f32\")", shown,
                   tl_dtype_name(t));
  }
  const tl_tensor* out = tl_add_tensor(r, shown, &dims, t->dtype, t->device, NULL);
  if (!out) return -1;
  add_pointwise(r, NAMES[place], op, out, a, b);
  tl_add_result(r, out);
  return 0;
}
