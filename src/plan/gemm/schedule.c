// Fills in a schedule from a problem and a config.
#include <math.h>

#include "abi/gemm/schedule.h"
#include "ops/positions.h"
#include "plan/gemm/backends.h"

enum {
  SHORTEST_PART = 16,  // stages; below that, summing the parts costs more than the balance gains
  MERGE_STAGES = 10,   // take about as long as launching the kernel that sums the parts
};

tl_schedule tl_schedule_of(const tl_problem* p) {
  const int32_t* order = p->order && !p->layout ? p->placed.order : NULL;
  return (tl_schedule){p->shape, p->outer,  p->inner, p->m, p->n, p->k, p->offsets ? p->placed.offsets : NULL,
                       order,    .heads = 1};
}

// Where to cut the bands of a sparse A: at half of one multiprocessor's share, rounded to keep the lists few. If that
// would save less than the merge costs, nowhere.
static int most_stages(double of_all_tiles, int longest, int sms) {
  const double most = fmax(exp2(ceil(log2(of_all_tiles / sms / 2 + 1))), SHORTEST_PART);
  return (int)fmin(longest <= most + MERGE_STAGES ? 2 * most : most, (double)TL_MOST_TERMS / TL_STAGE_K);
}

// The pieces of a sparse product cover the layout's heads, so those are no longer batches.
static int take_pieces(tl_plan* plan, const tl_problem* p, tl_product* product, const tl_work_list** list) {
  const tl_layout* l = p->layout;
  const tl_bands* bands = tl_bands_of(l);
  tl_schedule* s = &product->schedule;
  s->heads = l->heads, s->inner = p->inner / l->heads;
  const double stages = (double)bands->stages * s->outer * s->inner * (double)tl_divide_up(s->n, s->tile_n);
  const int cut =
      p->batch_invariant ? TL_MOST_TERMS / TL_STAGE_K : most_stages(stages, bands->longest, plan->card->sms);
  *list = p->shape == TL_SHAPE_SAMPLED ? tl_list_samples(l, s->tile_n * s->cluster_n, s->swizzle)
                                       : tl_list_products(l, cut);
  if (!*list) return -1;
  s->piece_count = (*list)->piece_count, s->piece_partials = (*list)->partials;
  product->sparsity = (tl_sparsity){.shift = __builtin_ctz((unsigned)l->block), .run = bands->run};
  TL_TRY(tl_plan_table(plan, bands->columns, &product->sparsity.columns));
  TL_TRY(tl_plan_table(plan, tl_band_blocks(l, p->reordered), &product->sparsity.blocks));
  return tl_plan_table(plan, (*list)->pieces, &s->pieces);
}

// How many parts K must be cut into, whatever the config, for no sum to drift. A sparse A's pieces see to that.
// Groups whose offsets the host has not seen count as empty.
static int64_t least_splits(const tl_problem* p) {
  const int64_t longest = p->shape == TL_SHAPE_SPARSE_A   ? 0
                          : p->shape == TL_SHAPE_K_GROUPS ? p->offsets->longest
                                                          : p->k;
  return tl_divide_up(longest, TL_MOST_TERMS);
}

static int count_gates(const tl_program* program) {
  int gates = 0;
  for (int i = 0; i < program->length; i++) gates += tl_is_gate(program->steps[i].kind);
  return gates;
}

// The parts of a tile that merge within the launch must be dealt to neighbouring blocks.
static void split_schedule(const tl_card* card, const tl_problem* p, tl_backend backend, const tl_gemm_config* c,
                           tl_schedule* s) {
  const tl_splitting facts = {tl_schedule_measure(s), card->clusters[tl_cluster_blocks(s)], count_gates(&p->program),
                              (int32_t)least_splits(p),
                              backend == TL_HOPPER && !p->layout && !tl_reduces_across(&p->program)};
  const tl_split split = tl_settle_split(c, &facts);
  s->merge = split.merge, s->splits = split.splits, s->unsplit = split.unsplit, s->share = split.share;
  if (s->merge != TL_MERGE_PASS) s->scheduler = s->merge == TL_MERGE_GRID ? TL_SCHEDULER_STATIC : TL_SCHEDULER_NONE;
}

int tl_cut_schedule(tl_plan* plan, const tl_problem* p, tl_backend backend, const tl_gemm_config* c,
                    tl_product* product, const tl_work_list** list) {
  tl_schedule* s = &product->schedule;
  *s = tl_schedule_of(p);
  s->tile_m = c->tile_m, s->tile_n = c->tile_n, s->cluster_m = c->cluster_m, s->cluster_n = c->cluster_n;
  s->swizzle = c->swizzle, s->scheduler = c->scheduler, s->splits = 1;
  if (p->layout) TL_TRY(take_pieces(plan, p, product, list));
  split_schedule(plan->card, p, backend, c, s);
  return 0;
}
