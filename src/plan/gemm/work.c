// How much work a config makes of a product, as far as its traits tell.
#include <math.h>

#include "plan/gemm/config.h"

static double triangle_cells(double size, double height, double width) {
  const int rows = (int)ceil(size / height);
  double cells = 0;
  if (rows > 1024) return rows * size / width / 2;
  for (int row = 1; row <= rows; row++) cells += ceil(fmin(row * height, size) / width);
  return cells;
}

static double cells_of(const tl_gemm_traits* t, const tl_gemm_config* c) {
  const int height = c->tile_m * c->cluster_m, width = c->tile_n * c->cluster_n, in_stages = width / TL_STAGE_K;
  const double batches = t->batches, cols = (double)tl_divide_up(c->swap_ab ? t->m : t->n, width);
  switch (t->shape) {
    case TL_SHAPE_M_GROUPS: return ((double)t->m / height + fmin(batches, t->m) / 2) * cols;
    case TL_SHAPE_TRIANGLE: return batches * triangle_cells(t->m, height, width);
    case TL_SHAPE_SAMPLED: return batches * t->pieces[in_stages - 1];
    case TL_SHAPE_SPARSE_A: return batches * t->bands * cols;
    default: return batches * (double)tl_divide_up(c->swap_ab ? t->n : t->m, height) * cols;
  }
}

tl_gemm_work tl_work_of(const tl_gemm_traits* t, const tl_gemm_config* c) {
  tl_gemm_work work = {cells_of(t, c), .stages = (double)tl_divide_up(t->k, TL_STAGE_K)};
  work.most = (int64_t)fmin(work.cells, 0x1p60);
  if (t->shape == TL_SHAPE_K_GROUPS) work.stages = work.stages / fmax(t->batches, 1) + 0.5;
  if (t->shape == TL_SHAPE_SPARSE_A) work.stages = t->band_stages / fmax(t->bands, 1);
  if (t->shape == TL_SHAPE_M_GROUPS) {
    const int64_t rows = t->m / (c->tile_m * c->cluster_m) + tl_least(t->batches, t->m);
    work.most = rows * tl_divide_up(t->n, (int64_t)c->tile_n * c->cluster_n);
  }
  return work;
}

// Only the offsets tell whether a group's sum is long.
tl_split tl_split_of(const tl_gemm_traits* t, const tl_gemm_config* c, const tl_gemm_work* work) {
  const int64_t terms = t->shape == TL_SHAPE_SPARSE_A || t->shape == TL_SHAPE_K_GROUPS ? 0 : t->k;
  const tl_splitting facts = {work->most, tl_slots_for(t, c), t->gates, (int32_t)tl_divide_up(terms, TL_MOST_TERMS),
                              t->backend == TL_HOPPER && !t->block && !t->reduces[c->swap_ab]};
  return tl_settle_split(c, &facts);
}

double tl_partial_bytes(const tl_gemm_config* c, const tl_gemm_work* work, const tl_split* split) {
  if (split->splits == 1 || split->merge == TL_MERGE_CLUSTER) return 0;
  const double tiles = (work->cells - split->unsplit) * c->cluster_m * c->cluster_n;
  return tiles * split->splits * c->tile_m * c->tile_n * sizeof(float);
}
