// Operands that an op walks row by row, and how kernels share those rows out.
#pragma once

#include "core/types.h"

enum { TL_ROW_AXES = TL_MAX_RANK - 1, TL_ROW_THREADS = 512, TL_ROW_VECTOR_BYTES = 16 };

typedef struct {
  int32_t rank;                // at least 1
  int64_t shape[TL_ROW_AXES];  // the axes that number the rows
  int64_t count, columns;
} tl_rows;

// Strides count elements. What all rows share has no `strides`, and what has one element a row no `column_stride`.
typedef struct {
  void* data;  // NULL for an operand that is not there
  tl_dtype dtype;
  int64_t strides[TL_ROW_AXES], column_stride;
} tl_row_operand;

// A row is cut into `parts` slices, one a thread block. They meet in a cluster; or in `partials`, and then each round
// of the reduction takes a launch, and one more launch writes the results.
typedef struct {
  int32_t lane_shift;  // log2 of the threads on a slice
  int32_t parts, slice_vectors;
  int32_t alignment;  // vectors are cut where the guiding operand's address is a multiple of this many elements
  int32_t capacity;   // the vectors that a thread holds at once
  int32_t planes;     // the slots of 16 bytes that each of those takes
  int32_t round;      // that this launch leaves in `partials`
  void* partials;     // (rounds, rows, parts) of what the kernel reduces, or NULL
} tl_row_cut;

// Where a row starts, in elements.
TL_SHARED int64_t tl_row_start(const tl_rows* rows, const tl_row_operand* operand, int64_t row) {
  int64_t start = 0;
#ifdef __CUDACC__
#pragma unroll 1
#endif
  for (int axis = rows->rank - 1; axis > 0; axis--) {
    const int64_t rest = (int64_t)((uint64_t)row / (uint64_t)rows->shape[axis]);
    start += (row - rest * rows->shape[axis]) * operand->strides[axis], row = rest;
  }
  return start + row * operand->strides[0];
}
