// Chooses the kernels for a reduction. It accumulates in float64, in a fixed order.
#include "plan/glue.h"

// Long rows are cut into parts until there are enough to fill a card, and a second pass joins the parts.
enum { WARP = 32, ENOUGH_PARTS = 1 << 18, SHORTEST_PART = 256 };

// Reduces x (..., length) to out (..., parts): each part takes its share of the last axis.
static int plan_pass(tl_plan* plan, tl_reduction reduction, const tl_tensor* out, const tl_tensor* x, bool reference) {
  const int last = x->rank - 1;
  tl_tensor x_rows = *x, out_rows = *out;
  x_rows.rank = out_rows.rank = last;
  const tl_reduce_problem problem = {.walk = tl_walk_over(&x_rows, &out_rows, NULL),
                                     .reduction = reduction,
                                     .length = x->shape[last],
                                     .stride = x->strides[last],
                                     .parts = out->shape[last],
                                     .part_length = tl_pieces(x->shape[last], out->shape[last]),
                                     .part_stride = out->strides[last]};
  if (!plan->card) return TL_PLAN_ON_CPU(plan, tl_reduce_on_cpu, &problem);
  const int64_t results = problem.walk.count * problem.parts;
  const bool rows_are_neighbours =
      problem.walk.shape[0] >= WARP && problem.walk.operands[0].strides[0] < problem.stride;
  const tl_launch launch = reference ? tl_glue_launch("reference/glue", "reduce_f64", results)
                           : rows_are_neighbours || problem.part_length < WARP
                               ? tl_glue_launch("glue/reduce", "reduce_by_threads", results)
                               : tl_glue_launch("glue/reduce", "reduce_by_warps", results * WARP);
  return TL_PLAN_KERNEL(plan, launch, &problem);
}

// A view, or a copy, whose last axis is the one to reduce.
static int as_rows(tl_plan* plan, const tl_tensor* t, int axis, tl_tensor* rows) {
  *rows = *t;
  if (axis < 0) {
    if (!tl_is_contiguous(t)) TL_TRY(tl_plan_clone(plan, t, t->dtype, rows));
    *rows = tl_contiguous(rows->data, t->dtype, t->device, &(tl_dims){1, {tl_count_of(t)}});
  }
  for (int to = axis; axis >= 0 && to < t->rank; to++) {
    const int from = to + 1 < t->rank ? to + 1 : axis;
    rows->shape[to] = t->shape[from], rows->strides[to] = t->strides[from];
  }
  return 0;
}

static int plan_reduce(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  const bool reference = choice->backend == TL_REFERENCE;
  tl_reduction reduction = call->reduce.reduction;
  tl_tensor x, out = *call->outputs[0];
  TL_TRY(as_rows(plan, call->inputs[0], call->reduce.axis, &x));
  out.shape[out.rank] = 1, out.strides[out.rank++] = 0;
  for (;;) {
    const int64_t parts = tl_least(x.shape[x.rank - 1] / SHORTEST_PART, ENOUGH_PARTS / tl_count_of(&out));
    if (parts <= 1) return plan_pass(plan, reduction, &out, &x, reference);
    const tl_tensor joined = tl_plan_temporary(plan, TL_F64, tl_extended(tl_leading(tl_dims_of(&x), 1), parts));
    TL_TRY(plan_pass(plan, (tl_reduction){.op = reduction.op, .square = reduction.square}, &joined, &x, reference));
    x = joined, reduction.square = false;
  }
}

const tl_planner tl_reduce_planner = {.plan = plan_reduce};
