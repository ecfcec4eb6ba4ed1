// topk, route, take and index_copy: the problems that every backend takes, and how the kernels spread them.
#pragma once

#include "abi/rows.h"
#include "abi/sort.h"
#include "core/walk.h"

enum { TL_MOST_TOPK = 256, TL_TOPK_CHUNK = 32 * 32, TL_TOPK_THREADS = 128 };

// The kernel gives the k largest of each chunk of a row, one chunk after another. A wide row takes several launches,
// each of which chooses among what the last one gave.
typedef struct {
  tl_rows rows;
  tl_row_operand x, values, positions;
  tl_row_operand origins;  // the positions that x's elements had, if not their own
  int32_t k, chunks;
} tl_topk_problem;

// The three results are row-major.
typedef struct {
  const uint64_t* sorted;
  tl_walk_operand offsets, gather, slots;
  int32_t pairs, k, experts;
} tl_route_problem;

// Lays sorted entries out as the table of tl_positions_sorted, with a group for each entry. All but the first group of
// a value are empty.
typedef struct {
  const uint64_t* sorted;
  int64_t* table;
  int32_t count;
} tl_grouping_problem;

// Moves rows between a listed tensor, which has them in the order of the positions, and an indexed one, in which the
// positions name them. take writes the listed tensor, and index_copy the indexed.
typedef struct {
  tl_walk row;     // over the first row of the destination and that of the source
  tl_walk listed;  // over the listed rows, in order: its last two operands are the listed tensor and any weights
  int64_t indexed_stride, weight_stride;
  tl_bounded_positions positions;
  int32_t terms;           // the positions of one listed row: 1, unless there are weights
  bool sums, scatters;     // there are weights; it is index_copy
  const uint64_t* sorted;  // the positions of index_copy, unless they are few
} tl_move_problem;

enum { TL_MOVE_AT_ONCE = 4 };  // chunks of 16 bytes that a thread has in flight

// A line is a run of a row that is contiguous on both sides. 2^lane_shift threads take a piece of it.
typedef struct {
  tl_move_problem problem;
  int64_t lines_a_row;
  int32_t lane_shift, pieces;
  int32_t alignment;  // chunks are counted from where the destination's address is a multiple of this
} tl_move_params;
