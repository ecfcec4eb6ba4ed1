// The planner of attention and its gradient: which backends can run a call, and what is said of it.
#include "ops/chain.h"
#include "plan/attention/parts.h"
#include "plan/glue.h"

static const char* refusal(const tl_call* call, const tl_card* card, tl_backend backend) {
  const tl_dtype dtype = call->inputs[TL_INPUT_Q]->dtype;
  if (dtype == TL_F64) return "the kernels take bf16, f16 and f32; only backend = \"reference\" takes f64";
  if (backend != TL_HOPPER) return NULL;
  return dtype == TL_F32 ? "it takes bf16 and f16; the portable backend takes f32" : tl_why_not_hopper(card);
}

// With no queries at all, the gradients of k, v and the sinks are zeros.
static int plan_attention(tl_plan* plan, const tl_call* call, const tl_choice* choice) {
  const tl_sequences* s = &call->attention.sequences;
  if (s->count > 0 && s->heads > 0 && s->queries > 0) {
    return (choice->backend == TL_REFERENCE ? tl_plan_attention_reference : tl_plan_attention_kernels)(plan, call,
                                                                                                       choice);
  }
  for (int i = 0; i < call->output_count; i++) TL_TRY(tl_plan_copy(plan, call->outputs[i], NULL, 0));
  return 0;
}

// A soft cap on the Hopper kernels, in bf16, uses the hardware's tanh.
static void allow(const tl_call* call, const tl_choice* judged, tl_config* allowances) {
  double before = 0, after = 0;
  const bool is_coarse = judged->backend == TL_HOPPER && call->inputs[TL_INPUT_Q]->dtype == TL_BF16;
  allowances->at[0] = is_coarse && tl_is_soft_cap(call, &before, &after);
}

static int describe(const tl_call* call, const tl_choice* choice, char* text, size_t capacity) {
  (void)choice;
  for (int i = 0; i < call->attention.step_count; i++) {
    tl_text line;
    if (!call->attention.steps[i].step.name) continue;
    tl_step_text(&call->attention.steps[i].step, &line);
    tl_append_text(text, capacity, "%s\n", line.s);
  }
  return 0;
}

const tl_planner tl_attention_planner = {plan_attention,           true,  false,   refusal,
                                         &tl_attention_configurer, allow, describe};
