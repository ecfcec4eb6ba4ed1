// Room for what instrumented kernels record, for T.timeline.
#pragma once

#include "abi/timeline.h"
#include "gpu/kernel.h"

enum { TL_TIMELINE_CAPACITY = 8 };

typedef struct {
  char kernel[96];
  int64_t blocks;
  int32_t warps;   // of a block
  tl_tracks room;  // its memory is for tl_gpu_free
} tl_marked_launch;

// An op's launches past the capacity record nothing.
typedef struct {
  int32_t count;
  tl_marked_launch launches[TL_TIMELINE_CAPACITY];
} tl_timeline;

// Until called with NULL, plans use instrumented kernels where they have them, and those are appended to `timeline`.
void tl_gpu_timeline(tl_gpu* gpu, tl_timeline* timeline);

#ifndef TL_FFI
// Before a launch, while there is a timeline.
int tl_give_tracks(tl_timeline* timeline, const tl_kernel* kernel, int64_t blocks, int threads);
#endif
