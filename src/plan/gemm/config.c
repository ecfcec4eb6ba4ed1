// The product's configs: their fields, their rules, and what is offered to the tuner.
#include "plan/gemm/config.h"

#include <math.h>
#include <string.h>

#include "plan/gemm/fp8.h"

enum { MOST_LISTED = 200, MOST_VARIED = 4, FIXED_WIDTH = 128 };

static const char* const SCHEDULERS[] = {"static", "dynamic", "none", NULL};
static const char* const MERGES[] = {"pass", "cluster", "grid", NULL};

// clang-format off
static const tl_field FIELDS[] = {
    {"tile_m", TL_WHOLE, 1, 384, NULL},
    {"tile_n", TL_WHOLE, 1, 256, NULL},
    {"cluster_m", TL_POWER_OF_TWO, 1, TL_MOST_CLUSTERED, NULL},
    {"cluster_n", TL_POWER_OF_TWO, 1, TL_MOST_CLUSTERED, NULL},
    {"pingpong", .kind = TL_BOOLEAN},
    {"swap_ab", .kind = TL_BOOLEAN},
    {"swizzle", TL_WHOLE, 1, TL_MOST_SWIZZLE, NULL},
    {"scheduler", TL_WORD, .words = SCHEDULERS},
    {"split_k", TL_WHOLE, 1, TL_MOST_SPLITS, NULL},
    {"merge", TL_WORD, .words = MERGES},
    {"light", .kind = TL_BOOLEAN},
    {"peel", .kind = TL_BOOLEAN},
    {0}};
// clang-format on

static int refuse_tile(const tl_gemm_traits* t) {
  if (t->backend != TL_HOPPER) return tl_fail("the portable backend's tiles are 128x128");
  return tl_fail(
      "the hopper backend's tiles are 128x256, 256x192 and 384x128, and with pingpong 64x256, 128x192 and 192x128, or "
      "narrower by steps of 8: down to 72 for the highest, and to 8 for the others");
}

// A row's reduction goes tile by tile.
static bool has_fixed_width(const tl_gemm_traits* t) { return t->batch_invariant && t->reduces[0] && !t->block; }

// A tile starts at a column that its gates leave aligned, and a triangle's meets the diagonal in whole blocks of 16.
int tl_width_grain(const tl_gemm_traits* t) {
  if (has_fixed_width(t)) return FIXED_WIDTH;
  return t->block ? TL_STAGE_K : t->shape == TL_SHAPE_TRIANGLE ? 16 : 8 << tl_least(t->gates, 3);
}

static const char* broken_by_sparsity(const tl_gemm_traits* t, const tl_gemm_config* c) {
  if (c->tile_m != TL_BAND_ROWS || c->cluster_m != 1) {
    return "a sparse product works on one band of 128 rows, so tile_m must be 128 and cluster_m 1";
  }
  if (c->split_k > 1) return "a sparse product splits its long rows itself, so split_k must be 1";
  if (c->cluster_n > 2) return "a sparse product's cluster_n must be 1 or 2";
  const bool multicasts_blocks = c->cluster_n > 1 && t->shape != TL_SHAPE_SAMPLED;
  return multicasts_blocks && t->block < 64 ? "blocks of 16 and 32 cannot be multicast, so cluster_n must be 1" : NULL;
}

const char* tl_broken_rule(const tl_gemm_traits* t, const tl_gemm_config* c) {
  if (t->backend == TL_PORTABLE && c->cluster_m * c->cluster_n > 1) return "the portable backend has no clusters";
  if (c->cluster_m * c->cluster_n > TL_MOST_CLUSTERED) return "a cluster has at most 8 blocks";
  if (c->swap_ab && (t->gather || (t->shape != TL_SHAPE_DENSE && t->shape != TL_SHAPE_K_GROUPS))) {
    return "swap_ab cannot transpose a product with m_offsets, gather, symmetry or a layout";
  }
  if (c->swap_ab && t->gated) return "a gate pairs columns, so swap_ab must be false";
  if (t->gather && (c->tile_m != 128 || c->cluster_n > 1)) {
    return "gather copies 128 rows for one block, so tile_m must be 128 and cluster_n 1";
  }
  if (t->batch_invariant && c->split_k > 1) return "batch_invariant sums every row alike, so split_k must be 1";
  if (has_fixed_width(t) && (c->swap_ab || c->tile_n != FIXED_WIDTH)) {
    return "batch_invariant reduces every row alike, so tile_n must be 128 and swap_ab false";
  }
  const bool in_planes = t->dtype == TL_F32 && !t->tf32;
  if (t->batch_invariant && in_planes && c->swap_ab) return "batch_invariant in f32 needs swap_ab to be false";
  if (in_planes && (c->tile_m > (c->pingpong ? 64 : 128) || c->tile_n > 128 || c->tile_n <= 64)) {
    return "f32 needs two sets of accumulators, so tile_m must be 128, or with pingpong 64, and tile_n 72 to 128";
  }
  if (c->tile_n % tl_width_grain(t)) {
    return "tile_n must be a multiple of 64 with a layout, of 16 with symmetry, and of 16, 32 or 64 with one, two or "
           "more gates";
  }
  if (t->fp8) return tl_broken_fp8_rule(t, c);
  return t->block ? broken_by_sparsity(t, c) : NULL;
}

static int complete(const void* traits, tl_config* config) {
  tl_ranked_config best;
  tl_gemm_ranking ranking = {&best, .capacity = 1};
  tl_rank_configs(traits, (const tl_gemm_config*)config->at, &ranking);
  if (ranking.count == 0) return ranking.broken ? tl_fail("%s", ranking.broken) : refuse_tile(traits);
  memcpy(config, &best.config, sizeof best.config);
  return 0;
}

static tl_gemm_config* add(tl_config* configs, int* count, const tl_gemm_config* like) {
  configs[*count] = tl_open_config();
  return memcpy(&configs[(*count)++], like, sizeof *like);
}

// The best of each family. The cheapest few are followed by other schedulers, swizzles and widths.
static int list(const void* traits, tl_config configs[TL_MAX_CONFIGS]) {
  static const double FACTORS[] = {0.5, 2, 8};
  const tl_config open = tl_open_config();
  tl_ranked_config ranked[MOST_LISTED];
  tl_gemm_ranking ranking = {ranked, .capacity = MOST_LISTED};
  int count = 0;
  tl_rank_configs(traits, (const tl_gemm_config*)open.at, &ranking);
  for (int i = 0; i < ranking.count; i++) {
    const tl_gemm_config* c = add(configs, &count, &ranked[i].config);
    for (int j = 0; i < MOST_VARIED && j < TL_COUNT(FACTORS); j++) {
      if (j != c->scheduler) add(configs, &count, c)->scheduler = j;
      add(configs, &count, c)->swizzle = (int32_t)fmin(fmax(c->swizzle * FACTORS[j], 1), TL_MOST_SWIZZLE);
    }
    if (i < MOST_VARIED) add(configs, &count, c)->tile_n = (c->tile_n + 64) & -64;
  }
  return count;
}

const tl_configurer tl_gemm_configurer = {
    .fields = FIELDS,
    .whys = {"the cost model's choice", "as asked; the cost model chose what was left open"},
    .traits = tl_gemm_traits_of,
    .complete = complete,
    .list = list,
    .key = tl_gemm_key};
