// The cublas backend: cuBLASLt with as much of the chain as it can fuse, and our own pass for the rest.
#include "abi/cublas.h"

#include "core/dtype.h"
#include "ops/positions.h"
#include "plan/gemm/backends.h"
#include "plan/glue.h"

typedef struct {
  tl_errand errand;
  tl_fusion fused;
  tl_cublas_gemm shared;  // by all of a problem's products
} job;

// The stride of a matrix along the axis that the offsets count.
static int64_t stride_along_groups(const tl_problem* p, const tl_matrix* m) {
  if (p->shape == TL_SHAPE_M_GROUPS) return m == &p->b ? 0 : m->row;
  return m == &p->a ? m->col : m == &p->b ? m->row : 0;
}

static void narrow_to_group(tl_problem* p, int group) {
  const int64_t from = p->offsets->at[group], size = p->offsets->at[group + 1] - from;
  tl_matrix* matrices[TL_MOST_MATRICES];
  for (int i = 0, count = tl_list_matrices(p, matrices); i < count; i++) {
    *matrices[i] = tl_moved(*matrices[i], group * matrices[i]->inner + from * stride_along_groups(p, matrices[i]));
  }
  *(p->shape == TL_SHAPE_M_GROUPS ? &p->m : &p->k) = (int32_t)size;
  p->shape = TL_SHAPE_DENSE, p->inner = 1, p->offsets = p->order = NULL;
}

// Visits a dense problem for each group that has rows, or p itself if it has no groups.
static int each_group(tl_problem* p, tl_visitor* visit, const tl_errand* errand) {
  if (!p->offsets) return visit(errand, p);
  const int64_t taken = errand->plan->workspace_taken;
  for (int group = 0; group < p->inner; group++) {
    tl_problem dense = *p;
    narrow_to_group(&dense, group);
    if (dense.m > 0) TL_TRY(visit(errand, &dense));
    errand->plan->workspace_taken = taken;
  }
  return 0;
}

// Groups of one size are a batch.
static void even_groups_as_batch(tl_problem* p) {
  const bool of_rows = p->shape == TL_SHAPE_M_GROUPS;
  int32_t* size = of_rows ? &p->m : &p->k;
  if (!p->offsets || p->offsets->longest * p->inner != *size) return;
  *size = (int32_t)p->offsets->longest;
  tl_matrix* matrices[TL_MOST_MATRICES];
  for (int i = 0, count = tl_list_matrices(p, matrices); i < count; i++) {
    matrices[i]->inner += *size * stride_along_groups(p, matrices[i]);
  }
  p->shape = TL_SHAPE_DENSE, p->offsets = p->order = NULL;
}

// Batches that share b, and whose rows follow on, are one taller product.
static void batches_as_rows(tl_problem* p) {
  tl_matrix* matrices[TL_MOST_MATRICES];
  for (int i = 0, count = tl_list_matrices(p, matrices); i < count; i++) {
    if (matrices[i]->inner != (matrices[i] == &p->b ? 0 : p->m * matrices[i]->row)) return;
  }
  if (p->shape == TL_SHAPE_DENSE && p->m > 1 && p->a.row > 0 && (int64_t)p->m * p->inner <= 1 << 30)
    p->m *= p->inner, p->inner = 1, p->order = NULL;
}

static tl_cublas_matrix as_lines(const tl_matrix* m, int64_t outer, int32_t rows, int32_t cols) {
  const bool turned = !tl_is_row_major(m, rows, cols);
  const int32_t lines = turned ? cols : rows, width = turned ? rows : cols;
  return (tl_cublas_matrix){tl_moved(*m, outer * m->outer).data,
                            m->inner,
                            tl_most(turned ? m->col : m->row, width),
                            lines,
                            width,
                            m->dtype,
                            turned};
}

