#include "core/geometry.h"

#include <string.h>

static int64_t product(const int64_t* sizes, int rank) {
  int64_t count = 1;
  for (int axis = 0; axis < rank; axis++) {
    if (__builtin_mul_overflow(count, sizes[axis], &count)) count = INT64_MAX;
  }
  return count;
}

int64_t tl_count_of(const tl_tensor* t) { return product(t->shape, t->rank); }

int64_t tl_dims_count(const tl_dims* dims) { return product(dims->at, dims->rank); }

double tl_bytes_of(const tl_tensor* t) { return (double)tl_count_of(t) * tl_dtype_size(t->dtype); }

bool tl_dims_equal(const tl_dims* a, const tl_dims* b) {
  return a->rank == b->rank && memcmp(a->at, b->at, (size_t)a->rank * sizeof *a->at) == 0;
}

tl_text tl_dims_text(tl_dims dims) {
  tl_text text = {"("};
  for (int axis = 0; axis < dims.rank; axis++) {
    tl_append_text(text.s, sizeof text.s, "%s%lld", axis ? ", " : "", (long long)dims.at[axis]);
  }
  tl_append_text(text.s, sizeof text.s, ")");
  return text;
}

bool tl_broadcast(const tl_dims* a, const tl_dims* b, tl_dims* both) {
  tl_dims dims = {.rank = a->rank > b->rank ? a->rank : b->rank};
  for (int from_end = 0; from_end < dims.rank; from_end++) {
    const int64_t x = tl_from_end(a, from_end), y = tl_from_end(b, from_end);
    if (x != y && x != 1 && y != 1) return false;
    dims.at[dims.rank - 1 - from_end] = x == 1 ? y : x;
  }
  *both = dims;
  return true;
}

bool tl_broadcasts_to(const tl_dims* dims, const tl_dims* onto) {
  for (int from_end = 0; from_end < dims->rank; from_end++) {
    const int64_t size = tl_from_end(dims, from_end);
    if (size != 1 && size != tl_from_end(onto, from_end)) return false;
  }
  return true;
}

static double triangle(int64_t side) { return side > 0 ? (double)side * (double)(side + 1) / 2 : 0; }

double tl_lower_part(int64_t rows, int64_t columns, int64_t shift) {
  shift = tl_most(tl_least(shift, columns), -rows);
  return triangle(rows + shift) - triangle(shift) - triangle(rows + shift - columns) + triangle(shift - columns);
}

tl_tensor tl_contiguous(void* data, tl_dtype dtype, tl_device device, const tl_dims* dims) {
  tl_tensor t = {.data = data, .dtype = dtype, .device = device, .rank = dims->rank};
  uint64_t stride = 1;
  for (int axis = dims->rank - 1; axis >= 0; axis--) {
    t.shape[axis] = dims->at[axis], t.strides[axis] = (int64_t)stride;
    stride *= (uint64_t)tl_most(dims->at[axis], 1);
  }
  return t;
}

tl_tensor tl_broadcast_view(const tl_tensor* t, const tl_dims* dims) {
  tl_tensor view = tl_contiguous(t->data, t->dtype, t->device, dims);
  for (int axis = 0; axis < dims->rank; axis++) view.strides[axis] = tl_stride_from_end(t, dims->rank - 1 - axis);
  return view;
}

tl_tensor tl_exchanged_view(const tl_tensor* t, int axis, int other) {
  tl_tensor view = *t;
  view.shape[axis] = t->shape[other], view.shape[other] = t->shape[axis];
  view.strides[axis] = t->strides[other], view.strides[other] = t->strides[axis];
  return view;
}

tl_tensor tl_swapped_view(const tl_tensor* t) { return tl_exchanged_view(t, t->rank - 2, t->rank - 1); }

bool tl_is_contiguous(const tl_tensor* t) {
  int64_t stride = 1;
  for (int axis = t->rank - 1; axis >= 0; stride *= t->shape[axis--]) {
    if (t->shape[axis] != 1 && t->strides[axis] != stride) return tl_count_of(t) == 0;
  }
  return true;
}

bool tl_same(const tl_tensor* a, const tl_tensor* b) {
  if (a->data != b->data || a->dtype != b->dtype || a->device != b->device || a->rank != b->rank) return false;
  for (int axis = 0; axis < a->rank; axis++) {
    if (a->shape[axis] != b->shape[axis] || (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis])) return false;
  }
  return true;
}

// The bytes that t spans along the axes whose strides are not multiples of `period`, or along all for a period of 0.
static int64_t span(const tl_tensor* t, int64_t period) {
  const int64_t size = tl_dtype_size(t->dtype);
  int64_t bytes = size;
  for (int axis = 0; axis < t->rank; axis++) {
    if (!period || t->strides[axis] * size % period != 0) bytes += (t->shape[axis] - 1) * t->strides[axis] * size;
  }
  return bytes;
}

static int64_t bytes_between(const tl_tensor* a, const tl_tensor* b) {
  return (int64_t)((uintptr_t)b->data - (uintptr_t)a->data);
}

// Whether a and b keep to different columns when memory is cut into rows of one of a's strides.
static bool side_by_side(const tl_tensor* a, const tl_tensor* b) {
  for (int axis = 0; axis < a->rank; axis++) {
    const int64_t period = a->strides[axis] * tl_dtype_size(a->dtype);
    const int64_t gap = period > 0 ? (bytes_between(a, b) % period + period) % period : 0;
    if (gap > 0 && span(a, period) <= gap && gap + span(b, period) <= period) return true;
  }
  return false;
}

bool tl_overlaps(const tl_tensor* a, const tl_tensor* b) {
  if (a->device != b->device || tl_count_of(a) == 0 || tl_count_of(b) == 0) return false;
  if (bytes_between(a, b) >= span(a, 0) || bytes_between(b, a) >= span(b, 0)) return false;
  return !side_by_side(a, b) && !side_by_side(b, a);
}

// They are not if each stride clears all the smaller ones.
bool tl_overlaps_itself(const tl_tensor* t) {
  for (int axis = 0; axis < t->rank; axis++) {
    int64_t below = 0;
    for (int other = 0; other < t->rank; other++) {
      if (other != axis && t->strides[other] <= t->strides[axis]) below += (t->shape[other] - 1) * t->strides[other];
    }
    if (t->shape[axis] > 1 && t->strides[axis] <= below) return tl_count_of(t) > 0;
  }
  return false;
}
