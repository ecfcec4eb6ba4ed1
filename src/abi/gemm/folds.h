// The kernel that combines the partial results of a chain's reduction.
#pragma once

#include "abi/program.h"

// A block takes a warp's width of lines, and its warps share their partial results.
enum { TL_FOLDING_WARPS = 32 };

typedef struct {
  tl_fold fold;
  tl_matrix partials, result;  // have a column for each line; the first has `count` rows, and the second one
  int32_t inner, lines, count;
  const int32_t* offsets;  // of groups of rows that each have a result, and so their own rows of partials; or NULL
} tl_folding;
