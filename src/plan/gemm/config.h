// The product's configs, what they depend on, and a model of what they cost.
#pragma once

#include "plan/gemm/bands.h"
#include "plan/gemm/tiles.h"
#include "plan/gemm/weights.h"
#include "plan/planner.h"

enum { TL_MOST_SWIZZLE = 1024, TL_MOST_SPLITS = 256 };
enum { TL_STORE_CYCLES = 6, TL_MATRIX_CYCLES = 20 };  // of a chain's last step, and of one that reads a matrix

// A sparse B counts as the transposed product.
typedef struct {
  tl_shape shape;
  tl_backend backend;
  int32_t batches;  // or groups; the layout's heads are not among them
  int32_t m, n, k;
  int16_t clusters[TL_MOST_CLUSTERED + 1];  // as in tl_card
  int16_t gates, matrices;                  // in the chain; the second counts those that it reads
  int32_t chain_cycles;                     // that one warp spends on 32 values
  tl_dtype dtype, out_dtype;
  int32_t block, nnz, heads, bands, band_stages, pieces[TL_WIDTHS];  // of the layout; the block is 0 if there is none
  bool tf32, a_by_rows, b_by_rows, gather, gated, dact, sparse_b, reordered, batch_invariant;
  bool fp8, fast, is_e5m2[2];  // FP8 counts as half as much bf16
  int8_t scalings[2];          // of a and b, in the bits of fp8.h
  bool quantizes, has_panels;  // the second: the chain's first matrix may come through the ring
  bool reduces[2];             // along the result's rows; along its columns
  bool expanded;               // the kernels multiply a dense copy of the sparse operand, so the shape is dense
} tl_gemm_traits;

extern const tl_configurer tl_gemm_configurer;

tl_text tl_gemm_key(const void* traits);

// Whether a sparse operand of small blocks leaves out so little that a dense copy of it is faster.
int tl_should_expand(const tl_call* call, bool* expands);

// The rule that a config breaks, or NULL. Only its tile, its cluster and swap_ab need to be settled.
const char* tl_broken_rule(const tl_gemm_traits* t, const tl_gemm_config* c);

// What tile_n must be a multiple of.
int tl_width_grain(const tl_gemm_traits* t);

typedef struct {
  tl_gemm_config config;
  double cost;
} tl_ranked_config;

// Set the first two fields, and zero the rest.
typedef struct {
  tl_ranked_config* at;  // the cheapest first
  int capacity, count;
  const char* broken;  // a rule that some config broke
} tl_gemm_ranking;

void tl_rank_configs(const tl_gemm_traits* t, const tl_gemm_config* wanted, tl_gemm_ranking* ranking);

// How many clusters of tiles there are before any split, on average and at most, and the stages of K that each takes.
typedef struct {
  double cells, stages;
  int64_t most;
} tl_gemm_work;

tl_gemm_work tl_work_of(const tl_gemm_traits* t, const tl_gemm_config* c);
tl_split tl_split_of(const tl_gemm_traits* t, const tl_gemm_config* c, const tl_gemm_work* work);

// In global memory.
double tl_partial_bytes(const tl_gemm_config* c, const tl_gemm_work* work, const tl_split* split);

// How many clusters run at once.
static inline int tl_slots_for(const tl_gemm_traits* t, const tl_gemm_config* c) {
  return (int)tl_most(t->clusters[(int64_t)c->cluster_m * c->cluster_n], 1);
}

// Whether tiles differ in length or in width.
static inline bool tl_is_uneven(const tl_gemm_traits* t) {
  return t->shape != TL_SHAPE_DENSE && t->shape != TL_SHAPE_TRIANGLE;
}

// In microseconds.
double tl_estimate_cost(const tl_gemm_traits* t, const tl_gemm_config* c, const tl_gemm_work* work,
                        const tl_split* split, const tl_cost_weights* weights);

// The same for a whole config, as if it did not peel.
double tl_cost_of_launch(const tl_gemm_traits* t, const tl_gemm_config* c, const tl_cost_weights* weights);
