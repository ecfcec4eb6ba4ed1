// Recording launches into a CUDA graph, which then runs them all for the host's cost of one.
#pragma once

#include "gpu/device.h"

typedef struct tl_graph tl_graph;

// From here on launches are recorded, not run.
int tl_graph_record(tl_gpu* gpu);
int tl_graph_finish(tl_gpu* gpu, tl_graph** graph);

// Drops a recording that was not finished, if there is one.
void tl_graph_abandon(tl_gpu* gpu);

// Queues it on the stream.
int tl_graph_launch(tl_gpu* gpu, tl_graph* graph);

void tl_graph_free(tl_graph* graph);
