// The rotary embedding: the problem that every backend takes, and how the kernel spreads it.
#pragma once

#include "abi/sort.h"
#include "core/walk.h"

enum { TL_ROPE_SHARE = 4 };  // the most rows that a thread turns by one angle

typedef struct {
  const void* data;
  tl_dtype dtype;
  int64_t row_stride, column_stride;
} tl_rope_table;

// The walk is over the rows of out and x. Its third offset is a place among the positions, or with none a table's row.
typedef struct {
  tl_walk rows;
  int64_t column_strides[2];  // of out and x
  int64_t width, pairs;
  tl_rope_table cos, sin;
  tl_bounded_positions positions;
  bool interleaved, inverse;
} tl_rope_problem;

// A thread takes a unit, which is two vectors, of `share` rows that have one position. The walk steps over the others.
typedef struct {
  tl_rope_problem problem;
  int64_t share_strides[2];
  int32_t share, units;
} tl_rope_params;
