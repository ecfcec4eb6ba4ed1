#include "ops/vet.h"

#include <math.h>

#include "ops/layout/layout.h"

static const double MOST_ELEMENTS = 0x1p48, MOST_SPAN = 0x1p56;

int tl_vet_size(const char* op, const tl_dims* dims) {
  double count = 1;
  for (int axis = 0; axis < dims->rank; axis++) count *= (double)tl_most(dims->at[axis], 1);
  if (count <= MOST_ELEMENTS) return 0;
  return tl_fail("%s: the shape %s is too large; the limit is 2^48 elements", op, tl_dims_text(*dims).s);
}

static int vet_geometry(const char* op, const char* name, const tl_tensor* t) {
  double count = 1;
  for (int axis = 0; axis < t->rank; axis++) {
    if (t->shape[axis] < 0 || t->strides[axis] < 0 ||
        (double)tl_most(t->shape[axis], 1) * (double)t->strides[axis] > MOST_SPAN) {
      return tl_fail("%s: axis %d of %s has the size %lld and the stride %lld; neither may be negative or huge", op,
                     axis, name, (long long)t->shape[axis], (long long)t->strides[axis]);
    }
    count *= (double)t->shape[axis];
  }
  const uintptr_t low_bits = (t->dtype == TL_EXPECTED ? 8 : tl_dtype_size(t->dtype)) - 1;
  if (count > 0 && (!t->data || (uintptr_t)t->data & low_bits)) {
    return tl_fail("%s: %s is at %p; it needs memory that is aligned to its dtype", op, name, t->data);
  }
  if (count > 0 && count <= MOST_ELEMENTS) return 0;
  const tl_dims dims = tl_dims_of(t);
  return tl_vet_size(op, &dims);
}

static int vet_sparse(const char* op, const char* name, const tl_tensor* t) {
  const tl_layout* l = t->layout;
  if (t->rank != 4 || t->shape[1] != l->nnz || t->shape[2] != l->block || t->shape[3] != l->block) {
    return tl_fail("%s: %s has the shape %s; a layout that keeps %d blocks of %d needs (batch, %d, %d, %d)", op, name,
                   tl_dims_text(tl_dims_of(t)).s, l->nnz, l->block, l->nnz, l->block, l->block);
  }
  return tl_seen_layout(t) ? 0 : -1;
}

int tl_vet_operand(const char* op, const char* name, const tl_tensor* t) {
  if (!t) return tl_fail("%s: %s must be a tensor, got NULL", op, name);
  if ((unsigned)t->rank > TL_MAX_RANK || (unsigned)t->dtype > TL_EXPECTED || (unsigned)t->device > TL_GPU) {
    return tl_fail("%s: %s has the rank %d, the dtype %d and the device %d, not all of which exist", op, name, t->rank,
                   (int)t->dtype, (int)t->device);
  }
  TL_TRY(vet_geometry(op, name, t));
  if (t->transposed && !t->layout) {
    return tl_fail("%s: %s is dense, so `transposed` must be false; swap its last two sizes and strides", op, name);
  }
  return t->layout ? vet_sparse(op, name, t) : 0;
}

int tl_vet_dense(const char* op, const char* name, const tl_tensor* t) {
  TL_TRY(tl_vet_operand(op, name, t));
  return t->layout ? tl_fail("%s: %s must be a tensor, got a sparse tensor", op, name) : 0;
}

int tl_vet_float(const char* op, const char* name, const tl_tensor* t) {
  TL_TRY(tl_vet_operand(op, name, t));
  if (tl_is_fp8(t->dtype)) {
    return tl_fail("%s: %s is %s; it must have 16 bits or more, as T.dequantize gives", op, name, tl_dtype_name(t));
  }
  return tl_is_float(t->dtype) ? 0 : tl_fail("%s: %s is %s; it must have a float dtype", op, name, tl_dtype_name(t));
}

int tl_vet_writable(const char* op, const char* name, const tl_tensor* t) {
  return tl_overlaps_itself(t) ? tl_fail("%s: the elements of %s overlap each other", op, name) : 0;
}

int tl_vet_device(const tl_call* call, const char* name, const tl_tensor* t) {
  if (t->device == call->device) return 0;
  return tl_fail("%s: %s is on the %s and the first operand on the %s; use :to(\"%s\")", call->name, name,
                 tl_device_name(t->device), tl_device_name(call->device), call->device == TL_GPU ? "gpu" : "cpu");
}

int tl_vet_scale(const char* op, double scale) {
  if (scale == 0 || (fabs(scale) >= 0x1p-126 && fabs(scale) <= 0x1p127)) return 0;
  return tl_fail("%s: scale must be a number within f32's range, got %s", op, tl_number_text(scale).s);
}

int tl_vet_chain(const char* op, const tl_chain* chain) {
  if (!chain) return tl_fail("%s: expected a chain, got NULL", op);
  if ((unsigned)chain->length <= TL_MAX_CHAIN) return 0;
  return tl_fail("%s: the chain has a length of %d; it must start zeroed", op, chain->length);
}

int tl_take_wishes(tl_call* call, const char* backend, const char* config) {
  int place = TL_ANY_BACKEND;
  TL_TRY(tl_pick(call->name, "backend", backend, tl_backend_names, &place));
  call->backend = place, call->config = config;
  return 0;
}

tl_text tl_shape_text(const tl_tensor* t) { return tl_dims_text(tl_seen_dims(t)); }
