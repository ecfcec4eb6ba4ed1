#ifndef TL_NO_CUDA
#include <stdlib.h>

#include "gpu/module.h"
#include "gpu/state.h"

enum { OLDEST_CAPABILITY = 80 };

static int describe(tl_gpu* gpu) {
  tl_card* card = &gpu->card;
  int major = 0, minor = 0, l2_bytes = 0;
  size_t memory_bytes = 0;
  const struct {
    int* value;
    CUdevice_attribute attribute;
  } facts[] = {{&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
               {&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
               {&card->sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
               {&card->sm_threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR},
               {&card->shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
               {&card->sm_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR},
               {&l2_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE}};
  for (int i = 0; i < TL_COUNT(facts); i++)
    TL_TRY(TL_CU(cuDeviceGetAttribute, facts[i].value, facts[i].attribute, gpu->device));
  TL_TRY(TL_CU(cuDeviceGetName, card->name, sizeof card->name, gpu->device));
  TL_TRY(TL_CU(cuDeviceTotalMem, &memory_bytes, gpu->device));
  card->capability = 10 * major + minor, card->l2_bytes = l2_bytes, card->memory_bytes = (int64_t)memory_bytes;
  return TL_CU(cuDriverGetVersion, &gpu->driver_version);
}

static int check_supported(const tl_gpu* gpu) {
  const tl_card* card = &gpu->card;
  if (card->capability < OLDEST_CAPABILITY) {
    return tl_fail("the %s has compute capability %d.%d, and the kernels need 8.0 or later", card->name,
                   card->capability / 10, card->capability % 10);
  }
  if (gpu->driver_version / 1000 < CUDA_VERSION / 1000) {
    return tl_fail("the driver supports CUDA %d, and the kernels were built with CUDA %d", gpu->driver_version / 1000,
                   CUDA_VERSION / 1000);
  }
  return 0;
}

// By default a pool returns its free memory at every synchronisation, and the next allocation takes milliseconds.
static int open_pool(tl_gpu* gpu, int ordinal) {
  const CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                     .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal}};
  cuuint64_t threshold = (cuuint64_t)gpu->card.memory_bytes / 4;
  TL_TRY(TL_CU(cuMemPoolCreate, &gpu->pool, &properties));
  return TL_CU(cuMemPoolSetAttribute, gpu->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold);
}

// The driver picks the same code out of every fatbin, so the smallest tells which. A size of cluster that the driver
// refuses is one that the card cannot run.
static int probe_kernels(tl_gpu* gpu) {
  tl_card* card = &gpu->card;
  tl_kernel probe = {.name = "flush_l2"};
  TL_TRY(tl_module_find_kernel(gpu, "flush_l2", probe.name, &probe));
  card->built_for = probe.built_for, card->clusters[1] = card->sms;
  for (uint32_t size = 2; size <= TL_MAX_CLUSTER && card->built_for >= 90; size++) {
    const tl_geometry filling = {{size, 1, 1}, {512, 1, 1}, {size, 1, 1}, (uint32_t)card->shared_bytes, false};
    int blocks = 0;
    if (tl_kernel_resident_blocks(&probe, &filling, &blocks) == 0) card->clusters[size] = blocks / (int)size;
  }
  return 0;
}

static int set_up(tl_gpu* gpu, int ordinal) {
  if (gpu->owns_stream) TL_TRY(TL_CU(cuStreamCreate, &gpu->stream, CU_STREAM_NON_BLOCKING));
  gpu->own_stream = gpu->launch_stream = gpu->stream;
  TL_TRY(open_pool(gpu, ordinal));
  TL_TRY(probe_kernels(gpu));
  return tl_open_places(gpu);
}

static int open_card(tl_gpu* gpu, int ordinal) {
  int count = 0;
  bool switched = false;
  TL_TRY(tl_driver_load());
  TL_TRY(TL_CU(cuDeviceGetCount, &count));
  if (ordinal < 0 || ordinal >= count)
    return tl_fail("there is no GPU %d: this machine has %d, counted from 0", ordinal, count);
  TL_TRY(TL_CU(cuDeviceGet, &gpu->device, ordinal));
  TL_TRY(describe(gpu));
  TL_TRY(check_supported(gpu));
  TL_TRY(TL_CU(cuDevicePrimaryCtxRetain, &gpu->context, gpu->device));
  TL_TRY(tl_gpu_enter(gpu, &switched));
  const CUstreamCaptureMode mode = tl_set_capture_mode(CU_STREAM_CAPTURE_MODE_RELAXED);  // the caller may be capturing
  const int status = set_up(gpu, ordinal);
  tl_set_capture_mode(mode);
  tl_gpu_leave(switched);
  return status;
}

int tl_gpu_count(void) {
  int count = 0;
  return tl_driver_load() == 0 && TL_CU(cuDeviceGetCount, &count) == 0 ? count : 0;
}

tl_gpu* tl_gpu_open(int ordinal, void* stream) {
  tl_gpu* gpu = calloc(1, sizeof *gpu);
  if (!gpu) return tl_refuse("out of host memory");
  gpu->stream = stream, gpu->owns_stream = !stream;
  return open_card(gpu, ordinal) ? (tl_gpu_close(gpu), NULL) : gpu;
}

// It sets no message, so that the one of a failed tl_gpu_open stands.
void tl_gpu_close(tl_gpu* gpu) {
  CUcontext popped = NULL;
  if (gpu->context && tl_cu.cuCtxPushCurrent(gpu->context) == CUDA_SUCCESS) {
    tl_close_lanes(gpu), tl_close_places(gpu), tl_close_cublas(gpu);
    if (gpu->stream) tl_cu.cuStreamSynchronize(gpu->stream);
    tl_close_timers(gpu), tl_close_modules(gpu);
    if (gpu->places.bad_position) tl_cu.cuMemFreeHost(gpu->places.bad_position);
    if (gpu->pool) tl_cu.cuMemPoolDestroy(gpu->pool);
    if (gpu->stream && gpu->owns_stream) tl_cu.cuStreamDestroy(gpu->stream);
    tl_cu.cuCtxPopCurrent(&popped);
  }
  if (gpu->context) tl_cu.cuDevicePrimaryCtxRelease(gpu->device);
  tl_memo_clear(&gpu->tensor_maps);
  free(gpu);
}

int tl_gpu_enter(tl_gpu* gpu, bool* switched) {
  CUcontext current = NULL;
  *switched = false;
  TL_TRY(TL_CU(cuCtxGetCurrent, &current));
  if (current != gpu->context) TL_TRY(TL_CU(cuCtxPushCurrent, gpu->context));
  *switched = current != gpu->context;
  return 0;
}

void tl_gpu_leave(bool switched) {
  CUcontext popped = NULL;
  if (switched) tl_cu.cuCtxPopCurrent(&popped);
}

const tl_card* tl_gpu_card(const tl_gpu* gpu) { return &gpu->card; }

int tl_gpu_driver_version(const tl_gpu* gpu) { return gpu->driver_version; }

int tl_gpu_synchronize(tl_gpu* gpu) {
  if (!gpu) return 0;
  TL_TRY(tl_driver_check(tl_cu.cuStreamSynchronize(gpu->stream), "waiting for the GPU"));
  return gpu->places.bad_position ? tl_heed_bad_position(gpu->places.bad_position) : 0;
}
#endif
