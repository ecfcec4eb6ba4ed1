#ifndef TL_NO_CUDA
#include "gpu/timeline.h"

#include <stdio.h>

#include "gpu/memory.h"
#include "gpu/state.h"

enum { MOST_BYTES = 1 << 30, LONGEST_TRACK = 1 << 19, SHORTEST_TRACK = 1 << 14 };

void tl_gpu_timeline(tl_gpu* gpu, tl_timeline* timeline) {
  gpu->timeline = timeline;
  gpu->places.instrumented = timeline != NULL;
}

// Only the heads are cleared, so that L2 stays as the kernel would have found it.
static int make_tracks(tl_gpu* gpu, int64_t warps, tl_tracks* room) {
  int64_t bytes = LONGEST_TRACK;
  while (bytes > SHORTEST_TRACK && warps * bytes > MOST_BYTES) bytes /= 2;
  room->count = (uint32_t)tl_least(warps, MOST_BYTES / bytes), room->mask = (uint32_t)bytes - 1;
  TL_TRY(tl_gpu_allocate(gpu, (void**)&room->tracks, room->count * bytes));
  if (!room->tracks)
    return tl_fail("out of memory on the GPU: a timeline needs %lld bytes", (long long)room->count * bytes);
  return TL_CU(cuMemsetD2D32Async, (CUdeviceptr)room->tracks, (size_t)bytes, 0, sizeof(tl_track) / 4, room->count,
               gpu->stream);
}

int tl_give_tracks(tl_timeline* timeline, const tl_kernel* kernel, int64_t blocks, int threads) {
  CUmodule module = NULL;
  CUdeviceptr constant = 0;
  TL_TRY(TL_CU(cuFuncGetModule, &module, kernel->function));
  if (tl_cu.cuModuleGetGlobal(&constant, NULL, module, TL_TIMELINE_SYMBOL) != CUDA_SUCCESS) return 0;
  tl_tracks room = {0};
  if (timeline->count < TL_TIMELINE_CAPACITY) {
    tl_marked_launch* launch = &timeline->launches[timeline->count++];
    *launch = (tl_marked_launch){.blocks = blocks, .warps = (threads + 31) / 32};
    snprintf(launch->kernel, sizeof launch->kernel, "%s", kernel->name);
    TL_TRY(make_tracks(kernel->gpu, blocks * launch->warps, &launch->room));
    room = launch->room;
  }
  return TL_CU(cuMemcpyHtoDAsync, constant, &room, sizeof room, kernel->gpu->stream);
}
#endif
