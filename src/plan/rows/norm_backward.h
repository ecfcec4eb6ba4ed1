// The configs of the norms' gradients, whose blocks stay on the card and walk down the rows.
#pragma once

#include "plan/rows/norm.h"

typedef struct {
  tl_row_sharing sharing;
  int32_t stages;         // the rows that a thread has in shared memory or on their way there
  int32_t blocks_per_sm;  // that are launched
} tl_norm_backward_config;

extern const tl_field tl_norm_backward_fields[];

// The traits' planes are those of one stage.
int tl_complete_norm_backward(const void* traits, tl_config* config);
int tl_list_norm_backward(const void* traits, tl_config configs[TL_MAX_CONFIGS]);

// Rows that start at a vector give each team of a block the same columns. The teams then share their weights, and add
// up their parts of dweight.
static inline int tl_column_threads(const tl_row_traits* t, int threads_per_row, int block_threads) {
  return t->alignment == 1 ? (int)tl_most(threads_per_row, 32) : block_threads;
}

// A block's shared memory holds the weights in f32, and every stage.
static inline int tl_norm_backward_bytes(const tl_row_traits* t, int threads_per_row, int block_threads, int stages) {
  return TL_NORM_OWN_COLUMNS * (tl_column_threads(t, threads_per_row, block_threads) * (int)sizeof(float) +
                                block_threads * stages * t->planes * tl_dtype_size(t->dtype));
}
