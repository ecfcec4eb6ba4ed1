// A matrix product as the kernels take it: operands, a schedule of tiles, and a chain.
#pragma once

#include "abi/divisor.h"
#include "abi/program.h"
#include "core/types.h"

// K is scheduled in stages of TL_STAGE_K. A sparse product takes the layout's rows in bands of TL_BAND_ROWS.
enum { TL_STAGE_K = 64, TL_BAND_ROWS = 128 };

// Tensor cores truncate as they add, so a sum of like signs drifts low: by 0.02% over this many terms, and in
// proportion beyond. Longer sums are split.
enum { TL_MOST_TERMS = 32768 };

// A sparse layout, compacted: each band keeps only the block columns in which it stores something, and the bands'
// columns stand one after another. Tiles count that axis in these compact positions.
typedef struct {
  const int32_t* columns;  // the layout's block column at each compact block position, or -1 for padding
  const int32_t* blocks;   // for each such position, the stored block in each block row of the band, or -1
  int32_t shift;           // log2 of the block size
  int32_t run;             // compact positions stand for neighbouring columns in aligned runs of this many
} tl_sparsity;

typedef enum {
  TL_SOURCE_DENSE,
  TL_SOURCE_GATHERED,  // line i of the problem is line gather[i] of the operand
  TL_SOURCE_COLUMNS,   // B of a sparse product: the compact axis goes through the layout's columns
  TL_SOURCE_BLOCKS,    // a sparse A: its lines are those of all its blocks
} tl_operand_source;

// A (M × K) or B (K × N), as lines of contiguous elements. `data` and all strides are multiples of 16 bytes.
typedef struct {
  void* data;
  int64_t outer, inner, line;  // strides in elements
  int32_t lines, width;
  bool mn_major;  // a line runs along M or N; otherwise along K
  tl_operand_source source;
} tl_operand;

typedef enum {
  TL_SHAPE_DENSE,
  TL_SHAPE_M_GROUPS,  // the inner batch axis counts groups of rows
  TL_SHAPE_K_GROUPS,  // the inner batch axis counts ranges of K
  TL_SHAPE_TRIANGLE,  // the tiles that touch the lower triangle
  TL_SHAPE_SPARSE_A,  // each piece is a band with its compact range of K, across all of N
  TL_SHAPE_SAMPLED,   // each piece is one cluster's tiles: a band with a compact range of N, over all of K
} tl_shape;

// One entry of a sparse product's work list.
typedef struct {
  int32_t head, row;
  int32_t begin, end;      // compact positions
  int32_t partial, parts;  // as in tl_tile, within one column of tiles
} tl_piece;

typedef enum { TL_SCHEDULER_STATIC, TL_SCHEDULER_DYNAMIC, TL_SCHEDULER_NONE } tl_scheduler;

// Where the parts of a split tile are summed: by a second launch, or by the parts themselves. In a cluster each then
// finishes some of the rows, and through global memory a share of the columns.
typedef enum { TL_MERGE_PASS, TL_MERGE_CLUSTER, TL_MERGE_GRID } tl_merge;

// What there is to compute and how it is cut up. schedule.h turns it into tiles.
typedef struct {
  tl_shape shape;
  int32_t outer, inner, m, n, k;
  const int32_t* offsets;  // inner + 1 group boundaries
  const int32_t* order;    // a permutation of the batches, or NULL
  const tl_piece* pieces;
  int32_t piece_count, piece_partials;
  int32_t heads;  // that the pieces cover; 1 without pieces
  int32_t tile_m, tile_n;
  int32_t cluster_m, cluster_n;  // powers of two, with a product of at most 8
  int32_t swizzle;               // rows of clusters that advance through the columns together
  int32_t splits;                // of K
  int32_t unsplit;               // the first so many indices are whole all the same
  tl_merge merge;
  int32_t share;  // of a tile's columns, that each part finishes under TL_MERGE_GRID
  bool merging;   // yield each split tile once, to sum its parts
  tl_scheduler scheduler;
  // The rest is what tl_schedule_measure works out.
  int32_t rows, cols, cells;  // one batch's grid of clusters
  tl_divisor by_splits, by_cells, by_inner, by_width;
  tl_divisor by_stripe, by_height, by_last_height;  // a whole stripe's cells and rows, and the last one's rows
} tl_schedule;

// One block's share of the work. A tile that pads a cluster may start at or past its ends.
typedef struct {
  int32_t outer, inner;
  int32_t row, row_end, col, col_end, k_begin, k_end;
  int32_t origin;       // the first column that it multiplies; it finishes those from `col` on
  int32_t partial;      // where its raw sums go, or -1
  int32_t part, parts;  // which of the whole tile's partial sums that is, and how many there are
} tl_tile;

// The matrix of a chain's first step, where the Hopper kernel's loaders fetch it.
typedef struct {
  float scale, weight;  // if it is added: x scale + weight matrix
  uint8_t panels_a_stage;
  uint8_t widening;  // 1 if it is twice as wide as the product
  bool by_inner, by_outer;
  bool read_once;  // since no two batches share it
} tl_panel_feed;

typedef struct {
  tl_schedule schedule;
  tl_operand a, b;
  tl_dtype dtype;  // of both
  bool tf32;
  const int32_t* gather;  // validated, and private to the call
  tl_sparsity sparsity;
  float* partials;    // room for a tile at each `partial`
  uint32_t* counter;  // zeros that are left as zeros: two for the dynamic scheduler, then those of TL_MERGE_GRID
  tl_panel_feed panel_feed;
  tl_program chain;
} tl_product;
