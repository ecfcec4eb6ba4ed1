#ifndef TL_NO_CUDA
#include "gpu/run.h"

#include "gpu/cublas.h"
#include "gpu/module.h"
#include "gpu/state.h"

static tl_text module_of(uint64_t digest) { return tl_format("variant/%016llx", (unsigned long long)digest); }

typedef struct {
  const char *module, *kernel;
  uint64_t digest;  // of the variant, or 0
} kernel_key;

static tl_kernel* find_kernel(tl_gpu* gpu, const tl_launch* launch, const tl_variant* variant) {
  const kernel_key key = {launch->module, launch->kernel, variant ? variant->digest : 0};
  gpu->kernels.key_bytes = sizeof key, gpu->kernels.value_bytes = sizeof(tl_kernel);
  tl_kernel *known = tl_memo_find(&gpu->kernels, &key), loaded = {.name = launch->kernel};
  if (known) return known;
  if (tl_module_find_kernel(gpu, variant ? module_of(variant->digest).s : launch->module, launch->kernel, &loaded))
    return NULL;
  size_t bytes = 0;
  if (TL_CU(cuFuncGetParamInfo, loaded.function, 0, &loaded.padding, &bytes)) return NULL;
  return tl_memo_add(&gpu->kernels, &key, &loaded);
}

static int launch_kernel(tl_gpu* gpu, const tl_launch* launch, const tl_variant* variant, const void* params,
                         size_t used_bytes) {
  tl_kernel* kernel = find_kernel(gpu, launch, variant);
  const tl_geometry geometry = {.grid = {(uint32_t)launch->grid, 1, 1},
                                .block = {(uint32_t)launch->block, 1, 1},
                                .cluster = {(uint32_t)tl_most(launch->cluster, 1), 1, 1},
                                .shared = (uint32_t)launch->shared,
                                .early = launch->early};
  return kernel ? tl_kernel_launch_with_part(kernel, &geometry, (void*)params, used_bytes) : -1;
}

int tl_gpu_launch(tl_gpu* gpu, const tl_launch* launch, const void* params) {
  return launch->grid == 0 ? 0 : launch_kernel(gpu, launch, NULL, params, 0);
}

static int run_kernel(tl_gpu* gpu, const tl_action* action) {
  for (int i = 0; i < action->map_count; i++) {
    if (action->maps[i].rank > 0)
      TL_TRY(tl_tensor_map_recall(gpu, (tl_tensor_map*)action->params + i, &action->maps[i]));
  }
  const size_t part = action->used_bytes < action->bytes ? (size_t)action->used_bytes : 0;
  return launch_kernel(gpu, &action->launch, action->variant, action->params, part);
}

int tl_gpu_run(tl_gpu* gpu, const tl_plan* plan) {
  for (const tl_action* action = plan->first; action; action = action->next) {
    TL_TRY(action->kind == TL_RUN_CUBLAS ? tl_cublas_multiply(gpu, action->params, plan->suggestion)
                                         : run_kernel(gpu, action));
  }
  return 0;
}

const tl_variant* tl_gpu_lacks(const tl_gpu* gpu, const tl_plan* plan) {
  for (const tl_action* action = plan->first; action; action = action->next) {
    if (action->variant && !tl_module_is_loaded(gpu, module_of(action->variant->digest).s)) return action->variant;
  }
  return NULL;
}

int tl_gpu_add_variant(tl_gpu* gpu, uint64_t digest, const char* cubin) {
  return tl_module_add(gpu, module_of(digest).s, cubin);
}
#endif
