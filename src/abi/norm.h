// RMSNorm and LayerNorm, forward and backward: the problem that every backend takes, and the kernels' parameters.
#pragma once

#include "abi/rows.h"

enum { TL_NORM_MEAN_ROUND, TL_NORM_SPREAD_ROUND, TL_NORM_ROUNDS };  // RMSNorm starts at the second
enum { TL_NORM_OWN_COLUMNS = 32 };  // going backward, those whose sums a thread keeps in registers
enum { TL_NORM_MOST_STAGES = 4 };

typedef struct {
  tl_rows rows;
  tl_row_operand x, residual, weight, bias, out;  // going backward, out is dx and the residual is added to it
  tl_row_operand sum;                             // going forward, receives x + residual
  tl_row_operand dy, dweight, dbias;
  double eps;
  bool centred;  // LayerNorm
} tl_norm_problem;

// The weight and the bias have one dtype, and are read in whole aligned vectors. If rows start inside a vector, each
// has a copy for every such start, `shift_pitch` elements apart.
typedef struct {
  tl_norm_problem problem;
  tl_row_cut cut;
  int64_t shift_pitch;
  float eps, share;  // one over the columns
} tl_norm_params;

// How blocks keep abreast.
typedef struct {
  uint32_t* started;  // counts the steps of all blocks; NULL if they run free
  int32_t steps;      // of all blocks
  int32_t lead;       // how far a block may be ahead of the mean, in steps times blocks
} tl_pace;

// The threads on a row go on to every `teams`-th row after it. One axis numbers the rows, and the vectors that those
// threads take are aligned in every operand. dy and dx have one dtype; x and the residual have that or f32. The
// problem's dweight and dbias have a row for each team among the first `column_threads` of each block.
typedef struct {
  tl_norm_problem problem;
  tl_row_cut cut;
  int32_t teams, stages;
  int32_t stage_planes;    // of dy, x and the residual
  int32_t column_threads;  // a block's threads that lie this far apart have the same columns; whole warps
  float eps, share;
  tl_pace pace;
} tl_norm_backward_params;

// Adds up the rows of one or two (teams, columns) matrices. 2^depth_shift threads share a column.
typedef struct {
  const float* from[2];
  float* to[2];
  int64_t columns, pitch;
  int32_t teams, depth_shift, blocks;  // for each matrix
} tl_column_sums;
