// Cross-entropy and its gradient: from a call and a config to launches.
#include "abi/cross_entropy.h"

#include "plan/rows/rows.h"

static int traits_of(const tl_call* call, const tl_card* card, tl_backend backend, void* traits) {
  const tl_tensor* logits = call->inputs[0];
  tl_row_traits* t = traits;
  t->dtype = logits->dtype, t->planes = 1, t->reduces = !call->cross_entropy.backward;
  tl_measure_rows(call, card, backend, t->reduces ? logits : call->outputs[0], tl_window_alignment(logits), t);
  return 0;
}

static int describe_problem(tl_plan* plan, const tl_call* call, const tl_tensor* logits, tl_cross_entropy_problem* p) {
  const tl_cross_entropy_call* c = &call->cross_entropy;
  const tl_dims dims = tl_dims_of(logits);
  const tl_tensor out = c->backward ? *call->outputs[0] : tl_as_column(*call->outputs[0]);
  const tl_tensor lse = tl_as_column(*(c->backward ? call->inputs[1] : call->outputs[1]));
  const tl_tensor dloss = c->dloss < 0 ? lse : tl_as_column(*call->inputs[c->dloss]);
  const tl_row_binding bindings[] = {
      {logits, &p->logits}, {&out, &p->out}, {&lse, &p->lse}, {c->dloss < 0 ? NULL : &dloss, &p->dloss}};
  p->rows = tl_line_up(&dims, bindings, TL_COUNT(bindings));
  p->scale = c->scale, p->alarm = tl_alarm_of(plan, call), p->ignore = c->ignore, p->backward = c->backward;
  return tl_plan_positions(plan, call, &c->targets, &p->targets);
}

static int plan_reference(tl_plan* plan, const tl_call* call) {
  tl_cross_entropy_problem problem = {0};
  TL_TRY(describe_problem(plan, call, call->inputs[0], &problem));
  if (!plan->card) return TL_PLAN_ON_CPU(plan, tl_cross_entropy_on_cpu, &problem);
  return TL_PLAN_KERNEL(plan, tl_reference_row_launch("cross_entropy_rows", &problem.rows), &problem);
}

static int plan_cross_entropy(tl_plan* plan, const tl_call* given, const tl_choice* choice) {
  static const char* const KERNELS[2][3] = {
      {"cross_entropy_forward_bf16", "cross_entropy_forward_f16", "cross_entropy_forward_f32"},
      {"cross_entropy_backward_bf16", "cross_entropy_backward_f16", "cross_entropy_backward_f32"}};
  tl_tensor logits = *given->inputs[0], copies[TL_MAX_INPUTS];
  if (choice->backend == TL_REFERENCE || tl_count_of(&logits) == 0) return plan_reference(plan, given);
  tl_call call = *given;
  const bool backward = call.cross_entropy.backward;
  tl_cross_entropy_params params = {.scale = (float)call.cross_entropy.scale};
  TL_TRY(tl_plan_rounded_inputs(plan, &call, copies));
  TL_TRY(tl_plan_dense_rows(plan, &logits, logits.dtype));
  TL_TRY(describe_problem(plan, &call, &logits, &params.problem));
  const tl_window_kernel kernel = {"cross_entropy", KERNELS[backward][logits.dtype], 0, !backward};
  TL_TRY(tl_cut_windows(plan, &call, choice, kernel.end, &params.cut));
  return tl_plan_windows(plan, &call, choice, kernel, &params.cut, &params, sizeof params);
}

static const tl_configurer CONFIGURER = {
    tl_window_fields, {"heuristic", "asked for"}, traits_of, tl_complete_windows, tl_list_windows, tl_row_key};

const tl_planner tl_cross_entropy_planner = {plan_cross_entropy, .has_hopper = true, .refusal = tl_row_refusal,
                                             .configurer = &CONFIGURER};
