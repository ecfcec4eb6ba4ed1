// What an open GPU holds. Only this folder includes it.
#pragma once

#include "core/memo.h"
#include "gpu/device.h"
#include "gpu/driver.h"
#include "gpu/timeline.h"
#include "gpu/trace.h"
#include "plan/plan.h"

struct tl_gpu {
  tl_card card;
  int driver_version;
  CUdevice device;
  CUcontext context;
  CUmemoryPool pool;

  // Memory is allocated, freed and transferred on the stream. Kernels go to the launch stream, which is that one unless
  // a timer is recording.
  CUstream stream, launch_stream, capture_stream;
  CUstream own_stream;  // the one that it was opened with, which `stream` is unless another is borrowed
  bool owns_stream;
  struct tl_lane *lanes, *lane;  // of every stream that it has borrowed, and of the one that it has now
  CUevent start, stop;           // timers run one at a time, so they share these

  struct tl_module* modules;
  tl_memo kernels, tensor_maps;
  tl_trace* trace;
  tl_timeline* timeline;

  tl_places places;  // with no workspace
  uint32_t* own_counters;
  tl_placed_table* tables;
  int64_t table_capacity;

  struct tl_cublas* cublas;  // NULL until it is first used
};

// The parts of tl_gpu_open and tl_gpu_close that other files see to.
int tl_open_places(tl_gpu* gpu);
void tl_close_places(tl_gpu* gpu);
void tl_close_lanes(tl_gpu* gpu);
void tl_close_modules(tl_gpu* gpu);
void tl_close_timers(tl_gpu* gpu);
void tl_close_cublas(tl_gpu* gpu);

// As tl_tensor_map_encode, and quicker if only the address is new.
int tl_tensor_map_recall(tl_gpu* gpu, tl_tensor_map* map, const tl_tensor_map_spec* spec);

// TL_COUNTERS zeros, for tl_gpu_free. They are there when it returns.
int tl_make_counters(tl_gpu* gpu, uint32_t** counters);

// Of this thread. Returns the previous one.
static inline CUstreamCaptureMode tl_set_capture_mode(CUstreamCaptureMode mode) {
  tl_cu.cuThreadExchangeStreamCaptureMode(&mode);
  return mode;
}
