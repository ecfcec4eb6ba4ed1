// Shapes, and where a tensor's elements lie.
#pragma once

#include "core/types.h"

typedef struct {
  int32_t rank;
  int64_t at[TL_MAX_RANK];
} tl_dims;

// Whether the elements lie in row-major order with no gaps.
bool tl_is_contiguous(const tl_tensor* t);

// Whether a and b are the same elements in the same order.
bool tl_same(const tl_tensor* a, const tl_tensor* b);

// Whether a and b may share an element.
bool tl_overlaps(const tl_tensor* a, const tl_tensor* b);

// Whether two positions of t may be one element.
bool tl_overlaps_itself(const tl_tensor* t);

#ifndef TL_FFI
#include "core/text.h"

static inline int64_t tl_least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t tl_most(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t tl_divide_up(int64_t count, int64_t piece) { return (count + piece - 1) / piece; }
static inline int64_t tl_round_up(int64_t count, int64_t piece) { return tl_divide_up(count, piece) * piece; }

// The size of an axis that is counted from the end, from 0. A missing one counts as 1.
static inline int64_t tl_from_end(const tl_dims* dims, int from_end) {
  return from_end < dims->rank ? dims->at[dims->rank - 1 - from_end] : 1;
}

// Likewise a stride, which is 0 wherever the tensor can be broadcast.
static inline int64_t tl_stride_from_end(const tl_tensor* t, int from_end) {
  const int axis = t->rank - 1 - from_end;
  return axis >= 0 && t->shape[axis] != 1 ? t->strides[axis] : 0;
}

// Of a sparse tensor, those of its values. Filled by a loop, the result would be copied once more, and a copy of what
// has just been written piecemeal stalls the processor.
static inline tl_dims tl_dims_of(const tl_tensor* t) {
  _Static_assert(TL_MAX_RANK == 8, "every size is listed");
  const int64_t* at = t->shape;
  return (tl_dims){t->rank, {at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]}};
}

int64_t tl_count_of(const tl_tensor* t);
double tl_bytes_of(const tl_tensor* t);

// It saturates.
int64_t tl_dims_count(const tl_dims* dims);
bool tl_dims_equal(const tl_dims* a, const tl_dims* b);
tl_text tl_dims_text(tl_dims dims);

// Without its last `dropped` axes.
static inline tl_dims tl_leading(tl_dims dims, int dropped) {
  dims.rank = dims.rank > dropped ? dims.rank - dropped : 0;
  return dims;
}

static inline tl_dims tl_extended(tl_dims dims, int64_t size) {
  dims.at[dims.rank++] = size;
  return dims;
}

// The shape that both broadcast to, as in NumPy. False if there is none.
bool tl_broadcast(const tl_dims* a, const tl_dims* b, tl_dims* both);
bool tl_broadcasts_to(const tl_dims* dims, const tl_dims* onto);

// How many of a matrix's elements have a column of at most their row plus `shift`.
double tl_lower_part(int64_t rows, int64_t columns, int64_t shift);

// These are views of the same memory.
tl_tensor tl_contiguous(void* data, tl_dtype dtype, tl_device device, const tl_dims* dims);
tl_tensor tl_broadcast_view(const tl_tensor* t, const tl_dims* dims);
tl_tensor tl_exchanged_view(const tl_tensor* t, int axis, int other);
tl_tensor tl_swapped_view(const tl_tensor* t);  // of the last two axes
#endif
