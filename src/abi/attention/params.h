// The arguments of attention's kernels, and the shapes that they come in.
#pragma once

#include "abi/attention/schedule.h"
#include "abi/program.h"
#include "abi/slab.h"
#include "abi/tensor_map.h"

// What a launch sums. Each has own and other operands in the places 0 and 1:
//
//   out      own q         other k, v      out = P v,   where the scores are own[0] other[0]' and P is their softmax
//   dq       own q, dout   other k, v      dq = dS k,   where dS = P (own[1] other[1]' - delta)
//   dk, dv   own k, v      other q, dout   dk = dS q, and dv = P dout
//
// So result i is a sum of rows of other[i]. out and dv have the place 1. The last is dk and dv, and on the way each
// step adds its share of dq to memory.
typedef enum { TL_SUMS_OUT, TL_SUMS_DQ, TL_SUMS_DK, TL_SUMS_DV, TL_SUMS_DK_AND_DV, TL_SUMS_ALL } tl_sums;

// Where those shares are added up, unscaled: a plane for each run of columns, with a row for each query.
enum { TL_DQ_RUN = 32 };

typedef struct {
  float* data;
  int64_t plane;  // its floats
  int32_t cols;   // of all planes
} tl_dq_sums;

// Rows are copied there from shared memory as they are, so their groups of 8 columns are swizzled for its banks.
TL_SHARED int tl_dq_column(int64_t query, int col) { return col ^ (int)(query & 3) * 8; }

typedef enum {
  TL_SCORES_PLAIN,    // `factor` is all that there is to do, and the exponential takes it for nothing
  TL_SCORES_CAPPED,   // tanh(`before` x)
  TL_SCORES_CHAINED,  // the chain, on `before` x
} tl_scoring;

enum { TL_PARTIAL_GRAIN = 8 };  // each piece of a partial result's row is padded to so many floats

// Matrices have batches for `outer` and heads for `inner`. Their rows are aligned to 16 bytes, and so are the ends of a
// result's.
typedef struct {
  tl_attention_schedule schedule;
  tl_sums sums;
  tl_dtype dtype;
  int32_t widths[2];
  tl_matrix results[2];                 // one that is not summed has no data
  float scale;                          // of result 0
  int32_t partial_rows, partial_pitch;  // of a slot. A row holds result 0 or else the lse, in f32,
  int32_t partial_second;               // and from here on result 1.
  float* partials;
  float* lse;    // row-major, as are the next two. The gradient takes it times log2(e), and +inf for -inf.
  float* delta;  // each row of out times dout's
  tl_dq_sums dq;
  tl_matrix sinks;
  tl_scoring scoring;
  float before, factor;  // the softmax is of 2^(factor score)
  float cap_slope;       // of capped scores, at 0
  tl_program score;      // its rows are own, and its columns other
} tl_attention_params;

// ---- The Hopper kernels: two warpgroups of 64 own rows each, and one that feeds them.

enum { TL_ATTENTION_THREADS = 384, TL_ATTENTION_ROWS = 128, TL_ATTENTION_SHARED_BYTES = 227 * 1024 };

// X(name, what it sums, the widths that it has room for, the others in a step)
#define TL_HOPPER_FORWARD_TABLE(X)       \
  X(out_64, TL_SUMS_OUT, 64, 64, 128)    \
  X(out_96, TL_SUMS_OUT, 96, 96, 128)    \
  X(out_128, TL_SUMS_OUT, 128, 128, 128) \
  X(out_192, TL_SUMS_OUT, 192, 128, 128) \
  X(out_256, TL_SUMS_OUT, 256, 256, 64)

// Two sums of 256 columns would not fit in the registers.
#define TL_HOPPER_BACKWARD_TABLE(X)           \
  X(dq_64, TL_SUMS_DQ, 64, 64, 128)           \
  X(dq_96, TL_SUMS_DQ, 96, 96, 64)            \
  X(dq_128, TL_SUMS_DQ, 128, 128, 64)         \
  X(dq_256, TL_SUMS_DQ, 256, 256, 32)         \
  X(dkv_64, TL_SUMS_DK_AND_DV, 64, 64, 128)   \
  X(dkv_96, TL_SUMS_DK_AND_DV, 96, 96, 64)    \
  X(dkv_128, TL_SUMS_DK_AND_DV, 128, 128, 64) \
  X(all_64, TL_SUMS_ALL, 64, 64, 128)         \
  X(all_96, TL_SUMS_ALL, 96, 96, 64)          \
  X(all_128, TL_SUMS_ALL, 128, 128, 64)       \
  X(dk_256, TL_SUMS_DK, 256, 256, 32)         \
  X(dv_256, TL_SUMS_DV, 256, 256, 32)

// A map has five axes: a row's elements, the rows of a box, heads, and the two digits of an offset in units of 16
// bytes. kernels/attention/hopper/loader.cuh says why.
enum { TL_OFFSET_BITS = 30 };

// In those units.
typedef struct {
  int64_t batch;
  int32_t row;
  bool has_heads;  // false if the operand is broadcast over them
} tl_map_strides;

typedef struct {
  tl_tensor_map maps[4];  // of the other operands, and then the own
  tl_map_strides strides[4];
  uint32_t* counter;  // of the tasks that have been drawn
  int16_t box_rows;   // of the other operands
  bool reads_once;    // no other block wants the same keys, so L2 should rather keep code and queries
  tl_attention_params common;
} tl_hopper_attention_params;

// ---- The portable kernels: four warps, with one or two strips of 16 own rows each.

enum { TL_PORTABLE_ATTENTION_THREADS = 128 };

// X(name, whether it is for the gradient, whether for f32, the width that it has room for, the others in a step,
// strips)
#define TL_PORTABLE_ATTENTION_TABLE(X)     \
  X(forward_128, false, false, 128, 64, 2) \
  X(forward_256, false, false, 256, 64, 1) \
  X(backward_128, true, false, 128, 64, 1) \
  X(backward_256, true, false, 256, 32, 1)
#define TL_PORTABLE_F32_ATTENTION_TABLE(X) \
  X(forward_f32, false, true, 256, 16, 1) X(backward_f32, true, true, 256, 16, 1)

typedef struct {
  tl_matrix own[2], other[2];
  tl_attention_params common;
} tl_portable_attention_params;

// ---- The small kernels, in which a warp or a part of one takes a row.

enum { TL_ROW_PASS_THREADS = 256, TL_MERGED_ROWS = TL_ROW_PASS_THREADS / 32, TL_LANES_A_QUERY = 8 };

// What the gradient does for each query: its delta, from that the gradient of the sinks, and for TL_SUMS_ALL its dq.
typedef struct {
  tl_matrix dout, out, given_lse, sinks;
  int32_t batches, heads, rows, width;
  float *lse, *delta, *dsinks;
  tl_dq_sums sums;  // are zeroed first, and at last rounded to
  tl_matrix dq;
  int32_t dq_width;
  float scale;
} tl_query_params;
