// The hopper and portable backends, and the two kernels that run a chain without multiplying.
#include <string.h>

#include "abi/gemm/schedule.h"
#include "plan/gemm/backends.h"
#include "plan/gemm/fp8.h"

enum { MOST_GATES = 3 };  // one more would leave the narrowest patch less than 16 bytes wide

static const tl_kernel_source PASS = {.source = "#include \"kernels/gemm/pass.cu\"", .unmarked = true};

int tl_steps_that_fit(const tl_program* program, bool transposed, bool sparse) {
  for (int i = 0, gates = 0; i < program->length; i++) {
    const tl_instruction* step = &program->steps[i];
    gates += tl_is_gate(step->kind);
    if (sparse && step->kind == TL_STEP_REDUCE) return i;
    if (gates > MOST_GATES || (transposed && tl_is_gate(step->kind == TL_STEP_DACT ? step->which : (int)step->kind)))
      return i;
  }
  return -1;
}

// `warps` is how many run the chain.
static int add_pass(tl_plan* plan, const tl_problem* p, const char* kernel, const tl_gemm_params* params, int64_t grid,
                    int warps) {
  const tl_launch launch = {
      "gemm/pass", kernel, grid, TL_PASS_WARPS * 32, .shared = warps * params->slabs * TL_SLAB_BYTES, .early = true};
  return tl_add_kernel(plan, &p->program, p->maps, PASS, (tl_action){.launch = launch}, params, sizeof *params);
}

// A block's warps stand side by side as far as the rows are long.
static int plan_one_pass(tl_plan* plan, tl_problem* p) {
  tl_gemm_params params = {0};
  tl_schedule* s = &params.gemm.schedule;
  *s = tl_schedule_of(p);
  int across = TL_PASS_WARPS;
  while (across > 1 && s->n < across * TL_PASS_COLS) across /= 2;
  s->tile_m = TL_PASS_WARPS / across * TL_SLAB_ROWS, s->tile_n = across * TL_PASS_COLS;
  s->cluster_m = s->cluster_n = s->swizzle = s->splits = 1;
  if (s->shape == TL_SHAPE_K_GROUPS) s->shape = TL_SHAPE_DENSE;
  tl_folds folds;
  tl_divert_folds(plan, &p->program, s, TL_PASS_COLS, &folds);
  TL_TRY(tl_prepare_params(&params, p));
  TL_TRY(add_pass(plan, p, "apply", &params, params.size, TL_PASS_WARPS));
  return tl_plan_folds(plan, &folds);
}

int tl_plan_pass(tl_plan* plan, tl_problem* p) {
  for (int count = 0; (count = tl_steps_that_fit(&p->program, false, false)) >= 0;) {
    tl_problem rest;
    tl_cut_problem(plan, p, count, TL_F32, &rest);
    TL_TRY(plan_one_pass(plan, p));
    *p = rest;
  }
  return plan_one_pass(plan, p);
}

// Sums the parts of the split tiles, and runs the chain on them.
static int plan_merge(tl_plan* plan, const tl_problem* p, tl_gemm_params* params, const tl_work_list* list) {
  tl_schedule* s = &params->gemm.schedule;
  s->merging = true;
  if (s->shape == TL_SHAPE_SPARSE_A) {
    s->piece_count = list->merge_count;
    TL_TRY(tl_plan_table(plan, list->merges, &s->pieces));
  }
  TL_TRY(tl_prepare_params(params, p));
  const int64_t strips = s->tile_m / TL_SLAB_ROWS * tl_divide_up(s->tile_n, TL_PASS_COLS) * tl_cluster_blocks(s);
  return add_pass(plan, p, "merge", params, params->size * strips, 1);
}

