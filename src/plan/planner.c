#include "plan/planner.h"

const tl_planner* tl_planner_of(const tl_call* call) {
  static const tl_planner* const PLANNERS[] = {
      [TL_GEMM] = &tl_dense_planner,
      [TL_SOFTMAX] = &tl_softmax_planner,
      [TL_ATTENTION] = &tl_attention_planner,
      [TL_NORM] = &tl_norm_planner,
      [TL_CROSS_ENTROPY] = &tl_cross_entropy_planner,
      [TL_TOPK] = &tl_topk_planner,
      [TL_ROUTE] = &tl_route_planner,
      [TL_MOVE] = &tl_move_planner,
      [TL_ROPE] = &tl_rope_planner,
      [TL_QUANTIZE] = &tl_quantize_planner,
      [TL_DEQUANTIZE] = &tl_dequantize_planner,
      [TL_POINTWISE] = &tl_pointwise_planner,
      [TL_REDUCE] = &tl_reduce_planner,
      [TL_INDEX_ADD] = &tl_index_add_planner,
      [TL_DRAW] = &tl_draw_planner,
      [TL_CONVERT] = &tl_convert_planner,
  };
  if (call->family == TL_NORM && call->norm.backward) return &tl_norm_backward_planner;
  if (call->family == TL_GEMM && call->layout) return &tl_sparse_planner;
  return call->family == TL_GEMM && call->gemm.factors == 0 ? &tl_apply_planner : PLANNERS[call->family];
}

bool tl_has_configs(const tl_call* call) { return tl_planner_of(call)->configurer != NULL; }

static bool offers(const tl_planner* planner, tl_backend backend) {
  return backend == TL_HOPPER   ? planner->has_hopper
         : backend == TL_CUBLAS ? planner->has_cublas
                                : backend != TL_ANY_BACKEND;
}

static const char* refusal(const tl_call* call, const tl_card* card, tl_backend backend) {
  const tl_planner* planner = tl_planner_of(call);
  if (!offers(planner, backend)) return "it has no such op";
  if (backend == TL_REFERENCE) return NULL;
  if (!card) return "the tensors are on the CPU";
  return planner->refusal ? planner->refusal(call, card, backend) : NULL;
}

int tl_choose_backend(const tl_call* call, const tl_card* card, tl_backend by_default, tl_backend* backend) {
  const tl_backend named = call->backend != TL_ANY_BACKEND           ? call->backend
                           : offers(tl_planner_of(call), by_default) ? by_default
                           : card                                    ? TL_ANY_BACKEND
                                                                     : TL_REFERENCE;
  *backend = named != TL_ANY_BACKEND ? named : refusal(call, card, TL_HOPPER) ? TL_PORTABLE : TL_HOPPER;
  const char* why = refusal(call, card, *backend);
  if (!why) return 0;
  if (named == TL_ANY_BACKEND) return tl_fail("no kernel can run this call: %s", why);
  return tl_fail("the %s backend cannot run this call: %s", tl_backend_names[named], why);
}

int tl_plan_call(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  for (int i = 0; i < call->output_count; i++) {
    if (tl_count_of(call->outputs[i]) > 0) return tl_planner_of(call)->plan(plan, call, choice);
  }
  return 0;
}

tl_choice tl_choose_judge(const tl_call* call, const tl_choice* judged) {
  tl_choice choice = {.backend = TL_REFERENCE};
  if (tl_planner_of(call)->allow) tl_planner_of(call)->allow(call, judged, &choice.config);
  return choice;
}

int tl_describe_call(const tl_call* call, const tl_choice* choice, char* text, size_t capacity) {
  text[0] = 0;
  return tl_planner_of(call)->describe ? tl_planner_of(call)->describe(call, choice, text, capacity) : 0;
}
