// Chooses the kernel for rope.
#include "reference/rope.h"

#include "ops/positions.h"
#include "plan/routing/sort.h"
#include "plan/rows/rows.h"

static tl_tensor rows_of(const tl_tensor* t) {
  tl_tensor rows = *t;
  rows.rank--;
  return rows;
}

static tl_rope_table table_of(const tl_tensor* t) {
  return (tl_rope_table){t->data, t->dtype, t->strides[0], t->strides[1]};
}

static int describe_problem(tl_plan* plan, const tl_call* call, const tl_tensor tables[2], tl_rope_problem* p) {
  const tl_rope_call* c = &call->rope;
  const tl_tensor *x = call->inputs[0], *out = call->outputs[0];
  const int last = x->rank - 1;
  const tl_dims given = c->positions.given ? tl_positions_dims(c->positions.given) : (tl_dims){1, {x->shape[last - 1]}};
  const tl_tensor to = rows_of(out), from = rows_of(x), places = tl_contiguous(NULL, TL_I32, x->device, &given);
  *p = (tl_rope_problem){tl_walk_over(&to, &from, &places),
                         {out->strides[last], x->strides[last]},
                         x->shape[last],
                         tables[0].shape[1],
                         table_of(&tables[0]),
                         table_of(&tables[1]),
                         .interleaved = c->interleaved,
                         .inverse = c->inverse};
  return tl_plan_bounded(plan, call, &c->positions, tables[0].shape[0], &p->positions);
}

static bool has_whole_vectors(const tl_tensor* t) {
  const int length = tl_vector_length(t->dtype);
  return t->strides[t->rank - 1] == 1 && t->shape[t->rank - 1] % length == 0 && tl_longest_lead(t, length) == 0;
}

static bool takes_vectors(const tl_call* call) {
  const tl_tensor *x = call->inputs[0], *out = call->outputs[0];
  const int64_t pairs = call->inputs[1]->shape[1];
  return x->dtype <= TL_F32 && out->dtype == x->dtype && has_whole_vectors(x) && has_whole_vectors(out) && pairs > 0 &&
         pairs % tl_vector_length(x->dtype) == 0 && x->shape[x->rank - 1] <= INT32_MAX;
}

// The kernel reads both tables in x's dtype, or both in f32.
static int make_tables_readable(tl_plan* plan, tl_dtype rows, tl_tensor tables[2]) {
  const tl_dtype dtype = tables[0].dtype == rows && tables[1].dtype == rows ? rows : TL_F32;
  for (tl_tensor* t = tables; t < tables + 2; t++) {
    if (t->dtype != dtype || !has_whole_vectors(t)) TL_TRY(tl_plan_clone(plan, t, dtype, t));
  }
  return 0;
}

// Along the fastest axis that leaves the position as it is, a thread takes as many rows as divide its size.
static void share_angles(tl_rope_params* params) {
  tl_walk* rows = &params->problem.rows;
  for (int share = TL_ROPE_SHARE; share > 1; share--) {
    for (int axis = 0; axis < rows->rank; axis++) {
      if (rows->operands[2].strides[axis] != 0 || rows->shape[axis] % share != 0) continue;
      params->share = share, rows->shape[axis] /= share, rows->count /= share;
      for (int i = 0; i < 2; i++) {
        params->share_strides[i] = rows->operands[i].strides[axis], rows->operands[i].strides[axis] *= share;
      }
      return;
    }
  }
}

static int plan_rope(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  static const char* const KERNELS[] = {"rope_bf16", "rope_f16", "rope_f32"};
  const tl_tensor* x = call->inputs[0];
  const bool is_fast = choice->backend != TL_REFERENCE && takes_vectors(call);
  tl_tensor tables[] = {*call->inputs[1], *call->inputs[2]};
  tl_rope_params params = {.share = 1};
  const tl_rope_problem* p = &params.problem;
  if (is_fast) TL_TRY(make_tables_readable(plan, x->dtype, tables));
  TL_TRY(describe_problem(plan, call, tables, &params.problem));
  if (!plan->card) return TL_PLAN_ON_CPU(plan, tl_rope_on_cpu, p);
  if (!is_fast)
    return TL_PLAN_KERNEL(plan, tl_glue_launch("reference/routing", "rope_f64", p->rows.count * tl_rope_units(p)), p);
  const int64_t moved = tl_same(x, call->outputs[0]) ? 2 * p->pairs : p->width;
  params.units = (int32_t)tl_divide_up(moved, 2LL * tl_vector_length(x->dtype));
  share_angles(&params);
  return TL_PLAN_KERNEL(plan, tl_early_launch("rope", KERNELS[x->dtype], p->rows.count * params.units), &params);
}

const tl_planner tl_rope_planner = {.plan = plan_rope};
