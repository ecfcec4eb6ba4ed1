#include "mock_driver.h"

#include <stdlib.h>
#include <string.h>

enum { USUAL_SHARED_BYTES = 48 * 1024, USUAL_CLUSTER = 8 };
enum { PADDING = 48 };  // before an argument that is aligned to 64 bytes

mock_state mock;

struct CUfunc_st {
  struct CUfunc_st* next;
  const char* name;
  int most_shared;
  bool large_clusters;
};

struct CUmod_st {
  CUfunction functions;
};

// Like the driver, it wants a current context.
#define MAY_FAIL                                       \
  if (!mock.pushed) return CUDA_ERROR_INVALID_CONTEXT; \
  if (++mock.calls == mock.fail_at) return CUDA_ERROR_OUT_OF_MEMORY

// And it refuses these calls on a stream that is capturing, and on any other unless the thread's mode is relaxed.
#define NOT_IN_A_CAPTURE(stream)                                                                     \
  if (mock.capturing && ((stream) == mock.capturing || mock.mode != CU_STREAM_CAPTURE_MODE_RELAXED)) \
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED

static CUresult count(int* counter, int change) { return *counter += change, CUDA_SUCCESS; }

CUresult cuDeviceGetCount(int* cards) { return *cards = 1, CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult result, const char** text) { return *text = "the mock refuses", CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const int facts[CU_DEVICE_ATTRIBUTE_MAX] = {
      [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = mock.card->capability / 10,
      [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = mock.card->sms,
      [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = mock.card->sm_threads,
      [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = mock.card->shared_bytes,
      [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = mock.card->sm_shared_bytes,
      [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = mock.card->l2_bytes};
  return *value = facts[attribute], CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return *context = (CUcontext)&mock, count(&mock.retained, 1);
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return count(&mock.retained, -1); }
CUresult cuCtxGetCurrent(CUcontext* context) { return *context = mock.pushed ? (CUcontext)&mock : NULL, CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext context) { return count(&mock.pushed, 1); }
CUresult cuCtxPopCurrent(CUcontext* context) { return count(&mock.pushed, -1); }

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  MAY_FAIL;
  return *stream = (CUstream)&mock.streams, count(&mock.streams, 1);
}
CUresult cuStreamDestroy(CUstream stream) { return count(&mock.streams, -1); }

CUresult cuStreamSynchronize(CUstream stream) {
  NOT_IN_A_CAPTURE(stream);
  return mock.waited_for = stream, CUDA_SUCCESS;
}
CUresult cuCtxSynchronize(void) { return count(&mock.device_waits, 1); }

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  const CUstreamCaptureMode before = mock.mode;
  return mock.mode = *mode, *mode = before, CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                                   const CUgraphNode** nodes, const CUgraphEdgeData** edges, size_t* node_count) {
  *status = stream == mock.capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  if (id) *id = mock.capture;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  MAY_FAIL;
  return *pool = (CUmemoryPool)&mock.pools, count(&mock.pools, 1);
}
CUresult cuMemPoolDestroy(CUmemoryPool pool) { return count(&mock.pools, -1); }

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream) {
  MAY_FAIL;
  NOT_IN_A_CAPTURE(stream);
  return posix_memalign((void**)address, 256, bytes) ? CUDA_ERROR_OUT_OF_MEMORY : count(&mock.allocations, 1);
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return free((void*)address), count(&mock.allocations, -1);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  MAY_FAIL;
  NOT_IN_A_CAPTURE(stream);
  return memcpy((void*)to, from, bytes), count(&mock.uploads, 1);
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned n, CUjit_option* options, void** values) {
  MAY_FAIL;
  return *module = calloc(1, sizeof **module), mock.loads++, count(&mock.modules, 1);
}

CUresult cuModuleUnload(CUmodule module) {
  for (CUfunction f = module->functions, next; f; f = next) next = f->next, free(f);
  return free(module), count(&mock.modules, -1);
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  *function = malloc(sizeof **function);
  **function = (struct CUfunc_st){module->functions, name, USUAL_SHARED_BYTES};
  return module->functions = *function, CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return *value = attribute == CU_FUNC_ATTRIBUTE_PTX_VERSION ? mock.card->built_for : 0, CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* bytes) {
  return *offset = PADDING, CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) function->most_shared = value;
  if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) function->large_clusters = value;
  return function->most_shared <= mock.card->shared_bytes ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction function, const CUlaunchConfig* config) {
  return *clusters = mock.card->clusters[config->attrs->value.clusterDim.x], CUDA_SUCCESS;
}

// Its tensor map holds the address.
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  MAY_FAIL;
  return *map = (CUtensorMap){{(cuuint64_t)address}}, count(&mock.encodings, 1);
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* map, void* address) {
  MAY_FAIL;
  if ((uintptr_t)map % 64 || (uintptr_t)address % 16) return CUDA_ERROR_INVALID_VALUE;
  return map->opaque[0] = (cuuint64_t)address, mock.reused_maps++, count(&mock.encodings, 1);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  MAY_FAIL;
  mock_launch launch = {function->name, config->gridDimX, config->blockDimX, 1, config->sharedMemBytes};
  if (extra && (arguments || mock.refuses_buffers)) return CUDA_ERROR_INVALID_VALUE;
  launch.stream = config->hStream, launch.first_word = *(void**)(extra ? (char*)extra[1] + PADDING : arguments[0]);
  launch.bytes = extra ? *(size_t*)extra[3] : 0;
  for (const CUlaunchAttribute* a = config->attrs; a < config->attrs + config->numAttrs; a++) {
    if (a->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) launch.cluster = a->value.clusterDim.x;
    launch.early |= a->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  }
  if (launch.shared > function->most_shared) return CUDA_ERROR_INVALID_VALUE;
  if (launch.cluster > USUAL_CLUSTER && !function->large_clusters) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  if (mock.launch_count < MOCK_LAUNCHES) mock.launches[mock.launch_count] = launch;
  return count(&mock.launch_count, 1);
}
