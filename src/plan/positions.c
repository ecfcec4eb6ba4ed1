#include "ops/positions.h"

#include "plan/glue.h"

int tl_plan_positions(tl_plan* plan, const tl_call* call, const tl_bound_positions* bound, tl_indices* indices) {
  *indices = (tl_indices){NULL, bound->name};
  if (!bound->given) return 0;
  if (bound->input < 0) return tl_plan_table(plan, tl_positions_table(bound->given), (void*)&indices->at);
  tl_tensor t = *call->inputs[bound->input];
  if (t.dtype != TL_I32 || !tl_is_contiguous(&t) || !t.data) TL_TRY(tl_plan_clone(plan, &t, TL_I32, &t));
  indices->at = t.data;
  return 0;
}
