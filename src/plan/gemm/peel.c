#include "plan/gemm/peel.h"

#include "core/dtype.h"
#include "plan/matrix.h"

// The result's columns must not depend on each other, and A must need no copy, since each launch would make its own.
static bool can_peel(const tl_gemm_traits* t, const tl_gemm_config* c) {
  const bool is_plain = t->backend == TL_HOPPER && t->shape == TL_SHAPE_DENSE && !t->gather && !t->fp8;
  const int64_t element = tl_dtype_size(t->dtype), line = element * (t->a_by_rows ? t->k : t->m);
  const bool is_copied = element != 2 || line % TL_UNIT_BYTES != 0;
  const bool joins_columns = t->dact || t->quantizes || t->reduces[0] || t->reduces[1];
  return is_plain && !is_copied && !joins_columns && !c->swap_ab && c->split_k == 1 && t->k <= TL_MOST_TERMS;
}

static int64_t rows_of_clusters(const tl_gemm_traits* t, const tl_gemm_config* c) {
  return tl_most(t->batches * tl_divide_up(t->m, (int64_t)c->tile_m * c->cluster_m), 1);
}

// A search offers peeling with every kernel, so the second launch cannot have a search of its own. It tries a few
// heights and clusters, each with the narrowest tiles that make one wave.
static void choose_for_rest(const tl_gemm_traits* rest, const tl_cost_weights* weights, tl_peeling* best) {
  static const tl_gemm_config SHAPES[] = {{128, .cluster_m = 1, 1}, {128, .cluster_m = 2, 1}, {128, .cluster_m = 1, 2},
                                          {256, .cluster_m = 1, 1}, {256, .cluster_m = 2, 1}, {256, .cluster_m = 1, 2}};
  const int grain = tl_width_grain(rest);
  for (int i = 0; i < TL_COUNT(SHAPES); i++) {
    tl_gemm_config c = SHAPES[i];
    c.swizzle = c.split_k = 1, c.scheduler = TL_SCHEDULER_STATIC, c.merge = TL_MERGE_PASS;
    const int64_t across = tl_most(tl_slots_for(rest, &c) / rows_of_clusters(rest, &c), 1) * c.cluster_n;
    c.tile_n = (int32_t)tl_round_up(tl_divide_up(rest->n, across), grain);
    const double cost = tl_kernel_for(&c) ? tl_cost_of_launch(rest, &c, weights) : best->cost;
    if (cost < best->cost) best->config = c, best->cost = cost;
  }
}

tl_peeling tl_peeling_of(const tl_gemm_traits* t, const tl_gemm_config* c, const tl_cost_weights* weights) {
  if (!c->peel || !can_peel(t, c)) return (tl_peeling){0};
  const int64_t rows = rows_of_clusters(t, c), slots = tl_slots_for(t, c), width = (int64_t)c->tile_n * c->cluster_n;
  const int64_t first = rows * tl_divide_up(t->n, width) / slots * slots / rows * width;
  if (first == 0 || first >= t->n) return (tl_peeling){0};
  tl_gemm_traits part = *t;
  part.n = t->n - (int32_t)first;
  tl_peeling peeling = {(int32_t)first, *c, tl_cost_of_launch(&part, c, weights)};
  choose_for_rest(&part, weights, &peeling);
  part.n = peeling.first;
  peeling.cost += tl_cost_of_launch(&part, c, weights) + weights->peeling / 1e3;
  return peeling;
}

double tl_cost_under(const tl_cost_weights* weights, const void* traits, const tl_config* config) {
  const tl_gemm_config* c = (const tl_gemm_config*)config->at;
  const tl_peeling peeling = tl_peeling_of(traits, c, weights);
  return peeling.first ? peeling.cost : tl_cost_of_launch(traits, c, weights);
}
