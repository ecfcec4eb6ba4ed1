// The settings of the small ops between kernels.
#pragma once

#include "core/types.h"

typedef enum {
  TL_POINTWISE_COPY,
  TL_POINTWISE_ADD,
  TL_POINTWISE_SUBTRACT,
  TL_POINTWISE_MULTIPLY,
  TL_POINTWISE_DIVIDE,
  TL_POINTWISE_NEGATE,
  TL_POINTWISE_ABS
} tl_pointwise_op;

typedef enum { TL_REDUCE_SUM, TL_REDUCE_MAX, TL_REDUCE_MIN } tl_reduce_op;

typedef struct {
  tl_reduce_op op;
  bool square;  // each element first
  bool root;    // of the result
  bool mean;    // the result is divided by `count`
  int64_t count;
} tl_reduction;

typedef enum {
  TL_DRAW_NORMAL,
  TL_DRAW_UNIFORM,
  TL_DRAW_INTEGER,
  TL_DRAW_COUNT
} tl_distribution;  // the last gives i itself

// Element i of a draw depends on i and on these alone.
typedef struct {
  tl_distribution distribution;
  uint64_t seed, stream;
  double low, high;  // the least and the greatest value of a uniform or an integer draw
  double scale;
} tl_draw;
