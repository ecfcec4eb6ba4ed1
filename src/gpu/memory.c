#ifndef TL_NO_CUDA
#include "gpu/memory.h"

#include <string.h>

#include "gpu/device.h"
#include "gpu/driver.h"
#include "gpu/stream.h"

static int current_pool(CUmemoryPool* pool) {
  CUdevice device = 0;
  TL_TRY(TL_CU(cuCtxGetDevice, &device));
  return TL_CU(cuDeviceGetDefaultMemPool, pool, device);
}

int tl_gpu_pool_usage(tl_pool_usage* usage) {
  CUmemoryPool pool = NULL;
  cuuint64_t reset = 0;
  TL_TRY(current_pool(&pool));
  TL_TRY(TL_CU(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &usage->used));
  TL_TRY(TL_CU(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &usage->reserved));
  TL_TRY(TL_CU(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &usage->peak));
  if (usage->peak < usage->used) usage->peak = usage->used;
  return TL_CU(cuMemPoolSetAttribute, pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &reset);
}

int tl_gpu_pool_trim(void) {
  CUmemoryPool pool = NULL;
  TL_TRY(current_pool(&pool));
  TL_TRY(tl_gpu_synchronize());
  return TL_CU(cuMemPoolTrimTo, pool, 0);
}

// The driver usually stages pageable memory before it returns, but does not promise to.
int tl_gpu_upload(void* device, const void* host, int64_t bytes) {
  if (bytes > 0) TL_TRY(TL_CU(cuMemcpyHtoDAsync, (CUdeviceptr)device, host, (size_t)bytes, tl_gpu_main_stream()));
  return tl_gpu_synchronize();
}

int tl_gpu_download(void* host, const void* device, int64_t bytes) {
  if (bytes > 0) TL_TRY(TL_CU(cuMemcpyDtoHAsync, host, (CUdeviceptr)device, (size_t)bytes, tl_gpu_main_stream()));
  return tl_gpu_synchronize();
}

int tl_gpu_allocate(void** data, int64_t bytes) {
  CUdeviceptr address = 0;
  *data = NULL;
  const CUresult result = tl_cu.cuMemAllocAsync(&address, (size_t)bytes, tl_gpu_main_stream());
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return 0;
  TL_TRY(tl_driver_check(result, "allocating GPU memory"));
  memcpy((void*)data, &address, sizeof address);
  return 0;
}

// This fails only after a fault, which the next call that returns errors reports.
void tl_gpu_free(void* data) { tl_cu.cuMemFreeAsync((CUdeviceptr)data, tl_gpu_main_stream()); }
#endif
