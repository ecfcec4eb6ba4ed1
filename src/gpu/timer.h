// Timing launches without the host in the way: they are recorded into a CUDA graph between two events.
//
//   tl_timer_record(gpu); untimed launches; tl_timer_start(gpu); timed launches; tl_timer_finish(gpu, &timer);
#pragma once

#include "gpu/device.h"

typedef struct tl_timer tl_timer;

// From here on launches are recorded, not run.
int tl_timer_record(tl_gpu* gpu);
int tl_timer_start(tl_gpu* gpu);
int tl_timer_finish(tl_gpu* gpu, tl_timer** timer);

// Drops a recording that was not finished, if there is one.
void tl_timer_abandon(tl_gpu* gpu);

// Runs the graph, waits for it, and gives the microseconds between its events.
int tl_timer_run(tl_gpu* gpu, tl_timer* timer, double* us);

void tl_timer_free(tl_timer* timer);

// In a graph that someone else captures, on a borrowed stream, the timed launches stand between tl_timer_start and
// this.
int tl_timer_stop(tl_gpu* gpu);

// How many nodes that graph has so far.
int tl_timer_count_nodes(tl_gpu* gpu, int64_t* count);

// Waits for the stream, and gives the microseconds between the events of the graph that ran last.
int tl_timer_read(tl_gpu* gpu, double* us);

// Launches a kernel that reads `scratch`, pushing all else out of L2 if it is large enough.
int tl_gpu_flush_l2(tl_gpu* gpu, void* scratch, int64_t bytes);

// Launches a kernel that fills `scratch` with what passes for real data in any float dtype.
int tl_gpu_fill_with_noise(tl_gpu* gpu, void* scratch, int64_t bytes);
