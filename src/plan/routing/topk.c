// topk: launches that each leave the k largest of every chunk of a row, until one chunk is left. What they leave keeps
// equal values in the order of their positions.
#include "abi/routing.h"
#include "plan/rows/rows.h"

typedef struct {
  tl_tensor values, positions;
} candidates;

// The first candidates are x itself, and have no positions.
static tl_topk_problem problem_of(const candidates* from, const candidates* to, int64_t k) {
  const tl_dims dims = tl_dims_of(&from->values);
  tl_topk_problem p = {.k = (int32_t)k, .chunks = (int32_t)tl_divide_up(tl_from_end(&dims, 0), TL_TOPK_CHUNK)};
  const tl_row_binding bindings[] = {{&from->values, &p.x},
                                     {from->positions.rank ? &from->positions : NULL, &p.origins},
                                     {&to->values, &p.values},
                                     {&to->positions, &p.positions}};
  p.rows = tl_line_up(&dims, bindings, TL_COUNT(bindings));
  return p;
}

static int plan_level(tl_plan* plan, const candidates* from, const candidates* to, int64_t k) {
  const tl_topk_problem p = problem_of(from, to, k);
  const tl_launch launch = {"routing/topk", p.x.dtype == TL_F32 ? "topk_32" : "topk_16",
                            tl_divide_up(p.rows.count * p.chunks, TL_TOPK_THREADS / 32), TL_TOPK_THREADS,
                            .early = true};
  return TL_PLAN_KERNEL(plan, launch, &p);
}

static int plan_topk(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  const candidates results = {*call->outputs[0], *call->outputs[1]};
  candidates left = {.values = *call->inputs[0]};
  const int last = left.values.rank - 1;
  const int64_t k = results.values.shape[last];
  if (choice->backend == TL_REFERENCE || left.values.dtype == TL_F64) {
    const tl_topk_problem p = problem_of(&left, &results, k);
    if (!plan->card) return TL_PLAN_ON_CPU(plan, tl_topk_on_cpu, &p);
    return TL_PLAN_KERNEL(plan, tl_glue_launch("reference/routing", "topk_f64", tl_count_of(&left.values)), &p);
  }
  TL_TRY(tl_plan_dense_rows(plan, &left.values, left.values.dtype));
  while (left.values.shape[last] > TL_TOPK_CHUNK) {
    tl_dims dims = tl_dims_of(&left.values);
    dims.at[last] = dims.at[last] / TL_TOPK_CHUNK * k + tl_least(dims.at[last] % TL_TOPK_CHUNK, k);
    candidates fewer = {.values = tl_plan_temporary(plan, left.values.dtype, dims)};
    fewer.positions = tl_plan_temporary(plan, TL_I32, dims);
    TL_TRY(plan_level(plan, &left, &fewer, k));
    left = fewer;
  }
  return plan_level(plan, &left, &results, k);
}

const tl_planner tl_topk_planner = {.plan = plan_topk};
