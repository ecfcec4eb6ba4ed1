// The CUDA driver, opened with dlopen so that one binary runs with or without it. Only src/gpu includes this file, and
// only when TL_NO_CUDA is not defined; no_cuda.c stands in for those sources otherwise.
#pragma once

#include <cuda.h>

#include "core/error.h"

// To use another entry point, name it here.
#define TL_DRIVER_ENTRIES(X)                     \
  X(cuInit)                                      \
  X(cuDriverGetVersion)                          \
  X(cuGetErrorString)                            \
  X(cuDeviceGet)                                 \
  X(cuDeviceGetCount)                            \
  X(cuDeviceGetName)                             \
  X(cuDeviceGetAttribute)                        \
  X(cuDeviceTotalMem)                            \
  X(cuDevicePrimaryCtxRetain)                    \
  X(cuDevicePrimaryCtxRelease)                   \
  X(cuCtxGetCurrent)                             \
  X(cuCtxPushCurrent)                            \
  X(cuCtxPopCurrent)                             \
  X(cuCtxGetDevice)                              \
  X(cuCtxSynchronize)                            \
  X(cuStreamCreate)                              \
  X(cuStreamSynchronize)                         \
  X(cuStreamDestroy)                             \
  X(cuMemPoolCreate)                             \
  X(cuMemPoolDestroy)                            \
  X(cuMemPoolSetAttribute)                       \
  X(cuMemPoolGetAttribute)                       \
  X(cuMemPoolTrimTo)                             \
  X(cuMemAllocFromPoolAsync)                     \
  X(cuMemFreeAsync)                              \
  X(cuMemAllocHost)                              \
  X(cuMemFreeHost)                               \
  X(cuMemcpyHtoDAsync)                           \
  X(cuMemcpyDtoHAsync)                           \
  X(cuMemsetD2D32Async)                          \
  X(cuModuleGetGlobal)                           \
  X(cuModuleLoadDataEx)                          \
  X(cuModuleUnload)                              \
  X(cuModuleGetFunction)                         \
  X(cuFuncGetAttribute)                          \
  X(cuFuncGetModule)                             \
  X(cuFuncGetParamInfo)                          \
  X(cuFuncSetAttribute)                          \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
  X(cuOccupancyMaxActiveClusters)                \
  X(cuDeviceGetPCIBusId)                         \
  X(cuEventCreate)                               \
  X(cuEventDestroy)                              \
  X(cuEventRecordWithFlags)                      \
  X(cuEventElapsedTime)                          \
  X(cuStreamBeginCapture)                        \
  X(cuStreamEndCapture)                          \
  X(cuStreamGetCaptureInfo_v3)                   \
  X(cuThreadExchangeStreamCaptureMode)           \
  X(cuGraphGetNodes)                             \
  X(cuGraphInstantiateWithFlags)                 \
  X(cuGraphUpload)                               \
  X(cuGraphLaunch)                               \
  X(cuGraphDestroy)                              \
  X(cuGraphExecDestroy)                          \
  X(cuLaunchKernelEx)                            \
  X(cuTensorMapEncodeTiled)                      \
  X(cuTensorMapReplaceAddress)

typedef struct {
#define TL_DRIVER_FIELD(name) __typeof__(name)* name;  // NOLINT(bugprone-macro-parentheses): a declarator
  TL_DRIVER_ENTRIES(TL_DRIVER_FIELD)
#undef TL_DRIVER_FIELD
} tl_driver;

// Filled by tl_driver_load, which any thread may call at any time.
extern tl_driver tl_cu;

int tl_driver_load(void);

// Returns 0 for success, or fails with "`what`: the driver's description". After a kernel has faulted every
// call fails, and the message says so, with the `what` that saw it first.
int tl_driver_check(CUresult result, const char* what);

// Calls an entry point, as in TL_TRY(TL_CU(cuStreamSynchronize, stream)).
#define TL_CU(name, ...) tl_driver_check(tl_cu.name(__VA_ARGS__), #name)
