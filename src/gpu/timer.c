// A tl_timer is just a CUgraphExec.
#ifndef TL_NO_CUDA
#include "gpu/timer.h"

#include "abi/flush_l2.h"
#include "gpu/run.h"
#include "gpu/state.h"

// The capture is relaxed, since allocations and module loads go on meanwhile.
int tl_timer_record(tl_gpu* gpu) {
  tl_timer_abandon(gpu);
  if (!gpu->capture_stream) TL_TRY(TL_CU(cuStreamCreate, &gpu->capture_stream, CU_STREAM_NON_BLOCKING));
  TL_TRY(TL_CU(cuStreamBeginCapture, gpu->capture_stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  gpu->launch_stream = gpu->capture_stream;
  return 0;
}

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

static CUresult end_capture(tl_gpu* gpu, CUgraph* graph) {
  gpu->launch_stream = gpu->stream;
  return tl_cu.cuStreamEndCapture(gpu->capture_stream, graph);
}

int tl_timer_finish(tl_gpu* gpu, tl_timer** timer) {
  CUgraph graph = NULL;
  CUgraphExec executable = NULL;
  TL_TRY(tl_timer_stop(gpu));
  TL_TRY(tl_driver_check(end_capture(gpu, &graph), "recording the launches"));
  const int status = TL_CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
  tl_cu.cuGraphDestroy(graph);
  *timer = (tl_timer*)executable;
  if (status == 0) tl_cu.cuGraphUpload(executable, gpu->stream);  // if this fails, so does the first run
  return status;
}

void tl_timer_abandon(tl_gpu* gpu) {
  CUgraph graph = NULL;
  if (gpu->launch_stream != gpu->stream && end_capture(gpu, &graph) == CUDA_SUCCESS) tl_cu.cuGraphDestroy(graph);
}

int tl_timer_read(tl_gpu* gpu, double* us) {
  float ms = 0;
  TL_TRY(tl_gpu_synchronize(gpu));
  TL_TRY(TL_CU(cuEventElapsedTime, &ms, gpu->start, gpu->stop));
  *us = 1e3 * ms;
  return 0;
}

int tl_timer_run(tl_gpu* gpu, tl_timer* timer, double* us) {
  TL_TRY(TL_CU(cuGraphLaunch, (CUgraphExec)timer, gpu->stream));
  return tl_timer_read(gpu, us);
}

void tl_timer_free(tl_timer* timer) { tl_cu.cuGraphExecDestroy((CUgraphExec)timer); }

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
