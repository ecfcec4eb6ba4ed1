// Chooses the kernel for index_add. The positions are sorted by the row that they name, so each row has one writer,
// which adds its terms in the order given: no atomics, and the same bits on every run.
#include "abi/routing.h"
#include "ops/positions.h"
#include "plan/routing/sort.h"

static tl_tensor first_row(const tl_tensor* t) {
  tl_tensor row = *t;
  row.shape[0] = 1;
  return row;
}

// The host sorts the positions that it has seen, and the device the others.
static int plan_groups(tl_plan* plan, const tl_call* call, bool reference, tl_index_add_problem* problem) {
  const tl_positions* given = call->positions.given;
  problem->groups = given->unseen ? given->count : tl_positions_distinct(given);
  if (!given->unseen) return tl_plan_table(plan, tl_positions_sorted(given), &problem->table);
  if (given->count == 0) return 0;
  tl_bounded_positions positions;
  TL_TRY(tl_plan_bounded(plan, call, &call->positions, call->outputs[0]->shape[0], &positions));
  tl_grouping_problem grouping = {.table = tl_plan_temporary(plan, TL_I64, (tl_dims){1, {3 * given->count + 1}}).data,
                                  .count = positions.count};
  problem->table = grouping.table;
  TL_TRY(tl_plan_sort(plan, &positions, reference, &grouping.sorted));
  if (!plan->card) return TL_PLAN_ON_CPU(plan, tl_grouping_on_cpu, &grouping);
  return TL_PLAN_KERNEL(plan, tl_early_launch("routing/sort", "group_sorted", given->count + 1), &grouping);
}

// The kernel visits only the rows that are named, so a result that lies apart from its base first gets a copy of it.
static int plan_index_add(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  const tl_tensor *out = call->outputs[0], *base = call->inputs[0], *src = call->inputs[1];
  if (!tl_same(out, base)) TL_TRY(tl_plan_copy(plan, out, base, 0));
  const tl_tensor out_row = first_row(out), base_row = first_row(base), src_row = first_row(src);
  tl_index_add_problem problem = {.walk = tl_walk_over(&out_row, &base_row, &src_row),
                                  .row_strides = {out->strides[0], base->strides[0], src->strides[0]}};
  TL_TRY(plan_groups(plan, call, choice->backend == TL_REFERENCE, &problem));
  if (!plan->card) return TL_PLAN_ON_CPU(plan, tl_index_add_on_cpu, &problem);
  const tl_launch launch =
      choice->backend == TL_REFERENCE || !tl_walk_fits_f32(&problem.walk)
          ? tl_glue_launch("reference/glue", "index_add_f64", problem.groups * problem.walk.count)
          : tl_glue_launch("glue/arithmetic", "index_add", problem.groups * tl_pack_count(&problem.walk));
  return TL_PLAN_KERNEL(plan, launch, &problem);
}

const tl_planner tl_index_add_planner = {.plan = plan_index_add};
