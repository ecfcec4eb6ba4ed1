// From a call to its launches: choose, plan, provide what the plan lacks, and run.
#include "engine/context.h"
#include "gpu/run.h"

// A workspace that the user gave is on the context's own device.
static bool uses_given_workspace(const tl_context* context, const tl_call* call) {
  return context->workspace.bytes >= 0 && (call->device == TL_GPU) == (context->gpu != NULL);
}

int tl_vet_workspace(tl_context* context, const tl_call* call, int64_t needed) {
  if (!uses_given_workspace(context, call) || needed <= (context->workspace.data ? context->workspace.bytes : 0))
    return 0;
  context->workspace.needed = needed;
  tl_set_error("it needs a workspace of %lld bytes", (long long)needed);
  return TL_NEEDS_WORKSPACE;
}

static int vet_alignment(const tl_context* context, const tl_call* call) {
  const bool is_aligned = !uses_given_workspace(context, call) || (uintptr_t)context->workspace.data % 256 == 0;
  return is_aligned ? 0 : tl_fail("the workspace must be aligned to 256 bytes");
}

static int make_plan(tl_context* context, const tl_call* call, const tl_choice* choice, char* workspace) {
  const bool on_gpu = call->device == TL_GPU;
  tl_places places = on_gpu ? *tl_gpu_places(context->gpu) : (tl_places){.bad_position = &context->bad_position};
  places.workspace = workspace ? workspace : TL_NO_WORKSPACE;
  tl_plan_start(&context->plan, on_gpu ? tl_gpu_card(context->gpu) : NULL, &places);
  return tl_plan_call(&context->plan, call, choice);
}

static int run_plan(tl_context* context) {
  const tl_plan* plan = &context->plan;
  if (plan->card) return tl_gpu_run(context->gpu, plan);
  for (const tl_action* action = plan->first; action; action = action->next) action->on_cpu(action->params);
  return 0;
}

static int run_in_own_workspace(tl_context* context, const tl_call* call, const tl_choice* choice) {
  void* workspace = NULL;
  TL_TRY(tl_allocate_bytes(context, call->device, context->plan.workspace_bytes, &workspace));
  const int status = make_plan(context, call, choice, workspace) || run_plan(context) ? -1 : 0;
  tl_free_bytes(context, call->device, workspace);
  return status;
}

// Most calls need nothing that is not there, and are planned once.
static int run(tl_context* context, const tl_call* call, const tl_choice* choice) {
  const tl_plan* plan = &context->plan;
  const bool given = uses_given_workspace(context, call);
  char* workspace = given ? context->workspace.data : NULL;
  TL_TRY(vet_alignment(context, call));
  TL_TRY(make_plan(context, call, choice, workspace));
  TL_TRY(tl_vet_workspace(context, call, plan->workspace_bytes));
  if (plan->card && (context->lacked = tl_gpu_lacks(context->gpu, plan))) {
    tl_set_error("a map must be compiled first");
    return TL_NEEDS_VARIANT;
  }
  if (plan->absent_count > 0) {
    TL_TRY(tl_gpu_place_tables(context->gpu, plan));
    TL_TRY(make_plan(context, call, choice, workspace));
  }
  return !given && plan->workspace_bytes > 0 ? run_in_own_workspace(context, call, choice) : run_plan(context);
}

int tl_run(tl_context* context, const tl_call* call, const tl_choice* choice) {
  const tl_card* card = NULL;
  TL_TRY(tl_card_for(context, call, &card));
  TL_TRY(tl_blame(call, run(context, call, choice)));
  return tl_heed_bad_position(&context->bad_position);
}

static int run_stencil(tl_context* context, const tl_call* call, tl_stencil* stencil) {
  const int64_t bytes = stencil->plan.workspace_bytes;
  const bool allocates = bytes > 0 && !uses_given_workspace(context, call);
  void* workspace = context->workspace.data;
  TL_TRY(vet_alignment(context, call));
  TL_TRY(tl_vet_workspace(context, call, bytes));
  if (allocates) TL_TRY(tl_allocate_bytes(context, TL_GPU, bytes, &workspace));
  tl_fill_stencil(stencil, call, workspace);
  const int status = tl_gpu_run(context->gpu, &stencil->plan);
  if (allocates) tl_free_bytes(context, TL_GPU, workspace);
  return status;
}

int tl_dispatch(tl_context* context, const tl_call* call) {
  const tl_places* places = call->device == TL_GPU && context->gpu ? tl_gpu_places(context->gpu) : NULL;
  tl_stencil* stencil = places ? tl_find_stencil(&context->stencils, call, places) : NULL;
  if (stencil && stencil->state == TL_STENCIL_CUT) return tl_blame(call, run_stencil(context, call, stencil));
  tl_choice choice;
  TL_TRY(tl_choose_as_asked(context, call, &choice));
  if (stencil && stencil->state == TL_STENCIL_BLANK)
    tl_cut_stencil(stencil, call, tl_gpu_card(context->gpu), places, &choice);
  return tl_run(context, call, &choice);
}

const tl_plan* tl_foresee_either(tl_context* context, const tl_call* call, const tl_card* card, const tl_choice* choice,
                                 bool instrumented) {
  static const float ZERO_AND_ONE[] = {0, 1};
  if (tl_card_for(context, call, &card)) return NULL;
  tl_plan_start(&context->plan, card,
                &(tl_places){.workspace = TL_NO_WORKSPACE, .zero_and_one = ZERO_AND_ONE, .instrumented = instrumented});
  return tl_blame(call, tl_plan_call(&context->plan, call, choice)) ? NULL : &context->plan;
}

const tl_plan* tl_foresee(tl_context* context, const tl_call* call, const tl_card* card, const tl_choice* choice) {
  return tl_foresee_either(context, call, card, choice, false);
}

uint64_t tl_lacked_variant(const tl_context* context, char* source, size_t capacity) {
  context->lacked->write_source(context->lacked, source, capacity);
  return context->lacked->digest;
}
