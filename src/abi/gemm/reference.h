// Products and chains in float64, on either device. The running values live in a matrix of TL_EXPECTED: the product
// fills it, and each step of the chain is then a pass over it.
#pragma once

#include "abi/gemm/product.h"
#include "abi/map.h"
#include "abi/program.h"
#include "abi/quantize.h"

// A layout's compressed rows.
typedef struct {
  const int32_t *row_starts, *rows, *columns;
  const int32_t* numbers;  // where each block is stored, or NULL if in order
  int32_t block, block_rows, heads;
} tl_reference_layout;

// If x is blocked, `inner` counts its blocks, and m and n are the block size.
typedef struct {
  tl_matrix x;
  int32_t outer, inner, m, n;
  const int32_t* rows;         // the first and the end of those that count, or NULL for all
  tl_reference_layout layout;  // of whichever matrices are blocked
} tl_running;

typedef struct {
  tl_running running;
  tl_matrix a, b;
  int32_t k;
  const int32_t* terms;                         // the first and the end of those that count, or NULL for all
  const int32_t *gather_rows, *gather_columns;  // of a, or NULL
  tl_scales scales[2];                          // of a and b, if they are FP8
  tl_dtype formats[2];
  bool fast;  // FP8 is summed by the tensor cores alone
  bool tf32;
  bool unsplit;      // the backend under test may add more than TL_MOST_TERMS in one accumulator
  bool values_only;  // nothing will read the slack, since no output is TL_EXPECTED, so the CPU need not work it out
} tl_reference_product;

typedef struct {
  tl_running running;
  tl_program chain;
  const tl_node* maps[TL_MAX_USER_STEPS];  // by a step's `which`
  int32_t step;                            // the one being run
} tl_reference_chain;
