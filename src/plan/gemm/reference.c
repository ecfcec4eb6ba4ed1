// The reference backend: the product and then each step, in float64, on the tensors' own device. The running values
// live in a temporary of TL_EXPECTED.
#include "abi/gemm/reference.h"

#include <math.h>
#include <string.h>

#include "core/dtype.h"
#include "ops/chain.h"
#include "ops/positions.h"
#include "plan/gemm/backends.h"
#include "reference/fold.h"
#include "reference/fp8_product.h"
#include "reference/host.h"
#include "reference/product.h"

static const float COARSE_GELU_ERROR = 0x1p-12F, CUBLAS_GELU_ERROR = 0x1p-11F;

static int add(tl_plan* plan, const char* kernel, int64_t threads, void (*on_cpu)(const void*), const void* params,
               size_t bytes) {
  const tl_launch launch = {"reference/gemm", kernel, tl_divide_up(threads, TL_REFERENCE_THREADS),
                            .block = TL_REFERENCE_THREADS};
  return tl_plan_add(plan,
                     plan->card ? (tl_action){.launch = launch} : (tl_action){.kind = TL_RUN_ON_CPU, .on_cpu = on_cpu},
                     params, bytes);
}

static int describe_running(tl_plan* plan, const tl_problem* p, tl_matrix x, tl_running* r) {
  const tl_layout* l = p->layout;
  *r = x.blocked ? (tl_running){x, p->outer, l->nnz, l->block, .n = l->block}
                 : (tl_running){x, p->outer, p->inner, p->m, .n = p->n};
  if (p->shape == TL_SHAPE_M_GROUPS) r->rows = p->placed.offsets;
  if (!l) return 0;
  r->layout = (tl_reference_layout){.block = l->block, .block_rows = l->block_rows, .heads = l->heads};
  if (p->reordered) TL_TRY(tl_plan_table(plan, tl_layout_transposed_numbers(l), &r->layout.numbers));
  TL_TRY(tl_plan_table(plan, tl_layout_row_starts(l), &r->layout.row_starts));
  TL_TRY(tl_plan_table(plan, tl_layout_rows(l), &r->layout.rows));
  return tl_plan_table(plan, tl_layout_columns(l), &r->layout.columns);
}

static int multiply_fp8(tl_plan* plan, const tl_problem* p, tl_reference_product* product) {
  const tl_running* r = &product->running;
  for (int i = 0; i < 2; i++) product->scales[i] = p->scales[i], product->formats[i] = p->formats[i];
  product->fast = p->fast;
  const int64_t tiles = (int64_t)tl_patches(r->m, TL_FP8_TILE) * tl_patches(r->n, TL_FP8_TILE) * r->outer * r->inner;
  const tl_launch launch = {"reference/gemm", "fp8_product_f64", tiles, .block = TL_FP8_TILE * TL_FP8_TILE};
  return plan->card ? TL_PLAN_KERNEL(plan, launch, product) : TL_PLAN_ON_CPU(plan, tl_fp8_product_on_cpu, product);
}

static int multiply(tl_plan* plan, tl_problem p, tl_matrix x, const tl_allowances* allowed) {
  if (p.sparse_b) x = tl_transposed(x);
  if (p.sparse_b) TL_TRY(tl_transpose_problem(&p));
  tl_reference_product product = {.a = p.a,
                                  .b = p.b,
                                  .k = p.k,
                                  .tf32 = p.tf32,
                                  .unsplit = allowed->cublas,
                                  .values_only = tl_result_of(&p)->dtype != TL_EXPECTED};
  TL_TRY(describe_running(plan, &p, x, &product.running));
  *(p.gathers_k ? &product.gather_columns : &product.gather_rows) = p.placed.gather;
  if (p.shape == TL_SHAPE_K_GROUPS) product.terms = p.placed.offsets, product.unsplit |= p.offsets->unseen;
  if (tl_is_fp8(p.formats[0])) return multiply_fp8(plan, &p, &product);
  const tl_running* r = &product.running;
  const int64_t patches =
      (int64_t)tl_patches(r->m, TL_PATCH_ROWS) * tl_patches(r->n, TL_PATCH_COLS) * r->outer * r->inner;
  return add(plan, "product_f64", patches * TL_PATCH_COLS, tl_product_on_cpu, &product, sizeof product);
}