static int plan_portable(tl_plan* plan, const tl_problem* p, const tl_gemm_params* params) {
#define MODULE(name) \
  { "gemm/portable/" name, "#include \"kernels/gemm/portable/" name ".cu\"" }
  static const char* const MODULES[][2] = {MODULE("bf16"), MODULE("f16"), MODULE("f32"), MODULE("tf32")};
  const tl_product* product = &params->gemm;
  const int math = tl_math_of(product->dtype, product->tf32);
  tl_launch launch = {
      MODULES[math][0], "gemm", .block = TL_PORTABLE_THREADS, .cluster = 1, .shared = TL_PORTABLE_SHARED_BYTES,
      .early = true};
  const int at_once = tl_card_holds(plan->card, launch.block, launch.shared, 1) / plan->card->sms;
  TL_TRY(tl_size_grid(plan->card, params, at_once, &launch));
  const tl_kernel_source source = {MODULES[math][1], .form = tl_form_of_product(product)};
  return tl_add_kernel(plan, &p->program, p->maps, source, (tl_action){.launch = launch}, params, sizeof *params);
}

// How many tiles of partial sums the schedule writes.
static int64_t count_partials(tl_schedule* s) {
  const int64_t cluster = tl_cluster_blocks(s);
  if (s->shape == TL_SHAPE_SPARSE_A) return cluster * s->outer * s->inner * s->cols * s->piece_partials;
  return s->splits > 1 && s->merge != TL_MERGE_CLUSTER ? (tl_schedule_measure(s) - s->unsplit) * cluster : 0;
}

static int multiply(tl_plan* plan, tl_problem* p, tl_backend backend, const tl_gemm_config* c) {
  tl_hopper_params hopper;  // the portable kernel takes only what they have in common
  memset(&hopper, 0, tl_bytes_in_use(&p->program, sizeof hopper));
  tl_product* product = &hopper.common.gemm;
  const tl_work_list* list = NULL;
  if (tl_is_fp8(p->a.dtype)) TL_TRY(tl_adapt_fp8(plan, p, c->tile_n, &hopper));
  product->dtype = p->a.dtype, product->tf32 = p->tf32, product->counter = plan->places.counters;
  product->gather = p->placed.gather;
  TL_TRY(tl_describe_operands(plan, p, backend, c, product));
  TL_TRY(tl_cut_schedule(plan, p, backend, c, product, &list));
  const int64_t partials = count_partials(&product->schedule);
  if (partials > 0)
    product->partials = tl_plan_temporary(plan, TL_F32, (tl_dims){3, {partials, c->tile_m, c->tile_n}}).data;
  const bool merges = partials > 0 && product->schedule.merge == TL_MERGE_PASS;
  tl_folds folds;
  tl_divert_folds(plan, &p->program, &product->schedule, backend == TL_HOPPER && !merges ? c->tile_n : TL_PASS_COLS,
                  &folds);
  TL_TRY(tl_prepare_params(&hopper.common, p));
  TL_TRY(backend == TL_HOPPER ? tl_plan_hopper(plan, p, &hopper, c) : plan_portable(plan, p, &hopper.common));
  if (merges) TL_TRY(plan_merge(plan, p, &hopper.common, list));
  return tl_plan_folds(plan, &folds);
}

static int plan_under(tl_plan* plan, tl_problem* p, tl_backend backend, const tl_gemm_config* c) {
  const bool transposed = c->swap_ab || p->sparse_b;
  const int count = tl_steps_that_fit(&p->program, transposed, p->layout);
  tl_problem rest;
  if (count >= 0) tl_cut_problem(plan, p, count, TL_F32, &rest);
  if (transposed) TL_TRY(tl_transpose_problem(p));
  TL_TRY(multiply(plan, p, backend, c));
  return count >= 0 ? tl_plan_pass(plan, &rest) : 0;
}

int tl_plan_kernels(const tl_errand* errand, tl_problem* p) {
  if (!p->multiplies) return tl_plan_pass(errand->plan, p);
  const tl_peeling* peeling = &errand->peeling;
  tl_problem peeled;
  if (peeling->first) tl_cut_columns(p, peeling->first, &peeled);
  TL_TRY(plan_under(errand->plan, p, errand->choice->backend, (const tl_gemm_config*)errand->choice->config.at));
  return peeling->first ? plan_under(errand->plan, &peeled, TL_HOPPER, &peeling->config) : 0;
}
