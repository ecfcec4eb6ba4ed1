#include "host/script_context.h"

#include "core/error.h"
#include "host/buffer.h"

static tl_context* context;
static int opened;  // the ordinal of its GPU

static tl_context* adopt(tl_context* made) {
  tl_context_use_workspace(made, NULL, 0);
  tl_context_destroy(context);
  return context = made;
}

tl_context* tl_script_context(void) { return context ? context : adopt(tl_context_create(NULL)); }

void tl_script_adopt_gpu(tl_context* on_gpu, int ordinal) { adopt(on_gpu), opened = ordinal; }

int tl_script_open_gpu(int ordinal) {
  bool switched = false;
  if (context && tl_context_gpu(context)) return ordinal == opened ? 0 : tl_fail("GPU %d is already in use", opened);
  tl_context* on_gpu = tl_context_create(&(tl_context_options){.device = TL_GPU, .ordinal = ordinal});
  if (!on_gpu || tl_gpu_enter(tl_context_gpu(on_gpu), &switched)) return tl_context_destroy(on_gpu), -1;
  tl_script_adopt_gpu(on_gpu, ordinal);
  return 0;
}

int tl_script_run(const tl_call* call, const tl_choice* choice, void* workspace, int64_t bytes) {
  tl_context_use_workspace(context, workspace, bytes);
  const int status = choice ? tl_run(context, call, choice) : tl_dispatch(context, call);
  if (workspace) tl_context_use_workspace(context, NULL, 0);
  return status;
}

int tl_script_run_in_scratch(const tl_call* call, const tl_choice* choice) {
  if (call->device != TL_GPU) return tl_script_run(call, choice, NULL, 0);
  const tl_buffer* scratch = tl_scratch();
  const int status = tl_script_run(call, choice, scratch->data, scratch->bytes);
  if (status != TL_NEEDS_WORKSPACE || !tl_enlarge_scratch(tl_context_workspace_needed(context))) return status;
  return tl_script_run(call, choice, scratch->data, scratch->bytes);
}
