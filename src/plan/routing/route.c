// route: a stable sort of the pairs by their experts, from which the three results are read off.
#include "abi/routing.h"
#include "plan/routing/sort.h"

static tl_walk_operand flat(const tl_tensor* t) { return (tl_walk_operand){.data = t->data, .dtype = t->dtype}; }

static int plan_route(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  const tl_tensor *offsets = call->outputs[0], *gather = call->outputs[1], *slots = call->outputs[2];
  tl_bounded_positions experts;
  TL_TRY(tl_plan_bounded(plan, call, &call->positions, offsets->shape[0] - 1, &experts));
  tl_route_problem problem = {
      NULL, flat(offsets), flat(gather), flat(slots), experts.count, (int32_t)slots->shape[1], experts.bound};
  TL_TRY(tl_plan_sort(plan, &experts, choice->backend == TL_REFERENCE, &problem.sorted));
  if (!plan->card) return TL_PLAN_ON_CPU(plan, tl_route_on_cpu, &problem);
  return TL_PLAN_KERNEL(plan, tl_early_launch("routing/sort", "route_sorted", problem.pairs + 1LL), &problem);
}

const tl_planner tl_route_planner = {.plan = plan_route};
