// A tl_graph is just a CUgraphExec.
#ifndef TL_NO_CUDA
#include "gpu/graph.h"

#include "gpu/state.h"

// The capture is relaxed, since allocations and module loads go on meanwhile.
int tl_graph_record(tl_gpu* gpu) {
  tl_graph_abandon(gpu);
  if (!gpu->capture_stream) TL_TRY(TL_CU(cuStreamCreate, &gpu->capture_stream, CU_STREAM_NON_BLOCKING));
  TL_TRY(TL_CU(cuStreamBeginCapture, gpu->capture_stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  gpu->launch_stream = gpu->capture_stream;
  return 0;
}

static CUresult end_capture(tl_gpu* gpu, CUgraph* recorded) {
  gpu->launch_stream = gpu->stream;
  return tl_cu.cuStreamEndCapture(gpu->capture_stream, recorded);
}

int tl_graph_finish(tl_gpu* gpu, tl_graph** graph) {
  CUgraph recorded = NULL;
  CUgraphExec executable = NULL;
  TL_TRY(tl_driver_check(end_capture(gpu, &recorded), "recording the launches"));
  const int status = TL_CU(cuGraphInstantiateWithFlags, &executable, recorded, 0);
  tl_cu.cuGraphDestroy(recorded);
  *graph = (tl_graph*)executable;
  if (status == 0) tl_cu.cuGraphUpload(executable, gpu->stream);  // if this fails, so does the first launch
  return status;
}

void tl_graph_abandon(tl_gpu* gpu) {
  CUgraph recorded = NULL;
  if (gpu->launch_stream != gpu->stream && end_capture(gpu, &recorded) == CUDA_SUCCESS) tl_cu.cuGraphDestroy(recorded);
}

int tl_graph_launch(tl_gpu* gpu, tl_graph* graph) { return TL_CU(cuGraphLaunch, (CUgraphExec)graph, gpu->stream); }

void tl_graph_free(tl_graph* graph) { tl_cu.cuGraphExecDestroy((CUgraphExec)graph); }
#endif
