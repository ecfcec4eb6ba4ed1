#ifndef TL_NO_CUDA
#include "gpu/kernel.h"

#include <stdio.h>
#include <string.h>

#include "gpu/state.h"

enum { PORTABLE_CLUSTER = 8, MOST_ARGUMENT_BYTES = 4096 };

typedef struct {
  CUlaunchConfig config;
  CUlaunchAttribute attributes[2];
} driver_launch;

void tl_gpu_trace(tl_gpu* gpu, tl_trace* trace) { gpu->trace = trace; }

static int64_t volume(const uint32_t sizes[3]) { return (int64_t)sizes[0] * sizes[1] * sizes[2]; }

// A function must opt in to much shared memory and to large clusters.
static int opt_in(tl_kernel* kernel, const tl_geometry* geometry) {
  if (geometry->shared > kernel->shared_allowed) {
    if (TL_CU(cuFuncSetAttribute, kernel->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
              (int)geometry->shared)) {
      return tl_fail("%s asks for %u bytes of dynamic shared memory, and a block can have %d in all: %s", kernel->name,
                     geometry->shared, kernel->gpu->card.shared_bytes, tl_error());
    }
    kernel->shared_allowed = geometry->shared;
  }
  if (volume(geometry->cluster) > PORTABLE_CLUSTER && !kernel->large_clusters_allowed) {
    TL_TRY(TL_CU(cuFuncSetAttribute, kernel->function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
    kernel->large_clusters_allowed = true;
  }
  return 0;
}

// A kernel that was built without the instruction to wait for the previous one must not start early.
static void translate(driver_launch* launch, const tl_kernel* kernel, const tl_geometry* geometry,
                      const uint32_t grid[3]) {
  const uint32_t *block = geometry->block, *cluster = geometry->cluster;
  unsigned count = 0;
  if (volume(cluster) > 1) {
    launch->attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                                      .value.clusterDim = {cluster[0], cluster[1], cluster[2]}};
  }
  if (geometry->early && kernel->built_for >= 90) {
    launch->attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                                      .value.programmaticStreamSerializationAllowed = 1};
  }
  launch->config = (CUlaunchConfig){grid[0],
                                    grid[1],
                                    grid[2],
                                    block[0],
                                    block[1],
                                    block[2],
                                    geometry->shared,
                                    kernel->gpu->launch_stream,
                                    launch->attributes,
                                    count};
}

int tl_kernel_resident_blocks(tl_kernel* kernel, const tl_geometry* geometry, int* blocks) {
  TL_TRY(opt_in(kernel, geometry));
  const int cluster = (int)volume(geometry->cluster);
  int count = 0;
  if (cluster > 1) {
    driver_launch launch;
    translate(&launch, kernel, geometry, geometry->cluster);
    launch.config.numAttrs = 1;  // the cluster alone
    launch.config.hStream = NULL;
    TL_TRY(TL_CU(cuOccupancyMaxActiveClusters, &count, kernel->function, &launch.config));
  } else {
    TL_TRY(TL_CU(cuOccupancyMaxActiveBlocksPerMultiprocessor, &count, kernel->function, (int)volume(geometry->block),
                 geometry->shared));
  }
  *blocks = count * (cluster > 1 ? cluster : kernel->gpu->card.sms);
  return 0;
}

int tl_kernel_read_usage(const tl_kernel* kernel, tl_kernel_usage* usage) {
  TL_TRY(TL_CU(cuFuncGetAttribute, &usage->registers, CU_FUNC_ATTRIBUTE_NUM_REGS, kernel->function));
  TL_TRY(TL_CU(cuFuncGetAttribute, &usage->stack, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, kernel->function));
  return TL_CU(cuFuncGetAttribute, &usage->shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel->function);
}

static int record(tl_trace* trace, tl_kernel* kernel, const tl_geometry* geometry) {
  if (trace->count++ >= TL_TRACE_CAPACITY) return 0;
  tl_traced_launch* entry = &trace->launches[trace->count - 1];
  snprintf(entry->kernel, sizeof entry->kernel, "%s", kernel->name);
  entry->grid = volume(geometry->grid);
  entry->block = (int32_t)volume(geometry->block);
  entry->cluster = (int32_t)volume(geometry->cluster);
  tl_kernel_usage usage;
  TL_TRY(tl_kernel_read_usage(kernel, &usage));
  entry->registers = usage.registers;
  entry->shared = usage.shared + (int32_t)geometry->shared;
  return tl_kernel_resident_blocks(kernel, geometry, &entry->resident);
}

// A buffer is laid out as the kernel's arguments are, which for an aligned one starts with padding.
static CUresult submit_part(const CUlaunchConfig* config, const tl_kernel* kernel, const void* argument, size_t bytes) {
  char buffer[2 * MOST_ARGUMENT_BYTES];
  memset(buffer, 0, kernel->padding);
  memcpy(buffer + kernel->padding, argument, bytes);
  bytes += kernel->padding;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, buffer, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
  return tl_cu.cuLaunchKernelEx(config, kernel->function, NULL, extra);
}

// The driver's manual does not promise to take a buffer that is shorter than the arguments.
static CUresult submit(const CUlaunchConfig* config, const tl_kernel* kernel, void** arguments, size_t used_bytes) {
  if (used_bytes > 0) {
    const CUresult result = submit_part(config, kernel, arguments[0], used_bytes);
    if (result != CUDA_ERROR_INVALID_VALUE && result != CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES) return result;
  }
  return tl_cu.cuLaunchKernelEx(config, kernel->function, arguments, NULL);
}

static int launch_with(tl_kernel* kernel, const tl_geometry* geometry, void** arguments, size_t used_bytes) {
  TL_TRY(opt_in(kernel, geometry));
  tl_timeline* timeline = kernel->gpu->timeline;
  if (timeline) TL_TRY(tl_give_tracks(timeline, kernel, volume(geometry->grid), (int)volume(geometry->block)));
  driver_launch launch;
  translate(&launch, kernel, geometry, geometry->grid);
  if (tl_driver_check(submit(&launch.config, kernel, arguments, used_bytes), kernel->name)) {
    return tl_fail("launching %s", tl_error());
  }
  return kernel->gpu->trace ? record(kernel->gpu->trace, kernel, geometry) : 0;
}

int tl_kernel_launch(tl_kernel* kernel, const tl_geometry* geometry, void** arguments) {
  return launch_with(kernel, geometry, arguments, 0);
}

int tl_kernel_launch_with_part(tl_kernel* kernel, const tl_geometry* geometry, void* argument, size_t bytes) {
  return launch_with(kernel, geometry, &argument, bytes);
}

int64_t tl_kernel_parameter_bytes(const tl_kernel* kernel, int index) {
  size_t offset = 0, bytes = 0;
  return tl_cu.cuFuncGetParamInfo(kernel->function, (size_t)index, &offset, &bytes) == CUDA_SUCCESS ? (int64_t)bytes
                                                                                                    : 0;
}

int tl_kernel_most_threads(const tl_kernel* kernel, int* threads) {
  return TL_CU(cuFuncGetAttribute, threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel->function);
}

int tl_kernel_wait(const tl_kernel* kernel) {
  if (kernel->gpu->launch_stream != kernel->gpu->stream) return 0;
  char what[128];
  snprintf(what, sizeof what, "running the kernel %s", kernel->name);
  return tl_driver_check(tl_cu.cuStreamSynchronize(kernel->gpu->stream), what);
}
#endif
