// A tl_timer is just a tl_graph with two events in it.
#ifndef TL_NO_CUDA
#include "gpu/timer.h"

#include "abi/flush_l2.h"
#include "gpu/graph.h"
#include "gpu/run.h"
#include "gpu/state.h"

int tl_timer_record(tl_gpu* gpu) { return tl_graph_record(gpu); }

// Without the external flag, a captured event would only order nodes, and keep no time.
static int mark(tl_gpu* gpu, CUevent* event) {
  if (!*event) TL_TRY(TL_CU(cuEventCreate, event, CU_EVENT_DEFAULT));
  return TL_CU(cuEventRecordWithFlags, *event, gpu->launch_stream, CU_EVENT_RECORD_EXTERNAL);
}

int tl_timer_start(tl_gpu* gpu) { return mark(gpu, &gpu->start); }

int tl_timer_stop(tl_gpu* gpu) { return mark(gpu, &gpu->stop); }

int tl_timer_count_nodes(tl_gpu* gpu, int64_t* count) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = NULL;
  size_t nodes = 0;
  TL_TRY(TL_CU(cuStreamGetCaptureInfo_v3, gpu->launch_stream, &status, NULL, &graph, NULL, NULL, NULL));
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
    return tl_driver_check(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "timing");
  TL_TRY(TL_CU(cuGraphGetNodes, graph, NULL, &nodes));
  *count = (int64_t)nodes;
  return 0;
}

int tl_timer_finish(tl_gpu* gpu, tl_timer** timer) {
  tl_graph* graph = NULL;
  TL_TRY(tl_timer_stop(gpu));
  TL_TRY(tl_graph_finish(gpu, &graph));
  *timer = (tl_timer*)graph;
  return 0;
}

void tl_timer_abandon(tl_gpu* gpu) { tl_graph_abandon(gpu); }

int tl_timer_read(tl_gpu* gpu, double* us) {
  float ms = 0;
  TL_TRY(tl_gpu_synchronize(gpu));
  TL_TRY(TL_CU(cuEventElapsedTime, &ms, gpu->start, gpu->stop));
  *us = 1e3 * ms;
  return 0;
}

int tl_timer_run(tl_gpu* gpu, tl_timer* timer, double* us) {
  TL_TRY(tl_graph_launch(gpu, (tl_graph*)timer));
  return tl_timer_read(gpu, us);
}

void tl_timer_free(tl_timer* timer) { tl_graph_free((tl_graph*)timer); }

void tl_close_timers(tl_gpu* gpu) {
  if (gpu->start) tl_cu.cuEventDestroy(gpu->start);
  if (gpu->stop) tl_cu.cuEventDestroy(gpu->stop);
  if (gpu->capture_stream) tl_cu.cuStreamDestroy(gpu->capture_stream);
}

static int sweep(tl_gpu* gpu, const char* kernel, void* scratch, int64_t bytes) {
  const tl_launch launch = {.module = "flush_l2", .kernel = kernel, .grid = 2LL * gpu->card.sms, .block = 1024};
  return tl_gpu_launch(gpu, &launch, &(tl_flush_params){scratch, bytes});
}

int tl_gpu_flush_l2(tl_gpu* gpu, void* scratch, int64_t bytes) { return sweep(gpu, "flush_l2", scratch, bytes); }

int tl_gpu_fill_with_noise(tl_gpu* gpu, void* scratch, int64_t bytes) {
  return sweep(gpu, "fill_with_noise", scratch, bytes);
}
#endif
