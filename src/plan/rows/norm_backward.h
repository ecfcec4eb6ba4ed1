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

// Those of the weights, which are held in f32, and of every stage.
static inline int tl_norm_backward_planes(const tl_row_traits* t, int stages) {
  return (int)sizeof(float) / tl_dtype_size(t->dtype) + stages * t->planes;
}

static inline int tl_norm_backward_thread_bytes(const tl_row_traits* t, int stages) {
  return tl_norm_backward_planes(t, stages) * TL_NORM_OWN_COLUMNS * tl_dtype_size(t->dtype);
}
