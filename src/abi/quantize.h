// Scales, and the kernels that turn values into FP8 and back.
#pragma once

#include "abi/program.h"

enum { TL_SCALE_SHIFT = 7, TL_SCALE_BLOCK = 1 << TL_SCALE_SHIFT };

// The scale of element (r, c) of a matrix is element (r >> row_shift, c >> col_shift) of these. Along an axis that one
// scale covers, its stride is 0.
typedef struct {
  tl_matrix matrix;
  int32_t row_shift, col_shift;
} tl_scales;

typedef enum { TL_PER_TENSOR, TL_PER_ROW, TL_PER_RUN, TL_PER_SQUARE } tl_per;  // a run is 1 × 128

// A team of threads takes a region that has one scale. A thread holds so many bytes of it, and reads any more twice.
// A whole tensor is cut into rows, and takes one launch to measure them and another to scale them.
enum { TL_QUANTIZE_VECTOR = 8, TL_QUANTIZE_HELD_BYTES = 128, TL_QUANTIZE_LEAST_THREADS = 256 };

// All is row-major.
typedef struct {
  const void* x;
  void *q, *scales;
  tl_dtype x_dtype, q_dtype, scale_dtype;  // for the reference any of these may be TL_EXPECTED
  tl_dtype format;                         // the FP8 dtype that is aimed at
  tl_per per;
  bool power_of_two;
  bool measures;         // of a whole tensor: this launch only raises `greatest`
  uint32_t* greatest;    // the bits of the greatest magnitude
  int64_t rows, cols;    // of one matrix
  int64_t count;         // of all elements
  int64_t regions;       // or of a whole tensor, rows
  int32_t down, across;  // regions in one matrix
  int32_t team_shift;
} tl_quantize_params;

// For the reference, which takes three passes: the greatest magnitude of each row of each region, the scales, and q.
typedef struct {
  tl_quantize_params common;
  tl_expected *of_rows, *exact_scales;
  int32_t pass;
} tl_quantize_reference;

// The result is row-major.
typedef struct {
  tl_matrix q;
  tl_scales scales;  // with no data, all are 1
  void* result;
  tl_dtype dtype;
  int64_t inner, rows, cols, vectors;  // the last counts those of all rows
} tl_dequantize_params;
