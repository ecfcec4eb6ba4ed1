// Working on other people's streams, a different one for each call if need be. Such a stream may be busy, or capturing
// a graph, so what a plan finds on the GPU is put there through the GPU's own stream, and only that is waited for.
#pragma once

#include "gpu/device.h"

// What tl_gpu_return_stream puts back.
typedef struct {
  struct tl_lane* lane;
  int capture_mode;
  bool switched;
} tl_loan;

// These two bracket work as tl_gpu_enter and tl_gpu_leave do, for a GPU that was opened with no stream. NULL is the
// legacy default stream. Borrowing fails, once, after a kernel has met a bad position.
int tl_gpu_borrow_stream(tl_gpu* gpu, void* stream, tl_loan* loan);
void tl_gpu_return_stream(tl_gpu* gpu, const tl_loan* loan);

// Whether the borrowed stream is capturing. The tables that its launches read must then last as long as the graph.
bool tl_gpu_is_capturing(const tl_gpu* gpu);

// Discards what a stream has captured, even if the capture was spoilt, and begins again, so that whoever began the
// capture can still end it.
int tl_gpu_restart_capture(tl_gpu* gpu, void* stream);