static int plan_group(const tl_errand* errand, tl_problem* p) {
  const job* j = (const job*)errand;
  if (p->k == 0) return tl_plan_pass(errand->plan, p);
  if (j->fused.turned) TL_TRY(tl_transpose_problem(p));
  const tl_instruction* steps = p->program.steps;
  const tl_matrix *d = tl_result_of(p), *c = j->fused.addend >= 0 ? &steps[j->fused.addend].operand : d;
  tl_cublas_gemm g = j->shared;
  g.batches = p->inner;
  if (tl_is_fp8(p->a.dtype)) TL_TRY(tl_arrange_cublas_fp8(errand->plan, p, &g));
  for (int outer = 0; outer < p->outer; outer++) {
    g.operands[TL_CUBLAS_A] = as_lines(&p->a, outer, p->m, p->k),
    g.operands[TL_CUBLAS_B] = as_lines(&p->b, outer, p->k, p->n);
    g.operands[TL_CUBLAS_C] = as_lines(c, outer, p->m, p->n), g.operands[TL_CUBLAS_D] = as_lines(d, outer, p->m, p->n);
    if (j->fused.bias >= 0) g.operands[TL_CUBLAS_BIAS] = as_lines(&steps[j->fused.bias].operand, outer, 1, p->n);
    if (j->fused.kept >= 0) g.operands[TL_CUBLAS_KEPT] = as_lines(&steps[j->fused.kept].operand, outer, p->m, p->n);
    TL_TRY(tl_plan_add(errand->plan, (tl_action){.kind = TL_RUN_CUBLAS}, &g, sizeof g));
  }
  return 0;
}

static int make_usable(tl_plan* plan, const tl_problem* p, tl_matrix* m, int64_t rows, int64_t cols) {
  const tl_matrix turned = tl_transposed(*m);
  if (tl_is_row_major(m, rows, cols) || tl_is_row_major(&turned, cols, rows)) return 0;
  return tl_pack_matrix(plan, m, p->outer, p->inner, rows, cols);
}

// An f32 on the device: the element at `data`, or if there is none the number.
static int place_scalar(tl_plan* plan, const void* data, tl_dtype dtype, float number, const float** scalar) {
  *scalar = data ? data : plan->places.zero_and_one + (number == 1);
  if (data ? dtype == TL_F32 : number == 0 || number == 1) return 0;
  const tl_tensor given = {(void*)data, dtype, .device = TL_GPU}, copy = tl_plan_temporary(plan, TL_F32, (tl_dims){0});
  *scalar = copy.data;
  return tl_plan_copy(plan, &copy, data ? &given : NULL, number);
}

static int describe_scalars(tl_plan* plan, const tl_problem* p, job* j) {
  static const tl_instruction ONE = {.a = 1}, ZERO;
  const tl_instruction* alpha = j->fused.alpha >= 0 ? &p->program.steps[j->fused.alpha] : &ONE;
  const tl_instruction* addend = j->fused.addend >= 0 ? &p->program.steps[j->fused.addend] : &ZERO;
  tl_cublas_gemm* g = &j->shared;
  g->alpha = (float)alpha->a, g->beta = (float)addend->a, g->on_device = alpha->operand.data || addend->weight;
  if (!g->on_device) return 0;
  TL_TRY(place_scalar(plan, alpha->operand.data, alpha->operand.dtype, g->alpha, &g->device_alpha));
  return place_scalar(plan, addend->weight, addend->weight_dtype, g->beta, &g->device_beta);
}

int tl_plan_cublas(const tl_errand* errand, tl_problem* p) {
  tl_plan* plan = errand->plan;
  const tl_cublas_config* c = (const tl_cublas_config*)errand->choice->config.at;
  job j = {*errand, .fused = tl_fuse(p, c->plain)};
  tl_problem rest;
  plan->suggestion = c->suggestion, j.shared.tf32 = p->tf32, j.shared.activation = j.fused.activation;
  if (!j.fused.whole) tl_cut_problem(plan, p, j.fused.count, tl_usual_result(p->a.dtype), &rest);
  even_groups_as_batch(p);
  if (!j.fused.turned) batches_as_rows(p);
  if (!tl_is_fp8(p->a.dtype)) {
    TL_TRY(make_usable(plan, p, &p->a, p->m, p->k));
    TL_TRY(make_usable(plan, p, &p->b, p->k, p->n));
  }
  TL_TRY(describe_scalars(plan, p, &j));
  TL_TRY(each_group(p, plan_group, &j.errand));
  return j.fused.whole ? 0 : tl_plan_pass(plan, &rest);
}
