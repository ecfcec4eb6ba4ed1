// The arguments of the GEMM kernels and the shape of their shared memory: what host and device must agree on.
#pragma once

#include "abi/gemm/product.h"
#include "abi/slab.h"
#include "abi/tensor_map.h"

// The Hopper kernels: two warpgroups that multiply and one that feeds them. Shared memory holds the barriers, then the
// stages, then the slabs and the staged rows. A light block leaves room for a second on its multiprocessor.
enum {
  TL_HOPPER_THREADS = 384,
  TL_HOPPER_MATH_WARPS = 8,
  TL_HOPPER_MAX_STAGES = 24,
  TL_HOPPER_MAX_QUEUE = 6,
  TL_HOPPER_CONTROL_BYTES = 1024,
  TL_HOPPER_SHARED_BYTES = 227 * 1024,
  TL_HOPPER_LIGHT_BYTES = 113 * 1024,
};

// The portable kernels: four warps on one tile. The slabs reuse the stages' memory.
enum {
  TL_PORTABLE_THREADS = 128,
  TL_PORTABLE_TILE = 128,
  TL_PORTABLE_STAGES = 3,
  TL_PORTABLE_SHARED_BYTES = TL_PORTABLE_STAGES * 2 * TL_PORTABLE_TILE * 128,
};

// The kernels that run a chain alone give each warp 16 rows × 64 columns.
enum { TL_PASS_WARPS = 8, TL_PASS_COLS = 64 };

typedef struct {
  int32_t size;              // of the schedule
  int32_t slabs;             // for each warp
  int32_t prefetched_steps;  // the chain's first so many hold all the operands worth prefetching
  tl_product gemm;
} tl_gemm_params;

// How a Hopper kernel stores the chain's last step: by TMA in one of these forms, or like any other store. The
// `which` of a TL_STEP_SEND is 3 form + dtype, and f32 has only the first form and the last.
typedef enum {
  TL_RESULT_ROWS,
  TL_RESULT_CAPPED,   // rows, clamped to [-b, b]
  TL_RESULT_CLAMPED,  // rows, clamped to [a, b]
  TL_RESULT_GATED,    // rows of half the width
  TL_RESULT_COLUMNS,
  TL_RESULT_SLOW,
} tl_result_form;

// What a main loop multiplies. The first three are the operands' dtype. The Hopper kernels take f32 as three planes of
// bf16, which follow each other along K for each stage. A loop's form is 4 math + 2 (A is MN-major) + (B is MN-major).
//
// They take FP8 in pairs, as if it were bf16 and half as deep. It is always K-major, and those two bits say which
// operands are e5m2.
typedef enum {
  TL_MATH_BF16,
  TL_MATH_F16,
  TL_MATH_F32,
  TL_MATH_TF32,
  TL_MATH_FP8,             // each stage's sums are scaled and added up in f32. Runs of 128 columns share B's scales
  TL_MATH_FP8_BY_COLUMNS,  // the same, with scales for each column, which lie side by side
  TL_MATH_FP8_FAST,        // of e4m3, with no scale that changes along K: the tensor cores do all the adding
  TL_MATH_FP8_STEADY,      // the same operands, in tiles wider than 128: each stage's sums are added up in f32
} tl_math;
enum { TL_PLANES = 3 };

// A kernel has a main loop for widths in these steps, and multiplies a tile at the next of them. Each loop costs the
// build a third of a second, so steps are finest for the narrow tiles and the forms that models use most. `held` is the
// strips of its accumulators times their columns.
#define TL_WIDTH_STEP(held, form)                                                                      \
  ((form) >= 4 * TL_MATH_FP8                            ? ((held) == 64 && (form) % 8 == 0 ? 16 : 256) \
   : (form) == 2 || (form) > 4                          ? 64                                           \
   : (held) == 64 || ((held) == 128 && (form) % 4 == 0) ? 8                                            \
   : (form) == 4                                        ? 32                                           \
                                                        : 16)

// A's or B's, as a main loop reads them: one for each 2^shift lines at each stage.
typedef struct {
  const float* data;
  int32_t outer, inner, line, stage;  // strides
  int32_t shift;
} tl_stage_scales;

// How an operand's part of a stage is loaded.
typedef struct {
  int32_t lines, box_lines;
  int32_t lines_apart;    // from one of a block's boxes to its next
  int32_t box_step[2];    // the same in the map's first two axes
  int32_t stage_step[2];  // from past a stage's last box to the next stage's first
  int32_t prefetched;     // stages that are asked of L2 while the previous kernel still runs
  int32_t pace;           // cycles from one stage to the next, while the ring first fills
  uint16_t first_ranks;   // a bit for each block that shares it with the cluster's first
  bool simple;            // a block has one box, which is K-major
  bool read_once;         // so L2 should drop it first
} tl_feed;

typedef struct {
  tl_tensor_map maps[4];  // A; B; the result's whole slabs; and its narrower last one, or its mirror image
  tl_feed feeds[2];
  int32_t slots_a_stage, slot_k;  // TL_STAGE_K of the product's K take so many of the ring's slots, each this deep
  int32_t stages, stage_bytes;
  int32_t slabs_at, rows_at;  // bytes from the first stage
  int32_t queue_depth;        // of tiles, from the scheduler to the other warps
  int32_t sharers;            // blocks that share operands
  int32_t form;               // of the main loop
  int32_t narrower;           // how many of TL_WIDTH_STEP its wgmmas fall short of the accumulators
  int32_t staged_rows;        // for each tile
  int32_t last_slab;          // its columns, or 0 if all are whole
  bool gathers;               // A is copied without TMA
  bool pingpong;
  bool only_sends;     // the chain is a TL_STEP_SEND that every patch can take
  bool rehearses;      // the second warpgroup runs the first tile's chain too, which then touches no global memory
  bool reuses_stages;  // a block has only one tile, after which the slabs and partial sums take the stages' place
  tl_stage_scales scales[2];
  tl_gemm_params common;
} tl_hopper_params;
