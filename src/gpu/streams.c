#ifndef TL_NO_CUDA
#include "gpu/streams.h"

#include <stdlib.h>

#include "gpu/memory.h"
#include "gpu/state.h"

// Launches that cannot overlap each other, and so may share counters: those on one stream, in one graph or in none.
typedef struct tl_lane {
  struct tl_lane* older;
  CUstream stream;
  bool capturing;
  cuuint64_t capture;
  uint32_t* counters;
} lane;

// NULL stands for the GPU's own stream.
static void switch_to(tl_gpu* gpu, lane* to) {
  gpu->lane = to;
  gpu->stream = gpu->launch_stream = to ? to->stream : gpu->own_stream;
  gpu->places.counters = to ? to->counters : gpu->own_counters;
}

static int identify(CUstream stream, lane* wanted) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t capture = 0;
  if (stream) TL_TRY(TL_CU(cuStreamGetCaptureInfo_v3, stream, &status, &capture, NULL, NULL, NULL, NULL));
  const bool capturing = status != CU_STREAM_CAPTURE_STATUS_NONE;
  *wanted = (lane){.stream = stream, .capturing = capturing, .capture = capturing ? capture : 0};
  return 0;
}

static bool is_same(const lane* a, const lane* b) {
  return a->stream == b->stream && a->capturing == b->capturing && a->capture == b->capture;
}

// The latest to be used comes first, so the lanes of old graphs sink out of the way.
static int take_lane(tl_gpu* gpu, CUstream stream) {
  lane wanted, **place = &gpu->lanes;
  TL_TRY(identify(stream, &wanted));
  while (*place && !is_same(*place, &wanted)) place = &(*place)->older;
  lane* found = *place;
  if (found) {
    *place = found->older;
  } else {
    if (!(found = malloc(sizeof *found))) return tl_fail("out of host memory");
    *found = wanted;
    if (tl_make_counters(gpu, &found->counters)) return free(found), -1;
  }
  found->older = gpu->lanes, gpu->lanes = found;
  switch_to(gpu, found);
  return 0;
}

// While a graph is captured, the driver refuses allocations and waits even on other streams, unless the mode is
// relaxed.
int tl_gpu_borrow_stream(tl_gpu* gpu, void* stream, tl_loan* loan) {
  TL_TRY(tl_heed_bad_position(gpu->places.bad_position));
  TL_TRY(tl_gpu_enter(gpu, &loan->switched));
  loan->lane = gpu->lane, loan->capture_mode = (int)tl_set_capture_mode(CU_STREAM_CAPTURE_MODE_RELAXED);
  return take_lane(gpu, stream) ? (tl_gpu_return_stream(gpu, loan), -1) : 0;
}

void tl_gpu_return_stream(tl_gpu* gpu, const tl_loan* loan) {
  switch_to(gpu, loan->lane);
  tl_set_capture_mode(loan->capture_mode);
  tl_gpu_leave(loan->switched);
}

bool tl_gpu_is_capturing(const tl_gpu* gpu) { return gpu->lane && gpu->lane->capturing; }

int tl_gpu_restart_capture(tl_gpu* gpu, void* stream) {
  CUgraph graph = NULL;
  bool switched = false;
  TL_TRY(tl_gpu_enter(gpu, &switched));
  if (tl_cu.cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS) tl_cu.cuGraphDestroy(graph);
  const int status = TL_CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  tl_gpu_leave(switched);
  return status;
}

void tl_close_lanes(tl_gpu* gpu) {
  if (gpu->lanes) tl_cu.cuCtxSynchronize();
  for (lane *l = gpu->lanes, *older = NULL; l; l = older) older = l->older, tl_gpu_free(gpu, l->counters), free(l);
  gpu->lanes = NULL;
}
#endif
