// Fills a tensor with random numbers. One source serves both devices and both backends, since the bits must agree.
#include "plan/glue.h"
#include "reference/random.h"

int tl_plan_draw(tl_plan* plan, const tl_tensor* out, tl_draw draw) {
  const tl_draw_problem problem = {draw, out->data, out->dtype, tl_count_of(out)};
  if (!plan->card) return TL_PLAN_ON_CPU(plan, tl_draw_on_cpu, &problem);
  return TL_PLAN_KERNEL(plan, tl_glue_launch("reference/glue", "draw", tl_pieces(problem.count, TL_DRAW_GROUP)),
                        &problem);
}

static int plan_draw(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  (void)choice;
  return tl_plan_draw(plan, call->outputs[0], call->draw);
}

const tl_planner tl_draw_planner = {.plan = plan_draw};
