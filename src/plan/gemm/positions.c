// A product's offsets, gather and order, on their way to its kernels.
#include "abi/gemm/positions.h"

#include "ops/positions.h"
#include "plan/gemm/problem.h"
#include "plan/glue.h"

static int longest_list(const tl_vetting* v) {
  return (int)tl_most(tl_most(v->lists[TL_AS_OFFSETS].count, v->lists[TL_AS_GATHER].count),
                      v->lists[TL_AS_ORDER].count);
}

static void vet_on_cpu(const void* params) {
  for (int place = 0, count = longest_list(params); place < count; place++) tl_vet_positions(params, place);
}

int tl_place_positions(tl_plan* plan, const tl_call* call, tl_placed_positions* placed) {
  const tl_gemm_call* g = &call->gemm;
  const bool of_rows = g->shape == TL_SHAPE_M_GROUPS;
  const char* const names[] = {of_rows ? "m_offsets" : "k_offsets", "gather", "batch_order"};
  const tl_positions* const lists[] = {g->offsets, g->gather, g->order};
  const int32_t** const places[] = {&placed->offsets, &placed->gather, &placed->order};
  const int64_t most[] = {of_rows ? g->m : g->k, g->gathered_lines - 1, tl_dims_count(&g->batch) - 1};
  tl_vetting v = {.alarm = tl_alarm_of(plan, call)};
  for (int use = TL_AS_OFFSETS; use <= TL_AS_ORDER; use++) {
    const tl_positions* p = lists[use];
    if (p && !p->unseen) TL_TRY(tl_plan_table(plan, tl_positions_table(p), places[use]));
    if (!p || !p->unseen) continue;
    TL_TRY(tl_plan_positions(plan, call, &(tl_bound_positions){p, names[use], g->unseen[use]}, &v.lists[use].given));
    *places[use] = v.lists[use].copy = tl_plan_temporary(plan, TL_I32, (tl_dims){1, {p->count}}).data;
    v.lists[use].count = (int32_t)p->count, v.lists[use].most = (int32_t)most[use];
  }
  if (longest_list(&v) == 0) return 0;
  const int64_t grid = tl_divide_up(longest_list(&v), TL_VETTING_THREADS);
  const tl_launch launch = {"gemm/positions", "vet", grid, TL_VETTING_THREADS, .early = true};
  return plan->card ? TL_PLAN_KERNEL(plan, launch, &v) : TL_PLAN_ON_CPU(plan, vet_on_cpu, &v);
}
