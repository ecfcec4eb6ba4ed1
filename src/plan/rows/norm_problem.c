// The problem that a norm or its gradient poses, and the plan of its reference.
#include "plan/rows/norm.h"
#include "reference/norm.h"

tl_norm_tensors tl_norm_tensors_of(const tl_call* call) {
  const tl_norm_call* n = &call->norm;
  tl_norm_tensors all = {.x = *call->inputs[n->backward], .out = *call->outputs[0]};
  if (n->residual >= 0) all.residual = *call->inputs[n->residual];
  if (n->weight >= 0) all.weight = *call->inputs[n->weight];
  if (n->backward) {
    all.dy = *call->inputs[0];
    if (n->weight >= 0) all.dweight = *call->outputs[1];
    if (n->bias >= 0) all.dbias = *call->outputs[call->output_count - 1];
  } else {
    if (n->residual >= 0) all.sum = *call->outputs[1];
    if (n->bias >= 0) all.bias = *call->inputs[n->bias];
  }
  return all;
}

tl_norm_problem tl_norm_problem_of(const tl_call* call, const tl_norm_tensors* all) {
  tl_norm_problem p = {.eps = call->norm.eps, .centred = call->norm.centred};
  const tl_dims dims = tl_dims_of(&all->x);
  tl_row_binding bindings[] = {{&all->x, &p.x},       {&all->residual, &p.residual}, {&all->weight, &p.weight},
                               {&all->bias, &p.bias}, {&all->out, &p.out},           {&all->sum, &p.sum},
                               {&all->dy, &p.dy},     {&all->dweight, &p.dweight},   {&all->dbias, &p.dbias}};
  for (int i = 0; i < TL_COUNT(bindings); i++) {
    if (bindings[i].tensor->rank == 0) bindings[i].tensor = NULL;
  }
  p.rows = tl_line_up(&dims, bindings, TL_COUNT(bindings));
  return p;
}

static int plan_pass(tl_plan* plan, tl_norm_reference* r, tl_norm_pass pass) {
  const tl_rows* rows = &r->problem.rows;
  r->pass = pass;
  if (!plan->card) return TL_PLAN_ON_CPU(plan, tl_norm_on_cpu, r);
  const tl_launch launch = pass == TL_NORM_COLUMNS ? tl_glue_launch("reference/rows", "norm_columns", rows->columns)
                                                   : tl_reference_row_launch("norm_rows", rows);
  return TL_PLAN_KERNEL(plan, launch, r);
}

int tl_plan_norm_reference(tl_plan* plan, const tl_call* call) {
  const tl_norm_tensors all = tl_norm_tensors_of(call);
  tl_norm_reference r = {.problem = tl_norm_problem_of(call, &all)};
  if (all.dweight.rank || all.dbias.rank) {
    r.moments = tl_plan_temporary(plan, TL_EXPECTED, (tl_dims){2, {r.problem.rows.count, 2}}).data;
    TL_TRY(plan_pass(plan, &r, TL_NORM_MOMENTS));
    TL_TRY(plan_pass(plan, &r, TL_NORM_COLUMNS));
  }
  return plan_pass(plan, &r, TL_NORM_ROWS);
}