// cuBLASLt rounds between its two passes, and some of its algorithms run its own epilogue on the rounded product.
static void allow_for_cublas(tl_program* program, const tl_allowances* allowed, tl_dtype dtype) {
  const float rounding = ldexpf(1, -tl_dtypes[dtype].digits);
  tl_instruction* rest = &program->steps[allowed->fused];
  for (int i = 0; allowed->rounds_fused && i < allowed->fused; i++) program->steps[i].allowance = rounding;
  if (allowed->fuses_gelu) rest[-1].allowance = 2 * rounding + CUBLAS_GELU_ERROR;
  if (!allowed->second_pass) return;
  memmove(rest + 1, rest, (size_t)(program->length++ - allowed->fused) * sizeof *rest);
  *rest = (tl_instruction){TL_STEP_AFFINE, .a = 1, .allowance = rounding};
}

// A gate leaves its result in the even column, so the running matrix narrows by doubling its stride.
static int run_chain(tl_plan* plan, const tl_problem* p, tl_matrix x, const tl_allowances* allowed) {
  tl_reference_chain c = {0};
  tl_copy_program(&c.chain, &p->program);
  TL_TRY(describe_running(plan, p, x, &c.running));
  if (allowed->cublas) allow_for_cublas(&c.chain, allowed, tl_usual_result(p->a.dtype));
  for (c.step = 0; c.step < c.chain.length; c.step++) {
    tl_instruction* step = &c.chain.steps[c.step];
    if (step->kind == TL_STEP_ARGUMENT) continue;
    if (step->kind == TL_STEP_GELU_TANH && allowed->coarse_gelu) step->allowance = COARSE_GELU_ERROR;
    if (step->kind == TL_STEP_MAP)
      TL_TRY(tl_plan_table(plan, p->maps[step->which]->nodes, (void*)&c.maps[step->which]));
    if (tl_is_gate(step->kind)) c.running.n /= 2, c.running.x.col *= 2;
    const bool reduces = step->kind == TL_STEP_REDUCE;
    const char* kernel = reduces ? "reduce_f64" : step->kind == TL_STEP_MAP ? "map_f64" : "step_f64";
    TL_TRY(add(plan, kernel, reduces ? tl_line_count(&c) : tl_running_count(&c.running), tl_step_on_cpu, &c, sizeof c));
    if (step->kind == TL_STEP_DACT) break;
  }
  return 0;
}

static void move_to_next_group(tl_problem* p) {
  tl_matrix* matrices[TL_MOST_MATRICES];
  for (int i = 0, count = tl_list_matrices(p, matrices); i < count; i++)
    *matrices[i] = tl_moved(*matrices[i], matrices[i]->inner);
  p->placed.offsets++;
}

// Groups go one at a time, each over its own rows or terms, which only the actions may be able to look up.
int tl_plan_reference(const tl_errand* errand, tl_problem* p) {
  const int groups = p->offsets ? p->inner : 1;
  if (p->offsets) p->inner = 1;
  const tl_allowances* allowed = (const tl_allowances*)errand->choice->config.at;
  const tl_layout* l = p->shape == TL_SHAPE_SAMPLED ? p->layout : NULL;
  const tl_dims dims =
      l ? (tl_dims){4, {p->outer, l->nnz, l->block, l->block}} : (tl_dims){4, {p->outer, p->inner, p->m, p->n}};
  const tl_tensor running = tl_plan_temporary(errand->plan, TL_EXPECTED, dims);
  const tl_matrix x = tl_matrix_of(&running, l != NULL, false);
  for (int group = 0; group < groups; group++) {
    if (group > 0) move_to_next_group(p);
    TL_TRY(multiply(errand->plan, *p, x, allowed));
    TL_TRY(run_chain(errand->plan, p, x, allowed));
  }
  return 0;
}
